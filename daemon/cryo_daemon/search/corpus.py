"""What ranking needs to know of a whole snapshot, worked out once for all the searches on it.

Postings are sparse, so whatever is looked up for each costs a miss in the processor's cache. All that a
score needs of a document is therefore in one record of eight bytes: its conversation number, its length and
its *standing*.
"""

import functools
from typing import NamedTuple

import numpy as np

from cryo_daemon.index.index import Index
from cryo_daemon.index.part_index import PartIndex
from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.table import BRANCH, ECHO, HEAD, HIDDEN, ROLE_BITS
from cryo_protocol.sessions import ROLES

# Standings. A title says what the user was after, so it stands as their own turns do.
UNFINDABLE, CONCEALED, SHOWN, BY_USER = range(4)
STANDING_BITS, LENGTH_SHIFT = 3, 2

# By standing: what a word counts for, in fifths. Tool traffic and abandoned branches count least.
FIFTHS = np.array([0, 1, 5, 5])


def _standing(flags: int) -> int:
    if flags & ECHO:
        return UNFINDABLE
    if flags & (HIDDEN | BRANCH):
        return CONCEALED
    return BY_USER if flags & ROLE_BITS in (ROLES.index("user"), HEAD) else SHOWN


_STANDINGS = bytes(map(_standing, range(256)))
_NONE = np.zeros(0, np.uint8)


class DocSet(NamedTuple):
    """Some documents, and what is known of each."""

    docs: Array
    convs: Array
    # The length, above the standing.
    facts: Array
    # Empty unless these are a term's postings.
    frequencies: Array

    def only(self, kept: Array) -> "DocSet":
        if np.count_nonzero(kept) == len(kept):
            return self
        at = kept.nonzero()[0]
        frequencies = self.frequencies.take(at) if len(self.frequencies) else self.frequencies
        return DocSet(self.docs.take(at), self.convs.take(at), self.facts.take(at), frequencies)


class Sizes(NamedTuple):
    """How large the conversations of one scope are."""

    convs: Array
    conversations: int
    messages: int
    mean_message: float
    # By level and conversation number: the length over the scope's mean. The levels are the whole, and the
    # user's turns.
    relative: Array


class _OfPart(NamedTuple):
    standings: bytes
    # By document, and by row.
    records: Array
    lengths: Array


class Corpus:
    def __init__(self, index: Index, earlier: "Corpus | None" = None) -> None:
        """What holds for both is taken over from `earlier`, so a small write costs the next search little."""
        self.index = index
        self.catalog = catalog = index.catalog
        standings = (catalog.flags | ~catalog.current * np.uint8(ECHO)).tobytes().translate(_STANDINGS)
        self._records = np.empty(len(standings), np.int64)
        self._parts: dict[PartIndex | None, _OfPart] = {}
        by_row = []
        for part, own, base in zip(catalog.parts, index.parts, catalog.doc_bases, strict=False):
            docs = slice(base, base + len(part.table.flags))
            known = earlier._parts.get(own) if earlier and own else None
            if known is None or known.standings != standings[docs]:
                known = _describe(part, own, standings[docs])
            self._records[docs] = known.records
            self._parts[own] = known._replace(records=self._records[docs])
            by_row.append(known.lengths)
        # By conversation number: the length at each of the two levels, and that of all its documents
        # unweighted.
        self._lengths = np.stack([catalog.total(row) for row in np.concatenate(by_row, axis=1)])
        self._sizes: Sizes | None = None

    @functools.cached_property
    def roles(self) -> Array:
        """By document."""
        roles: Array = self.catalog.flags & ROLE_BITS
        return roles

    def at(self, docs: Array, frequencies: Array = _NONE) -> DocSet:
        halves = self._records.take(docs).view(np.int32)
        return DocSet(docs, halves[::2].astype(np.intp), halves[1::2].copy(), frequencies)

    def sizes(self, convs: Array) -> Sizes:
        """Of the conversations in the mask. Most searches have no filter, and bring the very same one."""
        sizes = self._sizes
        if sizes is None or sizes.convs is not convs:
            conversations = max(1, int(np.count_nonzero(convs)))
            messages = conversations + int(self.catalog.entry_counts @ convs)
            totals = self._lengths @ convs.astype(np.float32)
            relative = self._lengths[:2] / np.maximum(totals[:2, None] / conversations, 1e-9)
            self._sizes = sizes = Sizes(convs, conversations, messages, totals.item(2) / messages, relative)
        return sizes


def _describe(part: Part, index: PartIndex | None, standings: bytes) -> _OfPart:
    stands = np.frombuffer(standings, np.uint8)
    lengths = index.lengths if index else np.zeros(len(stands), np.int32)
    halves = np.empty((len(stands), 2), np.int32)
    halves[:, 0] = part.convs.repeat(part.table.rows.entries + 1)
    halves[:, 1] = lengths << LENGTH_SHIFT | stands
    weighed = (FIFTHS.astype(np.int32).take(stands) * lengths, lengths * (stands == BY_USER), lengths)
    by_row = np.array([columns.sums(counted, part.table.starts) for counted in weighed], np.float32)
    return _OfPart(standings, halves.view(np.int64).ravel(), by_row)
