"""Zed's agent threads. Each is one JSON document in a database, and its messages have no times.

Zed gives a thread new message ids when it upgrades its layout, so messages are known by their text instead.
"""

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.blocks import first_prompt, injected, stamped, thought, tool_call, tool_result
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
    embedded,
    objects,
    paragraphs,
    placeholder,
    spelled_out,
)
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, Session

_UNTITLED = (None, "New Thread", "New Agent Thread")


class Zed(Database):
    name = "zed"
    description = "Zed's agent threads: threads.db"
    source = "zed"
    kind: Kind = "agent"
    suffixes = ("threads.db",)
    path_pattern = r"zed/threads/threads\.db"
    schemas = ({"threads": {"id", "summary", "updated_at", "data_type", "data"}},)

    def conversation_ids(self, db: Connection) -> list[str]:
        return [row["id"] for row in db.select("select id from threads")]

    def revision_of(self, db: Connection, conversation_id: str) -> object:
        return db.select(
            "select summary, updated_at, length(data) from threads where id = ?", conversation_id
        )

    def rows_of(self, db: Connection, conversation_id: str) -> TableRows:
        threads = db.select("select * from threads where id = ?", conversation_id)
        for row in threads:
            # Zed reads either form, and only this one can be redacted.
            if row["data_type"] == "zstd":
                row["data_type"], row["data"] = "json", _decompressed(row["data"])
        return {"threads": threads}

    def convert(self, document: Object, source: Source) -> Session | None:
        row = document["threads"][0]
        thread = embedded(row["data"])
        if not isinstance(as_object(thread).get("messages"), list):
            raise BadInput("its data is not a thread in JSON")
        messages = [
            message for each in objects(thread["messages"]) for message in stamped(_pieces(each), None, None)
        ]
        if not messages:
            return None
        title = as_label(row["summary"])
        return Session(
            str(row["id"]),
            first_prompt(messages) if title in _UNTITLED else title,
            model=as_label(as_object(thread.get("model")).get("model")),
            created_at=moment(row.get("created_at") or row["updated_at"]),
            messages=messages,
            updated_at=moment(row["updated_at"]),
            project=as_text(row.get("folder_paths")).partition("\n")[0] or None,
            parent=as_label(row.get("parent_id")),
        )


def _decompressed(data: bytes) -> bytes:
    import zstandard

    expansion, chunks = limits.Expansion(len(data)), []
    try:
        for chunk in zstandard.ZstdDecompressor().read_to_iter(data):
            expansion.spend(len(chunk))
            chunks.append(chunk)
    except zstandard.ZstdError:
        raise BadInput("its zstd compression is damaged") from None
    return b"".join(chunks)


def _pieces(message: Object) -> list[Message]:
    if "role" in message:
        return _before_version_3(message)
    if "User" in message:
        return _prompt(objects(message["User"]["content"]))
    if "Agent" in message:
        results = as_object(message["Agent"].get("tool_results")).values()
        return [*map(_reply, objects(message["Agent"]["content"])), *map(_result, results)]
    if "Compaction" in message:
        return [injected(as_text(as_object(message["Compaction"]).get("Summary")))]
    return [injected(spelled_out(message))]


def _prompt(parts: list[Object]) -> list[Message]:
    """A mention stands inside the typed sentence, and brings the text of what it names."""
    typed, attached = "", []
    for part in parts:
        if "Text" in part:
            typed += as_text(part["Text"])
        elif "Mention" in part:
            typed += f"@{_mentioned(part['Mention'].get('uri'))}"
            attached.append(injected(as_text(part["Mention"].get("content"))))
        elif "Image" in part:
            typed += placeholder("image")
        else:
            attached.append(injected(spelled_out(part)))
    return [Message("user", typed), *attached]


def _mentioned(uri: object) -> str:
    if not isinstance(uri, dict):
        return as_text(uri)
    ((kind, fields),) = uri.items()
    return next(filter(None, map(as_object(fields).get, ("name", "abs_path", "url"))), str(kind))


def _reply(part: Object) -> Message:
    if "Text" in part:
        return Message("model", as_text(part["Text"]))
    if "ToolUse" in part:
        return _call(part["ToolUse"])
    if "Thinking" in part or "RedactedThinking" in part:
        return thought(as_text(as_object(part.get("Thinking")).get("text")))
    return injected(spelled_out(part))


def _call(use: Object) -> Message:
    return tool_call(use.get("name"), embedded(use.get("raw_input")) or use.get("input"), use.get("id"))


def _result(result: Object) -> Message:
    content = result.get("content")
    parts = content if isinstance(content, list) else [content]
    texts = (placeholder("image") if "Image" in as_object(p) else as_object(p).get("Text", p) for p in parts)
    return tool_result(paragraphs(*map(spelled_out, texts)), result.get("tool_use_id"))


def _before_version_3(message: Object) -> list[Message]:
    pieces = []
    for segment in objects(message.get("segments")) or [message]:
        text = as_text(segment.get("text"))
        if segment.get("type") == "thinking":
            pieces.append(thought(text))
        elif message["role"] == "system" or message.get("is_hidden"):
            pieces.append(injected(text))
        else:
            pieces.append(Message("user" if message["role"] == "user" else "model", text))
    return [
        *pieces,
        injected(as_text(message.get("context"))),
        *map(_call, objects(message.get("tool_uses"))),
        *map(_result, objects(message.get("tool_results"))),
    ]


IMPORTER = Zed()
