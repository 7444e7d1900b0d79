"""Telling whether the store still has all that a source file gave, without reading either of them.

For each of a file's conversations, the file cache keeps two numbers:

- Its *ref*: `arrival time in microseconds << 8`. Separate processes can assign the same microsecond, and
  then the low bits hold a checksum of the key. Unlike an id, a ref reveals nothing after a purge. Unlike a
  hash of the id, it packs into about two bytes, and the catalog already has it as a column.
- Its *size* when the file was read: its number of entries plus one, or 0 if it was deleted.

A purged conversation is represented by its tombstone. A ref that is unknown or ambiguous counts as
missing, which only causes the file to be read again.
"""

import functools
import zlib
from collections.abc import Iterable

import msgspec
import numpy as np

from cryo_daemon.store import columns, identity
from cryo_daemon.store.columns import Array
from cryo_daemon.store.snapshot import Snapshot

_TIE_BITS = 8


class FileCoverage:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.catalog = snapshot.catalog

    def convs_of_keys(self, keys: Iterable[str]) -> Array:
        found = [
            conv if (conv := self._conv(key)) >= 0 else self._conv(identity.purged_key(key)) for key in keys
        ]
        return np.array([conv for conv in found if conv >= 0], np.int64)

    def convs_of(self, packed: bytes) -> Array:
        """The numbers of the packed conversations that are still in the store."""
        convs = self._find(_unpack(packed)[0])
        present: Array = convs[convs >= 0]
        return present

    def pack(self, convs: Array) -> bytes:
        if not len(convs):
            return b""
        convs = np.unique(convs)
        convs = convs[np.argsort(self._refs[convs])]
        return _pack(self._refs[convs], self._sizes[convs])

    def alive(self, convs: Array) -> Array:
        living: Array = convs[self._sizes[convs] > 0]
        return living

    def is_missing_content(self, packed: bytes, *, deleted_too: bool) -> bool:
        """Whether reading the file again might add something. With `deleted_too`, a deletion counts."""
        refs, then = _unpack(packed)
        convs = self._find(refs)
        now = np.zeros_like(then)
        now[convs >= 0] = self._sizes[convs[convs >= 0]]
        deleted = (now == 0) & ((convs >= 0) | (then == 0))
        # A conversation that was deleted when the file was read, and is back now, never got its content.
        return bool(np.any(np.where(deleted, deleted_too, (now < then) | (then == 0))))

    def damaged(self, packed: Iterable[bytes]) -> Array:
        """A mask by conversation number, of those among the packed ones whose text fails its checksum."""
        wanted: Array = np.zeros(self.catalog.size, bool)
        found = wanted.copy()
        for one in packed:
            wanted[self.convs_of(one)] = True
        for segment in self._snapshot.segments:
            if len(rows := np.flatnonzero(wanted[segment.convs])):
                found[segment.convs[segment.damaged_rows(rows)]] = True
        return found

    def without(self, packed: bytes, convs: Array) -> bytes | None:
        """`packed` with these conversations marked as deleted, or None if it has none of them."""
        refs, sizes = _unpack(packed)
        gone = np.isin(refs, self._refs[convs])
        return _pack(refs, np.where(gone, 0, sizes)) if gone.any() else None

    @functools.cached_property
    def _sizes(self) -> Array:
        is_live = self.catalog.where(lambda labels: not labels.deleted)
        return np.where(is_live, self.catalog.entry_counts + 1, 0)

    @functools.cached_property
    def _refs(self) -> Array:
        convs = np.flatnonzero(self.catalog.exists)
        convs = convs[np.argsort(self.catalog.arrived[convs], kind="stable")]
        ties = np.flatnonzero(np.diff(self.catalog.arrived[convs]) == 0)
        tied = convs[np.union1d(ties, ties + 1)]
        refs: Array = self.catalog.arrived.astype(np.int64) << _TIE_BITS
        refs[tied] += np.array(
            [zlib.crc32(key.encode()) >> 32 - _TIE_BITS for key in self.catalog.keys(tied)], np.int64
        )
        return refs

    @functools.cached_property
    def _sorted_refs(self) -> tuple[Array, Array]:
        convs = np.flatnonzero(self.catalog.exists)
        convs = convs[np.argsort(self._refs[convs], kind="stable")]
        return self._refs[convs], convs

    def _conv(self, key: str) -> int:
        conv = self._snapshot.convs.find(key)
        return conv if conv is not None and conv < self.catalog.size and self.catalog.exists[conv] else -1

    def _find(self, refs: Array) -> Array:
        """The conversation number for each ref, or -1 unless exactly one conversation has that ref."""
        known, convs = self._sorted_refs
        low, high = known.searchsorted(refs), known.searchsorted(refs, side="right")
        found = np.full(len(refs), -1, np.int64)
        found[high - low == 1] = convs[low[high - low == 1]]
        return found


def _pack(refs: Array, sizes: Array) -> bytes:
    return msgspec.msgpack.encode((columns.pack_steps(refs), columns.pack(sizes)))


def _unpack(packed: bytes) -> tuple[Array, Array]:
    if not packed:
        return np.arange(0), np.arange(0)
    refs, sizes = msgspec.msgpack.decode(packed)
    return columns.unpack_steps(refs), columns.unpack(sizes)
