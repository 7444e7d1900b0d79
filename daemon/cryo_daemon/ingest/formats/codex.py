"""Codex CLI's rollouts, in the current layout and the one before it."""

import re

from cryo_daemon.ingest.blocks import flat_text, injected, thought, tool_call, tool_result
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, TitleRank
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.values import Object, as_label, as_list, as_object, as_text, digest, embedded, objects
from cryo_protocol.sessions import Message

_ENVELOPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_BOOKKEEPING = ("world_state", "inter_agent_communication_metadata", "ghost_snapshot", "compaction")
_INJECTED = re.compile(
    r"\s*(<(environment_context|user_instructions|turn_aborted|user_shell_command|subagent_notification|skill)>"
    r"|# AGENTS\.md instructions)"
)
_IMAGE_TAG = re.compile(r"</?image\b[^>]*>")
_REQUEST = "## My request for Codex:"
_FOLDER = re.compile(r"<cwd>([^<]+)</cwd>")
# A message's copies lie within this many messages of each other.
_PAIRING_REACH = 16


class Codex(Transcript):
    name = "codex"
    description = "Codex CLI rollouts, plain or .zst"
    source = "codex"
    path_pattern = r"rollout-\d{4}-[^/]*\.jsonl"

    def recognises(self, head: Head) -> bool:
        return not head.is_array and any(
            (row.get("type") in _ENVELOPES and "payload" in row)
            or row.get("record_type") == "state"
            or row.keys() >= {"id", "timestamp", "instructions"}
            for row in head.objects
        )

    def take(self, row: Object, log: Log) -> None:
        kind = row.get("type")
        payload = as_object(row["payload"]) if "payload" in row else row
        header = kind == "session_meta" or (kind is None and "id" in row)
        # A fork replays its parent's header after its own.
        conversation = log.current or log.enter(
            (header and as_label(payload.get("id"))) or log.source.path.stem[-36:] or digest(row)
        )
        time = moment(row.get("timestamp"))
        if header and "header" not in log.notes:
            log.notes["header"] = True
            conversation.saw(moment(payload.get("timestamp")) or time)
            conversation.project, conversation.parent = as_label(payload.get("cwd")), _parent(payload)
            log.entitle(_indexed_title(conversation.id, log), TitleRank.GENERATED)
            log.add([injected(as_text(payload.get("instructions")))], None, time)
        elif kind == "turn_context":
            log.notes["model"] = as_label(payload.get("model")) or log.notes.get("model")
            conversation.project = conversation.project or as_label(payload.get("cwd"))
        elif kind == "compacted":
            log.add([injected(as_text(payload.get("message")))], None, time)
        elif payload.get("type") == "thread_name_updated":
            log.entitle(as_text(payload.get("thread_name")), TitleRank.CHOSEN)
        elif not header and "record_type" not in row and kind not in _BOOKKEEPING:
            pieces = _event(payload, log) if kind == "event_msg" else _item(payload, log)
            log.add(pieces, None, time, log.notes.get("model"))


def _parent(header: Object) -> str | None:
    spawn = as_object(as_object(as_object(header.get("source")).get("subagent")).get("thread_spawn"))
    return as_label(header.get("parent_thread_id") or spawn.get("parent_thread_id"))


def _indexed_title(name: str, log: Log) -> str:
    archived = log.source.path.parent.name == "archived_sessions"
    if not archived and log.source.path.parts[-5:-4] != ("sessions",):
        return ""
    index = log.source.neighbour("../" * (1 if archived else 4) + "session_index.jsonl") or b""
    if (at := index.rfind(name.encode())) < 0:
        return ""
    line = index[index.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
    return as_text(as_object(embedded(line)).get("thread_name"))


def _item(item: Object, log: Log) -> list[Message]:
    kind, call = as_text(item.get("type")), item.get("call_id")
    if kind == "message":
        return _message(as_text(item.get("role")).lower(), item.get("content"), "item", log)
    if kind == "reasoning":
        return _thoughts(as_list(item.get("summary")) + as_list(item.get("content")), "item", log)
    if kind == "agent_message":
        return [injected(as_text(block.get("text"))) for block in objects(item.get("content"))]
    if kind.endswith("_call"):
        keys = ("arguments", "input", "action", "revised_prompt")
        name = ".".join(filter(None, map(as_text, (item.get("namespace"), item.get("name") or kind))))
        return [tool_call(name, next(filter(None, map(item.get, keys)), None), call)]
    if kind.endswith("_output"):
        output = item.get("output")
        return [tool_result(as_object(output).get("output", output), call)] if output else []
    if kind not in _BOOKKEEPING:
        log.rows.unknown()
    return []


def _event(event: Object, log: Log) -> list[Message]:
    """Events of other kinds repeat tool traffic or count tokens."""
    channel = "event"
    if event.get("type") == "item_completed":
        event, channel = as_object(event.get("item")), "completed"
    kind = event.get("type")
    content = event.get("message") or event.get("content") or event.get("text")
    if kind in ("user_message", "UserMessage"):
        return _message("user", content, channel, log)
    if kind in ("agent_message", "AgentMessage"):
        return _message("assistant", content, channel, log)
    if kind in ("agent_reasoning", "Reasoning"):
        return _thoughts([content, *as_list(event.get("summary_text"))], channel, log)
    return [injected(flat_text(content))] if kind in ("error", "Plan") else []


def _message(role: str, content: object, channel: str, log: Log) -> list[Message]:
    blocks = objects(content) if isinstance(content, list) else [{"text": content}]
    texts = [text for block in blocks if not _IMAGE_TAG.fullmatch(text := as_text(block.get("text")))]
    if role not in ("user", "assistant"):
        return [injected(text) for text in texts]
    if _is_copy(role, texts, channel, log):
        return []
    if role == "assistant":
        return [Message("model", text) for text in texts]
    images = [Message("user", "[image]") for block in blocks if "image" in as_text(block.get("type"))]
    return [piece for text in texts for piece in _prompt(text, log)] + images


def _prompt(text: str, log: Log) -> list[Message]:
    if _INJECTED.match(text):
        if log.current and not log.current.project and (folder := _FOLDER.search(text)):
            log.current.project = folder[1]
        return [injected(text)]
    context, marker, typed = text.partition(_REQUEST)
    return [injected(context.strip()), Message("user", typed.strip())] if marker else [Message("user", text)]


def _thoughts(blocks: list[object], channel: str, log: Log) -> list[Message]:
    return [thought(text) for text in map(flat_text, blocks) if not _is_copy("thought", [text], channel, log)]


def _is_copy(role: str, texts: list[str], channel: str, log: Log) -> bool:
    """Whether a nearby message came with this text by another channel. By the same one, it is a new "yes"."""
    text = "".join(text.strip() for text in texts)
    if not text:
        return False
    mark = digest(role, text)[:10]
    recent: list[list[str]] = log.notes.setdefault("recent", [])
    latest = next((entry for entry in reversed(recent) if entry[0] == mark), None)
    if latest and channel not in latest:
        latest.append(channel)
        return True
    recent.append([mark, channel])
    del recent[:-_PAIRING_REACH]
    return False


IMPORTER = Codex()
