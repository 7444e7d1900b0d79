"""A store's memories and audit pages, decoded and kept up to date.

The cache remembers the revision of each key that it has decoded. To catch up with a snapshot, it looks only
at new segments and at the memtable, and decodes the keys that have a higher revision there.
"""

import contextlib
from collections.abc import Iterator

import msgspec
import numpy as np

from cryo_daemon.store.records import AUDIT, MEMORY, HeadRecord, id_of
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.memory import SPACES
from cryo_daemon.vault.memory.codec import PAGE, RECORD, AuditPage
from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.records import Record
from cryo_protocol.errors import Damaged

# For each key, its new revision, and its header or the segment and row at which to read that.
_Changed = dict[str, tuple[int, HeadRecord | tuple[Segment, int]]]


class MemoryCache:
    def __init__(self) -> None:
        self.index = RecordIndex()
        self.pages: dict[str, AuditPage] = {}
        # The hashes of the events that no other follows.
        self.tips: set[str] = set()
        # Why each damaged key cannot be read. Such a record is left out, never shown in an older state.
        self.damage: dict[str, str] = {}
        self._predecessors: set[str] = set()
        self._revisions: dict[str, int] = {}
        self._segments: tuple[Segment, ...] = ()
        # For each segment, the revision and row of each key's latest delta.
        self._rows: dict[Segment, dict[str, tuple[int, int]]] = {}
        self._memtable: object = None

    def caught_up(self, snapshot: Snapshot) -> "MemoryCache":
        """This cache, brought up to a later snapshot; or a new one, if the snapshot has lost any key."""
        changed: _Changed = {}

        def offer(key: str, revision: int, head: HeadRecord | tuple[Segment, int]) -> None:
            if revision > (changed[key][0] if key in changed else self._revisions.get(key, 0)):
                changed[key] = revision, head

        if snapshot.segments != self._segments:
            known = self._rows
            self._rows = {s: known[s] if s in known else _latest_rows(s) for s in snapshot.segments}
            self._segments = snapshot.segments
            if self._has_lost_any(snapshot):
                return MemoryCache().caught_up(snapshot)
            for segment in (segment for segment in snapshot.segments if segment not in known):
                for key, (revision, row) in self._rows[segment].items():
                    offer(key, revision, (segment, row))
        if snapshot.memtable is not self._memtable:
            self._memtable = snapshot.memtable
            for key, deltas in snapshot.memtable.by_key.items():
                if self._revisions.get(key) != deltas[-1].head.revision and key.startswith(SPACES):
                    offer(key, deltas[-1].head.revision, deltas[-1].head)
        self._apply(changed)
        return self

    def _has_lost_any(self, snapshot: Snapshot) -> bool:
        lost = dict(self._revisions)
        for rows in self._rows.values():
            for key in [key for key, (revision, _) in rows.items() if revision == lost.get(key)]:
                del lost[key]
        return any(snapshot.revision(key) < revision for key, revision in lost.items())

    def _apply(self, changed: _Changed) -> None:
        records, gone = [], set()
        for key, state in self._decoded(changed):
            if isinstance(state, Record):
                records.append(state)
            elif isinstance(state, AuditPage):
                self._apply_page(key, state)
            elif id_of(key) in self.index.records and key.startswith(MEMORY):
                gone.add(id_of(key))
        # The index cannot remove a record or its words, so a removal or a redaction rebuilds it.
        known = self.index.records
        if gone or any(
            record.redacted and record.summary != known.get(record.id, record).summary for record in records
        ):
            latest = known | {record.id: record for record in records}
            self.index = RecordIndex(record for id, record in latest.items() if id not in gone)
            return
        for record in sorted(records, key=lambda record: record.recorded_at):
            self.index.put(record)

    def _decoded(self, changed: _Changed) -> Iterator[tuple[str, Record | AuditPage | None]]:
        for key, (revision, where) in changed.items():
            self._revisions[key] = revision
            self.damage.pop(key, None)
            id, is_page, state = id_of(key), key.startswith(AUDIT), None
            try:
                head = where if isinstance(where, HeadRecord) else where[0].delta(where[1]).head
            except Damaged as damage:
                self.damage[key] = f"{damage}; it holds {'audit events' if is_page else id}"
            else:
                if head.deleted <= 0:
                    with contextlib.suppress(msgspec.DecodeError):
                        state = (PAGE if is_page else RECORD).decode(head.metadata_json)
                    if state is None:
                        self.damage[key] = f"The memory {id} is in a form that this release cannot read"
            yield key, state

    def _apply_page(self, key: str, page: AuditPage) -> None:
        if before := self.pages.get(key):
            self.tips.discard(before.tip)
        self.pages[key] = page
        self._predecessors.update(page.previous)
        self.tips.difference_update(page.previous)
        if page.tip not in self._predecessors:
            self.tips.add(page.tip)


def _latest_rows(segment: Segment) -> dict[str, tuple[int, int]]:
    table = segment.table
    is_ours = np.array([labels.space in SPACES for labels in table.labels], bool)
    rows = np.flatnonzero(is_ours[table.rows.label])
    latest: dict[str, tuple[int, int]] = {}
    for row, revision in zip(rows.tolist(), table.rows.revision[rows].tolist(), strict=True):
        latest[table.keys[row]] = max(latest.get(table.keys[row], (0, 0)), (revision, row))
    return latest
