"""The tables of all of a snapshot's parts, joined into columns for listing, filtering and ranking.

Rows and documents are numbered consecutively across the parts. A column "by conversation" is indexed by
conversation number, and its value means nothing where `exists` is false. A conversation's title, labels and
thread are those of its head row (see `row_set.py`).

The segments' catalog is shared by all snapshots until the segments change. A snapshot with recent writes lays
an *overlay* on it: each column is copied from that `base`, and derived again only for the conversations that
the writes touched. Every column is made when it is first asked for.
"""

import bisect
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from cryo_daemon.store import columns, strings
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, HIDDEN
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Mark
from cryo_daemon.store.row_set import RowSet
from cryo_daemon.store.table import NO_TIME, Labels


def _by_conv(derive: "Callable[[Catalog, RowSet], Array]") -> "functools.cached_property[Array]":
    """Makes a column by conversation from a method that derives it for the slots of a row set."""

    @functools.wraps(derive)
    def column(catalog: "Catalog") -> Array:
        values = derive(catalog, catalog.changed)
        if catalog.base is None:
            return values
        base = getattr(catalog.base, derive.__name__)
        return columns.overlaid(base, catalog.size, catalog.changed.convs, values)

    return functools.cached_property(column)


class Catalog:
    def __init__(self, parts: Sequence[Part], base: "Catalog | None" = None) -> None:
        """`base` is the catalog of the first few of the parts."""
        self.parts = parts
        self.base = base
        self._tables = tables = [part.table for part in parts]
        self._row_bases = [0, *itertools.accumulate(len(table.keys) for table in tables)]
        self.doc_bases = [0, *itertools.accumulate(len(table.flags) for table in tables)]
        self._label_bases = [0, *itertools.accumulate(len(table.labels) for table in tables)]
        self.labels = [*itertools.chain.from_iterable(table.labels for table in tables)]
        self._masks: Cache[Array] = Cache(1 << 20)
        # The rows of the conversations that `base` does not describe in full.
        self.changed: RowSet
        self.size: int
        if base is None:
            self.changed = RowSet(parts)
            self.size = self.changed.size
        else:
            convs = np.unique(columns.joined(part.convs for part in parts[len(base.parts) :]))
            self.changed = RowSet(parts, convs)
            self.size = max(base.size, convs.item(-1) + 1)

    def where(self, test: Callable[[Labels], bool]) -> Array:
        """A mask of the conversations whose current labels pass the test."""
        passing = self._passing(test)
        if passing.all() or not passing.any():
            return self.exists.copy() if passing.all() else np.zeros(self.size, bool)
        found: Array = passing.take(self.label_of) & self.exists
        return found

    def where_any_row(self, test: Callable[[Labels], bool]) -> Array:
        found = np.zeros(self.size, bool)
        for part in self.parts:
            passing = np.fromiter(map(test, part.table.labels), bool)
            found[part.convs[passing[part.table.rows.label]]] = True
        return found

    def active_between(self, earliest: int, latest: int) -> Array:
        """A mask of the conversations that began, or have a message, within these inclusive bounds."""
        first, last = self.time_span
        found: Array = (
            (last >= earliest) & (first <= latest) if 0 <= earliest <= latest else np.zeros(self.size, bool)
        )
        # Only a conversation that began before the period and ended after it may have nothing inside it.
        if len(around := (found & (first < earliest) & (last > latest)).nonzero()[0]):
            rows = RowSet(self.parts, around)
            times = rows.by_doc(lambda index: self._tables[index].times)
            times[rows.starts[:-1]] = self.created_at[around][rows.slots]
            found[around] = rows.total_of_docs((times >= earliest) & (times <= latest), np.int64) > 0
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
        keys = [table.keys for table in self._tables]
        return strings.take_across(keys, self._row_bases, self._head_rows[convs])

    def rows_at(self, docs: Array) -> Array:
        return columns.offsets(self._column("entries") + 1).searchsorted(docs, side="right") - 1

    def locate(self, doc: int) -> tuple[Part, int, int]:
        """The part and row of a document, and the index of its entry in that delta: -1 for the head."""
        index = bisect.bisect_right(self.doc_bases, doc) - 1
        starts, doc = self._tables[index].starts.data, doc - self.doc_bases[index]
        row = bisect.bisect_right(starts, doc) - 1
        return self.parts[index], row, doc - starts[row] - 1

    def locate_row(self, row: int) -> tuple[Part, int]:
        index = bisect.bisect_right(self._row_bases, row) - 1
        return self.parts[index], row - self._row_bases[index]

    def number_at(self, doc: int) -> int:
        part, row, index = self.locate(doc)
        return int(part.table.rows.first[row]) + index

    # Columns by conversation.

    @_by_conv
    def exists(self, rows: RowSet) -> Array:
        return rows.exists

    @_by_conv
    def label_of(self, rows: RowSet) -> Array:
        """An index into `labels`."""
        return rows.at_heads(rows.by_row(lambda table: table.rows.label, self._label_bases))

    @_by_conv
    def scattered(self, rows: RowSet) -> Array:
        """Whether other conversations' rows lie between its own."""
        starts_run = (np.diff(rows.slots, prepend=-1) != 0) | (
            np.diff(rows.numbers(self._row_bases), prepend=-1) != 1
        )
        return np.bincount(rows.slots[starts_run], minlength=rows.size) > 1

    @_by_conv
    def created_at(self, rows: RowSet) -> Array:
        return rows.at_heads(rows.column("created_at"))

    @_by_conv
    def revisions(self, rows: RowSet) -> Array:
        return rows.at_heads(rows.column("revision"))

    @_by_conv
    def arrived(self, rows: RowSet) -> Array:
        return rows.at_heads(rows.column("arrived"))

    @_by_conv
    def time_span(self, rows: RowSet) -> Array:
        """Two rows: the earliest and the latest of its start and its messages' times, or `NO_TIME` twice."""
        created_at = self.created_at[rows.convs]
        # Viewed as unsigned, `NO_TIME` is later than any time.
        first = created_at.astype(np.uint64)
        np.minimum.at(first, rows.slots, rows.by_row(lambda table: table.first_spoken_at).view(np.uint64))
        last = np.maximum(rows.greatest(rows.by_row(lambda table: table.spoken_at)), created_at)
        return np.stack([first.view(np.int64), last])

    @_by_conv
    def latest_at(self, rows: RowSet) -> Array:
        """The time of the latest message, else of the last update or the start, else `NO_TIME`."""
        spoken = rows.greatest(rows.by_row(lambda table: table.spoken_at))
        updated = np.maximum(rows.at_heads(rows.column("updated_at")), self.created_at[rows.convs])
        return np.where(spoken != NO_TIME, spoken, updated)

    @_by_conv
    def imported(self, rows: RowSet) -> Array:
        """Whether an importer read it. If so, when it arrived says nothing of when it took place."""
        passing = self._passing(lambda labels: labels.importer is not None)
        imported: Array = passing.take(self.label_of[rows.convs]) & rows.exists
        return imported

    @_by_conv
    def active_at(self, rows: RowSet) -> Array:
        """`latest_at`, or for a native session with no time at all, when it last changed in the store."""
        times = self.latest_at[rows.convs]
        is_untimed = (times == NO_TIME) & ~self.imported[rows.convs]
        return (
            np.where(is_untimed, rows.at_heads(rows.column("changed_at")), times)
            if is_untimed.any()
            else times
        )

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

    @_by_conv
    def entry_counts(self, rows: RowSet) -> Array:
        return rows.total(rows.column("entries").astype(np.int64))

    @_by_conv
    def message_counts(self, rows: RowSet) -> Array:
        """The entries that are neither deleted nor purged."""
        counts: Array = self.entry_counts[rows.convs] - rows.removed_counts()
        return counts

    @_by_conv
    def text_bytes(self, rows: RowSet) -> Array:
        return rows.total(rows.column("text_bytes").astype(np.int64))

    @_by_conv
    def shown_counts(self, rows: RowSet) -> Array:
        is_shown = rows.flags & (HIDDEN | BRANCH) == 0
        is_shown[rows.starts[:-1]] = False
        return rows.total_of_docs(is_shown, np.int32)

    @_by_conv
    def _head_rows(self, rows: RowSet) -> Array:
        return rows.at_heads(rows.numbers(self._row_bases)).astype(np.int32)

    # Columns by document.

    @functools.cached_property
    def conv_of(self) -> Array:
        return columns.joined(part.convs for part in self.parts).repeat(self._column("entries") + 1)

    @functools.cached_property
    def numbers(self) -> Array:
        """Each entry's number; meaningless at a head."""
        return columns.ranges(self._column("first") - 1, self._column("entries") + 1).astype(np.int32)

    @functools.cached_property
    def current(self) -> Array:
        """False at the heads that later ones have replaced."""
        current = np.ones(len(self.changed.flags), bool)
        current[self.changed.replaced_heads] = False
        return self.by_doc(self.base.current, current) if self.base else current

    @functools.cached_property
    def flags(self) -> Array:
        """The tables' flags, brought up to date with the thread and the corrections of each current head."""
        return self.by_doc(self.base.flags, self.changed.flags) if self.base else self.changed.flags

    def times(self) -> Array:
        """Each entry's own time, and at a head the conversation's start."""
        times = np.concatenate([table.times for table in self._tables])
        for part, base in zip(self.parts, self.doc_bases, strict=False):
            times[part.table.starts[:-1] + base] = self.created_at[part.convs]
        return times

    def by_doc(self, of_base: Array, of_changed: Array) -> Array:
        """A column by document, from the base's and from the values for the documents of `changed`."""
        return columns.overlaid(of_base, self.doc_bases[-1], self.changed.docs(self.doc_bases), of_changed)

    def _ranks(self, times: Array) -> Array:
        ranks = np.empty(self.size, np.int32)
        ranks[np.lexsort((self.arrived, times))] = np.arange(self.size)
        return ranks

    def _column(self, name: str) -> Array:
        return columns.joined(getattr(table.rows, name) for table in self._tables)

    def _passing(self, test: Callable[[Labels], bool]) -> Array:
        return np.fromiter(map(test, self.labels), bool, len(self.labels))
