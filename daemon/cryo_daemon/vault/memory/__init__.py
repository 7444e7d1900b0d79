"""The operations of agent memory. This module stays light: a store without memories loads no other."""

from typing import TYPE_CHECKING

from cryo_daemon.store.records import AUDIT, MEMORY
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.per_vault import PerVault

if TYPE_CHECKING:
    from cryo_daemon.vault.core.vault import Vault
    from cryo_daemon.vault.memory.repository import MemoryRepository

SPACES = (MEMORY, AUDIT)


def has_memories(snapshot: Snapshot) -> bool:
    return any(key.startswith(SPACES) for key in snapshot.memtable.by_key) or any(
        labels.space in SPACES for segment in snapshot.segments for labels in segment.table.labels
    )


@PerVault
def repository_of(vault: "Vault") -> "MemoryRepository":
    from cryo_daemon.vault.memory.repository import MemoryRepository

    return MemoryRepository(vault)
