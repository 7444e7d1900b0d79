"""A list of words as two arrays of integers, since a part can have millions and objects would be slow.

A *short* word has up to 16 bytes of UTF-8, which are read as two little-endian integers, `low` and `high`.
The rare longer ones are numbered in a dict. Such a word has its number for `high`, and for `low` it has
`LONG`, which no short word has. So two words of one list are equal exactly when both their integers are.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array

SHORT_BYTES = 16
LONG = 1
_TABLE_BITS, _KEY_TABLE_BITS = 21, 16


class WordList:
    def __init__(self, low: Array, high: Array, long: dict[bytes, int]) -> None:
        self.low, self.high, self.long = low, high, long

    @classmethod
    def of(cls, words: Sequence[bytes], long: dict[bytes, int]) -> "WordList":
        """The long ones are added to `long`."""
        low, high = np.array(words, f"S{SHORT_BYTES}").view("<u8").reshape(-1, 2).T
        is_long = np.fromiter(map(len, words), np.int64, len(words)) > SHORT_BYTES
        low[is_long] = LONG
        high[is_long] = columns.numbered(itertools.compress(words, is_long.tolist()), long, np.uint64)
        return cls(low, high, long)

    def __len__(self) -> int:
        return len(self.low)

    def take(self, indexes: Array) -> "WordList":
        return WordList(self.low.take(indexes), self.high.take(indexes), self.long)

    def distinct(self, equals: Array) -> tuple["WordList", Array]:
        """One of each word, and every word's index among those. `equals` says which one stands for each."""
        is_chosen = equals == np.arange(len(self))
        return self.take(is_chosen.nonzero()[0]), (is_chosen.cumsum(dtype=np.int64) - 1).take(equals)

    def as_bytes(self) -> list[bytes]:
        words: list[bytes] = np.stack((self.low, self.high), 1).view(f"S{SHORT_BYTES}").ravel().tolist()
        at, long = (self.low == LONG).nonzero()[0], list(self.long)
        for index, number in zip(at.tolist(), self.high.take(at).tolist(), strict=True):
            words[index] = long[number]
        return words

    def starts(self) -> tuple[Array, Array]:
        """Like `low` and `high`, but with the first 16 bytes of a long word."""
        at, low, high = (self.low == LONG).nonzero()[0], self.low.copy(), self.high.copy()
        of_long = np.array(list(self.long), f"S{SHORT_BYTES}").view("<u8").reshape(-1, 2)
        low[at], high[at] = of_long.take(high.take(at).view(np.int64), axis=0).T
        return low, high


def merged(lists: list[WordList]) -> tuple[WordList, Array]:
    """The distinct words in order of first appearance, and the index among them of each word of the lists.

    The words of each list must be distinct. Empties `lists`, to save memory.
    """
    if len(lists) == 1:
        return (only := lists.pop()), np.arange(len(only), dtype=np.int64)
    long: dict[bytes, int] = {}
    lows, highs = [np.zeros(0, np.uint64)], [np.zeros(0, np.uint64)]
    while lists:
        words = lists.pop(0)
        high, is_long = words.high.copy(), words.low == LONG
        high[is_long] = columns.numbered(words.long, long, np.uint64)[high[is_long]]
        lows.append(words.low)
        highs.append(high)
    low, high = np.concatenate(lows), np.concatenate(highs)
    del lows, highs
    firsts = len(low) - 1 - last_equals(low[::-1].copy(), high[::-1].copy())[::-1]
    return WordList(low, high, long).distinct(firsts)


def distinct_keys(keys: Array) -> tuple[Array, Array]:
    """The distinct 64-bit keys other than 0, and the index among them of each key that is not 0.

    This is like `last_equals`, but quicker, because the table can hold the keys themselves.
    """
    found: list[Array] = []
    multipliers, numbers, unsettled = _multipliers(), None, np.arange(0)
    while numbers is None or len(keys):
        # An attempt settles only one key for each slot, so the table grows while many are left.
        table_bits = min(len(keys).bit_length() + 1, _KEY_TABLE_BITS + 2 * len(found))
        table, hashes = np.zeros(1 << table_bits, np.uint64), keys * next(multipliers)
        hashes >>= np.uint64(64 - table_bits)
        table[slots := hashes.view(np.intp)] = keys
        used, number_of = (table != 0).nonzero()[0], np.empty(len(table), np.int64)
        number_of[used] = np.arange(len(used)) + sum(map(len, found))
        found.append(table.take(used))
        lost = (table.take(slots) != keys).nonzero()[0]
        if numbers is None:
            numbers, unsettled = number_of.take(slots), lost
        else:
            numbers[unsettled], unsettled = number_of.take(slots), unsettled.take(lost)
        keys = keys.take(lost)
    return np.concatenate(found), numbers


def last_equals(low: Array, high: Array) -> Array:
    """For each (low, high) pair, the index of the last pair that is equal to it.

    All pairs write their index to their slot of a hash table at once. The one that is left in a slot
    represents the pairs equal to it. Those that only collided with it try again with another hash.
    """
    # A small table stays in the processor's cache. But each attempt settles only one pair for each slot, so a
    # very long list needs a table of about its own size.
    length_bits = len(low).bit_length()
    table_bits = min(max(_TABLE_BITS, length_bits - 2), length_bits + 2)
    table, multipliers = np.empty(1 << table_bits, np.int32), _multipliers()
    unsettled, own_low, own_high = np.arange(len(low), dtype=np.int32), low, high
    lasts = None
    while lasts is None or len(unsettled):
        slots = own_high * next(multipliers)
        slots += own_low
        slots *= next(multipliers)
        slots >>= np.uint64(64 - table_bits)
        table[slots.view(np.intp)] = unsettled
        winners: Array = table.take(slots.view(np.intp)).astype(np.intp)
        del slots
        lost = ((low.take(winners) != own_low) | (high.take(winners) != own_high)).nonzero()[0]
        if lasts is None:
            lasts = winners
        else:
            lasts[unsettled] = winners
        unsettled, own_low, own_high = unsettled.take(lost), own_low.take(lost), own_high.take(lost)
    return lasts


def _multipliers() -> Iterator[np.uint64]:
    """Odd numbers, each of which gives a different hash."""
    multiplier = 0x9E3779B97F4A7C15
    while True:
        yield np.uint64(multiplier)
        multiplier = (multiplier * 0xD1342543DE82EF95 + 2) % (1 << 64)
