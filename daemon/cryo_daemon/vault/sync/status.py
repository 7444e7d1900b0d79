"""The status of sync, from what the last run recorded. It needs neither the remote nor a daemon."""

from msgspec import Struct

from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.records import CONVERSATION
from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.core.sync_settings import SyncSettings, sync_settings
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.sync import packing
from cryo_daemon.vault.sync.exclusion import excluded
from cryo_daemon.vault.sync.push import signature
from cryo_daemon.vault.sync.state import State, SyncFolder, Trouble


class MachineStatus(Struct):
    id: str
    name: str
    is_this: bool
    # By its own clock. A machine that has nothing to send shows itself every six hours.
    seen_at: int | None
    # How many of its packs this store has yet to take in, or for this machine, to upload.
    waiting_packs: int


class SyncStatus(Struct):
    remote: str
    automatic: bool
    machines: list[MachineStatus] = []
    # Conversations with changes that wait to be sent, and those that the settings keep here.
    unsent: int = 0
    excluded: int = 0
    # When a sync last ended without trouble, and when one last ended with some.
    synced_at: int | None = None
    failed_at: int | None = None
    # Those of the latest sync.
    troubles: list[Trouble] = []


def sync_status(vault: Vault) -> SyncStatus | None:
    """None if sync is not set up."""
    if not sync_notes.is_set_up(vault.folder):
        return None
    folder, settings = SyncFolder(vault.folder), sync_settings(vault.settings)
    status = SyncStatus(folder.connection().remote, settings.automatic)
    if (state := folder.state()) is None:
        return status
    own, outbox = state.manifest, set(folder.outbox.names())
    waiting = sum(pack.file_name in outbox for pack in own.packs)
    status.machines.append(MachineStatus(own.machine, own.name, True, state.synced_at, waiting))
    for machine, peer in sorted(state.peers.items(), key=lambda pair: pair[1].name):
        unread = peer.latest - state.read.get(machine, 0) - len(state.read_ahead.get(machine, ()))
        status.machines.append(MachineStatus(machine, peer.name, False, peer.written_at, max(0, unread)))
    catalog = vault.snapshot.catalog
    conversations = catalog.where(lambda labels: labels.space == CONVERSATION)
    status.excluded = int((excluded(catalog, settings, state.kept) & conversations).sum())
    status.unsent = _count_unsent(vault, folder, state, settings)
    status.synced_at, status.failed_at, status.troubles = state.synced_at, state.failed_at, state.troubles
    return status


def _count_unsent(vault: Vault, folder: SyncFolder, state: State, settings: SyncSettings) -> int:
    snapshot = vault.snapshot
    if state.pushed == signature(snapshot, settings):
        return 0
    ledger = folder.ledger(state)
    changed = [
        one
        for one in packing.listed(snapshot, settings, state.kept)
        if one.key.startswith(CONVERSATION)
        and not one.is_excluded
        and one.differs_from(ledger.get(one.hashed))
    ]
    if not state.has_pulled:
        return len(changed)
    stored = filter(None, (snapshot.conversation(one.key, ignore) for one in changed))
    return sum(one.head.received != (state.token, one.revision) for one in stored)
