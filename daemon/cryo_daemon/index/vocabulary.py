"""A part's distinct words, sorted, and where the postings of each lie. A word's number is its rank.

It is stored in pages that are decoded when first needed and kept in a bounded cache, so the first
search of a large archive reads no more of it than that of a small one.
"""

import bisect
import re
from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from cryo_daemon.index import coding
from cryo_daemon.index.terms import Match, Term
from cryo_daemon.store import columns, frames
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.text import stems

PAGE_WORDS = 8192
_PAGE = msgspec.msgpack.Decoder(tuple[bytes, bytes, list[int]])


def encode_pages(words: Sequence[bytes], counts: Array, firsts: Array, level: int) -> Iterator[bytes]:
    """`counts` and `firsts` are the number of each word's postings, and their position in the layout."""
    for start in range(0, len(words), PAGE_WORDS):
        page = slice(start, start + PAGE_WORDS)
        # One position for each size class is enough: the counts give the others.
        _, leaders = np.unique(coding.size_classes(counts[page]), return_index=True)
        yield msgspec.msgpack.encode(
            (
                frames.compress(b"\n".join([b"", *words[page], b""]), level),
                frames.compress(columns.pack(counts[page]), level),
                firsts[page][leaders].tolist(),
            )
        )


class _Page:
    def __init__(self, payload: bytes, where: str) -> None:
        words, counts, class_firsts = frames.decode(payload, _PAGE, where)
        self.text = frames.decompress(words, where)
        # The line break before each word, then the last.
        self.breaks = (np.frombuffer(self.text, np.uint8) == ord("\n")).nonzero()[0].astype(np.uint32)
        self.counts = columns.unpack(frames.decompress(counts, where), np.int32)
        self.firsts = coding.positions(self.counts, class_firsts)

    def __len__(self) -> int:
        return len(self.breaks) - 1

    def __getitem__(self, number: int) -> bytes:
        return self.text[self.breaks.item(number) + 1 : self.breaks.item(number + 1)]

    def starting_with(self, prefix: bytes) -> tuple[int, list[bytes]]:
        """The number of the first such word, and all of them."""
        first = bisect.bisect_left(self, prefix)
        # Few words share a prefix, so the last is looked for nearby first.
        near = min(first + 32, len(self))
        limit = near if near == len(self) or not self[near].startswith(prefix) else len(self)
        end = bisect.bisect_left(self, prefix + b"\xff", first, limit)
        return first, self.text[self.breaks.item(first) : self.breaks.item(end)].split(b"\n")[1:]


_PAGES: Cache[_Page] = Cache(28 << 20)


class Vocabulary:
    def __init__(self, leaders: list[bytes], read_page: Callable[[int], bytes], where: str) -> None:
        """`leaders` are the first words of the pages. Methods raise `Damaged`, or what `read_page` does."""
        self._leaders = leaders
        self._read_page = read_page
        self._where = where
        self._token = object()

    def __getitem__(self, number: int) -> bytes:
        return self._page(number // PAGE_WORDS)[number % PAGE_WORDS]

    @property
    def packed(self) -> bytes:
        """Every word, between line breaks."""
        return b"".join([page.text[:-1] for page in self._pages()]) + b"\n"

    def counts(self) -> Array:
        return np.concatenate([np.zeros(0, np.int32), *(page.counts for page in self._pages())])

    def locate(self, numbers: Array) -> list[tuple[int, int]]:
        """The position and the number of the postings of each of these words, which are in order."""
        located, page, end = [], None, 0
        for number in numbers.tolist():
            if page is None or number >= end:
                page, end = self._page(number // PAGE_WORDS), (number // PAGE_WORDS + 1) * PAGE_WORDS
            located.append((page.firsts.item(number % PAGE_WORDS), page.counts.item(number % PAGE_WORDS)))
        return located

    def matching(self, term: Term) -> Array:
        """The numbers of the words that the term stands for, in order."""
        text = term.text.encode()
        if term.match is Match.SUFFIX:
            return self._holding(text + b"\n")
        if term.match is Match.INSIDE:
            return self._holding(text)
        if term.match is Match.PREFIX:
            numbers = [number for number, _ in self._starting_with(text)]
        elif term.match is Match.FORMS and len(term.text) > 1:
            near = [
                found
                for start in stems.beginnings(term.text)
                for found in self._starting_with(start.encode())
            ]
            forms = stems.with_stem(term.text, [word.decode() for _, word in near])
            numbers = sorted({near[at][0] for at in forms})
        else:
            numbers = self._equal_to(text)
        return np.array(numbers, np.int64)

    def _equal_to(self, word: bytes) -> list[int]:
        index = bisect.bisect_right(self._leaders, word) - 1
        if index < 0:
            return []
        page = self._page(index)
        number = bisect.bisect_left(page, word)
        return [index * PAGE_WORDS + number] if number < len(page) and page[number] == word else []

    def _starting_with(self, prefix: bytes) -> Iterator[tuple[int, bytes]]:
        first_page = max(0, bisect.bisect_right(self._leaders, prefix) - 1)
        for index in range(first_page, bisect.bisect_left(self._leaders, prefix + b"\xff")):
            first, words = self._page(index).starting_with(prefix)
            yield from enumerate(words, index * PAGE_WORDS + first)

    def _holding(self, fragment: bytes) -> Array:
        # The rest of the word is taken too, so that no word is found twice.
        pattern = re.compile(re.escape(fragment) + (b"" if fragment.endswith(b"\n") else b"[^\n]*"))
        found = [np.arange(0)]
        for index, page in enumerate(self._pages()):
            if (start := page.text.find(fragment)) >= 0:
                places = np.array([match.start() for match in pattern.finditer(page.text, start)], np.uint32)
                found.append(page.breaks.searchsorted(places) + (index * PAGE_WORDS - 1))
        return np.concatenate(found)

    def _pages(self) -> Iterator[_Page]:
        return map(self._page, range(len(self._leaders)))

    def _page(self, index: int) -> _Page:
        page = _PAGES.get((self._token, index))
        if page is None:
            page = _Page(self._read_page(index), self._where)
            _PAGES.put((self._token, index), page, len(page.text) + 12 * len(page))
        return page
