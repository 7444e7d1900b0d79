"""Gemini CLI's chats: one JSON object, or a log of edits to replay.

A row of the log may change any earlier message, so a file that grew is read from its start.
"""

from collections.abc import Iterator

from cryo_daemon.ingest.blocks import (
    common_model,
    first_prompt,
    injected,
    stamped,
    thought,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Documents, Kind
from cryo_daemon.ingest.rows import Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_list,
    as_object,
    as_text,
    embedded,
    objects,
    paragraphs,
    placeholder,
    spelled_out,
)
from cryo_protocol.sessions import Message, Session


class GeminiCli(Documents):
    name = "gemini-cli"
    description = "Gemini CLI chats, .json or .jsonl"
    source = "gemini-cli"
    path_pattern = r"chats/session-[^/]*\.jsonl?"
    kind: Kind = "agent"

    def recognises(self, head: Head) -> bool:
        # `read` must be able to tell a whole document from the first row of a log.
        is_undecided = head.can_grow and len(head.objects) == 1 and "messages" not in head.first
        return head.has("sessionId", "projectHash") and not is_undecided

    def convert(self, document: Object, source: Source) -> Session:
        chat = _Chat()
        chat.set(document)
        return chat.session(source)

    def read(self, source: Source) -> Iterator[Finding]:
        if "messages" in source.head.first and len(source.head.objects) == 1:
            yield from super().read(source)
            return
        chat = _Chat()
        rows = Rows(source.utf8(), source.name)
        for row in rows:
            if not chat.replay(row):
                rows.unknown()
        if chat.records:
            yield Found(chat.session(source))
        yield from rows.report()


class _Chat:
    """Nothing is dropped: a message that leaves the thread stays as a branch."""

    def __init__(self) -> None:
        self.header: Object = {}
        self.records: dict[str, Object] = {}
        self._thread: dict[str, None] = {}
        self._parents: dict[str, str | None] = {}

    def replay(self, row: Object) -> bool:
        if "$rewindTo" in row:
            while as_label(row["$rewindTo"]) in self._thread:
                self._thread.popitem()
        elif "$patch" in row:
            self._patch(as_object(row["$patch"]))
        elif "$set" in row or "sessionId" in row:
            self.set(as_object(row.get("$set", row)))
        elif "id" in row:
            self._put(row)
        else:
            return False
        return True

    def set(self, fields: Object) -> None:
        self.header |= fields
        if isinstance(fields.get("messages"), list):
            self._thread.clear()
            for record in objects(self.header.pop("messages")):
                self._put(record)

    def _put(self, record: Object) -> None:
        name = as_label(record.get("id")) or f"row-{len(self.records)}"
        self.records[name] = record
        if name not in self._thread:
            self._parents[name] = next(reversed(self._thread), None)
            self._thread[name] = None

    def _patch(self, patch: Object) -> None:
        for change in (patch, *objects(patch.get("updates"))):
            record = self.records.get(as_text(change.get("id")))
            if record and "content" in change:
                record["content"] = change["content"]
            if changed := {as_text(call.get("id")): call for call in objects(change.get("toolCalls"))}:
                for each in [record] if record else self.records.values():
                    for call in objects(each.get("toolCalls")):
                        call.update(changed.get(as_text(call.get("id")), {}))
        for name in as_list(patch.get("removeIds")):
            self._thread.pop(as_text(name), None)
        for name in map(as_text, as_list(patch.get("orderIds"))):
            if name in self._thread:
                self._thread[name] = self._thread.pop(name)

    def session(self, source: Source) -> Session:
        parents = self._parents | dict(zip(self._thread, [None, *self._thread], strict=False))
        nodes: dict[str, Node] = {
            name: (parents[name], _messages(name, each)) for name, each in self.records.items()
        }
        # An end of its own, so that a thread that was rewound to nothing stays empty.
        nodes[""] = (next(reversed(self._thread), None), [])
        messages = arrange(nodes, "")
        # A subagent's chat lies in a folder named after its parent.
        nested = source.path.parent.parent.name == "chats"
        return Session(
            as_label(self.header.get("sessionId")) or "",
            as_label(self.header.get("summary")) or first_prompt(messages),
            model=common_model(messages),
            created_at=moment(self.header.get("startTime")),
            messages=messages,
            updated_at=max(
                [moment(self.header.get("lastUpdated")) or 0, *(each.created_at or 0 for each in messages)]
            )
            or None,
            project=_project(source, 2 if nested else 1),
            parent=source.path.parent.name if nested else None,
        )


def _project(source: Source, depth: int) -> str | None:
    if source.path.parts[-depth - 1 : -depth] != ("chats",):
        return None
    folder = source.path.parents[depth].name
    known = as_object(
        as_object(embedded(source.neighbour("../" * (depth + 2) + "projects.json"))).get("projects")
    )
    return next((path for path, name in known.items() if name == folder), folder) or None


def _messages(name: str, record: Object) -> list[Message]:
    """Each piece has an id that does not depend on the others, since a rewritten row may add some."""
    kind, whole = record.get("type"), _text(record.get("content"))
    text = _text(record.get("displayContent")) or whole
    pieces = {
        f"{name}/thought-{index}": thought(paragraphs(each.get("subject"), each.get("description")))
        for index, each in enumerate(objects(record.get("thoughts")))
    }
    if kind == "gemini" or (kind == "user" and not text.lstrip().startswith("<session_context>")):
        pieces[name] = Message("model" if kind == "gemini" else "user", text)
    else:
        pieces[name] = injected(text)
    if whole != text:
        pieces[f"{name}/expanded"] = injected(whole)
    for index, call in enumerate(objects(record.get("toolCalls"))):
        pieces[f"{name}/call-{index}"] = tool_call(call.get("name"), call.get("args"), call.get("id"))
        if result := _text(call.get("result"), results=True) or spelled_out(call.get("resultDisplay")):
            pieces[f"{name}/result-{index}"] = tool_result(result, call.get("id"))
    time, model = moment(record.get("timestamp")), as_label(record.get("model"))
    return [message for key, piece in pieces.items() for message in stamped([piece], key, time, model)]


def _text(parts: object, *, results: bool = False) -> str:
    """Results count only under their call: a user's row repeats them."""
    if isinstance(parts, list):
        return paragraphs(*(_text(part, results=results) for part in parts))
    if not isinstance(parts, dict):
        return as_text(parts)
    if results and (response := as_object(parts.get("functionResponse")).get("response")):
        return spelled_out(as_object(response).get("output", response))
    if file := as_object(parts.get("inlineData") or parts.get("fileData")):
        return placeholder("attachment", file.get("fileUri") or file.get("mimeType"))
    return as_text(parts.get("text"))


IMPORTER = GeminiCli()
