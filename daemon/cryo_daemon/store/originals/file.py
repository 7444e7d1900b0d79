"""A file of originals. It is immutable, and nothing of it is read until an original is needed.

    version, origin, (block | blob)*, table, trailer

Blocks are large, because transcripts repeat whole files many rows apart. The table has a line for each chunk,
and can be rebuilt from the blocks. There is no dictionary, so a block that a rewrite leaves alone is copied.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Raw, Struct

from cryo_daemon.store import columns, frames
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.disk import Readable
from cryo_daemon.store.frames import FileFrame, Kind
from cryo_daemon.store.originals.records import Blob, Chunk, name_hash
from cryo_daemon.store.segment import SegmentOrigin
from cryo_protocol.errors import Damaged


class ChunkSummary(NamedTuple):
    """What the table says of a chunk. It is enough to tell that rows are already stored."""

    key_hash: int
    series: int
    first: int
    end: int
    last_checksum: int
    digest: int

    @classmethod
    def of(cls, chunk: Chunk) -> "ChunkSummary":
        last = chunk.rows[-1].checksum
        return cls(name_hash(chunk.key), chunk.series, chunk.first, chunk.end, last, chunk.digest())


class Block(Struct, array_like=True, frozen=True):
    offset: int
    chunks: int
    # Before compression, and in the sources.
    size: int
    source_bytes: int
    is_dense: bool


class StoredTable(Struct, array_like=True):
    # A column for each field of `ChunkSummary`.
    chunks: list[bytes]
    blocks: list[Block]
    # By hash: the offset of the blob's frame, and the frame's size.
    blobs: dict[bytes, tuple[int, int]]
    # By a chunk's index: the hashes of the blobs that it refers to.
    references: dict[int, list[bytes]]


class Table:
    def __init__(self, stored: StoredTable) -> None:
        self.stored = stored
        self.chunks = np.stack([columns.unpack(column) for column in stored.chunks], axis=1)
        self.block_starts = columns.offsets([block.chunks for block in stored.blocks])
        if self.chunks.shape != (self.block_starts[-1], len(ChunkSummary._fields)):
            raise ValueError("the table contradicts itself")
        self._by_key = np.argsort(self.chunks[:, 0], kind="stable")
        self._sorted_keys = self.chunks[self._by_key, 0]

    def indexes_of(self, key_hash: int) -> Array:
        low, high = (
            self._sorted_keys.searchsorted(key_hash),
            self._sorted_keys.searchsorted(key_hash, "right"),
        )
        return self._by_key[low:high]

    def summary(self, index: int) -> ChunkSummary:
        return ChunkSummary(*self.chunks[index].tolist())

    def block_of(self, index: int) -> int:
        return int(self.block_starts.searchsorted(index, side="right")) - 1


class TableBuilder:
    def __init__(self) -> None:
        self._chunks: list[ChunkSummary] = []
        self.table = StoredTable([], [], {}, {})

    def add_chunk(self, summary: ChunkSummary, references: list[bytes]) -> None:
        if references:
            self.table.references[len(self._chunks)] = references
        self._chunks.append(summary)

    def finish(self) -> StoredTable:
        fields: Array = np.array(self._chunks, np.int64).reshape(-1, len(ChunkSummary._fields)).T
        self.table.chunks = [columns.pack(column) for column in fields]
        return self.table


_TABLE = msgspec.msgpack.Decoder(StoredTable)
_ORIGIN = msgspec.msgpack.Decoder(SegmentOrigin)
_BLOCK = msgspec.msgpack.Decoder(list[Raw])
_CHUNK = msgspec.msgpack.Decoder(Chunk)

# Every block is over this budget, so only the latest is kept, and only for a few seconds.
BLOCKS: Cache[list[Raw]] = Cache(0)


class OriginalsFile:
    def __init__(self, number: int, file: Readable) -> None:
        self.number = number
        self.file = file
        # True once the table has had to be rebuilt. The chunks of damaged blocks are then not listed.
        self.rebuilt = False
        self._token = object()

    @functools.cached_property
    def origin(self) -> SegmentOrigin:
        """If the frame is damaged, the file has no stamp and replaces nothing."""
        try:
            payload = frames.read(self.file, len(frames.version_frame()), Kind.ORIGIN)
            return frames.decode(payload, _ORIGIN, self.file.name)
        except Damaged:
            return SegmentOrigin(b"", [], 0)

    @functools.cached_property
    def table(self) -> Table:
        frames.refuse_newer(self.file)
        try:
            where = f"{self.file.name}: the table"
            return Table(frames.decode(frames.decompress(frames.read_table(self.file), where), _TABLE, where))
        except (Damaged, ValueError, IndexError, OverflowError):
            self.rebuilt = True
            return Table(self.rebuild_table())

    def chunk(self, index: int) -> Chunk:
        """Raises `Damaged`."""
        block = self.table.block_of(index)
        offset = self.table.stored.blocks[block].offset
        if (chunks := BLOCKS.get((self._token, offset))) is None:
            chunks = self._unpack(offset, frames.read(self.file, offset, Kind.BLOCK))
            BLOCKS.put((self._token, offset), chunks, 1)
        place = index - self.table.block_starts.item(block)
        chunk = frames.decode(chunks[place], _CHUNK, self._where(offset)) if place < len(chunks) else None
        if chunk is None or ChunkSummary.of(chunk) != self.table.summary(index):
            raise Damaged(f"{self._where(offset)} is not what its table says")
        return chunk

    def blob(self, hash: bytes) -> bytes:
        """Raises `Damaged`."""
        offset, _ = self.table.stored.blobs[hash]
        where = f"{self.file.name}: the attachment at byte {offset}"
        blob = Blob.of(frames.decompress(frames.read(self.file, offset, Kind.ATTACHMENT), where))
        if blob.hash != hash:
            raise Damaged(f"{where} is not what its table says")
        return blob.data

    def rebuild_table(self) -> StoredTable:
        """The table of all that can be read."""
        builder = TableBuilder()
        for found in self._sound_frames():
            try:
                if found.kind == Kind.ATTACHMENT:
                    blob = Blob.of(frames.decompress(found.payload, self.file.name))
                    builder.table.blobs[blob.hash] = found.offset, found.end - found.offset
                elif found.kind == Kind.BLOCK:
                    packed = self._unpack(found.offset, found.payload)
                    chunks = [frames.decode(raw, _CHUNK, self.file.name) for raw in packed]
                    sizes = sum(map(len, packed)), sum(chunk.source_bytes for chunk in chunks)
                    builder.table.blocks.append(Block(found.offset, len(chunks), *sizes, is_dense=False))
                    for chunk in chunks:
                        builder.add_chunk(ChunkSummary.of(chunk), references_of(chunk))
            except Damaged:
                continue
        return builder.finish()

    def _sound_frames(self) -> Iterator[FileFrame]:
        return (found for found in frames.scan(self.file) if isinstance(found, FileFrame))

    def _unpack(self, offset: int, payload: bytes) -> list[Raw]:
        return frames.decode(frames.decompress(payload, self._where(offset)), _BLOCK, self._where(offset))

    def _where(self, offset: int) -> str:
        return f"{self.file.name}: the block at byte {offset}"


def references_of(chunk: Chunk) -> list[bytes]:
    return [hash for row in chunk.rows for hash in row.attachments]
