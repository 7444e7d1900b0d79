"""The operations of agent memory. This module stays light: a store without memories loads no other."""

import weakref
from typing import TYPE_CHECKING

from cryo_daemon.store.records import AUDIT, MEMORY
from cryo_daemon.store.snapshot import Snapshot

if TYPE_CHECKING:
    from cryo_daemon.vault.memories.bank import Bank

SPACES = (MEMORY, AUDIT)
# Of the vaults whose memory has been used.
BANKS: "weakref.WeakKeyDictionary[object, Bank]" = weakref.WeakKeyDictionary()


def are_in(snapshot: Snapshot) -> bool:
    return any(key.startswith(SPACES) for key in snapshot.tail.by_key) or any(
        labels.space in SPACES for segment in snapshot.segments for labels in segment.table.labels
    )
