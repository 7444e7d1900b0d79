"""pi's sessions: a header, then entries that form a tree. The last entry ends the thread that shows."""

import re
from copy import copy
from typing import NamedTuple

from cryo_daemon.ingest.blocks import (
    boilerplate,
    flat_text,
    from_block,
    from_content,
    injected,
    peeled,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.log import Log, StartAgain, TitleRank
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.ingest.usage import pi_counts, token_usage
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    digest,
    metadata,
    objects,
    paragraphs,
)
from cryo_protocol.sessions import Message

_BOOKKEEPING = {"model_change", "thinking_level_change", "usage", "custom", "label", "context_edit"}
# What a skill's command and an `@file` argument expand to.
_EXPANDED = re.compile(r'(?m)^<(skill|file) name="')


class Pi(Transcript):
    name = "pi"
    description = "pi coding agent sessions"
    source = "pi"
    copies_history = True
    path_pattern = r"\.pi/agent/sessions/.*\.jsonl"

    def recognises(self, head: Head) -> bool:
        return head.first.get("type") == "session" and head.first.keys() >= {"id", "timestamp", "cwd"}

    def take(self, row: Object, log: Log) -> None:
        kind, name = row.get("type"), as_label(row.get("id"))
        if kind == "session":
            conversation = log.enter(name or digest(row))
            conversation.project = as_label(row.get("cwd"))
            conversation.metadata_json = metadata(copied=bool(row.get("parentSession")))
            return
        if log.current is None:
            log.enter(log.source.path.stem or digest(row))
        message, pieces = as_object(row.get("message")), []
        if kind == "message":
            pieces = _pieces(message, log)
        elif kind in ("compaction", "branch_summary", "custom_message"):
            pieces = [injected(flat_text(row.get("summary") or row.get("content")))]
        elif kind == "session_info":
            log.entitle(as_text(row.get("name")), TitleRank.CHOSEN)
        elif kind not in _BOOKKEEPING:
            log.rows.unknown()
        time, model = moment(row.get("timestamp")), as_label(message.get("model"))
        # An entry's id is too short to be unique in an archive.
        log.count(token_usage(f"{name} {row.get('timestamp')}", time, model, pi_counts(message.get("usage"))))
        if name and "parentId" in row:
            _add_linked(name, _Entry(as_label(row["parentId"]), pieces, time, model), log)
        else:
            log.add(pieces, name, time, model)


class _Entry(NamedTuple):
    parent: str | None
    pieces: list[Message]
    time: int | None
    model: str | None


def _add_linked(name: str, entry: _Entry, log: Log) -> None:
    """The user may go back to any entry, also one on a branch. So this read's entries stay in memory."""
    entries: dict[str, _Entry] = log.scratch.setdefault("entries", {})
    # The entries on the thread, in order, each with the place that follows it.
    thread: dict[str, int] = log.scratch.setdefault("thread", {})
    if name in entries:
        return
    path, ancestor, tip = [name], entry.parent, log.notes.get("tip")
    if ancestor != tip and log.resumed:
        raise StartAgain
    if ancestor is not None and ancestor not in entries:  # Its line is torn, or came before this read.
        entry = entry._replace(parent=next(reversed(thread), None))
    elif ancestor != tip:
        while ancestor is not None and ancestor not in thread:
            path.append(ancestor)
            ancestor = entries[ancestor].parent
        while thread and next(reversed(thread)) != ancestor:
            thread.popitem()
        log.rewind(thread[ancestor] if ancestor else 0)
    entries[name], log.notes["tip"] = entry, name
    for each in reversed(path):
        _, pieces, time, model = entries[each]
        log.add(list(map(copy, pieces)), each, time, model)
        thread[each] = log.place


def _pieces(message: Object, log: Log) -> list[Message]:
    content = message.get("content")
    match message.get("role"):
        case "user":
            pieces = from_content("user", content)
            return [each for p in pieces for each in ([p] if p.hidden else peeled(p.content, _EXPANDED))]
        case "assistant":
            blocks = [{"text": content}] if isinstance(content, str) else objects(content)
            return [*map(_reply, blocks), injected(as_text(message.get("errorMessage")))]
        case "toolResult":
            return [tool_result(content, message.get("toolCallId"))]
        case "bashExecution":
            return [injected(paragraphs(message.get("command"), message.get("output")))]
        case "system":
            return [boilerplate(paragraphs(flat_text(content), *as_object(message.get("sections")).values()))]
    if message.get("role") not in ("custom", "hookMessage", "branchSummary", "compactionSummary"):
        log.rows.unknown()
    return [injected(flat_text(content or message.get("summary")))]


def _reply(block: Object) -> Message:
    if block.get("type") == "toolCall":
        return tool_call(block.get("name"), block.get("arguments"), block.get("id"))
    return from_block("model", block)


IMPORTER = Pi()
