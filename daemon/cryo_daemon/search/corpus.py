"""What ranking needs to know about every document of a snapshot, computed once for all searches on it.

A document is a title or a message. It has a conversation number and a length in terms, which never change,
and a *field class*, which says how much its words weigh. Like the catalog, the corpus of a snapshot with
recent writes is an overlay on that of the segments: only the conversations that were written are looked at
again.
"""

import functools
from typing import NamedTuple

import numpy as np

from cryo_daemon.index.index import Index
from cryo_daemon.search.postings import BY_USER, CONCEALED, FIELD_WEIGHTS, SHOWN, UNSEARCHABLE, DocSet, Runs
from cryo_daemon.store import columns
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, ECHO, HEAD, HIDDEN, INHERITED, MUTED, ROLE_BITS
from cryo_daemon.store.records import conversation_key
from cryo_daemon.store.row_set import RowSet
from cryo_daemon.store.table import Labels
from cryo_protocol.sessions import ROLES


def _field_class(flags: int) -> int:
    if flags & ECHO:
        return UNSEARCHABLE
    if flags & (HIDDEN | BRANCH):
        return CONCEALED
    return BY_USER if flags & ROLE_BITS in (ROLES.index("user"), HEAD) else SHOWN


_CLASS_BY_FLAGS = bytes(map(_field_class, range(256)))
_WEIGHT_BY_CLASS = bytes(FIELD_WEIGHTS.tolist()).ljust(256)


class ScopeStatistics(NamedTuple):
    """BM25's collection statistics, over the conversations in the mask `convs`."""

    convs: Array
    conversation_count: int
    doc_count: int
    mean_length: float
    # A column of two: the mean of each row of `Corpus.level_lengths`.
    mean_level_lengths: Array


class _Fixed(NamedTuple):
    """A column by document that no write changes, as the segments' share and that of the recent writes."""

    settled: Array
    recent: Array | None = None

    def take(self, docs: Array) -> Array:
        if self.recent is None:
            return self.settled.take(docs)
        values = self.settled.take(docs, mode="clip")
        if len(at := (docs >= len(self.settled)).nonzero()[0]):
            values[at] = self.recent.take(docs.take(at) - len(self.settled))
        return values


class Corpus:
    def __init__(self, index: Index, base: "Corpus | None" = None) -> None:
        """`base` is the corpus of the catalog's base, with the same indexes."""
        self.index = index
        self.catalog = catalog = index.catalog
        # The grouped postings of common terms. Those of other terms are quick to group again.
        self.common_runs: Cache[Runs] = Cache(28 << 20)
        self._statistics: ScopeStatistics | None = None
        self._has_origin = _has_origin(catalog)

        def lengths_of(number: int) -> Array:
            part_index, table = index.parts[number], catalog.parts[number].table
            return part_index.lengths if part_index else np.zeros(len(table.flags), np.int32)

        if base and not base._same_origins(self):
            base = None
        rows = catalog.changed if base or not catalog.base else RowSet(catalog.parts)
        lengths, classes = rows.by_doc(lengths_of), self._classes_of(rows)
        weights = np.frombuffer(classes.tobytes().translate(_WEIGHT_BY_CLASS), np.uint8)
        by_doc = (lengths * weights, lengths * (classes == BY_USER), lengths)
        sums = [*(rows.total_of_docs(one, np.int64) for one in by_doc), rows.total(np.diff(rows.starts))]
        # By conversation: its length weighted by field class, that of the user's turns, its plain length, and
        # its number of documents less the replaced titles.
        totals = np.array(sums, np.float32)
        totals[3] -= rows.total(np.ones(len(rows.slots), np.float32)) - 1

        self._totals: Array
        self._classes: Array
        self._convs: _Fixed
        self.lengths: _Fixed
        if base is None:
            self._totals, self._classes = totals, classes
            self._convs, self.lengths = _Fixed(catalog.conv_of), _Fixed(lengths)
        else:
            self._totals = columns.overlaid(base._totals, catalog.size, rows.convs, totals)
            self._classes = catalog.by_doc(base._classes, classes)
            recent = list(enumerate(catalog.parts))[len(base.catalog.parts) :]
            convs = (part.convs.repeat(part.table.rows.entries + 1) for _, part in recent)
            self._convs = _Fixed(base._convs.settled, columns.joined(convs))
            self.lengths = _Fixed(base.lengths.settled, columns.joined(lengths_of(n) for n, _ in recent))

    @property
    def level_lengths(self) -> Array:
        """By conversation. Row 0 measures all of it, and row 1 the user's turns."""
        return self._totals[:2]

    @functools.cached_property
    def roles(self) -> Array:
        """Each document's role code, or `HEAD` for a title."""
        return self.catalog.flags & ROLE_BITS

    @functools.cached_property
    def unmuted(self) -> Array | None:
        """A mask of the documents that an ordinary search may find, or None if that is all of them."""
        flags = self.catalog.flags
        return flags & MUTED == 0 if np.bitwise_or.reduce(flags) & MUTED else None

    def convs_of(self, docs: Array) -> Array:
        return self._convs.take(docs)

    def doc_set(self, docs: Array) -> DocSet:
        return DocSet(docs, self._convs.take(docs), self._classes.take(docs))

    def statistics(self, convs: Array) -> ScopeStatistics:
        """The last result is cached, because one search after another has the same filters."""
        cached = self._statistics
        if cached is None or not (cached.convs is convs or np.array_equal(cached.convs, convs)):
            count, totals = max(1, int(np.count_nonzero(convs))), self._totals @ convs.astype(np.float32)
            docs, means = max(1, round(totals.item(3))), np.maximum(totals[:2, None] / count, 1e-9)
            self._statistics = cached = ScopeStatistics(convs, count, docs, totals.item(2) / docs, means)
        return cached

    def _classes_of(self, rows: RowSet) -> Array:
        classes = np.frombuffer(bytearray(rows.flags).translate(_CLASS_BY_FLAGS), np.uint8)
        classes[rows.replaced_heads] = UNSEARCHABLE
        if self._has_origin is not None:
            has_origin = self._has_origin[rows.convs].take(rows.slots).repeat(np.diff(rows.starts))
            classes[has_origin & (rows.flags & INHERITED != 0)] = UNSEARCHABLE
        return classes

    def _same_origins(self, later: "Corpus") -> bool:
        """Whether the later writes left the origins of the other conversations as they were."""
        changed = later.catalog.changed.convs
        if later._has_origin is None:
            return self._has_origin is None
        before = np.zeros(0, bool) if self._has_origin is None else self._has_origin
        expected = columns.overlaid(before, len(later._has_origin), changed, later._has_origin[changed])
        return np.array_equal(expected, later._has_origin)


def _has_origin(catalog: Catalog) -> Array | None:
    """A mask of the forks whose origin is in the archive. Other forks have the only copy of their history."""
    if not any(labels.forked_from for labels in catalog.labels):
        return None
    alive = catalog.where(lambda labels: not labels.deleted)

    def has_origin(labels: Labels) -> bool:
        conv = catalog.find(conversation_key(labels.forked_from)) if labels.forked_from else None
        return conv is not None and bool(alive[conv])

    return catalog.where(has_origin)
