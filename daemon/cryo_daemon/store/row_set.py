"""All the rows of some conversations, gathered from the parts that hold them.

The catalog derives its columns from a row set. For the segments that is every row. After a write it is only
the rows of the conversations in the log, so the work follows the size of those and not of the archive.

Within a set, a row is named by its *position*, and a conversation by its *slot*: its index in `convs`. A
conversation's *head row* is the last of its rows with the highest revision.
"""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from cryo_daemon.store import columns, thread_ranges
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, REMOVED, corrected
from cryo_daemon.store.part import Part
from cryo_daemon.store.table import Table

T = TypeVar("T")
Selector = Array | slice


class RowSet:
    def __init__(self, parts: Sequence[Part], convs: Array | None = None) -> None:
        """`convs` is ascending. Without it the set has every row, and slots are conversation numbers."""
        self._parts = parts
        self._is_whole = convs is None
        # For each part that has any of the rows: its index in `parts`, and which rows.
        self._chosen: list[tuple[int, Selector]]
        if convs is None:
            self._chosen = [(index, slice(None)) for index in range(len(parts))]
        else:
            found = enumerate(part.rows_of_many(convs) for part in parts)
            self._chosen = [(index, rows) for index, rows in found if len(rows)] or [(0, np.arange(0))]
        row_convs = columns.joined(parts[index].convs[rows] for index, rows in self._chosen)
        self.slots: Array = row_convs if convs is None else convs.searchsorted(row_convs)
        self.size = int(row_convs.max(initial=-1)) + 1 if convs is None else len(convs)
        # It selects the set's conversations from a column by conversation number.
        self.convs: Selector = slice(self.size) if convs is None else convs

        best = self.greatest(self.column("revision").astype(np.int64) << 32 | np.arange(len(self.slots)))
        self.exists: Array = best >= 0
        # The position of each slot's head row.
        self.heads: Array = (best.clip(0) & 0xFFFFFFFF).astype(np.int32)

    # Columns by position.

    def by_row(self, read: Callable[[Table], Array], bases: Sequence[int] | None = None) -> Array:
        """A column of each table, plus that part's base if there are `bases`."""
        taken = ((index, read(self._parts[index].table)[rows]) for index, rows in self._chosen)
        return columns.joined(values + bases[index] if bases else values for index, values in taken)

    def column(self, name: str) -> Array:
        return self.by_row(lambda table: getattr(table.rows, name))

    def numbers(self, row_bases: Sequence[int]) -> Array:
        """Each row's number among those of all the parts."""
        return columns.joined(self._rows_in(index, rows) + row_bases[index] for index, rows in self._chosen)

    @functools.cached_property
    def starts(self) -> Array:
        """Where each row starts in a column by document, and then where the last ends."""
        return columns.offsets(self.column("entries") + 1)

    # Columns by slot.

    def at_heads(self, by_row: Array) -> Array:
        return by_row.take(self.heads)

    def total(self, by_row: Array) -> Array:
        totals = np.zeros(self.size, by_row.dtype)
        np.add.at(totals, self.slots, by_row)
        return totals

    def total_of_docs(self, by_doc: Array, dtype: type[np.number]) -> Array:
        return self.total(np.add.reduceat(by_doc, self.starts[:-1], dtype=np.int32).astype(dtype))

    def greatest(self, by_row: Array) -> Array:
        """It is -1 where there is no row."""
        greatest = np.full(self.size, -1, np.int64)
        np.maximum.at(greatest, self.slots, by_row)
        return greatest

    def removed_counts(self) -> Array:
        """How many messages are deleted or purged."""
        counts = np.zeros(self.size, np.int64)
        for row, runs in self._of_heads(lambda table: table.corrections).items():
            first, last, _ = runs[runs[:, 2] == REMOVED].T
            counts[self.slots[row]] = (last - first + 1).sum()
        return counts

    # Columns by document. They hold the documents of the set's rows, in order.

    def by_doc(self, of_part: Callable[[int], Array]) -> Array:
        """A new array. `of_part` takes a part's index, and gives a column of all that part's documents."""
        return np.concatenate([of_part(index)[docs] for index, docs in self._docs])

    def docs(self, doc_bases: Sequence[int]) -> Selector:
        """It selects the set's documents from a column of those of all the parts."""
        if self._is_whole:
            return slice(None)
        return columns.joined(np.r_[docs] + doc_bases[index] for index, docs in self._docs)

    @functools.cached_property
    def flags(self) -> Array:
        """The tables' flags, brought up to date with the thread and the corrections of each head row."""
        flags = self.by_doc(lambda index: self._parts[index].table.flags)
        corrections, revisions = self._of_heads(lambda table: table.corrections), self.column("revision")
        is_outdated = revisions != self.at_heads(revisions).take(self.slots)
        if corrections:
            is_outdated |= np.isin(self.slots, self.slots[list(corrections)])
        if not len(outdated := is_outdated.nonzero()[0]):
            return flags
        entries, heads = self.column("entries")[outdated], self.heads[self.slots[outdated]].astype(np.int64)
        docs = columns.ranges(self.starts[outdated] + 1, entries)
        flags[docs] &= ~np.uint8(BRANCH)
        # Keyed by `head row << 32 | number`, the runs of all conversations are tested in one call.
        numbers = columns.ranges(heads << 32 | self.column("first")[outdated], entries)
        threads = self._of_heads(lambda table: table.threads)
        if branched := threads.keys() & heads.tolist():
            runs = [(head << 32 | a, head << 32 | b) for head in branched for a, b in threads[head]]
            is_off = np.isin(heads, list(branched)).repeat(entries) & ~thread_ranges.contains(runs, numbers)
            flags[docs[is_off]] |= np.uint8(BRANCH)
        if corrections:
            keyed = [runs + np.array([row << 32, row << 32, 0]) for row, runs in sorted(corrections.items())]
            flags[docs] = corrected(flags[docs], numbers, np.concatenate(keyed))
        return flags

    @functools.cached_property
    def replaced_heads(self) -> Array:
        """Where the titles of the rows that are not head rows lie in a column by document."""
        is_replaced = np.ones(len(self.slots), bool)
        is_replaced[self.heads[self.exists]] = False
        return self.starts.take(is_replaced.nonzero()[0])

    @functools.cached_property
    def _docs(self) -> list[tuple[int, Selector]]:
        def of_rows(table: Table, rows: Selector) -> Array:
            return columns.ranges(table.starts[:-1][rows], table.rows.entries[rows] + 1)

        if self._is_whole:
            return self._chosen
        return [(index, of_rows(self._parts[index].table, rows)) for index, rows in self._chosen]

    def _rows_in(self, index: int, rows: Selector) -> Array:
        return np.arange(len(self._parts[index].convs))[rows] if isinstance(rows, slice) else rows

    def _of_heads(self, read: Callable[[Table], Mapping[int, T]]) -> dict[int, T]:
        """By position: the values that the tables keep for some rows, where those are head rows."""
        found: dict[int, T] = {}
        base = 0
        for index, chosen in self._chosen:
            rows = self._rows_in(index, chosen)
            if by_row := read(self._parts[index].table):
                positions = base + np.isin(rows, list(by_row)).nonzero()[0]
                positions = positions[self.heads[self.slots[positions]] == positions]
                values: Iterable[T] = map(by_row.__getitem__, rows[positions - base].tolist())
                found.update(zip(positions.tolist(), values, strict=True))
            base += len(rows)
        return found
