"""Which stored vector belongs to which document of a snapshot, and which documents still lack one."""

import functools
import weakref
from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.vectors import NOTHING, TITLE, VectorRows, title_checksum
from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import CONVERSATION
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.table import HEAD
from cryo_protocol.sessions import ROLES

USER, MODEL = ROLES.index("user"), ROLES.index("model")

_TITLE_CHECKSUMS: weakref.WeakKeyDictionary[Part, Array] = weakref.WeakKeyDictionary()


class Owners:
    """The owners of some rows as columns, which hold for every later snapshot of the same store."""

    def __init__(self, snapshot: Snapshot, rows: VectorRows, earlier: "Owners | None" = None) -> None:
        """`earlier` was made of the first of these rows."""
        find, known = snapshot.convs.find, earlier.table if earlier else np.zeros((0, 3), np.int64)
        listed = [
            (-1 if (conv := find(key)) is None else conv, arrived, checksum)
            for key, arrived, checksum in rows.owners[len(known) :]
        ]
        self.table: Array = np.concatenate([known, np.array(listed, np.int64).reshape(-1, 3)])


class VectorMapping:
    def __init__(self, snapshot: Snapshot, rows: VectorRows, owners: Owners) -> None:
        self.catalog = catalog = snapshot.catalog
        self.rows = rows
        heads = np.flatnonzero(catalog.flags == HEAD)
        # By document: the number under which its vectors are filed.
        self.numbers = numbers = catalog.numbers.copy()
        numbers[heads] = TITLE

        # By conversation number, with one more for the owners that the snapshot lacks.
        sizes, arrived, titles = (np.zeros(catalog.size + 1, np.int64) for _ in range(3))
        np.maximum.at(sizes, catalog.conv_of, numbers.astype(np.int64) + 1)
        arrived[:-1] = catalog.arrived
        is_current = catalog.current[heads]
        titles[catalog.conv_of[heads[is_current]]] = _title_checksums(catalog.parts)[is_current]
        bases = columns.offsets(sizes)
        doc_at = np.full(bases[-1] + 1, -1)
        current = np.flatnonzero(catalog.current)
        doc_at[bases[catalog.conv_of[current]] + numbers[current]] = current

        owner_convs, owner_arrived, owner_titles = owners.table.T
        owner_convs = np.minimum(owner_convs, catalog.size)
        convs = owner_convs[rows.owner_of]
        holds = (arrived[owner_convs] == owner_arrived)[rows.owner_of] & (rows.numbers < sizes[convs])
        holds &= (rows.numbers != TITLE) | (titles[owner_convs] == owner_titles)[rows.owner_of]
        addresses = np.where(holds, bases[convs] + rows.numbers, -1)
        # By row: its document, or -1 if its text is gone.
        self.docs = doc_at[addresses]
        is_done = np.zeros(len(doc_at), bool)
        is_done[addresses] = True
        self._is_done = is_done[bases[catalog.conv_of] + numbers]

    @functools.cached_property
    def wanted(self) -> Array:
        """By document: titles, and the turns and replies that show. Any other flag rules a message out."""
        catalog = self.catalog
        alive = catalog.where(lambda labels: labels.space == CONVERSATION and not labels.deleted)
        wanted: Array = np.isin(catalog.flags, (USER, MODEL, HEAD)) & catalog.current & alive[catalog.conv_of]
        return wanted

    @functools.cached_property
    def usable(self) -> tuple[Array, Array, Array]:
        """The rows that a search may score, with their documents and conversation numbers."""
        rows = np.flatnonzero(np.append(self.wanted, False)[self.docs] & (self.rows.starts != NOTHING))
        docs = self.docs[rows]
        return rows, docs, self.catalog.conv_of[docs].astype(np.intp)

    @functools.cached_property
    def pending(self) -> Array:
        """The documents still to be embedded: titles and the user's turns, newest first, then replies."""
        docs = np.flatnonzero(self.wanted & ~self._is_done)
        recency = self.catalog.recency[self.catalog.conv_of[docs]]
        ordered: Array = docs[np.lexsort((-recency, self.catalog.flags[docs] == MODEL))]
        return ordered

    def count_messages(self, docs: Array, among: Array | None = None) -> int:
        """How many of the documents are messages, in these conversations if any are given."""
        counted = self.catalog.flags[docs] != HEAD
        if among is not None:
            counted &= among[self.catalog.conv_of[docs]]
        return int(np.count_nonzero(counted))


def _title_checksums(parts: Sequence[Part]) -> Array:
    """By row."""
    for part in parts:
        if part not in _TITLE_CHECKSUMS:
            _TITLE_CHECKSUMS[part] = np.array(list(map(title_checksum, part.table.titles)), np.int64)
    return np.concatenate([_TITLE_CHECKSUMS[part] for part in parts])
