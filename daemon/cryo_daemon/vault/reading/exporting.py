"""Conversations on their way out, as JSON Lines that `add` reads back, or as a document to read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Protocol

import msgspec

from cryo_daemon.vault.reader import Reader
from cryo_protocol.sessions import Session

Format = Literal["jsonl", "original", "markdown", "html"]

# With more text than this, a worker process does the job, so that the daemon stays quick and small.
_MOST_JSON_IN_THE_DAEMON = 8_000_000
_MOST_DOCUMENT_IN_THE_DAEMON = 300_000
_BATCH_BYTES = 256_000


class _Sink(Protocol):
    def write(self, data: bytes) -> None: ...


class _Host:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write

    def write(self, data: bytes) -> None:
        self._write(data)


def export(
    reader: Reader, ids: Sequence[str], write: Callable[[bytes], None], format: Format = "jsonl"
) -> None:
    """`write` gets UTF-8, cut at whole characters. "original" is the exact shape of Cryo Vault 0.2."""
    most = _MOST_JSON_IN_THE_DAEMON if format in ("jsonl", "original") else _MOST_DOCUMENT_IN_THE_DAEMON
    if reader.text_bytes(ids) > most:
        reader.offload(_export_here, list(ids), format, host=_Host(write))
    else:
        _export_here(reader, _Host(write), ids, format)


def original_shape(session: Session) -> dict[str, object]:
    """A stored session with the keys of Cryo Vault 0.2, all of them and no others, for msgspec to encode."""
    return {
        "id": session.id,
        "title": session.title,
        "source": session.source,
        "model": session.model,
        "created_at": session.created_at,
        "metadata_json": session.metadata_json,
        "messages": [
            {
                "role": message.role,
                "content": message.content,
                "tool_calls": msgspec.to_builtins(message.tool_calls),
                "tool_outputs": msgspec.to_builtins(message.tool_outputs),
                "id": message.id,
                "parent_id": message.parent_id,
                "metadata_json": message.metadata_json,
            }
            for message in session.messages
            # That shape has no way to say that a message is off the thread.
            if not message.branch
        ],
    }


def _export_here(reader: Reader, sink: _Sink, ids: Sequence[str], format: Format) -> None:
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


def _pieces(reader: Reader, ids: Sequence[str], format: Format) -> Iterator[bytes]:
    if format == "jsonl":
        from cryo_daemon.ingest.native import to_native

        for name in ids:
            yield to_native(reader.session(name)) + b"\n"
    elif format == "original":
        for name in ids:
            yield msgspec.json.encode(original_shape(reader.session(name, branches=False))) + b"\n"
    elif format == "markdown":
        from cryo_daemon.vault.reading.documents import markdown

        for name in ids:
            yield from map(str.encode, markdown.conversation(reader.header(name), reader.messages(name)))
    else:
        from cryo_daemon.vault.reading.documents import html

        yield html.opening([reader.summary(name).title for name in ids]).encode()
        for place, name in enumerate(ids, 1):
            messages = reader.messages(name, hidden=True, branches=True)
            yield from map(str.encode, html.conversation(place, reader.header(name), messages))
        yield html.CLOSING.encode()
