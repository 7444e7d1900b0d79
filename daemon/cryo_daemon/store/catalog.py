"""The tables of all of a snapshot's parts, joined into columns for listing, filtering and ranking.

Rows and documents are numbered on from one part to the next. Columns "by conversation number" have a value
for every
conversation number up to the highest in the snapshot; it means nothing where `exists` is false.
"""

import bisect
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from cryo_daemon.store import columns, thread_ranges
from cryo_daemon.store.cache import Cache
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
        self.doc_bases: list[int] = columns.offsets([len(table.flags) for table in tables]).tolist()
        self.labels = [labels for table in tables for labels in table.labels]
        label_bases = columns.offsets([len(table.labels) for table in tables]).tolist()

        self._row_convs = np.concatenate([part.convs for part in parts], dtype=np.intp)
        self._row_labels = _chain(t.rows.label + base for t, base in zip(tables, label_bases, strict=False))
        self._row_entries = self._column("entries")
        self._row_starts = columns.offsets(self._row_entries + 1)
        self.size = int(self._row_convs.max(initial=-1)) + 1

        # The row of each conversation number's head: its last of the highest revision.
        ranked = self._column("revision").astype(np.int64) << 32 | np.arange(len(self._row_convs))
        best = self._greatest(ranked)
        self.exists = best >= 0
        self._head_rows = np.where(self.exists, best & 0xFFFFFFFF, 0)
        self.label_of = self._row_labels[self._head_rows]
        self._masks: Cache[Array] = Cache(1 << 20)

    def where(self, test: Callable[[Labels], bool]) -> Array:
        """By conversation number: whether its present labels pass the test."""
        passing: Array = self._passing(test)[self.label_of] & self.exists
        return passing

    def where_any_row(self, test: Callable[[Labels], bool]) -> Array:
        found = np.zeros(self.size, bool)
        found[self._row_convs[self._passing(test)[self._row_labels]]] = True
        return found

    def cached_mask(self, key: Hashable, choose: Callable[[], Array]) -> Array:
        """A mask that many requests ask for, made once. It cannot be written to."""
        if (mask := self._masks.get(key)) is None:
            mask = choose()
            mask.setflags(write=False)
            self._masks.put(key, mask, mask.nbytes)
        return mask

    def conv_mask(self, docs: Array) -> Array:
        """By conversation number: whether any of these documents, given by number or as a mask, is in it."""
        held = np.zeros(self.size, bool)
        held[self.conv_of[docs]] = True
        return held

    def describe(self, conv: int) -> tuple[str, str | None, Labels]:
        """A conversation number's key, title and labels."""
        part, row = self.locate_row(self._head_rows.item(conv))
        return part.table.keys[row], part.table.titles[row], self.labels[self.label_of.item(conv)]

    def keys(self, convs: Array) -> list[str]:
        located = map(self.locate_row, self._head_rows[convs].tolist())
        return [part.table.keys[row] for part, row in located]

    def rows_at(self, docs: Array) -> Array:
        return self._row_starts.searchsorted(docs, side="right") - 1

    def locate(self, doc: int) -> tuple[Part, int, int]:
        """The part and row of a document, and the index of its entry in that delta: -1 for the head."""
        row = bisect.bisect_right(self._row_starts.data, doc) - 1
        return *self.locate_row(row), doc - self._row_starts.item(row) - 1

    def locate_row(self, row: int) -> tuple[Part, int]:
        index = bisect.bisect_right(self._row_bases, row) - 1
        return self.parts[index], row - self._row_bases[index]

    def number_at(self, doc: int) -> int:
        part, row, index = self.locate(doc)
        return int(part.table.rows.first[row]) + index

    def total(self, by_row: Array) -> Array:
        """By conversation number: the sum over its rows."""
        totals = np.zeros(self.size, by_row.dtype)
        np.add.at(totals, self._row_convs, by_row)
        return totals

    # By conversation number.

    @functools.cached_property
    def scattered(self) -> Array | None:
        """Whether other conversations lie between its rows; None if that is so of none."""
        convs = self._row_convs
        scattered = np.bincount(convs[np.diff(convs, prepend=-1) != 0], minlength=self.size) > 1
        return scattered if scattered.any() else None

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
    def active_at(self) -> Array:
        """As `latest_at`, but for a conversation without any time, when it last changed in the store."""
        times = self.latest_at.copy()
        untimed = (times == NO_TIME).nonzero()[0]
        times[untimed] = self._column("changed_at").take(self._head_rows.take(untimed))
        return times

    @functools.cached_property
    def recency(self) -> Array:
        """Each conversation number's rank when they are ordered by `active_at`, then by arrival."""
        return self._ranks(self.active_at)

    @functools.cached_property
    def creation_rank(self) -> Array:
        """Each conversation number's rank when they are ordered by when they began, else by arrival."""
        return self._ranks(np.where(self.created_at != NO_TIME, self.created_at, self.arrived // 1_000_000))

    @functools.cached_property
    def entry_counts(self) -> Array:
        return self.total(self._row_entries.astype(np.int64))

    @functools.cached_property
    def text_bytes(self) -> Array:
        return self.total(self._column("text_bytes").astype(np.int64))

    @functools.cached_property
    def shown_counts(self) -> Array:
        concealed = np.concatenate([table.concealed for table in self._tables])
        stale, docs = self._stale
        is_concealed = self.flags.take(docs) & (HIDDEN | BRANCH) != 0
        concealed[stale] = columns.sums(is_concealed, columns.offsets(self._row_entries[stale]))
        shown: Array = self.total(self._row_entries - concealed)
        return shown

    # By document.

    @functools.cached_property
    def conv_of(self) -> Array:
        return np.repeat(self._row_convs.astype(np.int32), self._row_entries + 1)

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
        """As in the tables, with `BRANCH` brought up to date where a later delta changed the thread."""
        flags = np.concatenate([table.flags for table in self._tables])
        stale, docs = self._stale
        entries, heads = self._row_entries[stale], self._head_rows[self._row_convs[stale]]
        flags[docs] &= ~np.uint8(BRANCH)
        branched = {
            base + row: runs
            for base, table in zip(self._row_bases, self._tables, strict=False)
            for row, runs in table.threads.items()
        }
        if wanted := branched.keys() & heads.tolist():
            # With the row of its head above each number, all the threads are one.
            runs = [(head << 32 | a, head << 32 | b) for head in wanted for a, b in branched[head]]
            numbers = columns.ranges(heads << 32 | self._column("first")[stale], entries)
            is_off = np.isin(heads, list(wanted)).repeat(entries) & ~thread_ranges.holds(runs, numbers)
            flags[docs[is_off]] |= np.uint8(BRANCH)
        return flags

    def times(self) -> Array:
        """Each entry's own time, and at a head the conversation's start."""
        times = np.concatenate([table.times for table in self._tables])
        times[self._row_starts[:-1]] = self.created_at[self._row_convs]
        return times

    @functools.cached_property
    def _stale(self) -> tuple[Array, Array]:
        """The rows whose heads later ones have replaced, and the documents of their entries."""
        revisions = self._column("revision")
        rows = (revisions != revisions.take(self._head_rows).take(self._row_convs)).nonzero()[0]
        return rows, columns.ranges(self._row_starts[rows] + 1, self._row_entries[rows])

    def _ranks(self, times: Array) -> Array:
        ranks = np.empty(self.size, np.int32)
        ranks[np.lexsort((self.arrived, times))] = np.arange(self.size)
        return ranks

    def _column(self, name: str) -> Array:
        return _chain(getattr(table.rows, name) for table in self._tables)

    def _of_head(self, name: str) -> Array:
        values: Array = self._column(name).take(self._head_rows)
        return values

    def _greatest(self, by_row: Array) -> Array:
        greatest = np.full(self.size, -1, np.int64)
        np.maximum.at(greatest, self._row_convs, by_row)
        return greatest

    def _passing(self, test: Callable[[Labels], bool]) -> Array:
        return np.fromiter(map(test, self.labels), bool, len(self.labels))
