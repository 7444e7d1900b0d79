"""Goose's database of sessions.

A compaction deletes a session's rows and inserts them again, so a message is known by its time and role.
"""

from collections import Counter

from cryo_daemon.ingest.blocks import (
    first_prompt,
    flat_text,
    from_block,
    injected,
    stamped,
    tool_call,
    tool_result,
)
from cryo_daemon.ingest.database import Database, TableRows
from cryo_daemon.ingest.importer import Kind
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.sqlite import Connection
from cryo_daemon.ingest.times import moment
from cryo_daemon.ingest.values import (
    Object,
    as_label,
    as_object,
    as_text,
    digest,
    embedded,
    metadata,
    objects,
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Role, Session

_UNTITLED = (None, "CLI Session", "New Chat")
# A fork's first message is older than the session by more than these seconds.
_CLOCK_SLACK = 2


class Goose(Database):
    name = "goose"
    description = "Goose sessions: sessions.db"
    source = "goose"
    copies_history = True
    kind: Kind = "agent"
    suffixes = ("sessions.db",)
    path_pattern = r"goose/(data/)?sessions/sessions\.db"
    schemas = (
        {
            "sessions": {"id", "working_dir", "created_at", "updated_at"},
            "messages": {"id", "session_id", "role", "content_json", "created_timestamp"},
        },
    )

    def conversation_ids(self, db: Connection) -> list[str]:
        return [row["id"] for row in db.select("select id from sessions")]

    def revision_of(self, db: Connection, conversation_id: str) -> object:
        messages = "select count(*), max(id) from messages where session_id = ?"
        return [
            db.select(query, conversation_id) for query in ("select * from sessions where id = ?", messages)
        ]

    def rows_of(self, db: Connection, conversation_id: str) -> TableRows:
        queries = {
            "sessions": "select * from sessions where id = ?",
            "messages": "select * from messages where session_id = ? order by created_timestamp, id",
        }
        if "parent_session_id" in db.schema["sessions"]:
            queries["parent"] = (
                "select id, created_at from sessions"
                " where id = (select parent_session_id from sessions where id = ?)"
            )
        return {name: db.select(query, conversation_id) for name, query in queries.items()}

    def dump_order(self, table: str, row: Object) -> float:
        return table == "sessions"

    def convert(self, document: Object, source: Source) -> Session | None:
        session = document["sessions"][0]
        messages: list[Message] = []
        seen: Counter[str] = Counter()
        for row in document["messages"]:
            is_shown = as_object(embedded(row.get("metadata_json"))).get("userVisible") is not False
            name = f"{row['created_timestamp']}-{row['role'] if is_shown else 'system'}"
            seen[name] += 1
            pieces = _pieces(row, is_shown)
            messages += stamped(pieces, f"{name}-{seen[name]}", moment(row["created_timestamp"] or None))
        if not messages:
            return None
        created_at = moment(session["created_at"])
        is_copy = (messages[0].created_at or 0) + _CLOCK_SLACK < (created_at or 0)
        title = as_label(session.get("name") or session.get("description"))
        return Session(
            _id_of(session),
            first_prompt(messages) if title in _UNTITLED else title,
            model=as_label(as_object(embedded(session.get("model_config_json"))).get("model_name")),
            created_at=created_at,
            metadata_json=metadata(copied=is_copy),
            messages=messages,
            updated_at=max(moment(session["updated_at"]) or 0, messages[-1].created_at or 0) or None,
            project=as_label(session["working_dir"]),
            parent=next(map(_id_of, document.get("parent", ())), None),
        )


def _id_of(session: Object) -> str:
    """Goose's own id is a date and a count, so every machine has the same ones."""
    return f"goose-{session['id']}-{digest(moment(session['created_at']))[:6]}"


def _pieces(row: Object, is_shown: bool) -> list[Message]:
    blocks = embedded(row["content_json"])
    if not isinstance(blocks, list):
        raise BadInput("a message's content is not a JSON array")
    pieces = [_piece("user" if row["role"] == "user" else "model", block) for block in objects(blocks)]
    return [piece if is_shown or piece.hidden else injected(piece.content) for piece in pieces]


def _piece(role: Role, block: Object) -> Message:
    kind = block.get("type")
    if kind in ("toolRequest", "frontendToolRequest"):
        outcome = as_object(block.get("toolCall"))
        call = as_object(outcome.get("value"))
        return tool_call(call.get("name"), call.get("arguments", outcome.get("error")), block.get("id"))
    if kind == "toolResponse":
        outcome = as_object(block.get("toolResult"))
        value = outcome.get("value", outcome.get("error"))
        content = as_object(value).get("content", value)
        # A tool may give the same text twice: once for the model and once for the screen.
        texts = dict.fromkeys(map(flat_text, content)) if isinstance(content, list) else [content]
        return tool_result(list(texts), block.get("id"))
    if kind == "redactedThinking":
        return injected("")
    if kind == "reasoning":
        return from_block(role, block | {"type": "thinking"})
    return injected(as_text(block["msg"])) if "msg" in block else from_block(role, block)


IMPORTER = Goose()
