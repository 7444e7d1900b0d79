"""Finding things in one text: to confirm what the index only suggests, and to highlight it."""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from cryo_daemon.index.terms import Match, Term, literal_terms
from cryo_daemon.text import stems, words

TextRange = tuple[int, int]

_SPACES = re.compile(r"\s+")
_MAX_WALKED = 12
_STRIDE = 4096


class Text:
    """A text, and its folded forms once a pattern has asked for them."""

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self._folded: dict[Callable[[str], str], str] = {}

    def under(self, fold: Callable[[str], str]) -> str:
        if fold not in self._folded:
            self._folded[fold] = fold(self.raw)
        return self._folded[fold]

    def unfold(self, spans: Iterable[TextRange], fold: Callable[[str], str]) -> list[TextRange]:
        """Spans of the folded text as spans of the raw one."""
        listed = list(spans)
        if not listed or len(self.under(fold)) == len(self.raw):
            return listed
        origins = _origins(self.raw, fold, sorted({at for start, end in listed for at in (start, end - 1)}))
        return [(origins[start], origins[end - 1] + 1) for start, end in listed]


def _origins(raw: str, fold: Callable[[str], str], offsets: list[int]) -> dict[int, int]:
    """For each of these ascending offsets in the folded text, that of the raw character that it came from.

    It passes over whole strides, and looks at single characters only in those that hold an offset.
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
        """The form of the text that it looks in."""

    def spans(self, folded: str) -> Iterator[TextRange]: ...


def holds(text: Text, pattern: Pattern) -> bool:
    return next(pattern.spans(text.under(pattern.fold)), None) is not None


def _occurrences(needle: str, haystack: str) -> Iterator[TextRange]:
    start = haystack.find(needle)
    while start >= 0:
        yield start, start + len(needle)
        start = haystack.find(needle, start + 1)


class Word:
    """What a term of the index stands for."""

    fold = staticmethod(words.fold)

    def __init__(self, term: Term) -> None:
        self._term = term

    def spans(self, folded: str) -> Iterator[TextRange]:
        match, text = self._term
        if words.kind_of(text[0]) != words.WORD:
            yield from _occurrences(text, folded)
            return
        for needle in stems.prefixes(text) if match is Match.FORMS else (text,):
            for start, end in _occurrences(needle, folded):
                if match not in (Match.SUFFIX, Match.INSIDE) and words.is_word_at(folded, start - 1):
                    continue
                if match is Match.FORMS:
                    # A longer word is its own stem, so it cannot have this one.
                    furthest = start + max(len(text), stems.MAX_LETTERS)
                    while end <= furthest and words.is_word_at(folded, end):
                        end += 1
                    if stems.stem(folded[start:end]) == text:
                        yield start, end
                elif match in (Match.PREFIX, Match.INSIDE) or not words.is_word_at(folded, end):
                    yield start, end


class Phrase:
    """These characters in this order, whatever their case and accents, with any white space for a space."""

    fold = staticmethod(words.fold)

    def __init__(self, text: str, *, whole_words: bool = True) -> None:
        self.text = " ".join(words.fold(text).split())
        self.terms = literal_terms(self.text, whole_words=whole_words)
        self._starts_word = whole_words and words.is_word_at(self.text, 0)
        self._ends_word = whole_words and words.is_word_at(self.text, len(self.text) - 1)

    @property
    def is_one_term(self) -> bool:
        """Whether the index alone can say where it is."""
        return [term.text for term in self.terms] == [self.text]

    def spans(self, folded: str) -> Iterator[TextRange]:
        """Found from its longest piece outwards: compiling an expression costs more than most searches."""
        pieces = self.text.split(" ")
        # Walking a long phrase from each of many starts would take quadratic time.
        if len(pieces) > _MAX_WALKED and self.text not in _single_spaced(folded):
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
    """With one space for each run of white space. Done in strides, so that no list holds every word."""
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
    """Likewise, backwards."""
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

    fold = staticmethod(str.casefold)
    # Whether texts joined by line breaks hold it whenever one of them does.
    can_screen = True

    def __init__(self, text: str) -> None:
        self._needle = text.casefold()
        self.terms = literal_terms(words.fold(text), whole_words=False)

    def spans(self, folded: str) -> Iterator[TextRange]:
        return _occurrences(self._needle, folded)
