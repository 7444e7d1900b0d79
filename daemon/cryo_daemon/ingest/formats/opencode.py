"""opencode's sessions: what `opencode export` writes, and its database."""

from collections import defaultdict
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
from cryo_daemon.ingest.database import Database, TableRows
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Kind
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.sqlite import Connection
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import Object, as_label, as_object, as_text, embedded, objects, placeholder
from cryo_protocol.sessions import Message, Role, Session


class Opencode(Database):
    name = "opencode"
    description = "opencode sessions: exported JSON, or opencode.db"
    source = "opencode"
    kind: Kind = "agent"
    suffixes = (".json", "opencode.db")
    path_pattern = r"opencode\.db"
    schemas = ({"session": {"directory"}, "message": {"session_id", "data"}, "part": {"message_id", "data"}},)

    def recognises(self, head: Head) -> bool:
        if head.is_database:
            return super().recognises(head)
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

    def conversation_ids(self, db: Connection) -> list[str]:
        return [row["id"] for row in db.select("select id from session")]

    def rows_of(self, db: Connection, conversation_id: str) -> TableRows:
        queries = {
            "session": "select * from session where id = ?",
            "message": "select * from message where session_id = ? order by time_created, id",
            "part": "select * from part where session_id = ? order by id",
        }
        return {table: db.select(query, conversation_id) for table, query in queries.items()}

    def document(self, rows: TableRows) -> Object:
        """The session in the shape of an export."""
        session = rows["session"][0]
        parts_of = defaultdict(list)
        for part in rows["part"]:
            parts_of[part["message_id"]].append(_data(part))
        time = {"created": session["time_created"], "updated": session["time_updated"]}
        return {
            "info": session | {"parentID": session["parent_id"], "time": time},
            "messages": [{"info": _data(row), "parts": parts_of[row["id"]]} for row in rows["message"]],
        }


def _data(row: Object) -> Object:
    return as_object(embedded(row["data"])) | {"id": row["id"]}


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
