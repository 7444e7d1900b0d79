"""Whether the store still has what a source file gave, told without reading either.

A file's *holdings* name each of its conversations by the microsecond at which it arrived, which costs
two bytes or so and gives no id away. Beside that stands its *weight* when the file was read: one more
than its number of entries, or 0 if it was deleted. A grave stands in for a purged conversation.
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

    def slots_of_keys(self, keys: Iterable[str]) -> Array:
        found = [
            slot if (slot := self._slot(key)) >= 0 else self._slot(identity.purged_key(key)) for key in keys
        ]
        return np.array([slot for slot in found if slot >= 0], np.int64)

    def slots_of(self, holdings: bytes) -> Array:
        """Those that are still there."""
        slots = self._find(_unpack(holdings)[0])
        present: Array = slots[slots >= 0]
        return present

    def holdings(self, slots: Array) -> bytes:
        if not len(slots):
            return b""
        slots = np.unique(slots)
        slots = slots[np.argsort(self._arrivals[slots])]
        return _pack(self._arrivals[slots], self._weights[slots])

    def alive(self, slots: Array) -> Array:
        living: Array = slots[self._weights[slots] > 0]
        return living

    def lacks(self, holdings: bytes, *, deleted_too: bool) -> bool:
        """Whether reading the file again might add something."""
        if not holdings:
            return False
        arrivals, then = _unpack(holdings)
        slots = self._find(arrivals)
        now = np.zeros_like(then)
        now[slots >= 0] = self._weights[slots[slots >= 0]]
        deleted = (now == 0) & ((slots >= 0) | (then == 0))
        # What was deleted when the file was read took nothing from it.
        return bool(np.any(np.where(deleted, deleted_too, (now < then) | (then == 0))))

    def damaged(self, holdings: Iterable[bytes]) -> Array:
        """By slot: those of all these that have text in a block which fails its checksum now."""
        wanted, found = np.zeros((2, self.size), bool)
        for one in holdings:
            wanted[self.slots_of(one)] = True
        for segment in self._snapshot.segments:
            if len(rows := np.flatnonzero(wanted[segment.slots])):
                found[segment.slots[segment.damaged_rows(rows)]] = True
        damaged: Array = found
        return damaged

    def without(self, holdings: bytes, slots: Array) -> bytes | None:
        """The holdings with these conversations counted as deleted; None if it has none of them."""
        arrivals, weights = _unpack(holdings)
        gone = np.isin(arrivals, self._arrivals[slots])
        return _pack(arrivals, np.where(gone, 0, weights)) if gone.any() else None

    @functools.cached_property
    def _weights(self) -> Array:
        return np.where(
            self._catalog.where(lambda labels: not labels.deleted), self._catalog.entry_counts + 1, 0
        )

    @functools.cached_property
    def _arrivals(self) -> Array:
        """By slot. Imports that ran side by side may share a microsecond: then the key tells them apart."""
        slots = np.flatnonzero(self._catalog.exists)
        slots = slots[np.argsort(self._catalog.arrived[slots], kind="stable")]
        ties = np.flatnonzero(np.diff(self._catalog.arrived[slots]) == 0)
        tied = slots[np.union1d(ties, ties + 1)]
        arrivals: Array = self._catalog.arrived.astype(np.int64) << _TIE_BITS
        arrivals[tied] += np.array(
            [zlib.crc32(key.encode()) >> 32 - _TIE_BITS for key in self.keys(tied)], np.int64
        )
        return arrivals

    @functools.cached_property
    def _by_arrival(self) -> tuple[Array, Array]:
        slots = np.flatnonzero(self._catalog.exists)
        slots = slots[np.argsort(self._arrivals[slots], kind="stable")]
        return self._arrivals[slots], slots

    def _slot(self, key: str) -> int:
        slot = self._snapshot.slots.find(key)
        return slot if slot is not None and slot < self._catalog.size and self._catalog.exists[slot] else -1

    def _find(self, arrivals: Array) -> Array:
        """The slot of each, or -1 unless there is exactly one."""
        known, slots = self._by_arrival
        low, high = known.searchsorted(arrivals), known.searchsorted(arrivals, side="right")
        found = np.full(len(arrivals), -1, np.int64)
        found[high - low == 1] = slots[low[high - low == 1]]
        return found


def _pack(arrivals: Array, weights: Array) -> bytes:
    return msgspec.msgpack.encode((columns.pack_steps(arrivals), columns.pack(weights)))


def _unpack(holdings: bytes) -> tuple[Array, Array]:
    if not holdings:
        return np.arange(0), np.arange(0)
    arrivals, weights = msgspec.msgpack.decode(holdings)
    return columns.unpack_steps(arrivals), columns.unpack(weights)
