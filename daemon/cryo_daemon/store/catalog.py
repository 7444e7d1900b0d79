"""The tables of all of a snapshot's parts, joined into columns for listing, filtering and ranking.

Rows and places are numbered on from one part to the next. Columns "by slot" have a value for every
slot up to the highest in the snapshot; it means nothing where `exists` is false.
"""

import bisect
import functools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cryo_daemon.store import columns, threads
from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.table import BRANCH, HEAD, HIDDEN, NO_TIME, Labels


def _chain(arrays: Iterable[Array]) -> Array:
    listed = list(arrays)
    return listed[0] if len(listed) == 1 else np.concatenate(listed)


class Catalog:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._tables = tables = [part.table for part in parts]
        self._row_bases: list[int] = columns.offsets([len(table.keys) for table in tables]).tolist()
        self.place_bases: list[int] = columns.offsets([len(table.flags) for table in tables]).tolist()
        self.labels = [labels for table in tables for labels in table.labels]
        label_bases = columns.offsets([len(table.labels) for table in tables]).tolist()

        self._row_slots = _chain(part.slots for part in parts)
        self._row_labels = _chain(t.rows.label + base for t, base in zip(tables, label_bases, strict=False))
        self._row_entries = self._column("entries")
        self._row_starts = columns.offsets(self._row_entries + 1)
        self.size = int(self._row_slots.max(initial=-1)) + 1

        # The row of each slot's head: its last of the highest revision.
        ranked = self._column("revision").astype(np.int64) << 32 | np.arange(len(self._row_slots))
        best = self._greatest(ranked)
        self.exists = best >= 0
        self._head_rows = np.where(self.exists, best & 0xFFFFFFFF, 0)
        self.label_of = self._row_labels[self._head_rows]

    def where(self, test: Callable[[Labels], bool]) -> Array:
        """By slot: whether its present labels pass the test."""
        passing: Array = self._passing(test)[self.label_of] & self.exists
        return passing

    def where_any_row(self, test: Callable[[Labels], bool]) -> Array:
        found = np.zeros(self.size, bool)
        found[self._row_slots[self._passing(test)[self._row_labels]]] = True
        return found

    def holders(self, places: Array) -> Array:
        """By slot: whether any of these places, given by number or as a mask, is in it."""
        held = np.zeros(self.size, bool)
        held[self.slot_of[places]] = True
        return held

    def describe(self, slot: int) -> tuple[str, str | None, Labels]:
        """A slot's key, title and labels."""
        part, row = self.locate_row(self._head_rows.item(slot))
        return part.table.keys[row], part.table.titles[row], self.labels[self.label_of.item(slot)]

    def keys(self, slots: Array) -> list[str]:
        located = map(self.locate_row, self._head_rows[slots].tolist())
        return [part.table.keys[row] for part, row in located]

    def rows_at(self, places: Array) -> Array:
        return self._row_starts.searchsorted(places, side="right") - 1

    def locate(self, place: int) -> tuple[Part, int, int]:
        """The part and row of a place, and the index of its entry in that piece: -1 for the head."""
        row = int(self._row_starts.searchsorted(place, side="right")) - 1
        return *self.locate_row(row), place - self._row_starts.item(row) - 1

    # By slot.

    @functools.cached_property
    def created_at(self) -> Array:
        return self._of_head("created_at")

    @functools.cached_property
    def arrived(self) -> Array:
        return self._of_head("arrived")

    @functools.cached_property
    def latest_at(self) -> Array:
        """The time of the latest message, else of the last update or the start, else `NO_TIME`."""
        spoken = self._greatest(_chain(table.spoken_at for table in self._tables))
        return np.where(spoken != NO_TIME, spoken, np.maximum(self._of_head("updated_at"), self.created_at))

    @functools.cached_property
    def recency(self) -> Array:
        """Each slot's rank when they are ordered by their latest message, else by arrival."""
        return self._ranks(np.where(self.latest_at != NO_TIME, self.latest_at, self._of_head("changed_at")))

    @functools.cached_property
    def seniority(self) -> Array:
        """Each slot's rank when they are ordered by when they began, else by arrival."""
        return self._ranks(np.where(self.created_at != NO_TIME, self.created_at, self.arrived // 1_000_000))

    @functools.cached_property
    def entry_counts(self) -> Array:
        return self._sum(self._row_entries)

    @functools.cached_property
    def text_bytes(self) -> Array:
        return self._sum(self._column("text_bytes"))

    @functools.cached_property
    def shown_counts(self) -> Array:
        if not self.size:
            return self.entry_counts
        concealed = self.flags & (HIDDEN | BRANCH) != 0
        shown: Array = self.entry_counts - self._sum(
            np.add.reduceat(concealed, self._row_starts[:-1], dtype=np.int32)
        )
        return shown

    # By place.

    @functools.cached_property
    def slot_of(self) -> Array:
        return np.repeat(self._row_slots, self._row_entries + 1)

    @functools.cached_property
    def numbers(self) -> Array:
        """Each entry's number; meaningless at a head."""
        return columns.ranges(self._column("first") - 1, self._row_entries + 1).astype(np.int32)

    @functools.cached_property
    def current(self) -> Array:
        """False at the heads that later ones have replaced."""
        current: Array = self.flags != HEAD
        current[self._row_starts[self._head_rows[self.exists]]] = True
        return current

    @functools.cached_property
    def flags(self) -> Array:
        """As in the tables, with `BRANCH` brought up to date where a later piece changed the thread."""
        flags = np.concatenate([table.flags for table in self._tables])
        revisions = self._column("revision")
        stale = np.flatnonzero(revisions != revisions[self._head_rows[self._row_slots]])
        flags[columns.ranges(self._row_starts[stale] + 1, self._row_entries[stale])] &= ~np.uint8(BRANCH)
        firsts = self._column("first")
        for row in stale.tolist():
            part, head_row = self.locate_row(self._head_rows.item(self._row_slots.item(row)))
            if (runs := part.table.threads.get(head_row)) is not None:
                start, end = self._row_starts[row : row + 2]
                on_thread = threads.holds(runs, firsts[row] + np.arange(self._row_entries[row]))
                flags[start + 1 : end] |= ~on_thread * np.uint8(BRANCH)
        return flags

    def times(self) -> Array:
        """Each entry's own time, and at a head the conversation's start."""
        times = np.concatenate([table.times for table in self._tables])
        times[self._row_starts[:-1]] = self.created_at[self._row_slots]
        return times

    def _ranks(self, times: Array) -> Array:
        ranks = np.empty(self.size, np.int32)
        ranks[np.lexsort((self.arrived, times))] = np.arange(self.size)
        return ranks

    def _column(self, name: str) -> Array:
        return _chain(getattr(table.rows, name) for table in self._tables)

    def _of_head(self, name: str) -> Array:
        values: Array = self._column(name)[self._head_rows]
        return values

    def _greatest(self, by_row: Array) -> Array:
        greatest = np.full(self.size, -1, np.int64)
        np.maximum.at(greatest, self._row_slots, by_row)
        return greatest

    def _sum(self, by_row: Array) -> Array:
        return np.bincount(self._row_slots, by_row, self.size).astype(np.int64)

    def _passing(self, test: Callable[[Labels], bool]) -> Array:
        return np.fromiter(map(test, self.labels), bool, len(self.labels))

    def locate_row(self, row: int) -> tuple[Part, int]:
        index = bisect.bisect_right(self._row_bases, row) - 1
        return self.parts[index], row - self._row_bases[index]
