"""Checksummed frames. Every file in a store is a sequence of them.

After damage, a reader searches for the next magic. It contains bytes that UTF-8 never uses, so no stored text
can be mistaken for a frame. The header has a checksum of its own, so a corrupt length can be told from a
write that was cut short.
"""

import enum
import struct
import threading
import zlib
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import msgspec
import zstandard

from cryo_daemon.store.disk import Readable
from cryo_protocol.errors import Damaged, StoreFailure

T = TypeVar("T")

FORMAT = 2

_MAGIC = b"\xffCV\xfe"
_FIELDS = struct.Struct("<4sBII")
_CHECKSUM = struct.Struct("<I")
_OFFSET = struct.Struct("<Q")
HEADER_SIZE = _FIELDS.size + _CHECKSUM.size
_SEARCH_STEP = 1 << 20
_COPY_STEP = 1 << 16


class _PerThread(threading.local):
    def __init__(self) -> None:
        # It is reused, because making one costs as much as decoding a block of postings.
        self.context = zstandard.ZstdDecompressor()


_THREAD_LOCAL = _PerThread()


class Kind(enum.IntEnum):
    VERSION = ord("V")
    MANIFEST = ord("M")
    RECORD = ord("R")
    ORIGIN = ord("O")
    STRIPE = ord("S")
    BLOCK = ord("B")
    ATTACHMENT = ord("A")
    IDENTITIES = ord("K")
    USAGE = ord("U")
    TABLE = ord("T")
    TRAILER = ord("E")
    # The payload is defined by the file that holds it: an index, the vectors or a sidecar.
    DERIVED = ord("D")


class FileFrame(NamedTuple):
    offset: int
    kind: int
    payload: bytes

    @property
    def end(self) -> int:
        return self.offset + HEADER_SIZE + len(self.payload)


class Gap(NamedTuple):
    """Bytes that are no valid frame."""

    offset: int
    end: int
    # True for what an interrupted append leaves at the end of a file.
    torn: bool


def frame(kind: Kind, payload: bytes) -> bytes:
    return _header(kind, payload) + payload


def version_frame() -> bytes:
    """The first frame of every file. Its shape never changes."""
    return frame(Kind.VERSION, _CHECKSUM.pack(FORMAT))


def trailer(table_offset: int) -> bytes:
    return frame(Kind.TRAILER, _OFFSET.pack(table_offset))


def is_framed(file: Readable) -> bool:
    """Whether the file starts with our magic."""
    return _bytes_at(file, 0, len(_MAGIC)) == _MAGIC


def refuse_newer(file: Readable) -> None:
    """Raise `StoreFailure` if a later release wrote the file. A damaged version frame passes."""
    first = _frame_at(file, 0)
    if first and first.kind == Kind.VERSION and (version := int.from_bytes(first.payload, "little")) > FORMAT:
        raise StoreFailure(
            f"{file.name} has format version {version}, but this release reads only up to {FORMAT}. "
            "Upgrade Cryo Vault; the store was not changed."
        )


def read(file: Readable, offset: int, kind: Kind, end: int = 0) -> bytes:
    """The payload of the frame at `offset`. Raises `Damaged` unless it is whole and of that kind.

    A caller that knows where the frame ends can pass `end` to save a read of the disk.
    """
    whole = _bytes_at(file, offset, end - offset) if end > offset else b""
    if whole.startswith(_header(kind, payload := whole[HEADER_SIZE:])):
        return payload
    found = _frame_at(file, offset)
    if found is None or found.kind != kind:
        raise Damaged(f"{file.name}: the {kind.name.lower()} at byte {offset} fails its checksum")
    return found.payload


def read_table(file: Readable) -> bytes:
    """The payload of the table frame that the file's trailer points at."""
    pointer = read(file, max(0, file.size - HEADER_SIZE - _OFFSET.size), Kind.TRAILER)
    return read(file, int.from_bytes(pointer, "little"), Kind.TABLE)


def scan(file: Readable) -> Iterator[FileFrame | Gap]:
    """Every frame of the file in order, and the gaps between them."""
    offset = 0
    while offset < file.size:
        found = _frame_at(file, offset)
        if found is None:
            end = _next_frame(file, offset + 1)
            yield Gap(offset, end, torn=end == file.size and _is_torn(file, offset))
            offset = end
        else:
            yield found
            offset = found.end


def raw_chunks(file: Readable) -> Iterator[bytes]:
    """The file's bytes unchecked, with zeros for any that the disk cannot read."""
    for offset in range(0, file.size, _COPY_STEP):
        yield _bytes_at(file, offset, _COPY_STEP).ljust(min(_COPY_STEP, file.size - offset), b"\0")


def decode(payload: bytes | msgspec.Raw, decoder: "msgspec.msgpack.Decoder[T]", where: str) -> T:
    try:
        return decoder.decode(payload)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Damaged(f"{where} cannot be decoded") from None


def compress(data: bytes, level: int) -> bytes:
    return zstandard.ZstdCompressor(level=level).compress(data)


def decompress(payload: bytes, where: str, dictionary: zstandard.ZstdCompressionDict | None = None) -> bytes:
    try:
        context = (
            _THREAD_LOCAL.context if dictionary is None else zstandard.ZstdDecompressor(dict_data=dictionary)
        )
        return context.decompress(payload)
    except (zstandard.ZstdError, MemoryError, OverflowError):
        raise Damaged(f"{where} cannot be decompressed") from None


def _header(kind: Kind, payload: bytes) -> bytes:
    fields = _FIELDS.pack(_MAGIC, kind, len(payload), zlib.crc32(payload))
    return fields + _CHECKSUM.pack(zlib.crc32(fields))


def _header_at(file: Readable, offset: int) -> tuple[int, int, int] | None:
    """The kind, length and payload checksum, if a valid header is there."""
    header = _bytes_at(file, offset, HEADER_SIZE)
    fields = header[: _FIELDS.size]
    if header[_FIELDS.size :] != _CHECKSUM.pack(zlib.crc32(fields)) or not fields.startswith(_MAGIC):
        return None
    return _FIELDS.unpack(fields)[1:]


def _frame_at(file: Readable, offset: int) -> FileFrame | None:
    if (header := _header_at(file, offset)) is None:
        return None
    kind, length, checksum = header
    payload = _bytes_at(file, offset + HEADER_SIZE, length)
    is_whole = len(payload) == length and zlib.crc32(payload) == checksum
    return FileFrame(offset, kind, payload) if is_whole else None


def _bytes_at(file: Readable, offset: int, length: int) -> bytes:
    if not 0 <= offset < file.size:
        return b""
    try:
        return file.read(offset, min(length, file.size - offset))
    except OSError:  # A bad sector is damage like any other.
        return b""


def _next_frame(file: Readable, offset: int) -> int:
    for start in range(offset, file.size, _SEARCH_STEP):
        window = _bytes_at(file, start, _SEARCH_STEP + len(_MAGIC) - 1)
        at = window.find(_MAGIC)
        while at >= 0:
            if _frame_at(file, start + at):
                return start + at
            at = window.find(_MAGIC, at + 1)
    return file.size


def _is_torn(file: Readable, offset: int) -> bool:
    """Whether the rest of the file is the start of one frame, then at most zeros.

    Some file systems grow a file before its bytes arrive, and show zeros after a power cut.
    """
    rest = _bytes_at(file, offset, file.size - offset)
    if len(rest) < file.size - offset:
        return False
    header = _header_at(file, offset)
    return len(rest.rstrip(b"\0")) < HEADER_SIZE + (header[1] if header else 0)
