"""Writing what the remote lacks into the outbox. For more than a little, this runs in a worker."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct, structs

from cryo_daemon.store import marks, recovery
from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.originals.records import name_hash
from cryo_daemon.store.records import CONVERSATION
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.sync_settings import SyncSettings
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.sync import outgoing
from cryo_daemon.vault.sync.exclusion import excluded
from cryo_daemon.vault.sync.packs import Key, PackWriter
from cryo_daemon.vault.sync.records import Manifest, Pack, Wanted, Withheld
from cryo_daemon.vault.sync.state import OUTDATED, UNKNOWN, Ledger, Sent, Trouble
from cryo_protocol.errors import Damaged


class PackingJob(Struct):
    outbox: Disk
    key: Key
    manifest: Manifest
    token: int
    order: int
    settings: SyncSettings
    kept: set[int]
    ledger: Ledger
    wanted: set[int]
    with_checkpoint: bool


class Packed(Struct):
    ledger: Ledger
    # The checkpoint's packs come first. Empty if none was asked for, or if it could not be written.
    checkpoint: list[Pack] = []
    changes: list[Pack] = []
    conversations: int = 0
    troubles: list[Trouble] = []


class Listed(NamedTuple):
    """What the tables say of one key."""

    key: str
    hashed: int
    revision: int
    text_bytes: int
    is_excluded: bool

    def differs_from(self, sent: Sent | None) -> bool:
        if sent is None or (sent.revision, sent.text_bytes) != (self.revision, self.text_bytes):
            return True
        return sent.is_withheld and not self.is_excluded


class Host(Protocol):
    def acknowledged(self) -> recovery.Extent: ...
    def progress(self, done: int, total: int) -> None: ...


def listed(snapshot: Snapshot, settings: SyncSettings, kept: set[int]) -> list[Listed]:
    catalog = snapshot.catalog
    convs = np.flatnonzero(catalog.exists)
    keys = catalog.keys(convs)
    columns = catalog.revisions, catalog.text_bytes, excluded(catalog, settings, kept)
    return list(map(Listed, keys, map(name_hash, keys), *(column[convs].tolist() for column in columns)))


def pack_in_worker(host: Host, disk: Disk, job: PackingJob) -> Packed:
    snapshot = recovery.follower(disk, host.acknowledged)()
    return pack(snapshot, listed(snapshot, job.settings, job.kept), job, host.progress)


def pack(
    snapshot: Snapshot, everything: list[Listed], job: PackingJob, progress: Callable[[int, int], None]
) -> Packed:
    return _Packer(snapshot, job, progress).run(everything)


class _Packer:
    def __init__(self, snapshot: Snapshot, job: PackingJob, progress: Callable[[int, int], None]) -> None:
        self._snapshot, self._job, self._progress = snapshot, job, progress
        self._being_purged = set(tombstones.unfinished(snapshot))
        self._wanted = set(job.wanted)
        # The hashes of the keys whose text the checkpoint holds.
        self._in_checkpoint: list[int] = []

    def run(self, everything: list[Listed]) -> Packed:
        job = self._job
        # A key that was purged since the job was made keeps its entry, so that the next push acts on that.
        present = {one.hashed for one in everything}
        done = Packed(
            {at: sent for at, sent in job.ledger.items() if at in present or sent.revision != OUTDATED}
        )
        if job.with_checkpoint:
            try:
                done.checkpoint = self._write_checkpoint(everything)
                # The packs that asked for these will be deleted, perhaps before any machine has answered.
                self._wanted |= {at for at, sent in job.ledger.items() if sent.revision == UNKNOWN} - present
            except Damaged as fault:
                self._wanted = set(job.wanted)
                done.troubles.append(Trouble(f"Old packs are kept, since the store is not whole: {fault}"))
        # The changes are written even beside a checkpoint, so that a reader who is up to date can skip that.
        writer = self._writer(job.manifest.latest + len(done.checkpoint) + 1, job.order)
        for one in self._in_order(
            [one for one in everything if one.differs_from(job.ledger.get(one.hashed))]
        ):
            try:
                self._write_changes(writer, one, done)
            except Damaged as fault:
                done.troubles.append(Trouble(f"Not sent: {fault}. Run `cryo repair`."))
        writer.write([Wanted(sorted(self._wanted))] if self._wanted else [])
        writer.flush()
        done.changes = writer.packs
        for hashed in filter(done.ledger.__contains__, self._in_checkpoint if done.checkpoint else ()):
            pack = max(done.ledger[hashed].pack, done.checkpoint[-1].last)
            done.ledger[hashed] = structs.replace(done.ledger[hashed], pack=pack)
        return done

    def _write_checkpoint(self, everything: list[Listed]) -> list[Pack]:
        """It must leave out nothing that the remote has, because older packs will be deleted."""
        if losses := [*map(str, self._snapshot.losses), *self._snapshot.damage_to_originals()]:
            raise Damaged(f"{losses[0]}. Run `cryo repair`.")
        writer = self._writer(self._job.manifest.latest + 1, 0)
        for one in self._in_order(everything):
            stored = self._stored(one)
            if stored.head.erasing:
                raise Damaged("a message is being purged.")
            if not one.is_excluded or (stored.head.machine and self._is_in_step(one, stored)):
                writer.write(outgoing.lines_of(self._snapshot, stored, None, self._job.manifest.name))
                self._in_checkpoint.append(one.hashed)
            elif self._is_shared(one, stored):  # Another machine may be willing to keep it on the remote.
                writer.write(_withheld(stored))
                self._wanted.add(one.hashed)
        writer.flush(even_if_empty=not writer.packs)
        return writer.packs

    def _write_changes(self, writer: PackWriter, one: Listed, done: Packed) -> None:
        stored, sent = self._stored(one), self._job.ledger.get(one.hashed)
        pack = sent.pack if sent else 0
        if stored.head.erasing:  # It is sent once its purged messages are gone.
            return
        if self._is_in_step(one, stored):
            done.ledger[one.hashed] = outgoing.sent_now(self._snapshot, stored, one.text_bytes, pack)
        elif one.is_excluded:
            is_shared = self._is_shared(one, stored)
            writer.write(_withheld(stored) if is_shared else ())
            entry = Sent(one.revision, one.text_bytes, pack=pack, is_withheld=True, is_shared=is_shared)
            done.ledger[one.hashed] = entry
        else:
            since = sent if sent and 0 < sent.revision < one.revision and not sent.is_withheld else None
            try:
                writer.write(outgoing.lines_of(self._snapshot, stored, since, self._job.manifest.name))
            except Damaged:  # The lines before the damage are sent, so a purge must find them in the ledger.
                done.ledger[one.hashed] = structs.replace(since or Sent(OUTDATED), pack=writer.number)
                raise
            done.ledger[one.hashed] = outgoing.sent_now(self._snapshot, stored, one.text_bytes, writer.number)
            done.conversations += one.key.startswith(CONVERSATION)

    def _is_in_step(self, one: Listed, stored: StoredConversation) -> bool:
        """Whether the remote has all of it."""
        if (sent := self._job.ledger.get(one.hashed)) and (sent.revision == OUTDATED or sent.is_withheld):
            return False
        return not one.differs_from(sent) or stored.head.received == (self._job.token, one.revision)

    def _is_shared(self, one: Listed, stored: StoredConversation) -> bool:
        """Whether the remote has had any of it."""
        sent, received = self._job.ledger.get(one.hashed), stored.head.received
        return bool((sent and sent.is_shared) or (received and received[0] == self._job.token))

    def _stored(self, one: Listed) -> StoredConversation:
        stored = self._snapshot.conversation(one.key)
        assert stored
        return stored

    def _writer(self, number: int, order: int) -> PackWriter:
        return PackWriter(self._job.outbox, self._job.key, self._job.manifest.machine, number, order)

    def _in_order(self, chosen: list[Listed]) -> Iterator[Listed]:
        """Tombstones and memories first; then conversations, so that each block of originals is read once."""
        by_key = {one.key: one for one in chosen if one.key not in self._being_purged}
        others = [key for key in by_key if not key.startswith(CONVERSATION)]
        keys = dict.fromkeys([*others, *self._snapshot.originals.in_stored_order(by_key), *by_key])
        for done, key in enumerate(keys):
            if done % 100 == 0:
                self._progress(done, len(keys))
            yield by_key[key]


def _withheld(stored: StoredConversation) -> list[Withheld]:
    head = stored.head
    removals = tuple(mark for mark in head.marks if mark.kind in marks.OF_MESSAGES)
    is_marked = stored.key.startswith(CONVERSATION) and (head.deleted or head.private or removals)
    return [Withheld(stored.key, head.deleted, head.private, removals)] if is_marked else []
