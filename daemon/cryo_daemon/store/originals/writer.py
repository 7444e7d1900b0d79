"""Writing a file of originals, anew or from other files. Only `Store.publish` makes it live."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import msgspec
import zstandard
from msgspec import Raw, Struct, structs
from msgspec.msgpack import encode

from cryo_daemon.store import files, frames
from cryo_daemon.store.conversation import ask_for_repair
from cryo_daemon.store.disk import Disk, Writable
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.originals.file import Block, ChunkSummary, OriginalsFile, TableBuilder, references_of
from cryo_daemon.store.originals.lookup import Pending
from cryo_daemon.store.originals.records import Chunk, name_hash
from cryo_daemon.store.segment import SegmentOrigin
from cryo_protocol.errors import Damaged

# The size of a block before compression, and zstd's level.
_FAST, _DENSE = (8 << 20, 1), (32 << 20, 19)
# Neighbouring chunks are joined up to this size, so that a live transcript does not keep one for each row.
_MAX_JOINED_BYTES = 4 << 20
_CHUNK = msgspec.msgpack.Decoder(Chunk)


class Rewrite(Struct, frozen=True):
    """What to change. It must be picklable."""

    dense: bool = False
    # The chunks of these conversations, or of all, pass through `revise`. Other blocks are copied.
    keys: Collection[str] | None = None
    revise: Callable[[Chunk], list[Chunk]] | None = None
    dropped_blobs: Collection[bytes] = ()
    # Leave out what is damaged, instead of raising `Damaged`.
    salvage: bool = False
    # By the hash of a key. Conversations are put in this order, so that like ones share a block.
    ranks: Mapping[int, int] = {}


def write_originals(disk: Disk, name: str, pending: Pending) -> None:
    """Write and sync `name`."""
    with files.temp_file(disk, name) as file:
        writer = _Writer(file, [], dense=False)
        for blob in pending.blobs.values():
            writer.add_blob(blob.hash, frames.compress(blob.data, 1))
        for chunk in _joined(pending.chunks()):
            writer.add(chunk)
        writer.finish()


def rewrite_originals(
    disk: Disk,
    name: str,
    sources: Sequence[OriginalsFile],
    how: Rewrite,
    progress: Callable[[int, int], None],
) -> bool:
    """Write what `sources` hold as the one file `name`. Returns whether anything is left in it."""
    revised = set(map(name_hash, how.keys or ()))
    ranks, total = dict(how.ranks), sum(block.size for one in sources for block in one.table.stored.blocks)
    # These are kept compressed until they have been sorted, since they can be ten times the files' size.
    loose: list[tuple[tuple[int, ...], bytes]] = []
    with files.temp_file(disk, name) as file:
        writer = _Writer(file, [source.origin.stamp for source in sources], dense=how.dense)
        for source in sources:
            table = source.table
            if source.rebuilt and not how.salvage:
                ask_for_repair(f"{source.file.name}: its table is damaged")
            for hash, (offset, _) in table.stored.blobs.items():
                if hash not in how.dropped_blobs:
                    with _skipped_if(how.salvage):
                        writer.add_blob(hash, frames.read(source.file, offset, Kind.ATTACHMENT))
            for number, block in enumerate(table.stored.blocks):
                progress(0, total)
                indexes = range(*table.block_starts[number : number + 2].tolist())
                held = table.chunks[indexes.start : indexes.stop, 0].tolist()
                is_revised = how.revise and (how.keys is None or not revised.isdisjoint(held))
                with _skipped_if(how.salvage):
                    if not (is_revised or how.salvage) and (how.revise or _is_well_packed(block, how)):
                        writer.copy(source, block, indexes)
                    else:
                        loose += _loosened(map(source.chunk, indexes), how, ranks)
        loose.sort(key=lambda pair: pair[0])
        done = 0
        for chunk in _joined(_CHUNK.decode(zstandard.decompress(packed)) for _, packed in loose):
            writer.add(chunk)
            if (done + chunk.size) >> 20 > done >> 20:
                progress(done, total)
            done += chunk.size
        return writer.finish()


@contextlib.contextmanager
def _skipped_if(salvage: bool) -> Iterator[None]:
    try:
        yield
    except Damaged as damage:
        if not salvage:
            ask_for_repair(damage)


def _is_well_packed(block: Block, how: Rewrite) -> bool:
    return (block.is_dense or not how.dense) and 2 * block.size >= (_DENSE if how.dense else _FAST)[0]


def _loosened(
    chunks: Iterable[Chunk], how: Rewrite, ranks: dict[int, int]
) -> Iterator[tuple[tuple[int, ...], bytes]]:
    for stored in chunks:
        is_chosen = how.keys is None or stored.key in how.keys
        for chunk in how.revise(stored) if how.revise and is_chosen else [stored]:
            rank = ranks.setdefault(name_hash(chunk.key), len(ranks))
            yield (rank, chunk.series, chunk.first), zstandard.compress(encode(chunk), 1)


def _joined(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    held: Chunk | None = None
    size = 0
    for chunk in chunks:
        if held and size < _MAX_JOINED_BYTES and _continues(held, chunk):
            chunk, size = _join(held, chunk), size + chunk.size
        else:
            if held:
                yield held
            size = chunk.size
        held = chunk
    if held:
        yield held


def _continues(held: Chunk, chunk: Chunk) -> bool:
    ending = (held.key, held.series, held.end, held.rows[-1].checksum)
    return ending == (chunk.key, chunk.series, chunk.first, chunk.previous)


def _join(held: Chunk, chunk: Chunk) -> Chunk:
    return structs.replace(
        chunk,
        rows=held.rows + chunk.rows,
        first=held.first,
        previous=held.previous,
        source_bytes=held.source_bytes + chunk.source_bytes,
    )


class _Writer:
    def __init__(self, file: Writable, replaces: list[bytes], *, dense: bool) -> None:
        self._file = file
        self._dense = dense
        self._block_size, self._level = _DENSE if dense else _FAST
        self._builder = TableBuilder()
        self._waiting: list[tuple[ChunkSummary, list[bytes], Raw]] = []
        self._waiting_bytes = self._waiting_source_bytes = self._offset = 0
        origin = SegmentOrigin(os.urandom(8), replaces, int(dense))
        self._write(frames.version_frame() + frames.frame(Kind.ORIGIN, encode(origin)))

    def add_blob(self, hash: bytes, payload: bytes) -> None:
        if hash not in self._builder.table.blobs:
            frame = frames.frame(Kind.ATTACHMENT, payload)
            self._builder.table.blobs[hash] = self._write(frame), len(frame)

    def add(self, chunk: Chunk) -> None:
        packed = encode(chunk)
        if self._waiting_bytes + len(packed) > self._block_size:
            self._end_block()
        self._waiting.append((ChunkSummary.of(chunk), references_of(chunk), Raw(packed)))
        self._waiting_bytes += len(packed)
        self._waiting_source_bytes += chunk.source_bytes

    def copy(self, source: OriginalsFile, block: Block, indexes: range) -> None:
        frame = frames.frame(Kind.BLOCK, frames.read(source.file, block.offset, Kind.BLOCK))
        self._builder.table.blocks.append(structs.replace(block, offset=self._write(frame)))
        for index in indexes:
            self._builder.add_chunk(
                source.table.summary(index), source.table.stored.references.get(index, [])
            )

    def finish(self) -> bool:
        self._end_block()
        table = self._builder.finish()
        offset = self._write(frames.frame(Kind.TABLE, frames.compress(encode(table), self._level)))
        self._write(frames.trailer(offset))
        return bool(table.blocks or table.blobs)

    def _end_block(self) -> None:
        if not self._waiting:
            return
        content = encode([packed for _, _, packed in self._waiting])
        parameters = zstandard.ZstdCompressionParameters.from_level(
            self._level,
            source_size=len(content),
            window_log=min(max(10, len(content).bit_length()), self._block_size.bit_length()),
            enable_ldm=True,
        )
        payload = zstandard.ZstdCompressor(compression_params=parameters).compress(content)
        offset = self._write(frames.frame(Kind.BLOCK, payload))
        self._builder.table.blocks.append(
            Block(offset, len(self._waiting), self._waiting_bytes, self._waiting_source_bytes, self._dense)
        )
        for summary, references, _ in self._waiting:
            self._builder.add_chunk(summary, references)
        self._waiting, self._waiting_bytes, self._waiting_source_bytes = [], 0, 0

    def _write(self, data: bytes) -> int:
        self._file.write(data)
        self._offset += len(data)
        return self._offset - len(data)
