"""Finding a word, a phrase or a substring in one text, to verify a candidate or to highlight a snippet.

A pattern searches a *folded* copy of the text, without case and mostly without accents. Folding can change
the length (`ß` becomes `ss`), so offsets are mapped back for highlighting. A message may hold megabytes, so
nothing here makes an object for each of its words or characters.
"""

import bisect
import functools
import heapq
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Protocol

from cryo_daemon.index.pairs import literal_pairs
from cryo_daemon.index.terms import Match, Term, literal_terms
from cryo_daemon.text import stems, words

TextRange = tuple[int, int]

_SPACES = re.compile(r"\s+")
_MAX_WALKED_WORDS = 12
_STRIDE = 4096


class Text:
    """A text, and its folded forms once a pattern has asked for them."""

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self._folded: dict[Callable[[str], str], str] = {}

    def folded(self, fold: Callable[[str], str]) -> str:
        if fold not in self._folded:
            self._folded[fold] = fold(self.raw)
        return self._folded[fold]

    def contains(self, pattern: "Pattern") -> bool:
        return next(pattern.spans(self.folded(pattern.fold)), None) is not None

    def find(self, pattern: "Pattern", limit: int) -> list[TextRange]:
        """The first matches, as offsets into the raw text."""
        folded = self.folded(pattern.fold)
        spans = list(itertools.islice(pattern.spans(folded), limit))
        if not spans or len(folded) == len(self.raw):
            return spans
        offsets = sorted({at for start, end in spans for at in (start, end - 1)})
        origins = _origins(self.raw, pattern.fold, offsets)
        return [(origins[start], origins[end - 1] + 1) for start, end in spans]


def _origins(raw: str, fold: Callable[[str], str], offsets: list[int]) -> dict[int, int]:
    """Map ascending offsets in the folded text to the offsets of the raw characters that they came from.

    The text is folded a stride at a time. Only a stride that holds an offset is measured by the character.
    """
    width = functools.cache(lambda character: len(fold(character)))
    origins: dict[int, int] = {}
    folded_start = 0
    for start in range(0, len(raw), _STRIDE):
        stride = raw[start : start + _STRIDE]
        folded_end = folded_start + len(fold(stride))
        if inside := offsets[len(origins) : bisect.bisect_left(offsets, folded_end)]:
            ends = list(itertools.accumulate(map(width, stride)))
            origins |= {at: start + bisect.bisect_right(ends, at - folded_start) for at in inside}
        if len(origins) == len(offsets):
            break
        folded_start = folded_end
    return origins


class Pattern(Protocol):
    @property
    def fold(self) -> Callable[[str], str]:
        """The function that makes the form of the text that `spans` searches."""

    def spans(self, folded: str) -> Iterator[TextRange]: ...


def _occurrences(needle: str, haystack: str) -> Iterator[TextRange]:
    start = haystack.find(needle)
    while start >= 0:
        yield start, start + len(needle)
        start = haystack.find(needle, start + 1)


class Word:
    """Matches the words that a term of the index stands for."""

    fold = staticmethod(words.fold)

    def __init__(self, term: Term) -> None:
        self._term = term

    def spans(self, folded: str) -> Iterator[TextRange]:
        own = self._spans_of(self._term, folded)
        others = [self._spans_of(other, folded) for other in self._term.also]
        return heapq.merge(own, *others) if others else own

    @staticmethod
    def _spans_of(term: Term, folded: str) -> Iterator[TextRange]:
        match, text, _ = term
        if words.kind_of(text[0]) != words.WORD:
            yield from _occurrences(text, folded)
            return
        for needle in stems.prefixes(text) if match is Match.FORMS else (text,):
            for start, end in _occurrences(needle, folded):
                if match not in (Match.SUFFIX, Match.INSIDE) and words.is_word_at(folded, start - 1):
                    continue
                if match is Match.FORMS:
                    # Words past `MAX_LETTERS` are not stemmed, so there is no need to read further.
                    furthest = start + max(len(text), stems.MAX_LETTERS)
                    while end <= furthest and words.is_word_at(folded, end):
                        end += 1
                    if stems.stem(folded[start:end]) == text:
                        yield start, end
                elif match in (Match.PREFIX, Match.INSIDE) or not words.is_word_at(folded, end):
                    yield start, end


class Phrase:
    """These characters in this order, whatever their case and accents, with any white space for a space."""

    def __init__(
        self, text: str, *, whole_words: bool = True, open_end: bool = False, accents: bool = False
    ) -> None:
        """With `open_end` the last word may go on. With `accents` they must be the same too."""
        self.fold: Callable[[str], str] = words.without_case if accents else words.fold
        self.text = " ".join(self.fold(text).split())
        folded = words.fold(self.text) if accents else self.text
        self.terms = literal_terms(folded, whole_words=whole_words, open_end=open_end)
        self.pairs = literal_pairs(folded, self.terms)
        self._starts_word = whole_words and words.is_word_at(self.text, 0)
        self._ends_word = whole_words and not open_end and words.is_word_at(self.text, len(self.text) - 1)

    @property
    def is_one_term(self) -> bool:
        """Whether the index alone can say which documents contain it."""
        return [term.text for term in self.terms] == [self.text]

    def spans(self, folded: str) -> Iterator[TextRange]:
        """Find the longest word, then walk outwards. Compiling a regex would cost more than most searches."""
        pieces = self.text.split(" ")
        # Walking a long phrase from each of many starts would take quadratic time.
        if len(pieces) > _MAX_WALKED_WORDS and self.text not in _single_spaced(folded):
            return
        pivot = pieces.index(max(pieces, key=len))
        before, after = pieces[:pivot][::-1], pieces[pivot + 1 :]
        for start, end in _occurrences(pieces[pivot], folded):
            if (end := _end_of(after, folded, end)) < 0 or (start := _start_of(before, folded, start)) < 0:
                continue
            cuts_start = self._starts_word and words.is_word_at(folded, start - 1)
            if not cuts_start and not (self._ends_word and words.is_word_at(folded, end)):
                yield start, end


def _single_spaced(text: str) -> str:
    """Replace each run of white space with one space, in strides, so that no list holds every word."""
    pieces = [""]
    for start in range(0, len(text), _STRIDE):
        piece = _SPACES.sub(" ", text[start : start + _STRIDE])
        if piece := piece.removeprefix(" ") if pieces[-1].endswith(" ") else piece:
            pieces.append(piece)
    return "".join(pieces)


def _end_of(pieces: list[str], text: str, end: int) -> int:
    """Where the pieces end if they follow `end`, each after white space; else -1."""
    for piece in pieces:
        if not (gap := _SPACES.match(text, end)) or not text.startswith(piece, gap.end()):
            return -1
        end = gap.end() + len(piece)
    return end


def _start_of(pieces: list[str], text: str, start: int) -> int:
    """Where the pieces start if they precede `start`, nearest first, each before white space; else -1."""
    for piece in pieces:
        gap = start
        while gap and text[gap - 1].isspace():
            gap -= 1
        if gap == start or not text.endswith(piece, 0, gap):
            return -1
        start = gap - len(piece)
    return start


class Exact:
    """A substring, ignoring case alone."""

    fold = staticmethod(words.without_case)
    # Whether it still matches when a matching text is joined to others by line breaks.
    can_prefilter = True

    def __init__(self, text: str) -> None:
        self._needle = text.casefold()
        self.terms = literal_terms(words.fold(text), whole_words=False)
        self.pairs = literal_pairs(words.fold(text), self.terms)

    def spans(self, folded: str) -> Iterator[TextRange]:
        return _occurrences(self._needle, folded)
