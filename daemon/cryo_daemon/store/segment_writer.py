"""Writing a segment under a temporary name. Only `Store` makes one live.

Deltas are gathered into blocks. Fast packing cuts blocks at a fixed size. Dense packing aims at a compressed
size, so it adjusts the cut to the compression ratio seen so far, and it compresses in a pool of threads.
Either way, a block that repeats earlier ones is compressed against them: see `repeats.py`.
"""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import zstandard
from msgspec import Raw, Struct
from msgspec.msgpack import Decoder, encode

from cryo_daemon.store import columns, dictionary, files, frames, repeats
from cryo_daemon.store.disk import Disk, Writable
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.part import late_identities
from cryo_daemon.store.records import Delta, Entry, Reply
from cryo_daemon.store.segment import Directory, SegmentOrigin
from cryo_daemon.store.table import TableBuilder
from cryo_daemon.store.usage import UsageColumns

# A segment is not merged past this much text. It bounds the memory and time of any one rewrite.
SEGMENT_TEXT_BYTES = 128 << 20

FAST_BLOCK_BYTES = 64 << 10
_FAST_LEVEL, _PROVISIONAL_LEVEL, _DENSE_LEVEL = 1, 9, 19
_INITIAL_RATIO = 4
# However well text compresses, a block holds at most this many times its target, to bound a read.
_MAX_RATIO = 8
# This bounds how many short conversations one damaged block takes, unless large blocks were asked for.
_MAX_DELTAS = 78
_ENTRY_OVERHEAD, _REPLY_BYTES = 16, 48
_BLOCK = Decoder(list[Raw])


class Packing(Struct, frozen=True):
    # The target size of a compressed block for dense packing, or 0 for fast packing.
    chunk_kb: int = 0
    dictionary: bytes | None = None
    threads: int = 1
    # Whether dense blocks are compressed at a quick level, for now.
    provisional: bool = False

    @property
    def level(self) -> int:
        if not self.chunk_kb:
            return _FAST_LEVEL
        return _PROVISIONAL_LEVEL if self.provisional else _DENSE_LEVEL


FAST = Packing()


class _Compressed(Struct):
    # The size of the block before compression.
    size: int
    zstd_frame: bytes
    # The numbers of the blocks that it was compressed against.
    bases: list[int]


def write_segment(
    disk: Disk, name: str, deltas: Iterable[Delta], replaces: Iterable[bytes] = (), packing: Packing = FAST
) -> None:
    """Write and sync `name`. A conversation's deltas must be consecutive, and in order of number."""
    origin = SegmentOrigin(os.urandom(8), list(replaces), packing.chunk_kb, packing.provisional)
    with files.temp_file(disk, name) as file, contextlib.closing(_Writer(file, origin, packing)) as writer:
        for delta in deltas:
            writer.add(delta)
        writer.finish()


def grouped(deltas: Iterable[Delta]) -> dict[str, list[Delta]]:
    by_key: dict[str, list[Delta]] = {}
    for delta in deltas:
        by_key.setdefault(delta.key, []).append(delta)
    return by_key


def by_conversation(deltas: Iterable[Delta]) -> Iterator[Delta]:
    """Put deltas from the order in which they were made into the order that a segment needs."""
    return joined(delta for group in grouped(deltas).values() for delta in group)


def joined(deltas: Iterable[Delta]) -> Iterator[Delta]:
    """Join neighbouring deltas whose numbers are consecutive into one, which keeps the later head."""
    pending: Delta | None = None
    size = 0
    for delta in deltas:
        if pending and pending.key == delta.key and size < FAST_BLOCK_BYTES and _continues(pending, delta):
            first = pending.first if pending.entries else delta.first
            head = max(pending.head, delta.head, key=lambda head: head.revision)
            pending = Delta(
                pending.key, head, first, pending.entries + delta.entries, pending.usage + delta.usage
            )
        else:
            if pending is not None:
                yield pending
            pending, size = delta, 0
        size += sum([len(entry.content) + _ENTRY_OVERHEAD for entry in delta.entries])
        size += _REPLY_BYTES * len(delta.usage)
    if pending is not None:
        yield pending


def _continues(pending: Delta, delta: Delta) -> bool:
    return not pending.entries or not delta.entries or delta.first == pending.first + len(pending.entries)


class _Writer:
    def __init__(self, file: Writable, origin: SegmentOrigin, packing: Packing) -> None:
        self._file = file
        self._origin = origin
        self._packing = packing
        self._size = 0
        self._table = TableBuilder()
        self._identities: list[bytes] = []
        self._usage: list[tuple[int, Reply]] = []
        self._rows = 0
        self._block: list[Raw] = []
        self._block_bytes = 0
        self._block_offsets: list[int] = []
        self._block_rows: list[int] = []
        self._bytes_in = self._bytes_out = 0
        self._target = packing.chunk_kb * 1024 * _INITIAL_RATIO or FAST_BLOCK_BYTES
        self._max_deltas = max(_MAX_DELTAS, packing.chunk_kb * 3 // 2)
        # Handing a fast block to another thread would take longer than compressing it.
        self._pool = ThreadPoolExecutor(packing.threads) if packing.chunk_kb else None
        # Each gives a block, which a later one may need as a base. Those with an offset are written.
        self._compressed: list[Callable[[], _Compressed]] = []
        self._repeats = repeats.RepeatFinder()
        self._per_thread = threading.local()

        self._write(frames.version_frame() + frames.frame(Kind.ORIGIN, encode(origin)))
        stripes = dictionary.to_stripes(packing.dictionary, packing.level) if packing.dictionary else []
        self._unwritten_stripes = deque(stripes)
        self._stripes: list[int] = []

    def add(self, delta: Delta) -> None:
        packed = encode(delta)
        if len(packed) > self._target and len(delta.entries) > 1:
            for part in self._split(delta):
                self._add_whole(part, encode(part))
        else:
            self._add_whole(delta, packed)

    def finish(self) -> None:
        self._end_block()
        self._drain(0)
        while self._unwritten_stripes:
            self._write_stripe()
        directory = Directory(
            self._origin,
            self._stripes,
            columns.pack_steps(self._block_offsets),
            columns.pack(self._block_rows),
            self._write(frames.frame(Kind.IDENTITIES, b"".join(self._identities))),
            self._table.finish(),
            self._write_usage(),
        )
        table = self._write(frames.frame(Kind.TABLE, frames.compress(encode(directory), self._packing.level)))
        self._write(frames.trailer(table))

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _split(self, delta: Delta) -> Iterator[Delta]:
        # Each of the new deltas repeats the head, so they are kept several times larger than it.
        room = max(self._target, 4 * len(encode(delta.head)))
        start = size = 0

        def piece(start: int, end: int) -> Delta:
            low, high = (len(delta.usage) * at // len(delta.entries) for at in (start, end))
            entries, usage = delta.entries[start:end], delta.usage[low:high]
            return Delta(delta.key, delta.head, delta.first + start, entries, usage)

        for index, entry in enumerate(delta.entries):
            entry_size = len(encode(entry))
            if size and size + entry_size > room:
                yield piece(start, index)
                start, size = index, 0
            size += entry_size
        yield piece(start, len(delta.entries))

    def _add_whole(self, delta: Delta, packed: bytes) -> None:
        if self._block_bytes + len(packed) // 2 > self._target or len(self._block) >= self._max_deltas:
            self._end_block()
        texts = list(map(Entry.text, delta.entries))
        if self._repeats.needs_new_block(measured := self._repeats.measure(texts)):
            self._end_block()
        self._table.add(delta, texts)
        self._repeats.add(measured)
        self._identities.append(late_identities(delta))
        self._usage += [(self._rows, reply) for reply in delta.usage]
        self._rows += 1
        self._block.append(Raw(packed))
        self._block_bytes += len(packed)

    def _end_block(self) -> None:
        if self._block:
            content = encode(self._block)
            self._block_rows.append(len(self._block))
            self._block, self._block_bytes = [], 0
            bases = self._repeats.end_block(len(self._compressed), len(content))
            if self._pool:
                self._compressed.append(self._pool.submit(self._compress, content, bases).result)
            else:
                block = self._compress(content, bases)
                self._compressed.append(lambda: block)
            self._drain(2 * self._packing.threads)

    def _compress(self, content: bytes, bases: list[int]) -> _Compressed:
        own = self._per_thread
        if not hasattr(own, "compressor"):
            trained = self._packing.dictionary
            own.trained = zstandard.ZstdCompressionDict(trained) if trained else None
            own.compressor = zstandard.ZstdCompressor(self._packing.level, dict_data=own.trained)
        alone = own.compressor.compress(content)
        if bases:
            # The pool starts its jobs in order, so waiting for an earlier block cannot deadlock.
            packed = [self._compressed[base]().zstd_frame for base in bases]
            blocks = [_BLOCK.decode(frames.decompress(one, "a base", own.trained)) for one in packed]
            against = repeats.compress(content, repeats.as_dictionary(blocks), self._packing.level)
            # The trained dictionary may hold the same text already.
            if len(against) < len(alone):
                return _Compressed(len(content), against, bases)
        return _Compressed(len(content), alone, [])

    def _drain(self, max_pending: int) -> None:
        while len(self._compressed) - len(self._block_offsets) > max_pending:
            block = self._compressed[len(self._block_offsets)]()
            bases = [self._block_offsets[base] for base in block.bases]
            payload = repeats.join_payload(self._size, bases, block.zstd_frame)
            self._block_offsets.append(self._write(frames.frame(Kind.BLOCK, payload)))
            # Stripes alternate with blocks, so that one bad sector cannot damage two stripes.
            if self._unwritten_stripes:
                self._write_stripe()
            if self._packing.chunk_kb and not bases:
                self._bytes_in += block.size
                self._bytes_out += frames.HEADER_SIZE + len(payload)
                ratio = min(_MAX_RATIO, self._bytes_in / self._bytes_out)
                self._target = int(self._packing.chunk_kb * 1024 * ratio)

    def _write_usage(self) -> int:
        if not self._usage:
            return 0
        packed = encode(UsageColumns.of(self._usage).pack())
        return self._write(frames.frame(Kind.USAGE, frames.compress(packed, self._packing.level)))

    def _write_stripe(self) -> None:
        self._stripes.append(self._write(frames.frame(Kind.STRIPE, self._unwritten_stripes.popleft())))

    def _write(self, data: bytes) -> int:
        self._file.write(data)
        self._size += len(data)
        return self._size - len(data)
