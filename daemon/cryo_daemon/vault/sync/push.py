"""Deciding what to send, and committing it locally. `upload.py` then brings the remote up to the manifest."""

from msgspec import Struct, structs

from cryo_daemon.store import identity
from cryo_daemon.store.recovery import Extent, extent_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.sync_settings import SyncSettings, sync_settings
from cryo_daemon.vault.core.workers import in_worker
from cryo_daemon.vault.sync import packing
from cryo_daemon.vault.sync.link import Link
from cryo_daemon.vault.sync.packing import Listed, Packed, PackingJob
from cryo_daemon.vault.sync.records import Checkpoint
from cryo_daemon.vault.sync.state import OUTDATED, UNKNOWN, Ledger, Sent, Trouble
from cryo_daemon.vault.sync.survey import Survey
from cryo_daemon.vault.sync.upload import revise

_MAX_INLINE_KEYS = 200


class Pushed(Struct):
    conversations: int = 0
    wrote_checkpoint: bool = False
    troubles: list[Trouble] = []


def signature(snapshot: Snapshot, settings: SyncSettings) -> bytes:
    """It changes with every write, and costs the same however much the store holds."""
    stamps = [one.origin.stamp for one in snapshot.segments]
    return identity.digest(
        stamps, snapshot.manifest.originals, snapshot.memtable.logs, snapshot.log_bytes, settings
    )


def push(link: Link, found: Survey) -> Pushed | None:
    """Returns None, and sends nothing, if the remote must first give back what the store has lost."""
    vault, state = link.vault, link.state
    settings, rewrites = sync_settings(vault.settings), sync_notes.rewrites(vault.folder)
    if rewrites:
        with vault.rewrites.foreground(link.task):  # One that is noted may still be running.
            rewrites = sync_notes.rewrites(vault.folder)
    snapshot = vault.snapshot
    is_asked = rewrites or state.wanted or state.owed or state.is_checkpoint_due
    if not is_asked and state.pushed == signature(snapshot, settings):
        return Pushed()

    ledger, everything = link.folder.ledger(state), packing.listed(snapshot, settings, state.kept)
    if lost := _lost(link, ledger, everything):
        state.read, state.read_ahead = {}, {}
        link.folder.save(state, {hashed: sent for hashed, sent in ledger.items() if hashed not in lost})
        return None
    if state.has_diverged:  # Nothing counts as received any longer, so all is sent.
        state.token, state.has_diverged = state.token ^ 1, False
    state.is_checkpoint_due |= _is_in_old_packs(link, ledger, rewrites, found)
    present = {one.hashed for one in everything}
    for hashed in {*rewrites, *state.owed}:
        sent = ledger.get(hashed, Sent(UNKNOWN, is_shared=hashed in state.owed))
        # A request that this store cannot answer stays in the ledger, for a checkpoint to pass on.
        is_outdated = hashed in present or hashed in rewrites
        ledger[hashed] = structs.replace(sent, revision=OUTDATED) if is_outdated else sent
    job = PackingJob(
        link.folder.outbox, link.key, state.manifest, state.token, state.order + 1,
        settings, state.kept, ledger, state.wanted, state.is_checkpoint_due,
    )  # fmt: skip
    packed = _pack(link, snapshot, everything, job)

    if new := [*packed.checkpoint, *packed.changes]:
        checkpoint = state.manifest.checkpoint
        if packed.checkpoint:
            checkpoint = Checkpoint(new[0].first, packed.checkpoint[-1].last, dict(state.read))
            state.is_checkpoint_due = False
        state.order = job.order
        state.mark_read(state.machine, [pack.last for pack in new])
        revise(state, packs=(*state.manifest.packs, *new), latest=new[-1].last, checkpoint=checkpoint)
    state.pushed = b"" if packed.troubles else signature(snapshot, settings)
    state.wanted, state.owed, state.has_pulled = set(), set(), False
    link.folder.save(state, packed.ledger)
    if rewrites:
        with vault.rewrites.foreground(link.task):
            sync_notes.clear_rewrites(vault.folder, rewrites)
    return Pushed(packed.conversations, bool(packed.checkpoint), packed.troubles)


def _lost(link: Link, ledger: Ledger, everything: list[Listed]) -> set[int]:
    """The keys that are older in the store than in the ledger, as when older files have been put back.

    A checkpoint of such a store would delete the only copy. A purge is noted before its key goes.
    """
    revisions = {one.hashed: one.revision for one in everything}
    older = {hashed for hashed, sent in ledger.items() if revisions.get(hashed, 0) < sent.revision}
    return older.difference(sync_notes.rewrites(link.vault.folder))


def _is_in_old_packs(link: Link, ledger: Ledger, rewrites: sync_notes.Rewrites, found: Survey) -> bool:
    """Whether it falls to this machine to take purged or redacted text off the remote.

    The machine that decided replaces every pack that it has read. Another need only act if it has
    sent some of the conversation since.
    """
    replaced = found.replaced.get(link.state.machine, 0)
    for hashed, (_, is_own) in rewrites.items():
        if (sent := ledger.get(hashed)) is None:
            # It may have come with a pull. A ledger that is empty may also have been lost.
            if is_own and (link.state.has_pulled or (not ledger and any(link.state.read.values()))):
                return True
        elif sent.is_shared if is_own else sent.pack > replaced:
            return True
    return False


def _pack(link: Link, snapshot: Snapshot, everything: list[Listed], job: PackingJob) -> Packed:
    host = _Host(link)
    chosen = [
        one for one in everything if job.with_checkpoint or one.differs_from(job.ledger.get(one.hashed))
    ]
    sent = [job.ledger.get(one.hashed) for one in chosen if not job.with_checkpoint]
    known = sum(one.text_bytes for one in sent if one and one.revision != OUTDATED)
    if len(chosen) <= _MAX_INLINE_KEYS and sum(one.text_bytes for one in chosen) - known <= INLINE_BYTES:
        return packing.pack(snapshot, everything, job, host.progress)
    disk, background = link.vault.disk, link.is_background
    return in_worker(packing.pack_in_worker, disk, job, host=host, task=link.task, background=background)


class _Host:
    def __init__(self, link: Link) -> None:
        self._link = link

    def acknowledged(self) -> Extent:
        return extent_of(self._link.vault.snapshot)

    def progress(self, done: int, total: int) -> None:
        self._link.task.check()
        self._link.task.progress("Packing", done, total)
