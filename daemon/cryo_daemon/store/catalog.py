"""The tables of all of a snapshot's parts, joined into columns for listing, filtering and ranking.

Rows and documents are numbered consecutively across the parts. A column "by conversation" is indexed by
conversation number, and its value means nothing where `exists` is false. A conversation's *head row* is the
last of its rows with the highest revision. Its title, labels and thread are those of that row.
"""

import bisect
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np

from cryo_daemon.store import columns, thread_ranges
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, HEAD, HIDDEN, corrected
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Mark
from cryo_daemon.store.table import NO_TIME, Labels


def _concatenate(arrays: Iterable[Array]) -> Array:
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
        self._row_labels = _concatenate(
            t.rows.label + base for t, base in zip(tables, label_bases, strict=False)
        )
        self._row_entries = self._column("entries")
        self._row_starts = columns.offsets(self._row_entries + 1)
        self.size = int(self._row_convs.max(initial=-1)) + 1

        # The maximum of `revision << 32 | row` picks each conversation's head row.
        ranked = self._column("revision").astype(np.int64) << 32 | np.arange(len(self._row_convs))
        best = self._max_by_conv(ranked)
        self.exists = best >= 0
        self._head_rows = np.where(self.exists, best & 0xFFFFFFFF, 0)
        self.label_of = self._row_labels[self._head_rows]
        self._masks: Cache[Array] = Cache(1 << 20)

    def where(self, test: Callable[[Labels], bool]) -> Array:
        """A mask of the conversations whose current labels pass the test."""
        passing: Array = self._passing(test)[self.label_of] & self.exists
        return passing

    def where_any_row(self, test: Callable[[Labels], bool]) -> Array:
        found = np.zeros(self.size, bool)
        found[self._row_convs[self._passing(test)[self._row_labels]]] = True
        return found

    def cached_mask(self, key: Hashable, compute: Callable[[], Array]) -> Array:
        """A read-only mask that many requests need, computed once."""
        if (mask := self._masks.get(key)) is None:
            mask = compute()
            mask.setflags(write=False)
            self._masks.put(key, mask, mask.nbytes)
        return mask

    def conv_mask(self, docs: Array) -> Array:
        """A mask of the conversations that contain any of these documents, given by number or as a mask."""
        found = np.zeros(self.size, bool)
        found[self.conv_of[docs]] = True
        return found

    def find(self, key: str) -> int | None:
        """The number of the conversation with this key."""
        conv = self.parts[0].numbering.find(key)
        return conv if conv is not None and conv < self.size and self.exists[conv] else None

    def describe(self, conv: int) -> tuple[str, str | None, Labels]:
        """A conversation's key, title and labels."""
        part, row = self.locate_row(self._head_rows.item(conv))
        return part.table.keys[row], part.table.titles[row], self.labels[self.label_of.item(conv)]

    def marks(self, conv: int) -> tuple[Mark, ...]:
        part, row = self.locate_row(self._head_rows.item(conv))
        return part.table.marks.get(row, ())

    def keys(self, convs: Array) -> list[str]:
        """The keys of these conversations, given by number or as a mask."""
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
        """Sum a column of rows by conversation."""
        totals = np.zeros(self.size, by_row.dtype)
        np.add.at(totals, self._row_convs, by_row)
        return totals

    # Columns by conversation.

    @functools.cached_property
    def scattered(self) -> Array | None:
        """Whether other conversations' rows lie between its own. None if all conversations are contiguous."""
        convs = self._row_convs
        scattered = np.bincount(convs[np.diff(convs, prepend=-1) != 0], minlength=self.size) > 1
        return scattered if scattered.any() else None

    @functools.cached_property
    def created_at(self) -> Array:
        return self._head_column("created_at")

    @functools.cached_property
    def arrived(self) -> Array:
        return self._head_column("arrived")

    @functools.cached_property
    def latest_at(self) -> Array:
        """The time of the latest message, else of the last update or the start, else `NO_TIME`."""
        spoken = self._max_by_conv(_concatenate(table.spoken_at for table in self._tables))
        updated = np.maximum(self._head_column("updated_at"), self.created_at)
        return np.where(spoken != NO_TIME, spoken, updated)

    @functools.cached_property
    def imported(self) -> Array:
        """Whether an importer read it. If so, when it arrived says nothing of when it took place."""
        return self.where(lambda labels: labels.importer is not None)

    @functools.cached_property
    def active_at(self) -> Array:
        """`latest_at`, or for a native session with no time at all, when it last changed in the store."""
        times = self.latest_at.copy()
        untimed = ((times == NO_TIME) & ~self.imported).nonzero()[0]
        times[untimed] = self._column("changed_at").take(self._head_rows.take(untimed))
        return times

    @functools.cached_property
    def recency(self) -> Array:
        """The rank in order of `active_at`, with ties in order of arrival."""
        return self._ranks(self.active_at)

    @functools.cached_property
    def creation_rank(self) -> Array:
        """The rank in order of creation. An undated one goes by its arrival if native, else comes last."""
        latest = np.where(self.latest_at != NO_TIME, self.latest_at, np.iinfo(np.int64).max)
        assumed = np.where(self.imported, latest, self.arrived // 1_000_000)
        return self._ranks(np.where(self.created_at != NO_TIME, self.created_at, assumed))

    @functools.cached_property
    def entry_counts(self) -> Array:
        return self.total(self._row_entries.astype(np.int64))

    @functools.cached_property
    def text_bytes(self) -> Array:
        return self.total(self._column("text_bytes").astype(np.int64))

    @functools.cached_property
    def shown_counts(self) -> Array:
        concealed = np.concatenate([table.concealed for table in self._tables])
        outdated, docs = self._outdated
        is_concealed = self.flags.take(docs) & (HIDDEN | BRANCH) != 0
        concealed[outdated] = columns.sums(is_concealed, columns.offsets(self._row_entries[outdated]))
        shown: Array = self.total(self._row_entries - concealed)
        return shown

    # Columns by document.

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
        """The tables' flags, brought up to date with the thread and the corrections of each current head."""
        flags = np.concatenate([table.flags for table in self._tables])
        outdated, docs = self._outdated
        entries, heads = self._row_entries[outdated], self._head_rows[self._row_convs[outdated]]
        flags[docs] &= ~np.uint8(BRANCH)
        # Keyed by `head row << 32 | number`, the runs of all conversations are tested in one call.
        numbers = columns.ranges(heads << 32 | self._column("first")[outdated], entries)
        branched = {
            base + row: runs
            for base, table in zip(self._row_bases, self._tables, strict=False)
            for row, runs in table.threads.items()
        }
        if wanted := branched.keys() & heads.tolist():
            runs = [(head << 32 | a, head << 32 | b) for head in wanted for a, b in branched[head]]
            is_off = np.isin(heads, list(wanted)).repeat(entries) & ~thread_ranges.contains(runs, numbers)
            flags[docs[is_off]] |= np.uint8(BRANCH)
        if self._corrections:
            keyed = [runs + np.array([row << 32, row << 32, 0]) for row, runs in self._corrections.items()]
            flags[docs] = corrected(flags[docs], numbers, np.concatenate(keyed))
        return flags

    def times(self) -> Array:
        """Each entry's own time, and at a head the conversation's start."""
        times = np.concatenate([table.times for table in self._tables])
        times[self._row_starts[:-1]] = self.created_at[self._row_convs]
        return times

    @functools.cached_property
    def _corrections(self) -> dict[int, Array]:
        """The corrections of the head rows that have any, in order of row."""
        return {
            base + row: runs
            for base, table in zip(self._row_bases, self._tables, strict=False)
            for row, runs in table.corrections.items()
            if self._head_rows.item(self._row_convs.item(base + row)) == base + row
        }

    @functools.cached_property
    def _outdated(self) -> tuple[Array, Array]:
        """The rows whose flags a later head or a correction may change, and their entries' documents."""
        revisions = self._column("revision")
        is_outdated = revisions != revisions.take(self._head_rows).take(self._row_convs)
        if self._corrections:
            is_outdated |= np.isin(self._row_convs, self._row_convs[list(self._corrections)])
        rows = is_outdated.nonzero()[0]
        return rows, columns.ranges(self._row_starts[rows] + 1, self._row_entries[rows])

    def _ranks(self, times: Array) -> Array:
        ranks = np.empty(self.size, np.int32)
        ranks[np.lexsort((self.arrived, times))] = np.arange(self.size)
        return ranks

    def _column(self, name: str) -> Array:
        return _concatenate(getattr(table.rows, name) for table in self._tables)

    def _head_column(self, name: str) -> Array:
        values: Array = self._column(name).take(self._head_rows)
        return values

    def _max_by_conv(self, by_row: Array) -> Array:
        greatest = np.full(self.size, -1, np.int64)
        np.maximum.at(greatest, self._row_convs, by_row)
        return greatest

    def _passing(self, test: Callable[[Labels], bool]) -> Array:
        return np.fromiter(map(test, self.labels), bool, len(self.labels))
