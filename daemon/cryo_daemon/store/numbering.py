"""Gives each key a small number for the life of the process. Parts are joined on these numbers.

A dict of every key would be much of a cold start, and of an idle daemon's memory. So only the keys of small
tables are in one. A large table stores a hash of each key, and its keys are found through a sorted array of
those. A hash only suggests: wherever two are equal, the keys are decoded and compared.

The numbering only grows, so all snapshots share it. A snapshot ignores numbers that it has no row for.
"""

import bisect
import hashlib
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cryo_daemon.store import columns, strings
from cryo_daemon.store.columns import Array


def key_hash(key: str) -> int:
    return int.from_bytes(hashlib.sha256(key.encode("utf-8", "surrogatepass")).digest()[:4], "little")


def key_hashes(keys: Iterable[str]) -> Array:
    return np.fromiter(map(key_hash, keys), np.uint32)


class _Hashed(NamedTuple):
    """It is replaced as a whole, so that `find` needs no lock."""

    # In ascending order, with each one's number, and the place of its key among those of all the `lists`.
    # The first is a memory view, because numpy is slow to give single items.
    hashes: memoryview
    convs: Array
    places: Array
    lists: tuple[Sequence[str], ...] = ()
    # The place of each list's first key, and then the next place.
    bases: tuple[int, ...] = (0,)


class ConversationNumbers:
    def __init__(self) -> None:
        self._count = 0
        self._loose: dict[str, int] = {}
        self._loose_hashes: list[int] = []
        self._hashed = _Hashed(np.zeros(0, np.uint32).data, np.zeros(0, np.int32), np.zeros(0, np.uint32))
        self._lock = threading.Lock()

    def find(self, key: str) -> int | None:
        hashes, convs, places, lists, bases = self._hashed
        if (conv := self._loose.get(key)) is not None or not lists:
            return conv
        at = bisect.bisect_left(hashes, hashed := key_hash(key))
        while at < len(hashes) and hashes[at] == hashed:
            which = bisect.bisect_right(bases, place := places.item(at)) - 1
            if lists[which][place - bases[which]] == key:
                return int(convs[at])
            at += 1
        return None

    def assign(self, keys: Sequence[str], hashes: Array | None = None) -> Array:
        """Each key's number. New keys get the next ones, in order."""
        with self._lock:
            if hashes is None:
                return np.fromiter(map(self._assign_one, keys), np.int32, len(keys))
            return self._assign_hashed(keys, hashes)

    def _assign_one(self, key: str) -> int:
        if (conv := self.find(key)) is None:
            conv = self._loose[key] = self._count
            self._count += 1
        return conv

    def _assign_hashed(self, keys: Sequence[str], hashes: Array) -> Array:
        old = self._hashed
        old_hashes = np.asarray(old.hashes)
        keyed = np.sort(hashes.astype(np.uint64) << np.uint64(32) | np.arange(len(hashes), dtype=np.uint64))
        order, ascending = keyed.astype(np.uint32).astype(np.intp), (keyed >> np.uint64(32)).astype(np.uint32)
        lows = old_hashes.searchsorted(ascending)
        matches = old_hashes.searchsorted(ascending, "right") - lows
        self._loose_hashes += map(key_hash, list(self._loose)[len(self._loose_hashes) :])

        # A row whose hash is met nowhere else has a new key for certain. The others' keys are looked at.
        is_loose = np.isin(ascending, np.array(self._loose_hashes, np.uint32))
        is_repeat = np.append(False, ascending[1:] == ascending[:-1])
        is_doubtful = (matches > 0) | is_repeat | np.roll(is_repeat, -1) | is_loose
        doubtful = np.sort(order[is_doubtful])
        matched = ((matches > 0) & ~is_repeat).nonzero()[0]
        suggested = columns.ranges(lows.take(matched), matches.take(matched))
        suggested_keys = strings.take_across(old.lists, old.bases, old.places[suggested])
        known = self._loose | dict(zip(suggested_keys, old.convs[suggested].tolist(), strict=True))
        # For a known key this is its number. For a new one it is `~row`, of the first row that has it.
        found = ~np.arange(len(hashes))
        doubtful_keys = zip(strings.take_across([keys], [0], doubtful), doubtful.tolist(), strict=True)
        found[doubtful] = [known.setdefault(key, ~row) for key, row in doubtful_keys]

        is_first = found == ~np.arange(len(hashes))
        fresh = is_first.cumsum() + (self._count - 1)
        convs = np.where(found < 0, fresh.take(~found, mode="clip"), found).astype(np.int32)
        if len(added := is_first.take(order).nonzero()[0]):
            at, rows = lows.take(added), order.take(added)
            self._hashed = _Hashed(
                np.insert(old_hashes, at, ascending.take(added)).data,
                np.insert(old.convs, at, convs.take(rows)),
                np.insert(old.places, at, rows + old.bases[-1]),
                (*old.lists, keys),
                (*old.bases, old.bases[-1] + len(keys)),
            )
            self._count += len(added)
        return convs
