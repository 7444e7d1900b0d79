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
from cryo_daemon.store import recovery
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.records import CONVERSATION, conversation_key, id_of
from cryo_daemon.vault import memory
from cryo_daemon.vault.admin import backup_settings, merged_originals, merged_purges, merged_segments
from cryo_daemon.vault.admin.merge_policy import MergePolicy, StoredSession
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.write.admission import Outcome
from cryo_daemon.vault.write.import_coordinator import run_import
from cryo_daemon.vault.write.import_worker import ImportJob
from cryo_daemon.vault.write.open_vault import open_vault
from cryo_protocol.archive import Problem, Summary, Tally
from cryo_protocol.errors import BadInput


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
    # How many of the unchanged conversations had an original or attachments that this store lacked.
    with_more_originals: int = 0


def merge_store(vault: Vault, folder: Path, task: Task, *, dry_run: bool = False) -> Merged:
    other = _open(vault, folder)
    before = vault.reader(task, delete.WITH_DELETED)
    restores_settings = backup_settings.can_restore(vault, other.settings)
    if dry_run:
        purges = merged_purges.plan(vault.snapshot, other.snapshot)
        policy = MergePolicy(vault.settings, treated_as_absent=set(purges.purged))
    else:
        policy = MergePolicy(vault.settings)
        if restores_settings:  # The settings go first, so that no text is ever here unmasked.
            backup_settings.save(other.settings, vault.disk)
        purges = merged_purges.apply(vault, other.snapshot, task)

    stamps = merged_segments.remembered(vault, folder)
    pending = merged_segments.unmerged(vault.snapshot, other.snapshot, stamps)
    job = ImportJob(
        None,
        str(folder),
        findings.Options(),
        policy,
        dry_run,
        read_findings=partial(_findings, folder, vault.disk, pending.merged_keys),
    )
    size = pending.text_bytes + other.snapshot.originals_bytes
    is_small = size + sum(size for size, _ in legacy_state(folder).values()) <= INLINE_BYTES
    report = run_import(vault, job, task, is_small=is_small)
    unread = []
    if memory.has_memories(other.snapshot) and not dry_run:
        from cryo_daemon.vault.memory.transfer import merge_memories

        unread = merge_memories(vault, other.snapshot, task)
    report.tally.problems += [Problem(str(folder), str(loss)) for loss in (*other.snapshot.losses, *unread)]
    report.tally.unchanged += pending.unchanged
    # A small merge that changes nothing is quick anyway, and writes nothing at all.
    is_worth_noting = vault.snapshot is not before.snapshot or not is_small
    if is_worth_noting and not (dry_run or report.tally.problems):
        merged_segments.remember(vault, folder, other.snapshot)

    outcomes = dict.fromkeys(purges.hidden, Outcome.DELETED)
    outcomes |= {key: outcome for key, outcome in report.outcomes.items() if outcome is not Outcome.REFUSED}
    deleted = {key for key, outcome in outcomes.items() if outcome is Outcome.DELETED}
    catalog = before.snapshot.catalog
    with_more_originals = 0
    if report.tally.unchanged and (dry_run or vault.snapshot is not before.snapshot):
        keys = merged_originals.keys_with_more(before.snapshot, other.snapshot)
        with_more_originals = sum(report.outcomes.get(key) in (None, Outcome.UNCHANGED) for key in keys)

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
        with_more_originals,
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


def _findings(folder: Path, own: Disk, merged_keys: Collection[str]) -> Iterator[findings.Finding]:
    other = open_vault(folder, read_only=True)
    everything = other.reader(audience=delete.WITH_DELETED)
    ids = [id for id in listing.select_ids(everything) if conversation_key(id) not in merged_keys]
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
            yield findings.Found(StoredSession(**fields, head=head, tombstone=tombstone, identities=ordered))
    yield from merged_originals.offered_originals(recovery.load(own), other.snapshot, str(folder))
    for notice in (*other.notices, *other.snapshot.damage_to_originals()):
        yield findings.Failed(str(folder), notice, conversation=False)
