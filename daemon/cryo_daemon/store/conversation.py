"""One conversation, put together from its deltas. Only the blocks that a read needs are decoded."""

import bisect
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, NoReturn

import numpy as np
from msgspec import structs

from cryo_daemon.store import columns, identity, thread_ranges, usage
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, INHERITED, REMOVED, corrected, with_flags
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Delta, Entry, HeadRecord, Mark, Reply, id_of
from cryo_daemon.store.table import NO_TIME, Labels
from cryo_protocol.errors import Damaged

_FIRST, _REVISION = operator.attrgetter("first"), operator.attrgetter("revision")


def reraise(damage: Damaged) -> None:
    """An `on_damage` for a caller that needs everything."""
    raise damage


def ask_for_repair(damage: object) -> NoReturn:
    """An `on_damage` for a rewrite, which would otherwise lose what it cannot read."""
    raise Damaged(f"{damage}. Run `cryo repair`, then try again.") from None


def ignore(damage: Damaged) -> None:
    """An `on_damage` for a caller that treats damaged content as absent."""


class DeltaLocation(NamedTuple):
    first: int
    entries: int
    revision: int
    part: Part
    row: int


class StoredConversation:
    """Damage is handed to `on_damage`; if that returns, the read goes on without the damaged delta."""

    def __init__(
        self, key: str, rows_by_part: list[tuple[Part, Array]], on_damage: Callable[[Damaged], None]
    ) -> None:
        self.key = key
        self._rows_by_part = rows_by_part
        self._on_damage = on_damage
        # In order of message number.
        self.locations: list[DeltaLocation] = []
        for part, rows in rows_by_part:
            table = part.table.rows
            fields = (column[rows].tolist() for column in (table.first, table.entries, table.revision))
            self.locations += map(DeltaLocation._make, zip(*fields, itertools.repeat(part), rows.tolist()))
        self.locations.sort(key=operator.itemgetter(0, 1, 2))
        self._latest = max(self.locations, key=_REVISION)
        self.revision = self._latest.revision
        self._corrections = runs = self._latest.part.table.corrections.get(self._latest.row)
        # The runs of messages that the user has deleted. Their flags are given as if they were not.
        self.removed: thread_ranges.Runs = []
        if runs is not None and (is_removal := runs[:, 2] == REMOVED).any():
            self._corrections = runs[~is_removal]
            self.removed = [(first, last) for first, last, _ in runs[is_removal].tolist()]
        self.count = max([span.first + span.entries for span in self.locations]) - 1

    @property
    def labels(self) -> Labels:
        table = self._latest.part.table
        labels: Labels = table.labels[table.rows.label[self._latest.row]]
        return labels

    @property
    def marks(self) -> tuple[Mark, ...]:
        return self._latest.part.table.marks.get(self._latest.row, ())

    @functools.cached_property
    def head(self) -> HeadRecord:
        for span in sorted(self.locations, key=_REVISION, reverse=True):
            if delta := self.read(span):
                return delta.head if span.revision == self.revision else self._head_from_table(delta.head)
        return self._head_from_table(HeadRecord(0, 0, 0, 0))

    def read(self, span: DeltaLocation) -> Delta | None:
        try:
            return span.part.delta(span.row)
        except Damaged as damage:
            self._on_damage(Damaged(f"{damage}; it holds text of {id_of(self.key)}"))
            return None

    def layout(
        self, first: int = 1, last: int | None = None, *, removed: bool = False
    ) -> tuple[Array, Array, Array]:
        """The message numbers on the thread in its order, the other numbers, and the flags by number.

        Only numbers from `first` to `last` are given, and deltas outside them cost nothing. Deleted
        messages are left out, unless `removed` is set.
        """
        first = min(max(1, first), self.count + 1)
        last = self.count if last is None else min(max(0, last), self.count)
        flags, present = self._stored_flags(first, last)
        present[:first] = present[last + 1 :] = False
        for low, high in () if removed else self.removed:
            present[low : high + 1] = False
        if self._corrections is not None:
            flags = corrected(flags, np.arange(len(flags)), self._corrections)
        runs = self._latest.part.table.threads.get(self._latest.row)
        if runs is None:
            return np.flatnonzero(present), np.arange(0), flags
        thread = thread_ranges.numbers_of([(max(low, first), min(high, last)) for low, high in runs])
        thread = thread[present[thread]]
        present[thread] = False
        return thread, np.flatnonzero(present), flags

    def own_flags(self) -> bytes:
        """Each entry's corrected flags by number, as if none were inherited or off the thread."""
        flags = self._stored_flags(1, self.count)[0] & ~np.uint8(BRANCH)
        if (runs := self._corrections) is not None:
            flags = corrected(flags, np.arange(len(flags)), runs[runs[:, 2] != INHERITED])
        return flags.tobytes()

    @functools.cached_property
    def flags(self) -> Array:
        return self.layout()[2]

    def corrected(self, number: int, entry: Entry) -> Entry:
        """The entry as readers should see it. `entries` and `locate` give it as it was stored."""
        return entry if self._corrections is None else with_flags(entry, self.flags.item(number))

    def entries(self, numbers: Iterable[int]) -> Iterator[tuple[int, Entry]]:
        """The entries with these numbers, in this order, leaving out those that are not there."""
        return ((number, entries[index]) for number, entries, index in self.locate(numbers))

    def locate(self, numbers: Iterable[int]) -> Iterator[tuple[int, list[Entry], int]]:
        """For each number that is there: the number, its delta's entries, and its index among them."""
        filled = [span for span in self.locations if span.entries]
        start = end = 0
        delta = None
        for number in numbers:
            if not start <= number < end:
                index = bisect.bisect_right(filled, number, key=_FIRST) - 1
                if index < 0 or number >= (span := filled[index]).first + span.entries:
                    continue
                start, end, delta = span.first, span.first + span.entries, self.read(span)
            if delta:
                yield number, delta.entries, number - start

    def identities(self) -> dict[int, bytes]:
        """Each entry's identity by number. Only the first `DERIVED_UP_TO` entries are decoded."""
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
                for number, at in zip(range(first, end), range(0, len(packed), identity.SIZE), strict=False):
                    known[number] = packed[at : at + identity.SIZE]
        del known[0]
        return known

    def replies(self) -> dict[bytes, Reply]:
        """The token counts of its replies, by key. No block is decoded."""
        known: dict[bytes, Reply] = {}
        for part, rows in self._rows_by_part:
            if len(part.usage.rows):
                usage.merge_into(known, part.usage.replies_in(rows))
        return known

    def _stored_flags(self, first: int, last: int) -> tuple[Array, Array]:
        """By number: the flags in the tables and whether the entry is there, for the deltas in this range."""
        flags = np.zeros(self.count + 1, np.uint8)
        present = np.zeros(self.count + 1, bool)
        for part, rows in self._rows_by_part:
            table = part.table
            firsts = table.rows.first[rows]
            rows = rows[(firsts <= last) & (firsts + table.rows.entries[rows] > first)]
            sizes = table.rows.entries[rows]
            numbers = columns.ranges(table.rows.first[rows], sizes)
            flags[numbers] = table.flags[columns.ranges(table.starts[rows] + 1, sizes)]
            present[numbers] = True
        return flags, present

    def _head_from_table(self, earlier: HeadRecord) -> HeadRecord:
        """Rebuild a head whose block is damaged from the table. Other fields keep their `earlier` values."""
        table, row, labels = self._latest.part.table, self._latest.row, self.labels
        created_at, updated_at = int(table.rows.created_at[row]), int(table.rows.updated_at[row])
        runs = [] if self._corrections is None else self._corrections.tolist()
        return structs.replace(
            earlier,
            corrections=tuple((first, last, flags) for first, last, flags in runs if flags != INHERITED),
            inherited=tuple((first, last) for first, last, flags in runs if flags == INHERITED),
            forked_from=labels.forked_from,
            revision=self.revision,
            count=self.count,
            arrived=int(table.rows.arrived[row]),
            changed_at=int(table.rows.changed_at[row]),
            title=table.source_titles[row],
            marks=self.marks,
            removed=tuple(self.removed),
            erasing=labels.erasing,
            machine=labels.machine,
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
    """The value of a mark in this state, dated as early as it can have been set or cleared."""
    return earlier if (earlier > 0) == is_set else (abs(earlier) + 1) * (1 if is_set else -1)
