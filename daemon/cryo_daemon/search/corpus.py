"""What ranking needs to know about every document of a snapshot, computed once for all searches on it.

A document is a title or a message. Its *field class* says how much its words weigh, and its *norm* is
`length << 2 | field_class`, with the length in terms. Postings are sparse, so each array that is looked up
for a posting costs a cache miss. A document's conversation number and norm are therefore stored side by side,
as two int32 in one int64, and one lookup fetches both.
"""

import functools
from typing import NamedTuple

import numpy as np

from cryo_daemon.index.index import Index
from cryo_daemon.index.part_index import PartIndex
from cryo_daemon.store import columns
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, ECHO, HEAD, HIDDEN, INHERITED, MUTED, ROLE_BITS
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import conversation_key
from cryo_daemon.store.table import Labels
from cryo_protocol.sessions import ROLES

# The field classes. CONCEALED is hidden messages and abandoned branches. BY_USER includes titles, which also
# say what the user was after. BY_USER has the bit of SHOWN set, so `norm & SHOWN` tests for either.
UNSEARCHABLE, CONCEALED, SHOWN, BY_USER = range(4)
CLASS_BITS, LENGTH_SHIFT = 0b11, 2

# The weight of a word in each field class is 0, 1/5, 1 and 1. It is scaled so that sums stay integers.
WEIGHT_SCALE = 5
FIELD_WEIGHTS = np.array([0, 1, 5, 5])


def _field_class(flags: int) -> int:
    if flags & ECHO:
        return UNSEARCHABLE
    if flags & (HIDDEN | BRANCH):
        return CONCEALED
    return BY_USER if flags & ROLE_BITS in (ROLES.index("user"), HEAD) else SHOWN


_CLASS_BY_FLAGS = bytes(map(_field_class, range(256)))
_NO_FREQUENCIES = np.zeros(0, np.uint8)


class DocSet(NamedTuple):
    """Some documents, as parallel arrays. `frequencies` is empty unless they are a term's postings."""

    docs: Array
    convs: Array
    norms: Array
    frequencies: Array

    def only(self, mask: Array) -> "DocSet":
        if np.count_nonzero(mask) == len(mask):
            return self
        at = mask.nonzero()[0]
        return DocSet(*[column.take(at) if len(column) else column for column in self])


class ScopeStatistics(NamedTuple):
    """BM25's collection statistics, over the conversations in the mask `convs`."""

    convs: Array
    conversation_count: int
    doc_count: int
    mean_length: float
    # Each conversation's length divided by the mean. Row 0 measures all of it, and row 1 the user's turns.
    relative_lengths: Array


class _PartNorms(NamedTuple):
    classes: bytes
    # The packed conversation number and norm of each document.
    records: Array
    # Three lengths for each row of the part: weighted by field class, of the user's turns, and unweighted.
    lengths: Array


class Corpus:
    def __init__(self, index: Index, earlier: "Corpus | None" = None) -> None:
        """Unchanged parts are taken from `earlier`, so a small write costs the next search little."""
        self.index = index
        self.catalog = catalog = index.catalog
        # A title that a later header has replaced is flagged as an echo, which makes it unsearchable.
        flags = catalog.flags | ~catalog.current * np.uint8(ECHO)
        flags[_found_elsewhere(catalog)] |= ECHO
        classes = flags.tobytes().translate(_CLASS_BY_FLAGS)
        self._records = np.empty(len(classes), np.int64)
        self._parts: dict[PartIndex | None, _PartNorms] = {}
        by_row = []
        for part, part_index, base in zip(catalog.parts, index.parts, catalog.doc_bases, strict=False):
            docs = slice(base, base + len(part.table.flags))
            norms = earlier._parts.get(part_index) if earlier and part_index else None
            if norms is None or norms.classes != classes[docs]:
                norms = _part_norms(part, part_index, classes[docs])
            self._records[docs] = norms.records
            self._parts[part_index] = norms._replace(records=self._records[docs])
            by_row.append(norms.lengths)
        # The three lengths of `_PartNorms`, summed for each conversation.
        self._lengths = np.stack([catalog.total(row) for row in np.concatenate(by_row, axis=1)])
        self._statistics: ScopeStatistics | None = None

    @functools.cached_property
    def roles(self) -> Array:
        """Each document's role code, or `HEAD` for a title."""
        return self.catalog.flags & ROLE_BITS

    @functools.cached_property
    def unmuted(self) -> Array | None:
        """A mask of the documents that an ordinary search may find, or None if that is all of them."""
        unmuted: Array = self.catalog.flags & MUTED == 0
        return None if unmuted.all() else unmuted

    def doc_set(self, docs: Array, frequencies: Array = _NO_FREQUENCIES) -> DocSet:
        halves = self._records.take(docs).view(np.int32)
        return DocSet(docs, halves[::2].astype(np.intp), halves[1::2].copy(), frequencies)

    def statistics(self, convs: Array) -> ScopeStatistics:
        """The last result is cached, because all searches without a filter pass the same mask object."""
        cached = self._statistics
        if cached is None or cached.convs is not convs:
            count = max(1, int(np.count_nonzero(convs)))
            docs = count + int(self.catalog.entry_counts @ convs)
            totals = self._lengths @ convs.astype(np.float32)
            relative = self._lengths[:2] / np.maximum(totals[:2, None] / count, 1e-9)
            self._statistics = cached = ScopeStatistics(convs, count, docs, totals.item(2) / docs, relative)
        return cached


def _found_elsewhere(catalog: Catalog) -> Array:
    """The inherited documents whose origin is in the archive. Otherwise the fork has the only copy."""
    if not any(labels.forked_from for labels in catalog.labels):
        return np.arange(0)
    alive = catalog.where(lambda labels: not labels.deleted)

    def has_origin(labels: Labels) -> bool:
        conv = catalog.find(conversation_key(labels.forked_from)) if labels.forked_from else None
        return conv is not None and bool(alive[conv])

    docs = np.flatnonzero(catalog.flags & INHERITED)
    elsewhere: Array = docs[catalog.where(has_origin)[catalog.conv_of[docs]]]
    return elsewhere


def _part_norms(part: Part, index: PartIndex | None, classes: bytes) -> _PartNorms:
    codes = np.frombuffer(classes, np.uint8)
    lengths = index.lengths if index else np.zeros(len(codes), np.int32)
    halves = np.empty((len(codes), 2), np.int32)
    halves[:, 0] = part.convs.repeat(part.table.rows.entries + 1)
    halves[:, 1] = lengths << LENGTH_SHIFT | codes
    kinds = (FIELD_WEIGHTS.astype(np.int32).take(codes) * lengths, lengths * (codes == BY_USER), lengths)
    by_row = np.array([columns.sums(by_doc, part.table.starts) for by_doc in kinds], np.float32)
    return _PartNorms(classes, halves.view(np.int64).ravel(), by_row)
