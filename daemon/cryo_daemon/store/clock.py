"""The clock that orders the user's decisions: marks, deletions and purges.

It is a hybrid logical clock in microseconds. It follows the wall clock, but never runs behind a decision that
the store has seen, its own or a merged one. So a decision always outranks those that were known when it was
made, however wrong any machine's wall clock is. Two stores may read the same time, so a mark also names
its machine.

The clock has no state of its own. Each table records the latest time in its heads.
"""

import secrets

from cryo_daemon.store import sidecars
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.records import HeadRecord
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.tree import now

_MACHINE_NOTE = "machine.note"


def next_time(snapshot: Snapshot, *heads: HeadRecord) -> int:
    """`heads` are those about to change. Tables of format 1 record no time, so they are looked at too."""
    logged = (deltas[-1].head for deltas in snapshot.memtable.by_key.values())
    seen = [head.decided_at() for head in (*heads, *logged)]
    seen += [segment.table.decided_at for segment in snapshot.segments]
    return max(now(), max(seen, default=0) + 1)


def machine_id(disk: Disk) -> bytes:
    """Random, and made on first use. It only breaks ties, so losing or copying it does no harm."""
    if (known := sidecars.read(disk, _MACHINE_NOTE, bytes)) is None:
        sidecars.write(disk, _MACHINE_NOTE, known := secrets.token_bytes(8))
    return known
