"""The file that holds the embedding vectors of messages.

    version, header, (batch | caught up)*

A long message is embedded in chunks, and each chunk is a *row*: one sign bit a dimension. New rows are
appended in batches. A row is identified by its message's number and its *owner*, which is the conversation's
key, time of arrival and title checksum. No segment is named, so vectors survive compaction. The time and
checksum keep a vector from being taken for other text that later has the same key.

A batch that fails its checksum is skipped, and its messages are embedded again.
"""

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from cryo_daemon.store import columns, frames
from cryo_daemon.store.columns import Array
from cryo_daemon.store.disk import Readable
from cryo_daemon.store.frames import FileFrame, Kind
from cryo_protocol.errors import Damaged

FILE_NAME = "meaning.vectors"
# The message number that stands for a title.
TITLE = 0
# A row with this `start` has no vector. It records that its message has nothing to embed.
NOTHING = -1

_BATCH_ROWS = 4096


class EmbeddingSpec(Struct, frozen=True):
    """All that decides a text's vector. Vectors of different specs cannot be compared."""

    model_sha256: str
    tokenizer_sha256: str
    pooling: str
    query_prefix: str
    passage_prefix: str


class Header(Struct, tag="header", frozen=True):
    model: str
    recipe: EmbeddingSpec
    # Little-endian floats, which are subtracted from a vector before its signs are taken.
    centre: bytes

    @property
    def width(self) -> int:
        """The bytes of one vector."""
        return (len(self.centre) // 4 + 7) // 8


class Owner(NamedTuple):
    key: str
    arrived: int
    title_checksum: int


class VectorRows(NamedTuple):
    """A row for each chunk of each message."""

    owners: list[Owner]
    owner_of: Array
    numbers: Array
    # Where in the message the chunk starts, or `NOTHING`.
    starts: Array
    # Transposed, as scoring reads it: `bits[byte, row]`.
    bits: Array

    def select(self, rows: Array) -> "VectorRows":
        used, owner_of = np.unique(self.owner_of[rows], return_inverse=True)
        owners = [self.owners[owner] for owner in used.tolist()]
        bits = self.bits.take(rows, axis=1)
        return VectorRows(owners, owner_of, self.numbers[rows], self.starts[rows], bits)


class _Batch(Struct, tag="batch"):
    # Compressed: the owners, then the packed columns.
    filing: bytes
    bits: bytes


class _CaughtUp(Struct, tag="caught up"):
    """Marks that the whole archive has been embedded once. From then on, new messages are embedded too."""


_RECORD = msgspec.msgpack.Decoder(Header | _Batch | _CaughtUp)
_FILING = msgspec.msgpack.Decoder(tuple[list[Owner], bytes, bytes, bytes])


class StoredVectors(NamedTuple):
    header: Header
    rows: VectorRows
    keeps_up: bool = False
    batches: int = 0
    # False if the file holds bytes that could not be read: it must be written anew, not appended to.
    is_sound: bool = True

    @property
    def is_scattered(self) -> bool:
        """Whether so many small batches have gathered that the file is slow to read."""
        return self.batches > 256 + len(self.rows.numbers) // 128


def title_checksum(title: str | None) -> int:
    return zlib.crc32((title or "").encode())


def joined(batches: Sequence[VectorRows], width: int) -> VectorRows:
    bases = itertools.accumulate((len(batch.owners) for batch in batches), initial=0)

    def chain(arrays: Iterable[Array]) -> Array:
        return np.concatenate([np.zeros(0, np.int32), *arrays], dtype=np.int32)

    return VectorRows(
        [owner for batch in batches for owner in batch.owners],
        chain(batch.owner_of + base for batch, base in zip(batches, bases, strict=False)),
        chain(batch.numbers for batch in batches),
        chain(batch.starts for batch in batches),
        np.ascontiguousarray(np.hstack([np.zeros((width, 0), np.uint8), *(batch.bits for batch in batches)])),
    )


def read(file: Readable) -> StoredVectors | None:
    """None if the header is lost, without which the rest means nothing."""
    frames.refuse_newer(file)
    header, batches, keeps_up, is_sound = None, [], False, True
    for found in frames.scan(file):
        if not isinstance(found, FileFrame):
            is_sound = False
        elif found.kind == Kind.DERIVED:
            try:
                record = frames.decode(found.payload, _RECORD, file.name)
                if isinstance(record, Header):
                    header = record
                elif isinstance(record, _CaughtUp):
                    keeps_up = True
                elif header:
                    batches.append(_decode(record, header.width, file.name))
            except Damaged:
                is_sound = False
    if header is None:
        return None
    return StoredVectors(header, joined(batches, header.width), keeps_up, len(batches), is_sound)


def whole_file(vectors: StoredVectors) -> Iterator[bytes]:
    yield frames.version_frame()
    yield _frame(vectors.header)
    if vectors.keeps_up:
        yield caught_up_frame()
    count = len(vectors.rows.numbers)
    # Cut only between messages, so that damage never leaves one half embedded.
    firsts = np.flatnonzero(vectors.rows.starts <= 0)
    cuts = sorted({*firsts[::_BATCH_ROWS].tolist(), count})
    for start, end in itertools.pairwise(cuts):
        yield batch_frame(vectors.rows.select(np.arange(start, end)))


def batch_frame(rows: VectorRows) -> bytes:
    packed = columns.pack_steps(rows.owner_of), columns.pack(rows.numbers), columns.pack(rows.starts + 1)
    filing = frames.compress(msgspec.msgpack.encode((rows.owners, *packed)), 3)
    return _frame(_Batch(filing, rows.bits.T[rows.starts != NOTHING].tobytes()))


def caught_up_frame() -> bytes:
    return _frame(_CaughtUp())


def _frame(record: Struct) -> bytes:
    return frames.frame(Kind.DERIVED, msgspec.msgpack.encode(record))


def _decode(batch: _Batch, width: int, where: str) -> VectorRows:
    owners, owner_of, numbers, packed = frames.decode(frames.decompress(batch.filing, where), _FILING, where)
    starts = columns.unpack(packed) - 1
    bits = np.zeros((len(starts), width), np.uint8)
    bits[starts != NOTHING] = np.frombuffer(batch.bits, np.uint8).reshape(-1, width)
    return VectorRows(owners, columns.unpack_steps(owner_of), columns.unpack(numbers), starts, bits.T)
