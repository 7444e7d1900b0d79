"""Claude Code's transcripts, in file order: parent links dangle and fork too often to follow.

A compaction leaves two hidden messages, whose metadata has "compaction": "boundary" and "summary".
"""

import re

from cryo_daemon.ingest.blocks import flat_text, from_content, injected, peeled, tool_result
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, TitleRank
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, digest, metadata, paragraphs
from cryo_protocol.sessions import Message

_TITLES = {"custom-title": ("customTitle", TitleRank.CHOSEN), "ai-title": ("aiTitle", TitleRank.GENERATED)}
# These repeat other rows, or say nothing of the conversation.
_BOOKKEEPING = {"progress", "file-history-snapshot", "queue-operation", "last-prompt", "permission-mode"}
_INJECTED = re.compile(
    r"^[ \t]*<((?:local-)?command-[a-z]+|bash-[a-z]+|ide_[a-z_]+|system-reminder|task-notification"
    r"|user-prompt-submit-hook|teammate-message)[ >]",
    re.MULTILINE,
)
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>")
_SAVED_OUTPUT = re.compile(r"tool-results[/\\]([\w-]+\.(?:txt|json))")


class ClaudeCode(Transcript):
    name = "claude-code"
    description = "Claude Code transcripts, with their subagents"
    source = "claude-code"
    path_pattern = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.jsonl"

    def recognises(self, head: Head) -> bool:
        signatures = (
            *(("sessionId", "message"), ("parentUuid", "isSidechain"), ("summary", "leafUuid")),
            *(("snapshot", "messageId"), ("type", "sessionId", "uuid")),
        )
        return not head.is_array and (
            any(head.has("type", *keys) or head.has("uuid", *keys) for keys in signatures)
            or any(
                row.get("type") in (*_BOOKKEEPING, *_TITLES) and "sessionId" in row for row in head.objects
            )
        )

    def take(self, row: Object, log: Log) -> None:
        kind = as_text(row.get("type")) or as_text(as_object(row.get("message")).get("role"))
        if kind in ("user", "assistant", "system", "attachment"):
            _enter(row, log)
            model = as_label(as_object(row.get("message")).get("model"))
            pieces = _pieces(kind, row)
            pieces += _saved_outputs(pieces, row, log)
            if _is_carried_over(kind, row, log):
                for piece in pieces:
                    piece.hidden = piece.echo = True
            name, time = as_label(row.get("uuid")), moment(row.get("timestamp"))
            log.add(pieces, name, time, None if model == "<synthetic>" else model)
        elif kind in _TITLES:
            _enter(row, log)
            key, rank = _TITLES[kind]
            log.entitle(as_text(row.get(key)), rank)
        elif kind == "summary":
            log.entitle(
                as_text(row.get("summary")), TitleRank.SUMMARY, holder_of=as_label(row.get("leafUuid"))
            )
        elif kind not in _BOOKKEEPING:
            log.rows.unknown()


def _enter(row: Object, log: Log) -> None:
    main = as_label(row.get("sessionId")) or log.notes.get("main") or log.source.path.stem or digest(row)
    log.notes["main"] = main
    if row.get("isSidechain"):
        # The parent's id comes last, so that its prefixes stay unique.
        conversation = log.enter(f"agent-{as_label(row.get('agentId')) or _inline_agent(row, log)}-{main}")
        conversation.parent = main
    else:
        conversation = log.enter(main)
    conversation.project = conversation.project or as_label(row.get("cwd"))


def _inline_agent(row: Object, log: Log) -> str:
    """Early subagents have no id and may interleave. Each is named after its first row."""
    tips: dict[str, str] = log.notes.setdefault("tips", {})
    uuid, parent = as_text(row.get("uuid")), as_text(row.get("parentUuid"))
    agent = (tips.pop(parent, None) or log.notes.get("agent")) if parent else None
    tips[uuid] = log.notes["agent"] = name = agent or digest(uuid)[:8]
    return name


def _is_carried_over(kind: str, row: Object, log: Log) -> bool:
    """What a mod keeps through a compaction is written again after the boundary, under new uuids.

    Such rows are known by their times: none is later than the last reply before the boundary.
    """
    if row.get("isSidechain"):
        return False
    if row.get("subtype") == "compact_boundary":
        log.notes["compacted"] = True
    if kind not in ("user", "assistant") or row.get("isCompactSummary"):
        return False
    written = as_text(row.get("timestamp"))[:40]
    reply = as_text(as_object(row.get("message")).get("id"))[:80]
    last_written, last_reply = log.notes.get("reply") or ("", "")
    # Times that are spelled alike compare as text, down to the millisecond.
    is_comparable = log.notes.get("compacted") and written and len(written) == len(last_written)
    if is_comparable and (written < last_written or (written == last_written and reply == last_reply != "")):
        return True
    if kind == "assistant":
        log.notes["reply"], log.notes["compacted"] = [written, reply], False
    return False


def _pieces(kind: str, row: Object) -> list[Message]:
    message = row.get("message")
    content = message.get("content") if isinstance(message, dict) else message
    if kind == "attachment":
        return _attached(as_object(row.get("attachment")))
    if row.get("subtype") == "compact_boundary":
        trigger = as_object(row.get("compactMetadata")).get("trigger")
        text = as_text(row.get("content")) or "Conversation compacted"
        return [
            Message(
                "system", text, metadata_json=metadata(compaction="boundary", trigger=trigger), hidden=True
            )
        ]
    if row.get("isCompactSummary"):
        return [
            Message("system", flat_text(content), metadata_json=metadata(compaction="summary"), hidden=True)
        ]
    if kind == "system":
        return [injected(flat_text(row.get("content")))]
    if row.get("isMeta") or as_object(message).get("model") == "<synthetic>":
        return [piece if piece.hidden else injected(piece.content) for piece in from_content("user", content)]
    return from_content("model", content) if kind == "assistant" else _prompt(content)


def _prompt(content: object) -> list[Message]:
    return [each for piece in from_content("user", content) for each in _split(piece)]


def _split(piece: Message) -> list[Message]:
    text = piece.content
    if piece.hidden:
        return [piece]
    if text.startswith("[Request interrupted by user"):
        return [injected(text)]
    if text.startswith(("<command-", "<bash-")):
        # What follows a slash command was typed.
        command = _COMMAND.search(text)
        typed = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
        return [Message("user", f"{command[1]} {typed}") if command and typed else injected(text)]
    return peeled(text, _INJECTED)


def _attached(attachment: Object) -> list[Message]:
    if attachment.get("type") == "queued_command":
        typed = attachment.get("commandMode") in (None, "prompt")
        return _prompt(attachment.get("prompt")) if typed else [injected(flat_text(attachment.get("prompt")))]
    content = attachment.get("content") or attachment.get("snippet")
    if attachment.get("type") == "hook_additional_context" and isinstance(content, list):
        # One for each hook: ours are echoes, and other hooks' are not.
        return [injected(flat_text(each)) for each in content]
    if "file" in as_object(content):
        content = as_text(as_object(as_object(content)["file"]).get("content"))
    return [injected(paragraphs(attachment.get("filename"), flat_text(content)))]


def _saved_outputs(pieces: list[Message], row: Object, log: Log) -> list[Message]:
    """Big outputs lie in files of their own, which Claude Code deletes with the transcript."""
    path = log.source.path
    folder = path.stem
    if row.get("isSidechain") and "subagents" in path.parts:
        folder = "/".join([".."] * path.parts[::-1].index("subagents"))
    saved = []
    for output in (output for piece in pieces for output in piece.tool_outputs or ()):
        found = output.content.startswith("<persisted-output>") and _SAVED_OUTPUT.search(output.content)
        if found and (data := log.source.neighbour(f"{folder}/tool-results/{found[1]}")):
            saved.append(tool_result(data.decode(errors="replace"), output.tool_call_id))
    return saved


IMPORTER = ClaudeCode()
