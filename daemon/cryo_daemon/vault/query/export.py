"""Exporting conversations as JSON Lines that `add` reads back, or as a document to read."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Literal

import msgspec

from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.sessions import Message, Session

ExportFormat = Literal["jsonl", "original", "markdown", "html"]

# With more text than this, a worker process does the job, so that the daemon stays quick and small.
_MAX_JSON_IN_THE_DAEMON = 8_000_000
_MAX_DOCUMENT_IN_THE_DAEMON = 300_000
_BATCH_BYTES = 256_000
_MESSAGES_AT_ONCE = 16


def export_sessions(
    reader: Reader, ids: Sequence[str], write: Callable[[bytes], object], format: ExportFormat = "jsonl"
) -> None:
    """`write` gets UTF-8, cut at whole characters. "original" is the exact shape of Cryo Vault 0.2."""
    max_bytes = _MAX_JSON_IN_THE_DAEMON if format in ("jsonl", "original") else _MAX_DOCUMENT_IN_THE_DAEMON
    if reader.text_bytes(ids) > max_bytes:
        reader.offload(_export_here, list(ids), format, host=SimpleNamespace(write=write))
    else:
        _export_here(reader, SimpleNamespace(write=write), ids, format)


def original_shape(session: Session) -> dict[str, object]:
    """A session's header with the keys of Cryo Vault 0.2, all of them and no others. `messages` is empty."""
    names = ("id", "title", "source", "model", "created_at", "metadata_json")
    return {name: getattr(session, name) for name in names} | {"messages": []}


def original_message(message: Message) -> dict[str, object]:
    return {
        "role": message.role,
        "content": message.content,
        "tool_calls": msgspec.to_builtins(message.tool_calls),
        "tool_outputs": msgspec.to_builtins(message.tool_outputs),
        "id": message.id,
        "parent_id": message.parent_id,
        "metadata_json": message.metadata_json,
    }


def _export_here(reader: Reader, sink: SimpleNamespace, ids: Sequence[str], format: ExportFormat) -> None:
    batch: list[bytes] = []
    held = 0
    for piece in _pieces(reader, ids, format):
        batch.append(piece)
        held += len(piece)
        if held >= _BATCH_BYTES:
            sink.write(b"".join(batch))
            batch, held = [], 0
    if batch:
        sink.write(b"".join(batch))


def _pieces(reader: Reader, ids: Sequence[str], format: ExportFormat) -> Iterator[bytes]:
    if format == "jsonl":
        from cryo_daemon.ingest.native import native_message, to_native

        for id in ids:
            header = msgspec.structs.replace(reader.header(id), token_usage=reader.token_usage(id))
            yield from _line(to_native(header), map(native_message, reader.every_message(id)))
    elif format == "original":
        for id in ids:
            # That shape has no way to say that a message is off the thread.
            thread = map(original_message, reader.messages(id, hidden=True))
            yield from _line(msgspec.json.encode(original_shape(reader.header(id))), thread)
    elif format == "markdown":
        from cryo_daemon.vault.query.documents import markdown

        for id in ids:
            yield from map(str.encode, markdown.conversation(reader.header(id), reader.messages(id)))
    else:
        from cryo_daemon.vault.query.documents import html

        yield html.opening([reader.summary(id).title for id in ids]).encode()
        for position, id in enumerate(ids, 1):
            messages = reader.messages(id, hidden=True, branches=True)
            yield from map(str.encode, html.conversation(position, reader.header(id), messages))
        yield html.CLOSING.encode()


def _line(header: bytes, messages: Iterator[object]) -> Iterator[bytes]:
    """The header's JSON, with the messages in its empty list. Only a few of them are held at once."""
    # This cannot match inside a string, where the quotes would be escaped.
    before, opening, after = header.partition(b'"messages":[')
    yield before + opening
    comma = b""
    while few := list(itertools.islice(messages, _MESSAGES_AT_ONCE)):
        yield comma + msgspec.json.encode(few)[1:-1]
        comma = b","
    yield after + b"\n"
