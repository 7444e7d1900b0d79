"""A part's distinct words, and where each one's postings are.

The vocabulary is text, with a line for each postings list, sorted by stem (see `vocabulary_layout.py`). It is
stored in compressed pages, which are decoded when first needed and kept in a bounded cache. Only an outline
of each page stays in memory.

A whole word or a stem is found by binary search, first among the pages and then within one. Part of a word is
found with `bytes.find` in each page that has all of its bytes, so no n-gram index is needed. For a prefix,
only the pages of the stems that its words can have are searched.
"""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from cryo_daemon.index import postings_codec
from cryo_daemon.index.terms import Match, Term
from cryo_daemon.store import columns, frames
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.text import stems

PAGE_LINES = 2048
# An open index keeps the first stem of each page in memory, so a huge stem is truncated.
MAX_FIRST_STEM_BYTES = 1024
ALL_FORMS = (1 << postings_codec.MAX_FORMS) - 1

_PAGE = msgspec.msgpack.Decoder(tuple[bytes, bytes, list[int]])
_LAST_SEPARATOR = ord(" ")
_STEM = re.compile(rb"[^\t\n ]*")


class ListRef(NamedTuple):
    """A list's position in the layout, its number of postings, and a bit for each form that is wanted."""

    position: int
    size: int
    wanted: int


class Outline(NamedTuple):
    """What is known of a page without decoding it."""

    first_stem: bytes
    # The distinct bytes in it. A search inside words passes over the pages of other scripts.
    alphabet: bytes


def cut_into_pages(text: bytes) -> list[bytes]:
    """Each page starts and ends with a line break, as the whole text does."""
    breaks = (np.frombuffer(text, np.uint8) == ord("\n")).nonzero()[0]
    bounds = [*breaks[:-1:PAGE_LINES].tolist(), len(text) - 1]
    return [text[start : end + 1] for start, end in itertools.pairwise(bounds)]


def outline(page: bytes) -> Outline:
    # Unlike `bincount`, this makes no eightfold copy of a page that holds a huge word.
    is_present = np.zeros(256, bool)
    is_present[np.frombuffer(page, np.uint8)] = True
    return Outline(_stem_at(page[: 1 + MAX_FIRST_STEM_BYTES], 1), bytes(is_present.nonzero()[0].tolist()))


def encode_pages(pages: Sequence[bytes], counts: Array, kinds: Array, level: int) -> Iterator[bytes]:
    positions = postings_codec.positions(counts, kinds)
    for index, page in enumerate(pages):
        lines = slice(index * PAGE_LINES, (index + 1) * PAGE_LINES)
        # One position for each kind is enough: the counts give the others.
        _, first_of_kind = np.unique(kinds[lines], return_index=True)
        yield msgspec.msgpack.encode(
            (
                frames.compress(page, level),
                frames.compress(columns.pack(counts[lines]), level),
                positions[lines][first_of_kind].tolist(),
            )
        )


def _stem_at(text: bytes, start: int) -> bytes:
    found = _STEM.match(text, start)
    assert found
    return found[0]


class _Columns(NamedTuple):
    """A value for each line. They are memory views, because numpy is slow to give single items."""

    # Where each line starts in the text, and then the text's end.
    starts: memoryview
    sizes: memoryview
    positions: memoryview


class _Page:
    def __init__(self, payload: bytes, where: str) -> None:
        lines, self._counts, self._kind_firsts = frames.decode(payload, _PAGE, where)
        self.text = frames.decompress(lines, where)
        self._where = where

    @functools.cached_property
    def _columns(self) -> _Columns:
        """This is decoded lazily, because a search inside words needs only the text of most pages."""
        codes = np.frombuffer(self.text, np.uint8)
        separators = (codes <= ord(" ")).nonzero()[0]
        separator_bytes = codes.take(separators)
        breaks = (separator_bytes == ord("\n")).nonzero()[0]
        sizes = columns.unpack(frames.decompress(self._counts, self._where), np.int32)
        # A line has several forms if its last separator is a space.
        kinds = postings_codec.kinds(sizes, separator_bytes.take(breaks[1:] - 1) == ord(" "))
        starts = (separators.take(breaks) + 1).astype(np.uint32)
        positions = postings_codec.positions(sizes, kinds, self._kind_firsts)
        return _Columns(starts.data, sizes.data, positions.data)

    def __len__(self) -> int:
        return len(self._columns.sizes)

    def forms(self, line: int) -> list[bytes]:
        starts = self._columns.starts
        return self.text[starts[line] : starts[line + 1] - 1].rpartition(b"\t")[2].split(b" ")

    def list_ref(self, line: int, wanted: int) -> ListRef:
        _, sizes, positions = self._columns
        return ListRef(positions[line], sizes[line], wanted)

    def lines_with_stem(self, stem: bytes) -> range:
        text, starts, length = self.text, self._columns.starts, len(stem)
        first = end = bisect.bisect_left(starts, stem, 0, len(self), key=lambda at: text[at : at + length])
        while _stem_at(text, starts[end]) == stem:
            end += 1
        return range(first, end)

    def lines_containing(self, fragment: bytes, match: Match) -> Iterator[int]:
        """The lines in which the fragment is a prefix, a suffix or inside, even if only of the stem."""
        text, at = self.text, 0
        # The offset of the byte that must be a separator.
        edge = {Match.PREFIX: -1, Match.SUFFIX: len(fragment)}.get(match)
        while (at := text.find(fragment, at)) >= 0:
            if edge is not None and text[at + edge] > _LAST_SEPARATOR:
                at += 1
                continue
            line = bisect.bisect_right(self._columns.starts, at)
            yield line - 1
            at = self._columns.starts[line]


PAGES: Cache[_Page] = Cache(28 << 20)
# The lists of a word, by vocabulary and term. Every phrase asks each part for the same few function words.
LISTS: Cache[list[ListRef]] = Cache(1 << 20)

_TESTS: dict[Match, Callable[[bytes, bytes], bool]] = {
    Match.WHOLE: bytes.__eq__,
    Match.PREFIX: bytes.startswith,
    Match.SUFFIX: bytes.endswith,
    Match.INSIDE: bytes.__contains__,
}


class Vocabulary:
    def __init__(self, pages: list[Outline], read_page: Callable[[int], bytes], where: str) -> None:
        """Methods raise `Damaged`, or what `read_page` does."""
        self._first_stems = [page.first_stem for page in pages]
        self._alphabets = [page.alphabet for page in pages]
        self._read_page = read_page
        self._where = where
        self._token = object()

    @property
    def packed(self) -> bytes:
        """Every line, between line breaks."""
        return b"".join([self._page(index).text[:-1] for index in range(len(self._first_stems))]) + b"\n"

    @property
    def page_count(self) -> int:
        return len(self._first_stems)

    def every_list(self) -> Iterator[ListRef]:
        for page in map(self._page, range(len(self._first_stems))):
            yield from (page.list_ref(line, ALL_FORMS) for line in range(len(page)))

    def matching(self, term: Term) -> list[ListRef]:
        """The lists that have a word which matches the term."""
        if term.also:
            merged: dict[int, ListRef] = {}
            for one in (term._replace(also=()), *term.also):
                for ref in self.matching(one):
                    earlier = merged.get(ref.position, ref)
                    merged[ref.position] = ref._replace(wanted=ref.wanted | earlier.wanted)
            return list(merged.values())
        if term.match not in (Match.WHOLE, Match.FORMS):
            return self._looked_up(term)
        if (found := LISTS.get((self._token, term))) is None:
            LISTS.put((self._token, term), found := self._looked_up(term), len(term.text))
        return found

    def _looked_up(self, term: Term) -> list[ListRef]:
        if term.match is Match.FORMS:
            return [page.list_ref(line, ALL_FORMS) for page, line in self._lines(term)]
        found, text, test = [], term.text.encode(), _TESTS[term.match]
        for page, line in self._lines(term):
            forms = page.forms(line)
            if wanted := sum([test(word, text) << form for form, word in enumerate(forms)]):
                found.append(page.list_ref(line, ALL_FORMS if wanted + 1 == 1 << len(forms) else wanted))
        return found

    def words(self, term: Term) -> Iterator[tuple[bytes, int]]:
        """Each word that matches, and a guess at its documents: half as many as for the form before."""
        text, test = term.text.encode(), _TESTS[term.match]
        for page, line in self._lines(term):
            size = page.list_ref(line, ALL_FORMS).size
            for form, word in enumerate(page.forms(line)):
                if test(word, text):
                    yield word, max(1, size >> form)

    def _lines(self, term: Term) -> list[tuple[_Page, int]]:
        """A superset of the lines whose words match the term."""
        text = term.text.encode()
        if term.match is Match.FORMS or term.match is Match.WHOLE:
            stem = text if term.match is Match.FORMS else stems.stem(term.text).encode()
            pages = map(self._page, self._pages_between(stem, stem))
            return [(page, line) for page in pages for line in page.lines_with_stem(stem)]
        indexes: Sequence[int] = range(self.page_count)
        if term.match is Match.PREFIX:
            shorter = (self._pages_between(stem, stem) for stem in stems.shorter_stems(term.text))
            indexes = sorted({*self._pages_between(text, text + b"\xff")}.union(*shorter))
        pages = map(self._page, [at for at in indexes if not text.translate(None, self._alphabets[at])])
        return [(page, line) for page in pages for line in page.lines_containing(text, term.match)]

    def _pages_between(self, lowest: bytes, highest: bytes) -> range:
        """The pages that may hold a stem from `lowest` to `highest`."""
        first = bisect.bisect_left(self._first_stems, lowest[:MAX_FIRST_STEM_BYTES]) - 1
        return range(max(0, first), bisect.bisect_right(self._first_stems, highest))

    def _page(self, index: int) -> _Page:
        page = PAGES.get((self._token, index))
        if page is None:
            page = _Page(self._read_page(index), self._where)
            PAGES.put((self._token, index), page, len(page.text) + 12 * PAGE_LINES)
        return page
