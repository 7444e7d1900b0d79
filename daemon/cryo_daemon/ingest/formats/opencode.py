"""opencode's sessions: what `opencode export` writes, and its database.

Version 1 keeps `session`, `message` and `part`. Version 2 keeps `session_v2` and `session_message`, into
which it copies the old sessions under the same message ids but without their parts' ids. A message that is in
both is read from the old tables, so that it is the same message before and after the upgrade.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

from cryo_daemon.ingest.blocks import (
    common_model,
    first_prompt,
    flat_text,
    injected,
    stamped,
    thought,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.database import Database, TableRows
from cryo_daemon.ingest.findings import Finding
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.importer import Kind
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.sqlite import Connection
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.tree import Node, arrange
from cryo_daemon.ingest.usage import opencode_counts, token_usage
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
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Role, Session, TokenUsage

_QUERIES = {
    "session": "select * from session where id = ?",
    "message": "select * from message where session_id = ? order by time_created, id",
    "part": "select * from part where session_id = ? order by id",
    "session_v2": "select * from session_v2 where id = ?",
    "session_message": "select * from session_message where session_id = ?",
}
_SESSION_TABLES = ("session", "session_v2")
_UNTITLED = re.compile(r"(?:New|Child) session - \d{4}-[\d:.TZ-]+")
_REFUSAL = re.compile(r"(?s)The user rejected permission .{0,80}? the following feedback: (.+)")


class Opencode(Database):
    name = "opencode"
    description = "opencode sessions: exported JSON, or opencode.db"
    source = "opencode"
    kind: Kind = "agent"
    suffixes = (".json", "opencode.db")
    path_pattern = r"opencode\.db"
    version = 2
    schemas = (
        {"session": {"directory"}, "message": {"session_id", "data"}, "part": {"message_id", "data"}},
        {"session_v2": {"directory"}, "session_message": {"session_id", "type", "seq", "data"}},
    )

    def recognises(self, head: Head) -> bool:
        is_export = "messages" in head.first and as_object(head.first.get("info")).keys() >= {"id", "time"}
        return is_export or super().recognises(head)

    def read(self, source: Source) -> Iterator[Finding]:
        yield from super().read(source)
        # After an upgrade the known tables remain, but no longer grow.
        if any(re.fullmatch(r"session_v\d+", table) for table in source.head.schema.keys() - _QUERIES.keys()):
            raise BadInput("it also has the tables of a newer opencode, whose sessions cannot be read")

    def conversation_ids(self, db: Connection) -> list[str]:
        tables = (table for table in _SESSION_TABLES if table in db.schema)
        return [row["id"] for row in db.select(" union ".join(f"select id from {table}" for table in tables))]

    def rows_of(self, db: Connection, conversation_id: str) -> TableRows:
        rows = {
            table: db.select(query, conversation_id) if table in db.schema else []
            for table, query in _QUERIES.items()
        }
        return rows | {"origin": _origin(db, rows)}

    def dump_order(self, table: str, row: Object) -> float:
        time = row.get("time_created")
        return math.inf if table in _SESSION_TABLES else time if isinstance(time, int) else 0

    def document(self, rows: TableRows) -> Object:
        """The session in the shape of an export."""
        session = max(rows["session_v2"] + rows["session"], key=lambda row: row["time_updated"] or 0)
        parts_of = defaultdict(list)
        for part in rows["part"]:
            parts_of[part["message_id"]].append(_data(part))
        records = [{"info": _data(row), "parts": parts_of[row["id"]]} for row in rows["message"]]
        # Late releases of version 1 also write to `session_message`, and repeat their messages there.
        if rows["session_v2"] or not records:
            records = _upgraded(records, rows)
        info = {
            "parentID": session["parent_id"],
            "time": {"created": session["time_created"], "updated": session["time_updated"]},
            "origin": rows["origin"][0]["id"] if rows["origin"] else None,
            "revert": embedded(session.get("revert")),
        }
        return {"info": session | info, "messages": records}

    def convert(self, document: Object, source: Source) -> Session:
        info = as_object(document.get("info"))
        records = [_as_parts(each) if "type" in each else each for each in objects(document.get("messages"))]
        title = as_text(info.get("title"))
        origin = as_label(info.get("origin"))
        began = _created(info)
        first_undone = as_object(info.get("revert")).get("messageID")
        nodes: dict[str, Node] = {"": (None, [])}
        leaf = previous = ""
        is_undone = False
        for index, record in enumerate(records):
            header, own = as_object(record.get("info")), list(_messages(record))
            # A fork copies its parent's messages with their times, which are earlier than its own.
            if origin and 0 < _created(header) < began:
                for message in own:
                    message.inherited = True
            is_undone |= bool(first_undone) and header.get("id") == first_undone
            is_branch = is_undone or record.get("undone")
            nodes[str(index)], previous = (previous if is_branch else leaf, own), str(index)
            leaf = leaf if is_branch else previous
        messages = arrange(nodes, leaf)
        times = [as_object(each.get("time")) for each in (info, *(as_object(r.get("info")) for r in records))]
        return Session(
            as_label(info.get("id")) or "",
            title if title and not _UNTITLED.fullmatch(title) else first_prompt(messages),
            model=common_model(messages),
            created_at=moment(times[0].get("created")),
            messages=messages,
            updated_at=max(
                filter(None, (moment(time) for each in times for time in each.values())), default=None
            ),
            project=as_label(info.get("directory") or as_object(info.get("location")).get("directory")),
            parent=as_label(info.get("parentID")),
            forked_from=origin,
            token_usage=[usage for record in records for usage in _usage_of(as_object(record.get("info")))],
        )


def _usage_of(header: Object) -> list[TokenUsage]:
    """A fork gives its copies new ids, and keeps their times to the millisecond."""
    created, model = _created(header), as_label(header.get("modelID"))
    counts = opencode_counts(header.get("tokens"))
    reply = f"opencode {created} {model} {counts}" if created else as_label(header.get("id"))
    return token_usage(reply, moment(created or None), model, counts)


def _origin(db: Connection, rows: TableRows) -> list[Object]:
    """The id of the session that this one was forked from, if the database still has it."""
    if named := rows["session_v2"] and rows["session_v2"][0].get("fork_session_id"):
        return db.select("select id from session_v2 where id = ?", named)
    if not (rows["session"] and rows["message"]):
        return []
    # Version 1 does not name it, but a fork's first message has the time of the one that it copies.
    session, began = rows["session"][0], rows["message"][0]["time_created"]
    if began >= session["time_created"]:
        return []
    query = """
        select s.id from session s where s.time_created < ?1
        and exists (select 1 from message where session_id = s.id and time_created = ?2)
        order by s.time_created limit 1
    """
    return db.select(query, session["time_created"], began)


def _data(row: Object) -> Object:
    fields = embedded(row["data"])
    if not isinstance(fields, dict):
        raise BadInput("the data of a message is not a JSON object")
    return fields | {"id": row["id"]}


def _created(header: Object) -> float:
    time = as_object(header.get("time")).get("created")
    return time if isinstance(time, int | float) else 0


def _upgraded(old: list[Object], rows: TableRows) -> list[Object]:
    """The messages of version 1, then those that only version 2 has."""
    listed = sorted(rows["session_message"], key=lambda row: row.get("seq") or 0)
    copied = {row["id"] for row in listed}
    updated = max((row["time_updated"] for row in rows["session_v2"]), default=0)
    is_undone = False
    for record in old:
        # Version 2 deletes what is undone, and leaves the old tables as they are.
        header = record["info"]
        is_typed = any(part.get("type") == "text" and not part.get("ignored") for part in record["parts"])
        is_missing = bool(copied) and header["id"] not in copied and _created(header) <= updated
        is_undone |= header.get("role") == "user" and is_typed and is_missing
        record["undone"] = is_undone
    known = {record["info"]["id"] for record in old}
    old_times = {_created(record["info"]) for record in old}
    return old + [
        _data(row) | {"type": row["type"]}
        for row in listed
        # The upgrade moves a prompt's injected parts into a new message with the same time.
        if row["id"] not in known and not (row["type"] == "synthetic" and row["time_created"] in old_times)
    ]


def _as_parts(record: Object) -> Object:
    """A message of version 2, in the shape of version 1."""
    kind, parts = record.get("type"), []
    if kind == "user":
        files = [{"type": "file", "filename": file.get("name")} for file in objects(record.get("files"))]
        parts = [{"type": "text", "text": record.get("text")}, *files]
    elif kind == "assistant":
        parts = [
            item | {"tool": item.get("name"), "callID": item.get("id")}
            for item in objects(record.get("content"))
        ]
    elif kind == "shell":
        output = record.get("output")
        state = {"input": record.get("command"), "output": as_object(output).get("output", output)}
        parts = [{"type": "tool", "tool": "shell", "callID": record.get("id"), "state": state}]
    else:
        parts = [{"text": record.get("text") or record.get("summary")}]
    return {
        "info": record | {"role": kind, "modelID": as_object(record.get("model")).get("id")},
        "parts": [part | {"id": f"{record.get('id')}.{index}"} for index, part in enumerate(parts)],
    }


def _messages(record: Object) -> Iterator[Message]:
    info = as_object(record.get("info"))
    role: Role = "model" if info.get("role") == "assistant" else "user"
    time = moment(_created(info) or None)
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
        error = as_object(state.get("error")).get("message") or state.get("error")
        result = state.get("output") or paragraphs(flat_text(state.get("content")), flat_text(error))
        return [
            tool_call(part.get("tool"), state.get("input"), call),
            *([tool_result(result, call)] if result else []),
            Message("user", _typed_answer(part.get("tool"), state, as_text(error))),
        ]
    return [injected(text)]


def _typed_answer(tool: object, state: Object, error: str) -> str:
    """What the user said in answering a question or refusing a tool. opencode files both as its result."""
    if refusal := _REFUSAL.search(error):
        return refusal[1]
    answers = as_list(as_object(state.get("metadata")).get("answers")) if tool == "question" else []
    return "\n".join(", ".join(map(as_text, as_list(answer))) for answer in answers).strip()


IMPORTER = Opencode()
