"""One conversation, put together from its deltas. Only the blocks that a read needs are decoded."""

import bisect
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec import structs

from cryo_daemon.store import columns, identity, thread_ranges
from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Delta, Entry, HeadRecord, id_of
from cryo_daemon.store.table import NO_TIME, Labels
from cryo_protocol.errors import Damaged

_FIRST, _ENTRIES, _REVISION = map(operator.itemgetter, range(3))


def reraise(damage: Damaged) -> None:
    """An `on_damage` for a caller that needs everything."""
    raise damage


def ignore(damage: Damaged) -> None:
    """An `on_damage` for a caller to which what is damaged is simply not there."""


class DeltaLocation(NamedTuple):
    """Where one delta is."""

    first: int
    entries: int
    revision: int
    part: Part
    row: int


class StoredConversation:
    """Damage is handed to `on_damage`; if that returns, the read goes on without the damaged delta."""

    def __init__(
        self, key: str, spread: list[tuple[Part, Array]], on_damage: Callable[[Damaged], None]
    ) -> None:
        self.key = key
        self._spread = spread
        self._on_damage = on_damage
        # The fields of each span, with its part's place in `spread`. A long conversation has thousands.
        self._fields: list[tuple[int, int, int, int, int]] = []
        for at, (part, rows) in enumerate(spread):
            table = part.table.rows
            fields = (column[rows].tolist() for column in (table.first, table.entries, table.revision))
            self._fields += zip(*fields, itertools.repeat(at), rows.tolist())
        self._fields.sort()
        self._latest = self._span(max(self._fields, key=_REVISION))
        self.revision = self._latest.revision
        self.count: int = max(map(operator.add, map(_FIRST, self._fields), map(_ENTRIES, self._fields))) - 1

    @functools.cached_property
    def locations(self) -> list[DeltaLocation]:
        return list(map(self._span, self._fields))

    @property
    def labels(self) -> Labels:
        table = self._latest.part.table
        labels: Labels = table.labels[table.rows.label[self._latest.row]]
        return labels

    @functools.cached_property
    def head(self) -> HeadRecord:
        for span in map(self._span, sorted(self._fields, key=_REVISION, reverse=True)):
            if delta := self.read(span):
                return delta.head if span.revision == self.revision else self._head_from_table(delta.head)
        return self._head_from_table(HeadRecord(0, 0, 0, 0))

    def read(self, span: DeltaLocation) -> Delta | None:
        try:
            return span.part.delta(span.row)
        except Damaged as damage:
            self._on_damage(Damaged(f"{damage}; it holds text of {id_of(self.key)}"))
            return None

    def layout(self, first: int = 1, last: int | None = None) -> tuple[Array, Array, Array]:
        """The numbers on the thread in its order, all other numbers, and each number's flags.

        Only numbers from `first` to `last` are given, and deltas outside them cost nothing.
        """
        first = min(max(1, first), self.count + 1)
        last = self.count if last is None else min(max(0, last), self.count)
        flags = np.zeros(self.count + 1, np.uint8)
        present = np.zeros(self.count + 1, bool)
        for part, rows in self._spread:
            table = part.table
            firsts = table.rows.first[rows]
            rows = rows[(firsts <= last) & (firsts + table.rows.entries[rows] > first)]
            sizes = table.rows.entries[rows]
            numbers = columns.ranges(table.rows.first[rows], sizes)
            flags[numbers] = table.flags[columns.ranges(table.starts[rows] + 1, sizes)]
            present[numbers] = True
        present[:first] = present[last + 1 :] = False
        runs = self._latest.part.table.threads.get(self._latest.row)
        if runs is None:
            return np.flatnonzero(present), np.arange(0), flags
        thread = thread_ranges.numbers_of([(max(low, first), min(high, last)) for low, high in runs])
        thread = thread[present[thread]]
        present[thread] = False
        return thread, np.flatnonzero(present), flags

    def entries(self, numbers: Iterable[int]) -> Iterator[tuple[int, Entry]]:
        """The entries with these numbers, in this order, leaving out those that are not there."""
        return ((number, entries[index]) for number, entries, index in self.locate(numbers))

    def locate(self, numbers: Iterable[int]) -> Iterator[tuple[int, list[Entry], int]]:
        """As `entries`, but each with its neighbours: its delta's entries and its index among them."""
        filled = list(filter(_ENTRIES, self._fields))
        start = end = 0
        delta = None
        for number in numbers:
            if not start <= number < end:
                place = bisect.bisect_right(filled, number, key=_FIRST) - 1
                if place < 0 or number >= (span := self._span(filled[place])).first + span.entries:
                    continue
                start, end, delta = span.first, span.first + span.entries, self.read(span)
            if delta:
                yield number, delta.entries, number - start

    def identities(self) -> dict[int, bytes]:
        """By number. Decodes no more than the first `DERIVED_UP_TO` entries."""
        known = {0: identity.ROOT}
        for number, entry in self.entries(range(1, min(self.count, identity.DERIVED_UP_TO) + 1)):
            parent = number - 1 if entry.follows is None else entry.follows
            known[number] = identity.identity(entry, known.get(parent, identity.ROOT))
        for span in self.locations:
            first, end = max(span.first, identity.DERIVED_UP_TO + 1), span.first + span.entries
            if first < end:
                try:
                    packed = span.part.late_identities(span.row)
                except Damaged as damage:
                    self._on_damage(damage)
                    continue
                cuts = range(0, len(packed), identity.SIZE)
                known.update(
                    zip(range(first, end), (packed[at : at + identity.SIZE] for at in cuts), strict=False)
                )
        del known[0]
        return known

    def _span(self, fields: tuple[int, int, int, int, int]) -> DeltaLocation:
        first, entries, revision, at, row = fields
        return DeltaLocation(first, entries, revision, self._spread[at][0], row)

    def _head_from_table(self, earlier: HeadRecord) -> HeadRecord:
        """For when the head's block is damaged: all that the table repeats, the rest as it was earlier."""
        table, row, labels = self._latest.part.table, self._latest.row, self.labels
        created_at, updated_at = int(table.rows.created_at[row]), int(table.rows.updated_at[row])
        return structs.replace(
            earlier,
            revision=self.revision,
            count=self.count,
            arrived=int(table.rows.arrived[row]),
            changed_at=int(table.rows.changed_at[row]),
            title=table.titles[row],
            source=labels.source,
            model=labels.model,
            created_at=None if created_at == NO_TIME else created_at,
            updated_at=None if updated_at == NO_TIME else updated_at,
            importer=labels.importer,
            project=labels.project,
            thread=table.threads.get(row),
            parent=labels.parent,
            people=labels.people,
            deleted=_mark(earlier.deleted, labels.deleted),
            private=_mark(earlier.private, labels.private),
        )


def _mark(earlier: int, is_set: bool) -> int:
    """A mark in this state, at the earliest time that it can have been given."""
    return earlier if (earlier > 0) == is_set else (abs(earlier) + 1) * (1 if is_set else -1)
