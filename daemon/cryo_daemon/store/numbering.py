"""Gives each key a small number for the life of the process. Parts are joined on these numbers.

A dict of every key would be most of an idle daemon's memory. So only the keys of small parts are in one.
Those of a large part stay packed, and are found through a sorted array of their hashes. A hash only suggests
a number: the key that has that number is always compared.

The numbering only grows, so all snapshots share it. A snapshot ignores numbers that it has no row for.
"""

import bisect
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cryo_daemon.store import columns, strings
from cryo_daemon.store.columns import Array


class _Packed(NamedTuple):
    """It is replaced as a whole, so that `find` needs no lock."""

    # The keys' hashes in ascending order, and the number that goes with each.
    hashes: Array
    convs: Array
    # Lists of keys with consecutive numbers, and the first number of each list.
    lists: tuple[Sequence[str], ...]
    bases: tuple[int, ...]


class ConversationNumbers:
    def __init__(self) -> None:
        self._count = 0
        self._loose: dict[str, int] = {}
        self._packed = _Packed(np.zeros(0, np.int64), np.zeros(0, np.int32), (), ())
        self._lock = threading.Lock()

    def find(self, key: str) -> int | None:
        hashes, convs, lists, bases = self._packed
        if (conv := self._loose.get(key)) is not None or not lists:
            return conv
        at = bisect.bisect_left(hashes.data, hashed := hash(key))
        while at < len(hashes) and hashes.item(at) == hashed:
            which = bisect.bisect_right(bases, conv := int(convs[at])) - 1
            if lists[which][conv - bases[which]] == key:
                return conv
            at += 1
        return None

    def assign(self, keys: Sequence[str]) -> Array:
        """Each key's number. New keys get the next ones, in order."""
        with self._lock:
            if len(keys) < strings.MIN_PACKED:
                return np.fromiter(map(self._assign_one, keys), np.int32, len(keys))
            return self._assign_many(keys)

    def _assign_one(self, key: str) -> int:
        if (conv := self.find(key)) is None:
            conv = self._loose[key] = self._count
            self._count += 1
        return conv

    def _assign_many(self, keys: Sequence[str]) -> Array:
        packed, distinct = self._packed, list(keys)
        hashes = np.fromiter(map(hash, distinct), np.int64, len(distinct))
        order = hashes.argsort()
        if not np.diff(hashes.take(order)).all():
            places: dict[str, int] = {}
            place_of = columns.numbered(distinct, places, np.int32)
            distinct = list(places)
            hashes = np.fromiter(map(hash, distinct), np.int64, len(distinct))
            order = hashes.argsort()
        else:
            place_of = np.arange(len(distinct))
        ascending = hashes.take(order)

        lows = packed.hashes.searchsorted(ascending)
        suggested = packed.convs[columns.ranges(lows, packed.hashes.searchsorted(ascending, "right") - lows)]
        suggested_keys = strings.take_across(packed.lists, packed.bases, suggested)
        known = self._loose | dict(zip(suggested_keys, suggested.tolist(), strict=True))
        convs = np.full(len(distinct), -1, np.int32)
        if not known.keys().isdisjoint(distinct):
            convs[:] = [known.get(key, -1) for key in distinct]

        is_new = convs < 0
        if count := int(np.count_nonzero(is_new)):
            convs[is_new] = np.arange(self._count, self._count + count)
            added = (
                keys if count == len(keys) else strings.packed(strings.take(distinct, is_new.nonzero()[0]))
            )
            fresh = is_new.take(order)
            self._packed = _Packed(
                np.insert(packed.hashes, lows[fresh], ascending[fresh]),
                np.insert(packed.convs, lows[fresh], convs.take(order)[fresh]),
                (*packed.lists, added),
                (*packed.bases, self._count),
            )
            self._count += count
        return convs.take(place_of)
