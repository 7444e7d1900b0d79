"""Writing and reading the remote's objects: JSON Lines, in zstd, in age.

age proves that an object was written by someone who knows the key's public half, which we never show. The
manifest's digests prove that a pack is the one that belongs under its name.
"""

import hashlib
import io
from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec
import pyrage
import zstandard

from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.vault.sync.records import (
    FORMAT,
    MAX_PACK_BYTES,
    Conversation,
    Header,
    Line,
    Original,
    Other,
    Pack,
    Versioned,
    Withheld,
)
from cryo_protocol.errors import BadInput, Damaged, Refused

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 16 << 20
_TARGET_PACK_BYTES = 32 << 20
_DIGEST_SIZE = 16
# Transcripts repeat whole files many rows apart, so matches are sought over a whole pack.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(7, window_log=25, enable_ldm=True)
_HEADER_START = b'{"type":"pack"'
_TEXT_STARTS = (b'{"type":"conversation"', b'{"type":"original"')


class Key:
    """An age identity. It is picklable, and its `repr` does not show it."""

    def __init__(self, text: str) -> None:
        try:
            self.text = str(pyrage.x25519.Identity.from_str(text.strip().upper()))
        except pyrage.IdentityError:
            raise BadInput(
                "That is not a sync key, or it has a typing mistake. A key is AGE-SECRET-KEY-1 and 58 more "
                "characters: `cryo sync key` shows it on a machine that has joined."
            ) from None

    @classmethod
    def generate(cls) -> "Key":
        return cls(str(pyrage.x25519.Identity.generate()))

    def seal(self, content: bytes) -> bytes:
        packed = zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(content)
        sealed: bytes = pyrage.encrypt(packed, [pyrage.x25519.Identity.from_str(self.text).to_public()])
        return sealed

    def lines(self, sealed: bytes, limit: int) -> Iterator[bytes]:
        """Raises `Damaged`, at the latest once `limit` bytes have been unpacked."""
        try:
            packed = pyrage.decrypt(sealed, [pyrage.x25519.Identity.from_str(self.text)])
        except (pyrage.DecryptError, OSError):
            raise Damaged("it is cut short, changed, or under another key") from None
        try:
            with io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(packed), 1 << 16) as stream:
                while line := stream.readline(limit + 1):
                    if (limit := limit - len(line)) < 0:
                        raise Damaged("it unpacks to more than it may")
                    yield line
        except zstandard.ZstdError:
            raise Damaged("it cannot be unpacked") from None


def seal_document(key: Key, document: object) -> bytes:
    return key.seal(msgspec.json.encode(document) + b"\n")


def open_document(key: Key, sealed: bytes, shape: type[T]) -> T:
    """Raises `Damaged`, or `Refused` for a newer format."""
    return _versioned(b"".join(key.lines(sealed, MAX_DOCUMENT_BYTES)), shape)


def digest_of(sealed: bytes) -> bytes:
    return hashlib.sha256(sealed).digest()[:_DIGEST_SIZE]


def lines_of(key: Key, machine: str, pack: Pack, sealed: bytes) -> Iterator[tuple[Header, bytes]]:
    """Each line with the header that it comes under, headers included. Raises `Damaged` or `Refused`."""
    header = None
    for line in key.lines(sealed, pack.unpacked_size):
        if line.startswith(_HEADER_START):
            header = _versioned(line, Header)
        if header is None or header.machine != machine or header.number not in pack.numbers:
            raise Damaged("it is another pack than its name says")
        yield header, line


def text_in(line: bytes) -> Conversation | Original | None:
    return _decoded(line, Conversation | Original) if line.startswith(_TEXT_STARTS) else None  # type: ignore[arg-type]


def other_in(line: bytes) -> Other | None:
    return None if line.startswith((_HEADER_START, *_TEXT_STARTS)) else _decoded(line, Other)  # type: ignore[arg-type]


def save(outbox: Disk, key: Key, content: bytes, numbers: range, *, alone: bool, others: bool) -> Pack:
    sealed = key.seal(content)
    pack = Pack(numbers[0], numbers[-1], len(sealed), len(content), digest_of(sealed), alone, others)
    with files.io_errors(outbox):
        files.replace(outbox, pack.file_name, [sealed])
    return pack


class PackWriter:
    """Cuts lines into numbered packs, and leaves those in the outbox."""

    def __init__(self, outbox: Disk, key: Key, machine: str, number: int, order: int) -> None:
        self._outbox, self._key, self._machine, self._order = outbox, key, machine, order
        # The number of the pack that the next line goes into.
        self.number = number
        self.packs: list[Pack] = []
        self._lines: list[bytes] = []
        self._size = 0
        self._alone, self._others = True, False

    def write(self, lines: Iterable[Line]) -> None:
        for line in lines:
            encoded = msgspec.json.encode(line)
            if len(encoded) > MAX_PACK_BYTES - _TARGET_PACK_BYTES:
                raise Damaged("it has a message or an attachment that is too large for a pack")
            if self._size + len(encoded) > _TARGET_PACK_BYTES:
                self.flush()
            self._lines.append(encoded)
            self._size += len(encoded)
            self._alone &= not isinstance(line, Conversation) or (line.total is None and not line.is_part)
            self._alone &= bool(self._lines[:-1]) or not isinstance(line, Original)
            self._alone &= not isinstance(line, Withheld)
            self._others |= isinstance(line, Other)

    def flush(self, *, even_if_empty: bool = False) -> None:
        if self._lines or even_if_empty:
            header = msgspec.json.encode(Header(FORMAT, self._machine, self.number, self._order))
            content, numbers = b"\n".join([header, *self._lines, b""]), range(self.number, self.number + 1)
            self._lines, self._size = [], 0
            self.packs.append(
                save(self._outbox, self._key, content, numbers, alone=self._alone, others=self._others)
            )
            self.number += 1
            self._alone, self._others = True, False


def _versioned(text: bytes, shape: type[T]) -> T:
    if _decoded(text, Versioned).format > FORMAT:
        raise Refused("a newer release wrote it. Upgrade Cryo Vault on this machine")
    return _decoded(text, shape)


def _decoded(text: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape)
    except (ValueError, RecursionError):
        raise Damaged("it has a line that this release cannot read") from None
