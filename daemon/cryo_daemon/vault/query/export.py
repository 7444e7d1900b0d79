"""Exporting conversations as JSON Lines that `add` reads back, as a document to read, or as a table."""

import codecs
import itertools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Literal

import msgspec

from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.export_choice import shared_part
from cryo_protocol.exports import Format
from cryo_protocol.sessions import Message, Session

ExportFormat = Format | Literal["original"]

# With more text than this, a worker process does the job, so that the daemon stays quick and small.
_MAX_JSON_IN_THE_DAEMON = 8_000_000
MAX_DOCUMENT_IN_THE_DAEMON = 300_000
_BATCH_BYTES = 256_000
_MESSAGES_AT_ONCE = 16


def export_sessions(
    reader: Reader,
    chosen: Sequence[str | Address],
    write: Callable[[bytes], object],
    format: ExportFormat = "jsonl",
    *,
    share: bool = False,
) -> None:
    """`write` gets UTF-8, cut at whole characters. "original" is the exact shape of Cryo Vault 0.2.

    An address stands for its whole conversation, unless `share` is given. That needs a masked reader.
    """
    addresses = [Address(one) if isinstance(one, str) else one for one in chosen]
    is_quick = format in ("jsonl", "original") and not share
    max_bytes = _MAX_JSON_IN_THE_DAEMON if is_quick else MAX_DOCUMENT_IN_THE_DAEMON
    if reader.text_bytes([address.id for address in addresses]) > max_bytes:
        reader.offload(_export_here, addresses, format, share, host=SimpleNamespace(write=write))
    else:
        _export_here(reader, SimpleNamespace(write=write), addresses, format, share)


def file_opening(format: ExportFormat) -> bytes:
    """What a file begins with and a pipe does not. Excel needs a byte order mark to read CSV as UTF-8."""
    return codecs.BOM_UTF8 if format == "csv" else b""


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


def _export_here(
    reader: Reader, sink: SimpleNamespace, chosen: Sequence[Address], format: ExportFormat, share: bool
) -> None:
    batch: list[bytes] = []
    held = 0
    for piece in _pieces(reader, chosen, format, share):
        batch.append(piece)
        held += len(piece)
        if held >= _BATCH_BYTES:
            sink.write(b"".join(batch))
            batch, held = [], 0
    if batch:
        sink.write(b"".join(batch))


def _pieces(reader: Reader, chosen: Sequence[Address], format: ExportFormat, share: bool) -> Iterator[bytes]:
    parts = (shared_part(reader, one) if share else _whole(reader, one.id, format) for one in chosen)
    if format == "jsonl":
        from cryo_daemon.ingest.native import native_message, to_native

        for header, messages in parts:
            yield from _line(to_native(header), map(native_message, messages))
    elif format == "original":
        for header, messages in parts:
            yield from _line(msgspec.json.encode(original_shape(header)), map(original_message, messages))
    elif format == "markdown":
        from cryo_daemon.vault.query.documents import markdown

        for header, messages in parts:
            yield from map(str.encode, markdown.conversation(header, messages))
    elif format == "html":
        from cryo_daemon.vault.query.documents import html

        yield html.opening([reader.summary(one.id).title for one in chosen]).encode()
        for position, (header, messages) in enumerate(parts, 1):
            yield from map(str.encode, html.conversation(position, header, messages))
        yield html.CLOSING.encode()
    else:
        from cryo_daemon.vault.query.documents import table
        from cryo_daemon.vault.query.message_tokens import replies_by_message

        if format == "csv":
            yield table.CSV_HEADER
        counted: set[str] = set()
        for header, messages in parts:
            replies = {} if share else replies_by_message(reader, header, counted)
            yield from map(
                table.csv_line if format == "csv" else table.json_line, table.rows(header, messages, replies)
            )


def _whole(reader: Reader, id: str, format: ExportFormat) -> tuple[Session, Iterator[Message]]:
    """As much of a conversation as the format holds."""
    header = reader.header(id)
    if format == "jsonl":
        return msgspec.structs.replace(header, token_usage=reader.token_usage(id)), reader.every_message(id)
    # The shape of 0.2 has no way to say that a message is off the thread.
    branches = format not in ("markdown", "original")
    return header, reader.messages(id, hidden=format != "markdown", branches=branches)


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
