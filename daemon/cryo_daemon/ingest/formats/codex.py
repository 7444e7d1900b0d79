"""Codex's rollouts, in the current layout and the one before it.

A rewind or a resume may continue a thread in a new file, whose header names the earlier file and the row at
which it leaves that. Reading such a file reads the earlier ones first, so that it gives the whole thread.
A subagent's or an older fork's file begins with a copy of its parent's rows, which are marked as inherited.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath

from cryo_daemon.ingest.blocks import (
    boilerplate,
    flat_text,
    injected,
    is_tagged,
    thought,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Conversation, Log, StartAgain, TitleRank
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.usage import openai_counts, token_usage
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_list,
    as_object,
    as_text,
    digest,
    embedded,
    headline,
    objects,
    paragraphs,
)
from cryo_protocol.sessions import Message, Session

_ENVELOPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
# A row of an unknown type that has none of these keys records settings or usage, and is not reported.
_CONVERSATION_KEYS = {"content", "text", "message", "summary", "output", "input", "arguments"}
_INSTRUCTIONS = re.compile(
    r"\s*(<(environment_context|user_instructions|skill|permissions instructions)>|# AGENTS\.md instructions"
    r"|Warning: (apply_patch was requested|The maximum number of unified exec|Your account was flagged) )"
)
# Injected text that tells what happened in this session. The rest is boilerplate.
_EVENT = re.compile(r"\s*<(user_shell_command|user_action|subagent_notification|goal_context)")
_IMAGE_TAG = re.compile(r"</?image\b[^>]*>")
_REQUEST = re.compile(r"## My request(?: for \w+)?:")
_TASK = re.compile(r"(?s)Message Type: NEW_TASK\n.*?\nPayload:\n")
_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")
_ROLLOUT = re.compile(r"rollout-\d{4}-\d\d-\d\dT.*\.jsonl")
_FOLDER = re.compile(r"<cwd>([^<]+)</cwd>")
# A message's copies lie within this many messages of each other.
_PAIRING_REACH = 16
# The most files that one thread is followed through. Each is open while the earlier ones are read.
_MAX_ROLLOUTS = 200


class Codex(Transcript):
    name = "codex"
    description = "Codex CLI rollouts, plain or .zst"
    source = "codex"
    version = 2
    # A migration rewrites old files with their rows shifted.
    unstable_ids = True
    fork_needs_origin = True
    path_pattern = r"rollout-\d{4}-[^/]*\.jsonl"

    def recognises(self, head: Head) -> bool:
        return not head.is_array and any(
            (row.get("type") in _ENVELOPES and "payload" in row)
            or row.get("record_type") == "state"
            or row.keys() >= {"id", "timestamp", "instructions"}
            for row in head.objects
        )

    def place(
        self, path: PurePosixPath, session: Session, project: str | None, home: Path | None
    ) -> PurePosixPath | None:
        """Codex files a session by its date, and resumes it in any folder."""
        name = path.name
        if not _ROLLOUT.fullmatch(name):  # It was piped in, or the user had renamed it.
            began = datetime.fromtimestamp(session.created_at or 0, UTC)
            name = f"rollout-{began:%Y-%m-%dT%H-%M-%S}-{session.id}.jsonl"
        if home and any((home / "archived_sessions" / (name + end)).exists() for end in ("", ".zst")):
            return PurePosixPath("archived_sessions", name)
        return PurePosixPath("sessions", *name[len("rollout-") :][:10].split("-"), name)

    def predecessors(self, source: Source) -> Iterator[Source | None]:
        return _predecessors(source, _MAX_ROLLOUTS)

    def take(self, row: Object, log: Log) -> None:
        kind = row.get("type")
        payload = as_object(row["payload"]) if "payload" in row else row
        is_header = kind == "session_meta" or (kind is None and "id" in row)
        conversation = log.current or log.enter(
            (is_header and as_label(payload.get("id"))) or log.source.path.stem[-36:] or digest(row)
        )
        time, ordinal = moment(row.get("timestamp")), row.get("ordinal")
        if is_header and ("own time" not in log.notes or log.rows.position.rows == 1):
            _begin_file(payload, time, log)
            pieces = [boilerplate(as_text(payload.get("instructions")))]
        elif is_header:
            # A fork's own header is followed by its parent's.
            if (parent := as_label(payload.get("id"))) != conversation.id and not log.notes.get(
                "has replied"
            ):
                conversation.forked_from = conversation.forked_from or parent
                log.notes["replaying"] = True
            return
        else:
            _follow_replay(payload, ordinal, time, log)
            pieces = _row(as_text(kind), row, payload, log)
        if not pieces:
            return
        if log.notes.get("replaying"):
            for piece in pieces:
                piece.hidden = piece.inherited = True
        elif any(piece.role == "model" for piece in pieces):
            log.notes["has replied"] = True
        if not isinstance(ordinal, int):
            ordinal = log.scratch.get("base", 0) + log.rows.position.rows - 1
        log.scratch.setdefault("places", []).append((ordinal, log.place))
        if not pieces[0].tool_outputs and any(piece.role == "user" for piece in pieces):
            log.scratch.setdefault("turns", []).append(log.place)
        name = f"{log.notes.get('file', '')}row-{log.rows.position.rows}"
        log.add(pieces, name, time, log.notes.get("model"))

    def finish(self, log: Log) -> None:
        """`/rename` writes to an index beside the sessions, at any time."""
        if (thread := log.current) and (home := _home(log.source)):
            title = log.source.excerpt(f"{home}session_index.jsonl", thread.id, partial(_own_name, thread))
            log.entitle(as_text(title), TitleRank.GENERATED)


def _home(source: Source) -> str | None:
    """The path of Codex's own folder, relative to the file's."""
    if source.path.parent.name == "archived_sessions":
        return "../"
    return "../../../../" if source.path.parts[-5:-4] == ("sessions",) else None


def _own_name(thread: Conversation, index: bytes) -> str:
    """A fork starts with its parent's name."""
    name = _name_in(index, thread.id)
    return "" if name == _name_in(index, thread.forked_from) else name


def _name_in(index: bytes, id: str | None) -> str:
    if not id or (at := index.rfind(id.encode())) < 0:
        return ""
    line = index[index.rfind(b"\n", 0, at) + 1 :].partition(b"\n")[0]
    return as_text(as_object(embedded(line)).get("thread_name"))


def _predecessors(source: Source, limit: int) -> Iterator[Source | None]:
    header = as_object(source.head.first.get("payload"))
    # Despite its name, this is the id of a file: the thread's own id for the first, and a new one after.
    base = as_text(as_object(header.get("history_base")).get("thread_id"))
    if not base:
        return
    folders = ["", "../../../*/*/*/"] if source.path.parent.name.isdigit() else [""]
    if home := _home(source):
        folders += [f"{home}sessions/*/*/*/", f"{home}archived_sessions/"]
    for folder in folders if limit and re.fullmatch(r"[\w-]+", base) else ():
        for earlier in source.related(f"{folder}rollout-*{base}.jsonl*"):
            if earlier.path.suffix != ".jsonl" or earlier.path.stem == source.path.stem:
                continue
            # A fork's base is a file of another thread, which stays a conversation of its own.
            if as_object(earlier.head.first.get("payload")).get("id") == header.get("id"):
                yield from _predecessors(earlier, limit - 1)
                yield earlier
            return
    if base == header.get("id") or not header.get("forked_from_id"):
        yield None


def _begin_file(header: Object, time: int | None, log: Log) -> None:
    conversation = log.current
    assert conversation
    base = as_object(header.get("history_base"))
    if isinstance(end := base.get("end_ordinal_exclusive"), int):
        places = log.scratch.setdefault("places", [])
        _rewind(next((place for ordinal, place in places if ordinal >= end), log.place), log)
        log.scratch["base"] = end
        if base.get("thread_id") != header.get("forked_from_id"):
            # Each file counts its rows from 1, so the ids of a later file's messages need a prefix.
            log.notes["file"] = digest(header.get("timestamp"), base.get("thread_id"), end)[:8] + "-"
    conversation.saw(moment(header.get("timestamp")) or time)
    conversation.project = conversation.project or as_label(header.get("cwd"))
    spawn = as_object(as_object(as_object(header.get("source")).get("subagent")).get("thread_spawn"))
    conversation.parent = as_label(header.get("parent_thread_id") or spawn.get("parent_thread_id"))
    conversation.forked_from = as_label(header.get("forked_from_id"))
    own_ordinal = header.get("subagent_history_start_ordinal")
    # A fork's copies are stamped together with its header. Other copies keep their earlier times.
    log.notes["own time"], log.notes["recent"] = (time or 0) + bool(conversation.forked_from), []
    log.notes["own ordinal"] = own_ordinal if isinstance(own_ordinal, int) else None
    # A migration gives that ordinal to subagents that inherited nothing, and sets it to the end of the file.
    log.notes["replaying"] = bool(conversation.forked_from and log.notes["own ordinal"])


def _follow_replay(payload: Object, ordinal: object, time: int | None, log: Log) -> None:
    """Notices the first row after those that were copied from the parent."""
    if not log.notes.get("replaying") or log.current is None:
        return
    turn, thread = as_text(payload.get("turn_id")), log.current.id
    if _UUID7.fullmatch(turn) and _UUID7.fullmatch(thread):
        # Such ids sort by time, and the parent's turns began before this thread did.
        log.notes["has turn ids"], is_own = True, turn[:13] >= thread[:13]
    else:
        is_own = False
    if own_ordinal := log.notes.get("own ordinal"):
        is_own |= (ordinal if isinstance(ordinal, int) else log.rows.position.rows - 1) >= own_ordinal
    elif not log.notes.get("has turn ids"):
        is_own |= time is None or time >= log.notes["own time"]
    if is_own:
        log.notes["replaying"], log.notes["recent"] = False, []


def _rewind(place: int, log: Log) -> None:
    log.rewind(place)
    log.notes["recent"] = []
    log.scratch["turns"] = [start for start in log.scratch.get("turns", ()) if start < place]
    log.scratch["places"] = [pair for pair in log.scratch.get("places", ()) if pair[1] < place]


def _row(kind: str, row: Object, payload: Object, log: Log) -> list[Message]:
    assert log.current
    if kind == "turn_context":
        log.notes["model"] = as_label(payload.get("model")) or log.notes.get("model")
        log.current.project = log.current.project or as_label(payload.get("cwd"))
    elif kind == "compacted":
        _hide_summary(as_text(payload.get("message")), log)
        return [injected(as_text(payload.get("message")))]
    elif payload.get("type") == "thread_name_updated":
        if not log.notes.get("replaying"):
            log.entitle(as_text(payload.get("thread_name")), TitleRank.CHOSEN)
    elif payload.get("type") == "thread_rolled_back":
        if isinstance(count := payload.get("num_turns"), int) and count > 0:
            _rewind(next(iter(log.scratch.get("turns", [])[-count:]), log.place), log)
            log.current.saw(moment(row.get("timestamp")))
    elif payload.get("type") == "token_count":
        _count_tokens(as_object(payload.get("info")), moment(row.get("timestamp")), log)
    elif kind == "event_msg":
        return _event(payload, log)
    elif as_object(row.get("metadata")).get("compaction_output") and payload.get("type") == "message":
        return [injected(flat_text(payload.get("content")))]
    elif "record_type" not in row:
        return _item(payload, log, is_wrapped="payload" in row)
    return []


def _count_tokens(info: Object, time: int | None, log: Log) -> None:
    """The event is repeated when only the rate limits change. The running total tells replies apart."""
    if log.current and not log.notes.get("replaying"):
        counts = openai_counts(info.get("last_token_usage"))
        reply = f"{log.current.id} {openai_counts(info.get('total_token_usage'))} {counts}"
        log.count(token_usage(reply, time, log.notes.get("model"), counts))


def _hide_summary(summary: str, log: Log) -> None:
    """Older versions write a summary as a plain reply with no event, and then quote it in `compacted`."""
    length, mark = log.notes.pop("unshown", None) or (0, "")
    if length and digest(summary.strip()[-length:]) == mark:
        if "reply" not in log.scratch:  # An earlier read has stored it.
            raise StartAgain
        for message in log.scratch["reply"]:
            message.role, message.hidden = "system", True


def _item(item: Object, log: Log, *, is_wrapped: bool) -> list[Message]:
    kind, call = as_text(item.get("type")), item.get("call_id")
    if kind == "message":
        kinds = as_object(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds")
        return _message(as_text(item.get("role")).lower(), item.get("content"), "item", log, as_list(kinds))
    if kind == "reasoning":
        return _thoughts(as_list(item.get("summary")) + as_list(item.get("content")), "item", log)
    if kind == "agent_message":
        return _from_another_agent(item, log)
    if kind.endswith("_call"):
        keys = ("arguments", "input", "action", "revised_prompt")
        name = ".".join(filter(None, map(as_text, (item.get("namespace"), item.get("name") or kind))))
        if item.get("name") == "request_user_input":
            log.notes["question"] = as_label(call)
        return [tool_call(name, next(filter(None, map(item.get, keys)), None), call)]
    if kind.endswith("_output"):
        output = item.get("output")
        results = [tool_result(as_object(output).get("output", output), call)] if output else []
        return results + (_answers(output) if call and call == log.notes.get("question") else [])
    if not is_wrapped or not _CONVERSATION_KEYS.isdisjoint(item):
        log.rows.unknown()
    return []


def _answers(output: object) -> list[Message]:
    """What the user chose or typed when the model asked."""
    by_question = objects(list(as_object(as_object(embedded(output)).get("answers")).values()))
    answers = (as_text(answer) for each in by_question for answer in as_list(each.get("answers")))
    return [Message("user", answer.removeprefix("user_note: ")) for answer in answers]


def _from_another_agent(item: Object, log: Log) -> list[Message]:
    """A subagent's task is its prompt. OpenAI's models encrypt it, and then only its name can be read."""
    blocks = objects(item.get("content"))
    texts = [as_text(block.get("text")) for block in blocks]
    if not (texts and (envelope := _TASK.match(texts[0]))):
        return list(map(injected, texts))
    # Ciphertext has no spaces.
    readable = [text for block in blocks if " " in (text := as_text(block.get("encrypted_content")))]
    task = paragraphs(texts[0][envelope.end() :], *texts[1:], *readable)
    if not task and log.current and not log.current.title_rank and not log.notes.get("replaying"):
        name = as_text(item.get("recipient")).rpartition("/")[2]
        log.entitle(headline(name.replace("_", " ")), TitleRank.PROMPT)
    return [boilerplate(envelope[0]), Message("user", task)]


def _event(event: Object, log: Log) -> list[Message]:
    """Events of other kinds repeat tool traffic."""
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


def _message(
    role: str, content: object, channel: str, log: Log, kinds: Sequence[object] = ()
) -> list[Message]:
    """Newer rows give each block a kind, which begins with "user." if the user typed it."""
    blocks = objects(content) if isinstance(content, list) else [{"text": content}]
    labelled = zip(blocks, kinds if len(kinds) == len(blocks) else [None] * len(blocks), strict=True)
    texts = [
        (text, as_text(kind))
        for block, kind in labelled
        if not _IMAGE_TAG.fullmatch(text := as_text(block.get("text")))
    ]
    if role not in ("user", "assistant"):
        return [boilerplate(text) for text, _ in texts]
    if role == "assistant":
        said = [text for text, _ in texts]
        if _is_copy(role, said, channel, log):
            log.notes["unshown"] = None
            return []
        log.scratch["reply"] = reply = [Message("model", text) for text in said]
        text = "".join(said).strip()
        log.notes["unshown"] = [len(text), digest(text)] if channel == "item" and text else None
        return reply
    pieces = [piece for text, kind in texts for piece in _prompt(text, kind, channel, log)]
    # An event repeats what was typed, but not the context that came with it.
    typed = [piece.content for piece in pieces if not piece.hidden]
    if _is_copy(role if typed else "context", typed or [text for text, _ in texts], channel, log):
        return []
    return pieces + [Message("user", "[image]") for block in blocks if "image" in as_text(block.get("type"))]


def _prompt(text: str, kind: str, channel: str, log: Log) -> list[Message]:
    if kind not in ("", "unknown"):
        is_typed = kind.startswith("user.") and not _EVENT.match(text)
    else:
        # Events are written only for what the user sent, so one restores a prompt that looks like context.
        is_typed = not (
            _INSTRUCTIONS.match(text) or _EVENT.match(text) or (channel == "item" and is_tagged(text))
        )
    if not is_typed:
        if log.current and not log.current.project and (folder := _FOLDER.search(text)):
            log.current.project = folder[1]
        return [injected(text) if _EVENT.match(text) else boilerplate(text)]
    if marker := _REQUEST.search(text):
        return [injected(text[: marker.start()].strip()), Message("user", text[marker.end() :].strip())]
    return [Message("user", text)]


def _thoughts(blocks: list[object], channel: str, log: Log) -> list[Message]:
    return [thought(text) for text in map(flat_text, blocks) if not _is_copy("thought", [text], channel, log)]


def _is_copy(role: str, texts: list[str], channel: str, log: Log) -> bool:
    """Whether another channel has just given this text. On the same channel, it is a second "yes"."""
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
