"""Whether the store still has what a source file gave, told without reading either.

A file's *packed* name each of its conversations by the microsecond at which it arrived, which costs
two bytes or so and gives no id away. Beside that stands its *weight* when the file was read: one more
than its number of entries, or 0 if it was deleted. A tombstone stands in for a purged conversation.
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
        self._catalog = snapshot.catalog
        self.size = self._catalog.size
        self.keys = self._catalog.keys

    def convs_of_keys(self, keys: Iterable[str]) -> Array:
        found = [
            conv if (conv := self._conv(key)) >= 0 else self._conv(identity.purged_key(key)) for key in keys
        ]
        return np.array([conv for conv in found if conv >= 0], np.int64)

    def convs_of(self, packed: bytes) -> Array:
        """Those that are still there."""
        convs = self._find(_unpack(packed)[0])
        present: Array = convs[convs >= 0]
        return present

    def pack(self, convs: Array) -> bytes:
        if not len(convs):
            return b""
        convs = np.unique(convs)
        convs = convs[np.argsort(self._refs[convs])]
        return _pack(self._refs[convs], self._weights[convs])

    def alive(self, convs: Array) -> Array:
        living: Array = convs[self._weights[convs] > 0]
        return living

    def is_missing_content(self, packed: bytes, *, deleted_too: bool) -> bool:
        """Whether reading the file again might add something."""
        if not packed:
            return False
        refs, then = _unpack(packed)
        convs = self._find(refs)
        now = np.zeros_like(then)
        now[convs >= 0] = self._weights[convs[convs >= 0]]
        deleted = (now == 0) & ((convs >= 0) | (then == 0))
        # What was deleted when the file was read took nothing from it.
        return bool(np.any(np.where(deleted, deleted_too, (now < then) | (then == 0))))

    def damaged(self, packed: Iterable[bytes]) -> Array:
        """By conversation number: those that have text in a block which fails its checksum now."""
        wanted, found = np.zeros((2, self.size), bool)
        for one in packed:
            wanted[self.convs_of(one)] = True
        for segment in self._snapshot.segments:
            if len(rows := np.flatnonzero(wanted[segment.convs])):
                found[segment.convs[segment.damaged_rows(rows)]] = True
        damaged: Array = found
        return damaged

    def without(self, packed: bytes, convs: Array) -> bytes | None:
        """The packed with these conversations counted as deleted; None if it has none of them."""
        refs, weights = _unpack(packed)
        gone = np.isin(refs, self._refs[convs])
        return _pack(refs, np.where(gone, 0, weights)) if gone.any() else None

    @functools.cached_property
    def _weights(self) -> Array:
        return np.where(
            self._catalog.where(lambda labels: not labels.deleted), self._catalog.entry_counts + 1, 0
        )

    @functools.cached_property
    def _refs(self) -> Array:
        """By conversation number. Imports that ran side by side may share a microsecond: then the key tells
        them apart.
        """
        convs = np.flatnonzero(self._catalog.exists)
        convs = convs[np.argsort(self._catalog.arrived[convs], kind="stable")]
        ties = np.flatnonzero(np.diff(self._catalog.arrived[convs]) == 0)
        tied = convs[np.union1d(ties, ties + 1)]
        refs: Array = self._catalog.arrived.astype(np.int64) << _TIE_BITS
        refs[tied] += np.array(
            [zlib.crc32(key.encode()) >> 32 - _TIE_BITS for key in self.keys(tied)], np.int64
        )
        return refs

    @functools.cached_property
    def _sorted_refs(self) -> tuple[Array, Array]:
        convs = np.flatnonzero(self._catalog.exists)
        convs = convs[np.argsort(self._refs[convs], kind="stable")]
        return self._refs[convs], convs

    def _conv(self, key: str) -> int:
        conv = self._snapshot.convs.find(key)
        return conv if conv is not None and conv < self._catalog.size and self._catalog.exists[conv] else -1

    def _find(self, refs: Array) -> Array:
        """The conversation number of each, or -1 unless there is exactly one."""
        known, convs = self._sorted_refs
        low, high = known.searchsorted(refs), known.searchsorted(refs, side="right")
        found = np.full(len(refs), -1, np.int64)
        found[high - low == 1] = convs[low[high - low == 1]]
        return found


def _pack(refs: Array, weights: Array) -> bytes:
    return msgspec.msgpack.encode((columns.pack_steps(refs), columns.pack(weights)))


def _unpack(packed: bytes) -> tuple[Array, Array]:
    if not packed:
        return np.arange(0), np.arange(0)
    refs, weights = msgspec.msgpack.decode(packed)
    return columns.unpack_steps(refs), columns.unpack(weights)
