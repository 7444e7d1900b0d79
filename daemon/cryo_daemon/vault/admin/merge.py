"""Taking in another store, so that two converge whichever merges first.

Each part of a conversation merges by a rule that does not depend on order: messages by union, less those
that either store purged; the thread and title from the latest copy; and each mark by its time.
The other store is only read, and may be live.
"""

import os
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct, structs

from cryo_daemon.ingest import findings
from cryo_daemon.ingest.legacy.files import legacy_state
from cryo_daemon.store import identity, marks, recovery
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.records import CONVERSATION, HeadRecord, conversation_key, id_of, later_mark
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Copy, Tree
from cryo_daemon.vault import memory
from cryo_daemon.vault.admin import backup_settings, merged_originals, merged_purges
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.rewrite.redaction_patches import is_redaction
from cryo_daemon.vault.rewrite.tombstones import PurgedContent
from cryo_daemon.vault.write.admission import AdmissionPolicy, Outcome, PreparedSession
from cryo_daemon.vault.write.import_coordinator import run_import
from cryo_daemon.vault.write.import_worker import ImportJob
from cryo_daemon.vault.write.labels import shorten_labels
from cryo_daemon.vault.write.open_vault import open_vault
from cryo_protocol.archive import Problem, Summary, Tally
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session


class Merged(Struct):
    tally: Tally
    deleted: int
    purged: int
    # The conversations here that the other store's purges remove whole, as they were before the merge.
    removed: list[Summary]
    # Those that it purged without having had all of their text. The rest of each is kept, as deleted.
    hidden: list[Summary]
    # Those that release 0.3.1 purged there. It did not record what they held, so they are only deleted here.
    unerased: list[Summary]
    # Whether this store was empty, as it is for a restore.
    was_new: bool
    # The other store's settings, or the copy in a backup.
    settings_file: Path | None
    # Whether the other store's privacy settings became this one's.
    restored_settings: bool = False
    # The other store's privacy settings that this one lacks.
    missing_settings: list[str] = []


def merge_store(vault: Vault, folder: Path, task: Task, *, dry_run: bool = False) -> Merged:
    other = _open(vault, folder)
    before = vault.reader(task, delete.WITH_DELETED)
    restores_settings = backup_settings.can_restore(vault, other.settings)
    if dry_run:
        purges = merged_purges.plan(vault.snapshot, other.snapshot)
        policy = _MergePolicy(vault.settings, treated_as_absent=set(purges.purged))
    else:
        policy = _MergePolicy(vault.settings)
        if restores_settings:  # The settings go first, so that no text is ever here unmasked.
            backup_settings.save(other.settings, vault.disk)
        purges = merged_purges.apply(vault, other.snapshot, task)

    job = ImportJob(
        None,
        str(folder),
        findings.Options(),
        policy,
        dry_run,
        read_findings=partial(_findings, folder, vault.disk),
    )
    size = sum(segment.text_bytes for segment in other.snapshot.segments) + other.snapshot.originals_bytes
    is_small = size + sum(size for size, _ in legacy_state(folder).values()) <= INLINE_BYTES
    report = run_import(vault, job, task, is_small=is_small)
    unread = []
    if memory.has_memories(other.snapshot) and not dry_run:
        from cryo_daemon.vault.memory.transfer import merge_memories

        unread = merge_memories(vault, other.snapshot, task)
    report.tally.problems += [Problem(str(folder), str(loss)) for loss in (*other.snapshot.losses, *unread)]

    outcomes = dict.fromkeys(purges.hidden, Outcome.DELETED)
    outcomes |= {key: outcome for key, outcome in report.outcomes.items() if outcome is not Outcome.REFUSED}
    deleted = {key for key, outcome in outcomes.items() if outcome is Outcome.DELETED}
    catalog = before.snapshot.catalog

    def summaries(keys: Collection[str]) -> list[Summary]:
        ids = [id_of(key) for key in keys if key.startswith(CONVERSATION) and before.snapshot.revision(key)]
        return [before.summarise(before.conv(id)) for id in ids]

    return Merged(
        report.tally,
        len(deleted.difference(catalog.keys(catalog.where(lambda labels: labels.deleted)))),
        len(purges.purged),
        summaries(purges.purged),
        summaries(deleted.intersection(purges.partly_erased)),
        summaries(deleted.intersection(purges.hidden).difference(purges.partly_erased)),
        not catalog.size,
        next((file.path for file in (other.settings, other.settings.backed_up) if file.path.exists()), None),
        restores_settings,
        [] if restores_settings else backup_settings.missing_from(vault.settings, other.settings),
    )


def _open(vault: Vault, folder: Path) -> Vault:
    if os.path.realpath(folder) == os.path.realpath(vault.folder):
        raise BadInput(f"{folder} is the store itself.")
    if not folder.exists():
        raise BadInput(f"{folder} does not exist.")
    if not folder.is_dir():
        raise BadInput(f"{folder} is a file. For an export or a transcript, use `cryo add`.")
    other = open_vault(folder, read_only=True)
    if not (other.snapshot.manifest.logs or other.snapshot.segments or legacy_state(folder)):
        raise BadInput(f"{folder} is not a store or a backup. For an export or a transcript, use `cryo add`.")
    return other


class _StoredSession(Session):
    """A conversation with what its own store knows of it."""

    head: HeadRecord | None = None
    tombstone: HeadRecord | None = None
    identities: tuple[bytes, ...] = ()


class _MergePolicy(AdmissionPolicy):
    """A stored conversation was validated and redacted by its own store, so it is taken as it is."""

    def __init__(self, settings: Settings, treated_as_absent: Collection[str] = ()) -> None:
        """A dry run names the conversations that a real one would have purged by now."""
        super().__init__(settings)
        self._absent = treated_as_absent

    def prepare(self, session: Session, *, extends: bool = False) -> PreparedSession:
        assert isinstance(session, _StoredSession)
        copy, known = Copy.of(session), session.identities
        # Identical siblings, and messages after a lost one, would otherwise count as new at every merge.
        for entry, parent, own in zip(copy.entries, copy.parents, known, strict=True):
            if identity.identity(entry, identity.ROOT if parent is None else known[parent]) != own:
                entry.identity = own
        shorten_labels(copy)  # An earlier release stored labels of any length.
        return PreparedSession(conversation_key(session.id), copy)

    def takes_original(self, transaction: Transaction, key: str) -> bool:
        return key not in self._absent

    def store(self, transaction: Transaction, prepared: PreparedSession) -> Outcome:
        session = prepared.copy.session
        assert isinstance(session, _StoredSession) and session.head and session.tombstone
        if tombstones.is_unfinished(session.head, session.tombstone):
            return Outcome.REFUSED
        if prepared.key in self._absent:
            return Outcome.DELETED if session.head.deleted > 0 else Outcome.NEW
        copy, theirs = prepared.copy, session.head
        if tombstone := transaction.existing(identity.purged_key(prepared.key)):
            purges = tombstones.applying_to(theirs, tombstones.unknown_to(session.tombstone, tombstone.head))
            purged = PurgedContent(prepared.key, purges)
            if purges:
                copy = purged.removed_from(copy)
                theirs = structs.replace(
                    theirs, deleted=purges[-1].at, marks=purged.remaining_marks(theirs.marks)
                )
            is_all_purged = purges and not copy.entries and purged.covers_texts(theirs)
            if is_all_purged or _may_be_purged_text(theirs, tombstone.head):
                return Outcome.REFUSED
            if (purged_at := tombstone.head.deleted) > 0:
                transaction.add(tombstone.amend(deleted=-purged_at, purged=purged_at))
        tree = transaction.tree(prepared.key)
        is_new = not tree.exists
        # The marks go first, so that a title that either store has purged takes no part in choosing a copy.
        changed = not is_new and self._merge_marks(transaction, tree, theirs.marks, prepared)
        changed |= transaction.add(tree.merge(copy, untrusted=theirs.untrusted, stored_as=theirs))
        if is_new:
            own = {name: getattr(theirs, name) for name in ("arrived", "changed_at", "marks", "erasing")}
            transaction.add(tree.amend(**own))
        deleted = later_mark(tree.head.deleted, theirs.deleted)
        private = later_mark(tree.head.private, theirs.private)
        changed |= transaction.add(tree.amend(deleted=deleted, private=private))
        if tree.head.deleted > 0:
            return Outcome.DELETED
        return Outcome.NEW if is_new else Outcome.GROWN if changed else Outcome.UNCHANGED

    def _merge_marks(
        self, transaction: Transaction, tree: Tree, theirs: marks.Marks, prepared: PreparedSession
    ) -> bool:
        if not theirs:
            return False
        session = prepared.copy.session
        assert isinstance(session, _StoredSession)
        # Another importer version may have given a message another identity here.
        aliases = dict(zip(session.identities, prepared.copy.identities(), strict=False))
        offered = [structs.replace(mark, subject=aliases.get(mark.subject, mark.subject)) for mark in theirs]
        # If the other store has redacted a mark, earlier heads here must lose the secret too.
        texts = {structs.replace(mark, value=None): mark.value for mark in tree.head.marks}
        for mark in theirs:
            own = texts.get(structs.replace(mark, value=None))
            if own and mark.value and is_redaction(mark.value, own):
                self.patches.replace_text(tree.key, own, mark.value)
        return transaction.add(tree.mark(offered))


def _may_be_purged_text(head: HeadRecord, tombstone: HeadRecord) -> bool:
    """A purge without fingerprints hides a whole copy elsewhere. That copy must not come back here."""
    return 0 < tombstone.deleted == head.deleted and tombstones.purges_of(tombstone)[-1].fingerprints is None


def _findings(folder: Path, own: Disk) -> Iterator[findings.Finding]:
    other = open_vault(folder, read_only=True)
    everything = other.reader(audience=delete.WITH_DELETED)
    ids = listing.select_ids(everything)
    for done, id in enumerate(ids):
        if done % 200 == 0:
            yield findings.Progress(done, len(ids))
        reader = other.reader(audience=delete.WITH_DELETED)
        session, stored = reader.session(id), reader.conversation(id)
        head, known = stored.head, stored.identities()
        if met := [damage for damage in reader.damage if damage not in map(str, reader.snapshot.losses)]:
            # With a message missing, those after it could not be told from new ones.
            yield findings.Failed(f"{folder}, session {id}", met[0])
        else:
            tombstone = tombstones.head_of(reader.snapshot, stored.key)
            ordered = tuple(known[message.number or 0] for message in session.messages)
            fields = structs.asdict(structs.replace(session, title=head.title, marks=None))
            yield findings.Found(_StoredSession(**fields, head=head, tombstone=tombstone, identities=ordered))
    yield from merged_originals.offered_originals(recovery.load(own), other.snapshot, str(folder))
    for notice in (*other.notices, *other.snapshot.damage_to_originals()):
        yield findings.Failed(str(folder), notice, conversation=False)
