"""Reading a segment: an immutable file of compressed blocks of deltas.

    version, origin, stripe*, block*, identities, usage?, table, trailer

Damage costs one block at most, and the blocks that repeat its text (see `repeats.py`). The table, the
identities and the usage can be rebuilt from the blocks, the table holds a second copy of the origin, and the
dictionary has parity.
"""

import bisect
import contextlib
import functools
import os
import weakref

import msgspec
import numpy as np
import zstandard
from msgspec import Raw, Struct

from cryo_daemon.store import columns, dictionary, frames, identity, repeats, validation
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.disk import Readable
from cryo_daemon.store.frames import FileFrame, Kind
from cryo_daemon.store.losses import Loss, LossKind
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Delta
from cryo_daemon.store.table import StoredTable, Table, TableBuilder
from cryo_daemon.store.usage import NO_USAGE, PackedUsage, UsageColumns
from cryo_protocol.errors import Damaged


class SegmentOrigin(Struct, array_like=True, omit_defaults=True):
    # A random id. It names the segment wherever it is copied, whatever number it has there.
    stamp: bytes
    # The stamps of the logs and segments whose content it took over.
    replaces: list[bytes]
    # The compressed block size that it was packed densely for; 0 if it was packed fast.
    chunk_kb: int
    # It has dense blocks and a dictionary, but was compressed at a quick level, and is to be packed again.
    provisional: bool = False

    @property
    def is_dense(self) -> bool:
        return self.chunk_kb > 0 and not self.provisional


class Directory(Struct, array_like=True):
    """The payload of the table frame."""

    origin: SegmentOrigin
    stripes: list[int]
    block_offsets: bytes
    block_rows: bytes
    identities: int
    table: StoredTable
    # The offset of the usage frame, or 0 if no delta has any usage.
    usage: int = 0


_DIRECTORY = msgspec.msgpack.Decoder(Directory)
_ORIGIN = msgspec.msgpack.Decoder(SegmentOrigin)
_BLOCK = msgspec.msgpack.Decoder(list[Raw])
_USAGE = msgspec.msgpack.Decoder(PackedUsage)
_DELTA = msgspec.msgpack.Decoder(Delta)

BLOCKS: Cache[list[Raw]] = Cache(4 << 20)
_DICTIONARIES: Cache[zstandard.ZstdCompressionDict] = Cache(48 << 20)


class Segment(Part):
    def __init__(self, number: int, file: Readable, convs: ConversationNumbers) -> None:
        """Raises `StoreFailure` for a newer format. Damage does not stop it opening."""
        self.number = number
        self.file = file
        # Blocks that a rebuilt table leaves out. They are recorded here, since no read will reach them.
        self.losses: list[Loss] = []
        self.rebuilt = False
        weakref.finalize(self, _DICTIONARIES.drop, self.token)
        frames.refuse_newer(file)
        try:
            where = f"{file.name}: the table"
            directory = frames.decode(frames.decompress(frames.read_table(file), where), _DIRECTORY, where)
            table = self._load_directory(directory)
        except (Damaged, ValueError, IndexError, OverflowError):
            self.rebuilt = True
            table = self._load_directory(self._rebuild_directory())
        # An index records this stamp. A rebuilt table may have fewer rows, so no old index may match it.
        self.stamp = os.urandom(8) if self.rebuilt else self.origin.stamp
        super().__init__(table, convs)

    @property
    def block_count(self) -> int:
        return len(self._block_offsets)

    @property
    def has_dictionary(self) -> bool:
        return bool(self._stripes)

    @functools.cached_property
    def text_bytes(self) -> int:
        return int(self.table.rows.text_bytes.sum())

    def delta(self, row: int) -> Delta:
        block = bisect.bisect_right(self._block_starts.data, row) - 1
        offset, *following = self._block_offsets.data[block : block + 2]
        deltas = self._block(offset, *following)
        index = row - self._block_starts.item(block)
        delta = frames.decode(deltas[index], _DELTA, self._where(offset)) if index < len(deltas) else None
        if delta is None or not validation.is_described_by(delta, self.table, row):
            raise Damaged(f"{self._where(offset)} is not what its table says")
        return delta

    def damaged_rows(self, rows: Array) -> Array:
        """The rows whose blocks, or their bases, fail their checksums on the disk now. Nothing is decoded."""
        blocks, damaged = self._block_starts.searchsorted(rows, side="right") - 1, []
        for block in np.unique(blocks).tolist():
            try:
                offset = self._block_offsets.item(block)
                for base in repeats.split_payload(offset, frames.read(self.file, offset, Kind.BLOCK))[0]:
                    frames.read(self.file, base, Kind.BLOCK)
            except Damaged:
                damaged.append(block)
        found: Array = rows[np.isin(blocks, damaged)]
        return found

    def late_identities(self, row: int) -> bytes:
        if self._identities is None:
            return super().late_identities(row)
        start, end = self._identity_bounds[row : row + 2]
        return self._identities[start:end]

    def decompress(self, offset: int, payload: bytes, *, is_base: bool = False) -> bytes:
        """The content of the block frame at `offset`."""
        bases, compressed = repeats.split_payload(offset, payload)
        if not bases:
            return frames.decompress(compressed, self._where(offset), self.trained_dictionary())
        if is_base:
            raise Damaged(f"{self._where(offset)} is named as a base, but has bases itself")
        repeated = repeats.as_dictionary([self._block(base, is_base=True) for base in bases])
        return frames.decompress(compressed, self._where(offset), repeated)

    def trained_dictionary(self) -> zstandard.ZstdCompressionDict | None:
        if not self._stripes:
            return None
        trained = _DICTIONARIES.get(self.token)
        if trained is None:
            stripes = []
            for offset in self._stripes:
                with contextlib.suppress(Damaged):
                    stripes.append(frames.read(self.file, offset, Kind.STRIPE))
            content = dictionary.from_stripes(stripes, f"{self.file.name}: the dictionary")
            if content is None:
                raise Damaged(f"{self.file.name}: the dictionary is damaged beyond repair")
            trained = zstandard.ZstdCompressionDict(content)
            _DICTIONARIES.put(self.token, trained, len(content))
        return trained

    @functools.cached_property
    def _identities(self) -> bytes | None:
        try:
            return None if self.rebuilt else frames.read(self.file, self._identities_offset, Kind.IDENTITIES)
        except Damaged:
            return None

    @functools.cached_property
    def _identity_bounds(self) -> Array:
        rows = self.table.rows
        late = np.clip(rows.first + rows.entries - 1 - identity.DERIVED_UP_TO, 0, rows.entries)
        return columns.offsets(late) * identity.SIZE

    def _read_usage(self) -> UsageColumns:
        if not (self._usage_offset or self.rebuilt):
            return NO_USAGE
        with contextlib.suppress(Damaged, ValueError, IndexError):
            where, payload = self.file.name, frames.read(self.file, self._usage_offset, Kind.USAGE)
            usage = UsageColumns.unpack(frames.decode(frames.decompress(payload, where), _USAGE, where))
            if 0 <= usage.rows.min() <= usage.rows.max() < len(self.convs):
                return usage
        return super()._read_usage()

    def _where(self, offset: int) -> str:
        return f"{self.file.name}: the block at byte {offset}"

    def _block(self, offset: int, end: int = 0, *, is_base: bool = False) -> list[Raw]:
        deltas = BLOCKS.get((self.token, offset))
        if deltas is None:
            content = self.decompress(
                offset, frames.read(self.file, offset, Kind.BLOCK, end), is_base=is_base
            )
            deltas = frames.decode(content, _BLOCK, self._where(offset))
            BLOCKS.put((self.token, offset), deltas, len(content))
        return deltas

    def _load_directory(self, directory: Directory) -> Table:
        self.origin = directory.origin
        self._stripes = directory.stripes
        self._identities_offset = directory.identities
        self._usage_offset = directory.usage
        self._block_offsets = columns.unpack_steps(directory.block_offsets)
        self._block_starts = columns.offsets(columns.unpack(directory.block_rows))
        table = Table(directory.table)
        if not validation.is_coherent(table, self._block_starts, self._block_offsets):
            raise ValueError("the table contradicts itself")
        return table

    def _rebuild_directory(self) -> Directory:
        self.origin = SegmentOrigin(os.urandom(8), [], 0)
        scanned = (found for found in frames.scan(self.file) if isinstance(found, FileFrame))
        self._stripes = [found.offset for found in scanned if found.kind == Kind.STRIPE]
        builder, offsets, rows = TableBuilder(), [], []
        blocks_ended = False
        for found in frames.scan(self.file):
            try:
                if not isinstance(found, FileFrame):
                    if not blocks_ended:
                        raise Damaged(f"{self.file.name}: bytes {found.offset} to {found.end} are damaged")
                elif found.kind == Kind.ORIGIN:
                    self.origin = frames.decode(found.payload, _ORIGIN, f"{self.file.name}: the origin")
                elif found.kind == Kind.BLOCK:
                    where = self._where(found.offset)
                    block = frames.decode(self.decompress(found.offset, found.payload), _BLOCK, where)
                    deltas = [frames.decode(raw, _DELTA, where) for raw in block]
                    for delta in deltas:
                        builder.add(delta)
                    if deltas:
                        offsets.append(found.offset)
                        rows.append(len(deltas))
                elif found.kind == Kind.IDENTITIES:
                    blocks_ended = True
            except Damaged as damage:
                self.losses.append(Loss.from_damage(self.file.name, damage))
        if not blocks_ended and not self.losses:
            self.losses.append(Loss(LossKind.DAMAGED, self.file.name, "the file is cut short"))
        self.losses = list(dict.fromkeys(self.losses))
        return Directory(
            self.origin, self._stripes, columns.pack_steps(offsets), columns.pack(rows), 0, builder.finish()
        )
