"""A part's distinct words, sorted, as one string of bytes. A word's number is its rank."""

import bisect
import re
from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.terms import Match, Term
from cryo_daemon.store.columns import Array
from cryo_daemon.text import stems


def pack(sorted_words: Sequence[bytes]) -> bytes:
    return b"\n".join([b"", *sorted_words, b""])


class Vocabulary:
    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        # The line break before each word, then the last.
        self._breaks = np.flatnonzero(np.frombuffer(packed, np.uint8) == ord("\n")).astype(np.uint32)

    def __len__(self) -> int:
        return len(self._breaks) - 1

    def __getitem__(self, number: int) -> bytes:
        return self.packed[self._breaks.item(number) + 1 : self._breaks.item(number + 1)]

    def words(self, numbers: range) -> list[str]:
        start, end = self._breaks.item(numbers.start), self._breaks.item(numbers.stop)
        return self.packed[start:end].decode().split("\n")[1:]

    def starting_with(self, prefix: str) -> range:
        encoded = prefix.encode()
        start = bisect.bisect_left(self, encoded)
        return range(start, bisect.bisect_left(self, encoded + b"\xff", start))

    def matching(self, term: Term) -> Array:
        """The numbers of the words that the term stands for, each once."""
        match term.match:
            case Match.WHOLE:
                encoded = term.text.encode()
                number = bisect.bisect_left(self, encoded)
                return np.arange(number, number + (number < len(self) and self[number] == encoded))
            case Match.PREFIX:
                numbers = self.starting_with(term.text)
                return np.arange(numbers.start, numbers.stop)
            case Match.FORMS:
                return self._forms(term.text)
            case Match.SUFFIX:
                return self._holding(re.escape(term.text.encode()) + b"\n")
            case Match.INSIDE:
                return self._holding(re.escape(term.text.encode()) + b"[^\n]*")

    def _forms(self, stem: str) -> Array:
        if len(stem) == 1:
            return self.matching(Term(Match.WHOLE, stem))
        found: set[int] = set()
        for beginning in stems.beginnings(stem):
            numbers = self.starting_with(beginning)
            found.update(
                n for n, word in zip(numbers, self.words(numbers), strict=True) if stems.stem(word) == stem
            )
        return np.array(sorted(found), np.int64)

    def _holding(self, pattern: bytes) -> Array:
        places = np.array([found.start() for found in re.finditer(pattern, self.packed)], np.uint32)
        return self._breaks.searchsorted(places) - 1
