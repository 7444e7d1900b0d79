"""A part's distinct words, and where the postings of each lie. `vocabulary_layout.py` says how they are
arranged.

It is stored in pages that are decoded when first needed and kept in a bounded cache, so the first
search of a large archive reads no more of it than that of a small one.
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
# An open index keeps the first stem of each page in memory, so a huge one is cut.
MAX_LEADER_BYTES = 1024
EVERY_FORM = (1 << postings_codec.MAX_FORMS) - 1

_PAGE = msgspec.msgpack.Decoder(tuple[bytes, bytes, list[int]])
_STEM = re.compile(rb"[^\t\n ]*")


class Listed(NamedTuple):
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
    """Like the whole, each has a line break at both ends."""
    breaks = (np.frombuffer(text, np.uint8) == ord("\n")).nonzero()[0]
    bounds = [*breaks[:-1:PAGE_LINES].tolist(), len(text) - 1]
    return [text[start : end + 1] for start, end in itertools.pairwise(bounds)]


def outline(page: bytes) -> Outline:
    # Unlike `bincount`, this makes no eightfold copy of a page that holds a huge word.
    is_present = np.zeros(256, bool)
    is_present[np.frombuffer(page, np.uint8)] = True
    return Outline(_stem_at(page[: 1 + MAX_LEADER_BYTES], 1), bytes(is_present.nonzero()[0].tolist()))


def encode_pages(pages: Sequence[bytes], counts: Array, kinds: Array, level: int) -> Iterator[bytes]:
    firsts = postings_codec.positions(counts, kinds)
    for index, page in enumerate(pages):
        lines = slice(index * PAGE_LINES, (index + 1) * PAGE_LINES)
        # One position for each kind is enough: the counts give the others.
        _, first_of_kind = np.unique(kinds[lines], return_index=True)
        yield msgspec.msgpack.encode(
            (
                frames.compress(page, level),
                frames.compress(columns.pack(counts[lines]), level),
                firsts[lines][first_of_kind].tolist(),
            )
        )


def _stem_at(text: bytes, start: int) -> bytes:
    found = _STEM.match(text, start)
    assert found
    return found[0]


class _Columns(NamedTuple):
    """By line. Views, since an array's items are slow to get one by one."""

    # Then the end of the text.
    starts: memoryview
    sizes: memoryview
    firsts: memoryview


class _Page:
    def __init__(self, payload: bytes, where: str) -> None:
        lines, self._counts, self._kind_firsts = frames.decode(payload, _PAGE, where)
        self.text = frames.decompress(lines, where)
        self._where = where

    @functools.cached_property
    def _columns(self) -> _Columns:
        """A search inside words needs only the text of most pages."""
        codes = np.frombuffer(self.text, np.uint8)
        separators = (codes <= ord(" ")).nonzero()[0]
        signs = codes.take(separators)
        breaks = (signs == ord("\n")).nonzero()[0]
        sizes = columns.unpack(frames.decompress(self._counts, self._where), np.int32)
        kinds = postings_codec.kinds(sizes, signs.take(breaks[1:] - 1) == ord(" "))
        starts = (separators.take(breaks) + 1).astype(np.uint32)
        return _Columns(
            starts.data, sizes.data, postings_codec.positions(sizes, kinds, self._kind_firsts).data
        )

    def __len__(self) -> int:
        return len(self._columns.sizes)

    def forms(self, line: int) -> list[bytes]:
        starts = self._columns.starts
        return self.text[starts[line] : starts[line + 1] - 1].rpartition(b"\t")[2].split(b" ")

    def listed(self, line: int, wanted: int) -> Listed:
        _, sizes, firsts = self._columns
        return Listed(firsts[line], sizes[line], wanted)

    def with_stem(self, stem: bytes) -> range:
        text, starts, length = self.text, self._columns.starts, len(stem)
        first = end = bisect.bisect_left(starts, stem, 0, len(self), key=lambda at: text[at : at + length])
        while _stem_at(text, starts[end]) == stem:
            end += 1
        return range(first, end)

    def holding(self, fragment: bytes) -> Iterator[int]:
        """The lines in which it occurs, if only in the stem."""
        at = 0
        while (at := self.text.find(fragment, at)) >= 0:
            line = bisect.bisect_right(self._columns.starts, at)
            yield line - 1
            at = self._columns.starts[line]


PAGES: Cache[_Page] = Cache(28 << 20)

_TESTS: dict[Match, Callable[[bytes, bytes], bool]] = {
    Match.WHOLE: bytes.__eq__,
    Match.PREFIX: bytes.startswith,
    Match.SUFFIX: bytes.endswith,
    Match.INSIDE: bytes.__contains__,
}


class Vocabulary:
    def __init__(self, pages: list[Outline], read_page: Callable[[int], bytes], where: str) -> None:
        """Methods raise `Damaged`, or what `read_page` does."""
        self._leaders = [page.first_stem for page in pages]
        self._alphabets = [page.alphabet for page in pages]
        self._read_page = read_page
        self._where = where
        self._token = object()

    @property
    def packed(self) -> bytes:
        """Every line, between line breaks."""
        return b"".join([self._page(index).text[:-1] for index in range(len(self._leaders))]) + b"\n"

    def every_list(self) -> Iterator[Listed]:
        for page in map(self._page, range(len(self._leaders))):
            yield from (page.listed(line, EVERY_FORM) for line in range(len(page)))

    def matching(self, term: Term) -> list[Listed]:
        """The lists that hold a word that the term stands for."""
        if term.match is Match.FORMS:
            return [page.listed(line, EVERY_FORM) for page, line in self._lines(term)]
        found, text, test = [], term.text.encode(), _TESTS[term.match]
        for page, line in self._lines(term):
            forms = page.forms(line)
            if wanted := sum([test(word, text) << form for form, word in enumerate(forms)]):
                found.append(page.listed(line, EVERY_FORM if wanted + 1 == 1 << len(forms) else wanted))
        return found

    def words(self, term: Term) -> Iterator[tuple[bytes, int]]:
        """Each word that a term for part of a word stands for, and a guess at how many documents hold it."""
        text, test = term.text.encode(), _TESTS[term.match]
        for page, line in self._lines(term):
            size = page.listed(line, EVERY_FORM).size
            for form, word in enumerate(page.forms(line)):
                if test(word, text):
                    yield word, max(1, size >> form)

    def _lines(self, term: Term) -> list[tuple[_Page, int]]:
        """At least those of the term's words."""
        text = term.text.encode()
        if term.match is Match.FORMS or term.match is Match.WHOLE:
            stem = text if term.match is Match.FORMS else stems.stem(term.text).encode()
            pages = map(self._page, self._between(stem, stem))
            return [(page, line) for page in pages for line in page.with_stem(stem)]
        # A word's stem starts with the same letter.
        initial = term.text[0].encode() if term.match is Match.PREFIX else b""
        indexes = self._between(initial, initial + b"\xff")
        pages = map(self._page, [at for at in indexes if not text.translate(None, self._alphabets[at])])
        return [(page, line) for page in pages for line in page.holding(text)]

    def _between(self, lowest: bytes, highest: bytes) -> range:
        """The pages that may hold such stems."""
        first = bisect.bisect_left(self._leaders, lowest[:MAX_LEADER_BYTES]) - 1
        return range(max(0, first), bisect.bisect_right(self._leaders, highest))

    def _page(self, index: int) -> _Page:
        page = PAGES.get((self._token, index))
        if page is None:
            page = _Page(self._read_page(index), self._where)
            PAGES.put((self._token, index), page, len(page.text) + 12 * PAGE_LINES)
        return page
