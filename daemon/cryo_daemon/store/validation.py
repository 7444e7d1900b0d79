"""Checks that a table or a delta which passed its checksum is also consistent.

Accidental damage never gets this far. A bug or a hand-made file may, and `cryo merge` reads other people's
stores. Only what none of our writers can produce is refused.
"""

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import HEAD, ROLE_BITS
from cryo_daemon.store.records import MAX_ENTRIES, Delta
from cryo_daemon.store.table import Table
from cryo_protocol.sessions import ROLES


def is_coherent(table: Table, block_starts: Array, block_offsets: Array) -> bool:
    rows, count = table.rows, len(table.keys)
    return bool(
        all(len(column) == count for column in (*rows, table.titles))
        and table.starts[-1] == len(table.flags)
        and len(block_starts) == len(block_offsets) + 1
        and block_starts[-1] == count
        and (np.diff(block_starts) > 0).all()
        and _within(rows.label, 0, len(table.labels) - 1)
        and _within(rows.first, 1, MAX_ENTRIES)
        and _within(rows.entries, 0, MAX_ENTRIES)
        and (rows.revision > 0).all()
        and np.array_equal(np.flatnonzero(table.flags == HEAD), table.starts[:-1])
        and np.count_nonzero(table.flags & ROLE_BITS >= len(ROLES)) == count
        and all(0 < end <= MAX_ENTRIES for runs in table.threads.values() for run in runs for end in run)
        and all(0 <= row < count for row in (*table.corrections, *table.marks))
        and all((runs[:, 2] & ROLE_BITS < len(ROLES)).all() for runs in table.corrections.values())
    )


def is_described_by(delta: Delta, table: Table, row: int) -> bool:
    rows = table.rows
    described = table.keys[row], rows.first.item(row), rows.entries.item(row), rows.revision.item(row)
    return (delta.key, delta.first, len(delta.entries), delta.head.revision) == described


def _within(column: Array, lowest: int, highest: int) -> bool:
    return not len(column) or bool(lowest <= column.min() and column.max() <= highest)
