"""Which stored vector belongs to which document of a snapshot, and which documents still lack one.

Document numbers change with every compaction, so the vector file names a chunk's message by its *owner* (a
conversation) and its message number, with 0 for the title. Both sides are turned into an *address*,
`bases[conv] + number`, and joined through an array that gives the document at each address. A row is stale,
and maps to no document, if its conversation has been purged and added again or its title has changed.
"""

import functools
import weakref
from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.vectors import NOTHING, TITLE, VectorRows, title_checksum
from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import HEAD
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import CONVERSATION
from cryo_daemon.store.snapshot import Snapshot
from cryo_protocol.sessions import ROLES

USER, MODEL = ROLES.index("user"), ROLES.index("model")

_TITLE_CHECKSUMS: weakref.WeakKeyDictionary[Part, Array] = weakref.WeakKeyDictionary()


class VectorMapping:
    def __init__(self, snapshot: Snapshot, rows: VectorRows, earlier: "VectorMapping | None" = None) -> None:
        """The owners of `earlier` are not looked up again, so its rows must be a prefix of `rows`."""
        self.catalog = catalog = snapshot.catalog
        self.rows = rows
        find, known = snapshot.convs.find, earlier._owners if earlier else np.zeros((0, 3), np.int64)
        added = [
            (-1 if (conv := find(key)) is None else conv, arrived, checksum)
            for key, arrived, checksum in rows.owners[len(known) :]
        ]
        self._owners: Array = np.concatenate([known, np.array(added, np.int64).reshape(-1, 3)])
        heads = np.flatnonzero(catalog.flags == HEAD)
        # Each document's message number, as the vector file has it.
        self.numbers = numbers = catalog.numbers.copy()
        numbers[heads] = TITLE

        # These are indexed by conversation number. The extra last item is for owners that the snapshot lacks.
        sizes, arrived, titles = np.zeros((3, catalog.size + 1), np.int64)
        np.maximum.at(sizes, catalog.conv_of, numbers.astype(np.int64) + 1)
        arrived[:-1] = catalog.arrived
        is_current = catalog.current[heads]
        titles[catalog.conv_of[heads[is_current]]] = _title_checksums(catalog.parts)[is_current]
        bases = columns.offsets(sizes)
        # Its extra last item stays -1, and is what a stale row's address of -1 finds.
        doc_at = np.full(bases[-1] + 1, -1)
        current = np.flatnonzero(catalog.current)
        doc_at[bases[catalog.conv_of[current]] + numbers[current]] = current

        owner_convs, owner_arrived, owner_titles = self._owners.T
        owner_convs = np.minimum(owner_convs, catalog.size)
        convs = owner_convs[rows.owner_of]
        is_fresh = (arrived[owner_convs] == owner_arrived)[rows.owner_of] & (rows.numbers < sizes[convs])
        is_fresh &= (rows.numbers != TITLE) | (titles[owner_convs] == owner_titles)[rows.owner_of]
        addresses = np.where(is_fresh, bases[convs] + rows.numbers, -1)
        self._doc_of_row = doc_at[addresses]
        has_row = np.zeros(len(doc_at), bool)
        has_row[addresses] = True
        self._is_embedded = has_row[bases[catalog.conv_of] + numbers]

    @functools.cached_property
    def wanted(self) -> Array:
        """A mask of the documents that should have vectors: titles, and shown turns and replies."""
        catalog = self.catalog
        alive = catalog.where(lambda labels: labels.space == CONVERSATION and not labels.deleted)
        wanted: Array = np.isin(catalog.flags, (USER, MODEL, HEAD)) & catalog.current & alive[catalog.conv_of]
        return wanted

    @functools.cached_property
    def searchable(self) -> tuple[Array, Array, Array]:
        """The rows that a search may score, with their documents and conversation numbers."""
        rows = np.flatnonzero(np.append(self.wanted, False)[self._doc_of_row] & (self.rows.starts != NOTHING))
        docs = self._doc_of_row[rows]
        return rows, docs, self.catalog.conv_of[docs].astype(np.intp)

    @functools.cached_property
    def pending(self) -> Array:
        """The documents still to be embedded: titles and the user's turns, newest first, then replies."""
        docs = np.flatnonzero(self.wanted & ~self._is_embedded)
        recency = self.catalog.recency[self.catalog.conv_of[docs]]
        return docs.take(np.lexsort((-recency, self.catalog.flags[docs] == MODEL)))

    def count_messages(self, docs: Array, among: Array | None = None) -> int:
        """How many of the documents are not titles. `among` is a mask of the conversations that count."""
        counted = self.catalog.flags[docs] != HEAD
        if among is not None:
            counted &= among[self.catalog.conv_of[docs]]
        return int(np.count_nonzero(counted))


def _title_checksums(parts: Sequence[Part]) -> Array:
    """One checksum for each row of the parts' tables."""
    for part in parts:
        if part not in _TITLE_CHECKSUMS:
            _TITLE_CHECKSUMS[part] = np.array(list(map(title_checksum, part.table.titles)), np.int64)
    return np.concatenate([_TITLE_CHECKSUMS[part] for part in parts])
