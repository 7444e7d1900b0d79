"""A long list of strings, kept without an object for each."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from msgspec import msgpack

from cryo_daemon.store.columns import Array

T = TypeVar("T", bound=str | None)

_PAGE = 64
# A shorter list is not worth packing.
MIN_PACKED = 1024


class Strings(Sequence[T]):
    """It is cut into pages of MessagePack, and an item is read by decoding its page."""

    def __init__(self, items: list[T]) -> None:
        self._length = len(items)
        self._pages = [msgpack.encode(items[at : at + _PAGE]) for at in range(0, len(items), _PAGE)]
        self._last: tuple[int, list[T]] = -1, []

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        return itertools.chain.from_iterable(map(msgpack.decode, self._pages))

    def __getitem__(self, index: Any) -> Any:
        number, place = divmod(range(self._length)[index], _PAGE)
        last = self._last
        if last[0] != number:
            self._last = last = number, msgpack.decode(self._pages[number])
        return last[1][place]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def packed(items: list[T]) -> Sequence[T]:
    return items if len(items) < MIN_PACKED else Strings(items)


def take(items: Sequence[T], indexes: Array) -> list[T]:
    """The items at these indexes. If they are many, every page is decoded just once."""
    source = list(items) if len(indexes) * _PAGE > len(items) else items
    return list(map(source.__getitem__, indexes.tolist()))


def take_across(lists: Sequence[Sequence[T]], bases: Sequence[int], indexes: Array) -> list[T]:
    """The same for lists that are numbered consecutively. `bases` has the first index of each."""
    order = indexes.argsort()
    ascending = indexes.take(order)
    bounds = itertools.pairwise([*ascending.searchsorted(bases[: len(lists)]).tolist(), len(indexes)])
    found: list[T] = []
    for items, base, (start, end) in zip(lists, bases, bounds, strict=False):
        found += take(items, ascending[start:end] - base)
    return take(found, order.argsort())
