"""One sync: survey the remote, pull, push, upload.

Each machine appends numbered packs under its own id, and lists them in a manifest that only it writes.
Applying a pack is a merge, so machines that have read the same packs hold the same.

- A machine pulls before it pushes, so it sends nothing that it could have known to be purged.
- A pack is deleted only after a *checkpoint* is on the remote: the whole archive of a machine that had
  read it. That one step takes purged text off the remote, replaces damaged packs and forgets machines.
- Nothing that is absent from the remote changes the store. Only a line in a pack does.
- A store that may be a copy takes a new id, so no two stores write the same object.
"""

import contextlib
import threading
import time

from msgspec import Struct

from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.core.per_vault import PerVault
from cryo_daemon.vault.core.sync_settings import sync_settings
from cryo_daemon.vault.core.task import Task, acquire_or_cancel
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.rewrite import erasure, tombstones
from cryo_daemon.vault.sync import forgetting, membership, remotes
from cryo_daemon.vault.sync.link import Link
from cryo_daemon.vault.sync.packs import Key
from cryo_daemon.vault.sync.pull import Pulled, gone_since_read, pull
from cryo_daemon.vault.sync.push import push
from cryo_daemon.vault.sync.state import State, SyncFolder, Trouble
from cryo_daemon.vault.sync.survey import Survey, check_marker, survey
from cryo_daemon.vault.sync.upload import upload
from cryo_protocol.errors import BadInput, Cancelled, CryoError, NotFound, StoreFailure


class Synced(Struct):
    # Conversations that arrived, changed or were purged here, and those that were sent.
    new: int
    changed: int
    purged: int
    sent: int
    downloaded_bytes: int
    uploaded_bytes: int
    wrote_checkpoint: bool
    # What was left undone. The rest went on.
    troubles: list[Trouble]


# The fields of `State` that say what has been read and sent.
_PROGRESS_FIELDS = ("token", "read", "read_ahead", "order", "peers", "ledger", "wanted", "owed", "has_pulled")

_lock_of = PerVault(lambda vault: threading.Lock())


def sync_now(
    vault: Vault,
    task: Task,
    *,
    compact: bool = False,
    forget: str | None = None,
    force: bool = False,
    is_background: bool = False,
) -> Synced:
    """`compact` writes a checkpoint. So does `forget`, which names a machine to take off the remote.

    With `force`, that machine's packs go even if they could not be read.
    """
    folder = SyncFolder(vault.folder)
    with acquire_or_cancel(_lock_of(vault), task):
        connection = folder.connection()
        folder.create()
        if (state := folder.state()) is None:
            state = folder.new_state(sync_notes.machine_name(vault.folder) or membership.host_name())
            folder.save(state)
        if forget in (state.machine, state.manifest.name):
            raise BadInput(f"{forget} is this machine. Run `cryo sync leave` here, and forget it on another.")
        try:
            sync_settings(vault.settings)  # With a mistake in them, not even the remote is asked.
            key = Key(connection.key)
            remote = remotes.open_remote(connection.remote, connection.options, task)
            check_marker(remote, key, connection.remote)
            link = Link(vault, folder, remote, key, state, task, is_background)
            done = _sync(link, compact=compact, forget=forget, force=force)
        except CryoError as failure:
            # What this attempt has changed in memory is dropped.
            if not isinstance(failure, Cancelled | NotFound) and (saved := folder.state()):
                with contextlib.suppress(StoreFailure):
                    _record(folder, saved, [Trouble(str(failure), isinstance(failure, StoreFailure))])
            raise
        _record(folder, link.state, done.troubles)
        return done


def leave(vault: Vault, task: Task) -> str:
    """Stop syncing. Returns the remote, which is left as it is."""
    with acquire_or_cancel(_lock_of(vault), task), vault.rewrites.foreground(task):
        return membership.remove(vault.folder)


def _sync(link: Link, *, compact: bool, forget: str | None, force: bool) -> Synced:
    vault, pulled = link.vault, Pulled()
    found = survey(link.remote, link.key, link.state)
    _take_new_id_if_copied(link, found)
    state = link.state
    if (loss := sync_notes.last_loss(vault.folder)) != state.loss:
        state.read, state.read_ahead, state.loss = {}, {}, loss
    vault.before_read(vault, link.task)
    _finish_purges(vault, link.task)
    retired = forgetting.machine_named(state, found, forget) if forget else None
    has_lost_checkpoint = False
    if retired and retired not in found.manifests:
        has_lost_checkpoint = forgetting.rebuild_manifest(link, found, retired)

    pull(link, found, pulled)
    if (
        pulled.troubles
        and not retired
        and (again := survey(link.remote, link.key, state)).manifests != found.manifests
    ):
        pull(link, found := again, pulled)  # A machine was replacing its packs meanwhile.
    while True:
        if retired:
            forgetting.require_all_read(link, found, retired, pulled, force=force)
        if has_lost_checkpoint:
            forgetting.skip_replaced_by_lost_manifest(link, found, pulled)
        state.is_checkpoint_due |= compact or retired is not None
        _replace_own_gap(state, found, pulled)
        if (pushed := push(link, found)) is not None:
            break
        pull(link, found, pulled)
    uploaded = upload(link, found)
    is_replaced = pushed.wrote_checkpoint and not uploaded.troubles
    if missing := set(gone_since_read(state, found)):  # The listing may be older than a manifest.
        missing &= set(gone_since_read(state, survey(link.remote, link.key, state)))
    troubles = [*pulled.troubles, *sorted(missing, key=str), *pushed.troubles, *uploaded.troubles]
    if is_replaced and retired:
        forgetting.remove_machine(link, retired)
    return Synced(
        pulled.new, pulled.changed, pulled.purged, pushed.conversations, pulled.downloaded_bytes,
        uploaded.uploaded_bytes, is_replaced, list(dict.fromkeys(troubles)),
    )  # fmt: skip


def _replace_own_gap(state: State, found: Survey, pulled: Pulled) -> None:
    """Ask for a checkpoint if this machine has dropped packs for one that is gone."""
    listed = Survey({}, found.manifests | {state.machine: state.manifest}, {})
    if not pulled.lacks_manifests and (gap := listed.replaced_by_unknown(state.manifest)):
        # A checkpoint replaces only what has been read, and after a repair these packs count as unread.
        state.mark_read(state.machine, gap)
        state.is_checkpoint_due |= state.read[state.machine] >= gap[-1]


def _finish_purges(vault: Vault, task: Task) -> None:
    """Otherwise the pull could finish an interrupted purge, which would then count as another machine's."""
    if unfinished := tombstones.unfinished(vault.snapshot):
        delete.purge_keys(vault, unfinished, task)
    erasure.finish_erasing(vault, task)


def _take_new_id_if_copied(link: Link, found: Survey) -> None:
    """A copy has another anchor. A cloned or rolled-back disk finds a manifest that it did not write."""
    old, own = link.state, link.state.manifest
    listed = found.manifests.get(old.machine)
    is_overtaken = listed is not None and listed.generation >= own.generation and listed != own
    if old.anchor == (anchor := link.folder.anchor()) and not is_overtaken:
        return
    taken = {manifest.name for manifest in found.manifests.values()}
    link.state = new = link.folder.new_state(membership.unused_name(membership.host_name(), taken))
    new.is_checkpoint_due, new.loss, new.kept = old.is_checkpoint_due, old.loss, old.kept
    # If both stores of a cloned disk have written, the manifest that won lacks the other's packs.
    new.has_diverged = old.anchor == anchor and listed is not None and not set(own.packs) <= set(listed.packs)
    is_on_remote = (
        listed and old.published == own.generation and (listed == own or listed.generation > own.generation)
    )
    if is_on_remote and not new.has_diverged:
        # All that the old id had sent is on the remote, so nothing need be sent or read again.
        for name in _PROGRESS_FIELDS:
            setattr(new, name, getattr(old, name))
    link.folder.save(new)


def _record(folder: SyncFolder, state: State, troubles: list[Trouble]) -> None:
    state.troubles = troubles
    if troubles:
        state.failed_at = int(time.time())
    else:
        state.synced_at = int(time.time())
    folder.save(state)
