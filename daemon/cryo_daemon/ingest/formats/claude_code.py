"""Claude Code's transcripts.

Rows are read in file order, because parent links dangle, and fork at every parallel tool call. The links
serve only to find a rewind, which leaves two prompts with the same parent.

A compaction leaves two hidden messages, whose metadata has "compaction": "boundary" and "summary".
"""

import re
from pathlib import Path, PurePosixPath

from cryo_daemon.ingest.blocks import (
    boilerplate,
    flat_text,
    from_content,
    injected,
    is_tagged,
    peeled,
    tool_result,
)
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, StartAgain, TitleRank
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.usage import anthropic_counts, token_usage
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    digest,
    embedded,
    metadata,
    objects,
    paragraphs,
)
from cryo_protocol.sessions import Message, Session

_TITLES = {"custom-title": ("customTitle", TitleRank.CHOSEN), "ai-title": ("aiTitle", TitleRank.GENERATED)}
# These repeat other rows, or say nothing of the conversation.
_BOOKKEEPING = {"progress", "file-history-snapshot", "queue-operation", "last-prompt", "permission-mode"}
# A row with none of these keys records the session's state, whatever its type.
_CONVERSATION_KEYS = {"uuid", "message", "content", "text"}
_INJECTED = re.compile(
    r"^[ \t]*<((?:local-)?command-[a-z]+|bash-[a-z]+|ide_[a-z_]+|system-reminder|task-notification"
    r"|user-prompt-submit-hook|teammate-message|system[_-]instruction)[ >]",
    re.MULTILINE,
)
# Injected blocks that tell what happened in this session. The others are boilerplate.
_EVENT = re.compile(r"<(bash-|ide_selection|task-notification|teammate-message)")
_REFUSAL = re.compile(
    r"(?s)[^\n]{0,400}?(?:the user said:\n|The user provided the following reason for the rejection:)"
    r"(.*?)(?:\n\nNote: The user's next message .*)?"
)
# Early versions do not flag a summary.
_SUMMARY = "This session is being continued from a previous conversation that ran out of context."
# A prompt's parent is among this many of the latest rows, unless the session was rewound.
_RECENT_ROWS = 8
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>")
_SAVED_OUTPUT = re.compile(r"tool-results[/\\]([\w-]+\.(?:txt|json))")
# A subagent's task and state lie beside its transcript, in a file with this suffix.
SUBAGENT_DETAILS = ".meta.json"


class ClaudeCode(Transcript):
    name = "claude-code"
    description = "Claude Code transcripts, with their subagents"
    source = "claude-code"
    version = 2
    copies_history = True
    path_pattern = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.jsonl"
    side_file_pattern = r"tool-results/.*|.*/agent-.*\.meta\.json"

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

    def place(
        self, path: PurePosixPath, session: Session, project: str | None, home: Path | None
    ) -> PurePosixPath | None:
        main = session.parent or session.id
        inside = path.parts[path.parts.index(main) :] if main in path.parts else (path.name,)
        above = path.parts[: -len(inside)]
        if not session.parent and not re.fullmatch(r"[0-9a-f-]{36}\.jsonl", path.name):
            inside = (f"{main}.jsonl",)  # It was piped in, or the user had renamed it.
        if project is None and above[-2:-1] == ("projects",):
            return PurePosixPath(*above[-2:], *inside)
        folder = project or session.project
        return PurePosixPath("projects", re.sub("[^A-Za-z0-9]", "-", folder), *inside) if folder else None

    def take(self, row: Object, log: Log) -> None:
        kind = as_text(row.get("type")) or as_text(as_object(row.get("message")).get("role"))
        if kind in ("user", "assistant", "system", "attachment"):
            _take_message(kind, row, log)
        elif kind in _TITLES:
            _enter(row, log)
            key, rank = _TITLES[kind]
            log.entitle(as_text(row.get(key)), rank)
        elif kind == "summary":
            log.entitle(
                as_text(row.get("summary")), TitleRank.SUMMARY, holder_of=as_label(row.get("leafUuid"))
            )
        elif _is_bookkeeping(kind, row):
            if log.current is None:
                log.notes["opened"] = log.notes.get("opened") or moment(row.get("timestamp"))
            elif kind == "progress":  # It may relay the reply of a subagent that has no transcript.
                _count_tokens(as_object(as_object(row.get("data")).get("message")), log)
        else:
            log.rows.unknown()
        if not row.get("isSidechain") and (uuid := as_text(row.get("uuid"))):
            log.notes["recent"] = [*log.notes.get("recent", ())[1 - _RECENT_ROWS :], uuid[-12:]]
            log.notes["linked"] = bool(row.get("parentUuid"))


def _is_bookkeeping(kind: str, row: Object) -> bool:
    if kind in _BOOKKEEPING or kind.startswith(("api-request", "file-history-")):
        return True
    return ("sessionId" in row or "messageId" in row) and _CONVERSATION_KEYS.isdisjoint(row)


def _take_message(kind: str, row: Object, log: Log) -> None:
    _enter(row, log)
    name, time = as_label(row.get("uuid")), moment(row.get("timestamp"))
    pieces = _pieces(kind, row)
    is_prompt = kind == "user" and any(piece.role == "user" for piece in pieces)
    _hide_asides(kind, pieces, is_prompt, log)
    pieces += [*_saved_outputs(pieces, row, log), *_answers(row)]
    is_repeat = _is_carried_over(kind, row, log)
    if is_repeat:
        for piece in pieces:
            piece.hidden = piece.echo = True
    if not row.get("isSidechain"):
        if is_prompt:
            _follow_rewind(row, log, is_repeat)
        _note_if_copied(kind, row, time, log)
    model = as_label(as_object(row.get("message")).get("model"))
    log.add(pieces, name, time, None if model == "<synthetic>" else model)
    _count_tokens(row, log)


def _count_tokens(row: Object, log: Log) -> None:
    """Each row of a reply has the reply's id, and its usage so far."""
    if row.get("type") == "assistant" and (usage := (message := as_object(row.get("message"))).get("usage")):
        reply, model = as_label(message.get("id") or row.get("uuid")), as_label(message.get("model"))
        log.count(token_usage(reply, moment(row.get("timestamp")), model, anthropic_counts(usage)))


def _hide_asides(kind: str, pieces: list[Message], is_prompt: bool, log: Log) -> None:
    """Hides the commands that never reach the model, and the warm-up request with its reply."""
    assert log.current
    if kind == "user":
        if log.notes.pop("caveat", False) and is_prompt and pieces[0].content.startswith("/"):
            pieces[0].hidden = True
        elif pieces and pieces[0].content.startswith(
            ("<local-command-caveat>", "Caveat: The messages below")
        ):
            log.notes["caveat"] = True
    warming: list[str] = log.notes.get("warming", [])
    if is_prompt:
        warming = [id for id in warming if id != log.current.id]
        if not log.current.model and [piece.content for piece in pieces if piece.content] == ["Warmup"]:
            warming.append(log.current.id)
        log.notes["warming"] = warming
    if log.current.id in warming:
        for piece in pieces:
            piece.hidden = piece.muted = True


def _follow_rewind(prompt: Object, log: Log, is_repeat: bool) -> None:
    """If an earlier prompt has the same parent, the user went back to before it."""
    if "parentUuid" not in prompt:
        return
    uuid, parent = as_text(prompt.get("uuid")), as_text(prompt["parentUuid"])
    recent, was_first = log.notes.pop("recent", ()), log.notes.get("first")
    log.notes["first"] = not parent
    # A row without a parent may also begin an unrelated run, so only a first turn is ever undone that way.
    may_rewind = parent[-12:] not in recent if parent else was_first and log.notes.get("linked")
    if may_rewind and log.resumed:
        raise StartAgain
    # The place in the thread of each prompt, and of the latest prompt under each parent.
    places, children = log.scratch.setdefault("places", {}), log.scratch.setdefault("children", {})
    assert log.current
    own, under = (log.current.id, uuid), (log.current.id, parent)
    if own in places:
        return
    if may_rewind and not is_repeat and under in children:
        place = children[under]
        log.rewind(place)
        while children and next(reversed(children.values())) >= place:
            children.popitem()
    places[own] = log.place
    children[under] = places.get((log.current.id, as_text(prompt.get("copyOf"))), log.place)


def _note_if_copied(kind: str, row: Object, time: int | None, log: Log) -> None:
    """A hint for telling a fork from its origin: the first reply is marked, or is older than the file."""
    if kind == "assistant" and log.current and not log.current.model:
        is_older = time is not None and time < (log.notes.get("opened") or 0)
        if is_older or row.get("forkedFrom") or row.get("sessionKind") == "bg":
            log.current.metadata_json = metadata(copied=True)


def _enter(row: Object, log: Log) -> None:
    main = as_label(row.get("sessionId")) or log.notes.get("main") or log.source.path.stem or digest(row)
    log.notes["main"] = main
    if row.get("isSidechain"):
        # The parent's id comes last, so that its prefixes stay unique.
        conversation = log.enter(f"agent-{as_label(row.get('agentId')) or _inline_agent(row, log)}-{main}")
        # Claude Code rewrites this file when the subagent finishes, so every read keeps it again.
        if "task" not in log.scratch and log.source.path.stem == f"agent-{row.get('agentId')}":
            log.scratch["task"] = embedded(log.source.side_file(log.source.path.stem + SUBAGENT_DETAILS))
            if conversation.parent is None:
                log.entitle(as_text(as_object(log.scratch["task"]).get("description")), TitleRank.GENERATED)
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
    """Whether the row was kept through a compaction, and is written again under a new uuid.

    Newer versions name the first copy. In older ones, no such row is later than the last reply before it.
    """
    if row.get("isSidechain"):
        return False
    if row.get("subtype") == "compact_boundary":
        # A fork begins at a boundary, and then has the copies without the rows that they repeat.
        log.notes["compacted"], log.notes["has originals"] = True, "reply" in log.notes
    if row.get("copyOf") and log.notes.get("has originals") and not row.get("isCompactSummary"):
        return True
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
        boundary = boilerplate(text)
        boundary.metadata_json = metadata(compaction="boundary", trigger=trigger)
        return [boundary]
    if row.get("isCompactSummary") or (kind == "user" and as_text(content).startswith(_SUMMARY)):
        return [
            Message("system", flat_text(content), metadata_json=metadata(compaction="summary"), hidden=True)
        ]
    if kind == "system":
        text = flat_text(row.get("content"))
        return [injected(text) if row.get("subtype") == "away_summary" else _injected_block(text)]
    # Another agent, a finished task or a schedule can speak in the user's role.
    origin = as_object(row.get("origin")).get("kind")
    is_relayed = origin not in (None, "human")
    if is_relayed or row.get("isMeta") or as_object(message).get("model") == "<synthetic>":
        hide = injected if is_relayed or row.get("isApiErrorMessage") else boilerplate
        return [piece if piece.hidden else hide(piece.content) for piece in from_content("user", content)]
    if kind == "assistant":
        return from_content("model", content)
    # In a row that does not say who wrote it, text that is all inside a tag comes from a program.
    return [
        injected(piece.content) if not (origin or piece.hidden) and is_tagged(piece.content) else piece
        for piece in _prompt(content)
    ]


def _prompt(content: object) -> list[Message]:
    return [each for piece in from_content("user", content) for each in _split(piece)]


def _split(piece: Message) -> list[Message]:
    text = piece.content
    if piece.hidden:
        return [piece]
    if text.startswith("[Request interrupted by user"):
        return [boilerplate(text)]
    if text.startswith(("<command-", "<bash-")):
        # What follows a slash command was typed.
        command = _COMMAND.search(text)
        typed = text.partition("<command-args>")[2].rpartition("</command-args>")[0].strip()
        return [Message("user", f"{command[1]} {typed}") if command and typed else _injected_block(text)]
    return [_injected_block(each.content) if each.hidden else each for each in peeled(text, _INJECTED)]


def _injected_block(text: str) -> Message:
    return injected(text) if _EVENT.match(text) else boilerplate(text)


def _answers(row: Object) -> list[Message]:
    """What the user typed in answer to a question, or when refusing a tool, is written as a tool result."""
    result = as_object(row.get("toolUseResult"))
    said = []
    for question, answer in as_object(result.get("answers") if "questions" in result else None).items():
        notes = as_object(as_object(result.get("annotations")).get(question)).get("notes")
        said += [Message("model", question), Message("user", paragraphs(flat_text(answer), notes))]
    for block in objects(as_object(row.get("message")).get("content")):
        if block.get("is_error") and (refusal := _REFUSAL.fullmatch(flat_text(block.get("content")))):
            said.append(Message("user", refusal[1].strip()))
    return said


def _attached(attachment: Object) -> list[Message]:
    if attachment.get("type") == "queued_command":
        origin = as_object(attachment.get("origin")).get("kind")
        typed = attachment.get("commandMode") in (None, "prompt") and origin in (None, "human")
        return _prompt(attachment.get("prompt")) if typed else [injected(flat_text(attachment.get("prompt")))]
    content = attachment.get("content") or attachment.get("snippet")
    if attachment.get("type") == "hook_additional_context" and isinstance(content, list):
        # Each hook's output is a message, because ours are echoes and other hooks' are not.
        return [boilerplate(flat_text(each)) for each in content]
    if "file" in as_object(content):
        content = as_text(as_object(as_object(content)["file"]).get("content"))
    # A file that the user mentioned or edited belongs to this session. Listings and reminders do not.
    hide = injected if attachment.get("filename") or attachment.get("uri") else boilerplate
    return [hide(paragraphs(attachment.get("filename"), flat_text(content)))]


def _saved_outputs(pieces: list[Message], row: Object, log: Log) -> list[Message]:
    """Big outputs lie in files of their own, which Claude Code deletes with the transcript."""
    path = log.source.path
    folder = path.stem
    if row.get("isSidechain") and "subagents" in path.parts:
        folder = "/".join([".."] * path.parts[::-1].index("subagents"))
    saved = []
    for output in (output for piece in pieces for output in piece.tool_outputs or ()):
        found = output.content.startswith("<persisted-output>") and _SAVED_OUTPUT.search(output.content)
        if found and (data := log.source.side_file(f"{folder}/tool-results/{found[1]}")):
            saved.append(tool_result(data.decode(errors="replace"), output.tool_call_id))
    return saved


IMPORTER = ClaudeCode()
