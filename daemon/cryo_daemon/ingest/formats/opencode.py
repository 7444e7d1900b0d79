"""opencode's sessions: what `opencode export` writes, and its database."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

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
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, embedded, objects, placeholder
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Role, Session

_SQLITE = b"SQLite format 3\0"
_SCHEMA_WORDS = (b"`part`", b"`message_id`", b"`session_id`", b"`time_created`")


class Opencode(Documents):
    name = "opencode"
    description = "opencode sessions: exported JSON, or opencode.db"
    source = "opencode"
    kind: Kind = "agent"
    suffixes = (".json", "opencode.db")

    def recognises(self, head: Head) -> bool:
        if head.data.startswith(_SQLITE):
            return all(word in head.data for word in _SCHEMA_WORDS)
        return "messages" in head.first and as_object(head.first.get("info")).keys() >= {"id", "time"}

    def convert(self, document: Object, source: Source) -> Session:
        info, records = as_object(document.get("info")), objects(document.get("messages"))
        messages = [message for record in records for message in _messages(record)]
        times = [as_object(each.get("time")) for each in (info, *(as_object(r.get("info")) for r in records))]
        return Session(
            as_label(info.get("id")) or "",
            as_label(info.get("title")) or first_prompt(messages),
            model=common_model(messages),
            created_at=moment(times[0].get("created")),
            messages=messages,
            updated_at=max(
                filter(None, (moment(time) for each in times for time in each.values())), default=None
            ),
            project=as_label(info.get("directory")),
            parent=as_label(info.get("parentID")),
        )

    def read(self, source: Source) -> Iterator[Finding]:
        if not source.head.data.startswith(_SQLITE):
            yield from super().read(source)
        elif source.file is None:
            raise BadInput("a database must be named as a file, not piped or zipped")
        else:
            yield from (Found(self.convert(document, source)) for document in _exported(source.file))


def _exported(path: Path) -> Iterator[Object]:
    """The database's sessions, in the shape of an export."""
    import sqlite3

    # Without a log nobody has it open, and a plain read would leave files beside it.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as db:
            db.text_factory = lambda data: data.decode(errors="replace")
            sessions = "select id, title, directory, parent_id, time_created, time_updated from session"
            parts = "select id, message_id, data from part where session_id = ? order by id"
            messages = "select id, data from message where session_id = ? order by time_created, id"
            for name, title, directory, parent, created, updated in db.execute(sessions).fetchall():
                parts_of = defaultdict(list)
                for key, message, data in db.execute(parts, (name,)):
                    parts_of[message].append(as_object(embedded(data)) | {"id": key})
                info = {"id": name, "title": title, "directory": directory, "parentID": parent}
                yield {
                    "info": info | {"time": {"created": created, "updated": updated}},
                    "messages": [
                        {"info": as_object(embedded(data)) | {"id": key}, "parts": parts_of[key]}
                        for key, data in db.execute(messages, (name,))
                    ],
                }
    except sqlite3.Error as error:
        raise BadInput(f"the database cannot be read: {error}") from None


def _messages(record: Object) -> Iterator[Message]:
    info = as_object(record.get("info"))
    role: Role = "model" if info.get("role") == "assistant" else "user"
    time = moment(as_object(info.get("time")).get("created"))
    for part in objects(record.get("parts")):
        pieces = _pieces(part, role, summary=info.get("summary") is True)
        yield from stamped(pieces, as_label(part.get("id")), time, as_label(info.get("modelID")))


def _pieces(part: Object, role: Role, *, summary: bool) -> list[Message]:
    kind, text = part.get("type"), as_text(part.get("text") or part.get("prompt"))
    if kind == "text" and not (summary or part.get("synthetic")):
        return [Message(role, text)]
    if kind == "reasoning":
        return [thought(text)]
    if kind == "file":
        return [Message(role, placeholder("attachment", part.get("filename")))]
    if kind == "tool":
        state, call = as_object(part.get("state")), part.get("callID")
        result = state.get("output") or state.get("error")
        return [
            tool_call(part.get("tool"), state.get("input"), call),
            *([tool_result(result, call)] if result else []),
        ]
    return [injected(text)]


IMPORTER = Opencode()
