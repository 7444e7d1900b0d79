"""A long list of strings that is decoded a page at a time, when an item is asked for."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from msgspec import msgpack

from cryo_daemon.store import frames
from cryo_daemon.store.columns import Array
from cryo_protocol.errors import Damaged

T = TypeVar("T", bound=str | None)

PAGE_ITEMS = 32


def paged(items: Sequence[str | None]) -> list[bytes]:
    return [msgpack.encode(items[at : at + PAGE_ITEMS]) for at in range(0, len(items), PAGE_ITEMS)]


class Strings(Sequence[T]):
    """Reading an item raises `Damaged` if its page is not what it should be."""

    def __init__(self, pages: list[bytes], length: int, decoder: "msgpack.Decoder[list[T]]") -> None:
        if len(pages) != -(-length // PAGE_ITEMS):
            raise ValueError("a table has the wrong number of pages")
        self._pages, self._length, self._decoder = pages, length, decoder
        self._last: tuple[int, list[T]] = -1, []

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(map(self._page, range(len(self._pages))))

    def __getitem__(self, index: Any) -> Any:
        number, place = divmod(range(self._length)[index], PAGE_ITEMS)
        last = self._last
        if last[0] != number:
            self._last = last = number, self._page(number)
        return last[1][place]

    def _page(self, number: int) -> list[T]:
        items = frames.decode(self._pages[number], self._decoder, "A page of a segment's table")
        if len(items) != min(PAGE_ITEMS, self._length - number * PAGE_ITEMS):
            raise Damaged("A page of a segment's table has the wrong length")
        return items


def take_across(lists: Sequence[Sequence[T]], bases: Sequence[int], indexes: Array) -> list[T]:
    """Items of lists that are numbered consecutively, with `bases` as their first indexes.

    They are read in ascending order, so that each page is decoded once.
    """
    order = indexes.argsort()
    ascending = indexes.take(order)
    bounds = itertools.pairwise([*ascending.searchsorted(bases[: len(lists)]).tolist(), len(indexes)])
    found: list[T] = []
    for items, base, (start, end) in zip(lists, bases, bounds, strict=False):
        source = list(items) if 4 * (end - start) > len(items) else items
        found += map(source.__getitem__, (ascending[start:end] - base).tolist())
    return list(map(found.__getitem__, order.argsort().tolist()))
