"""Taking in another store, so that two converge whichever merges first.

Each part of a conversation merges by a rule that does not depend on order: messages by union, the
thread and title by the greatest copy, and each mark and each purge by the later time. The other
store is only read, and may be live.
"""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from cryo_daemon.ingest import findings
from cryo_daemon.ingest.legacy.files import legacy_state
from cryo_daemon.store import identity
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.draft import Draft
from cryo_daemon.store.records import CONVERSATION, PURGED, Head
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.tree import Copy
from cryo_daemon.vault import memories
from cryo_daemon.vault.indexes import INLINE_BYTES
from cryo_daemon.vault.keeping import deleting, graves
from cryo_daemon.vault.reading import listing
from cryo_daemon.vault.task import Task
from cryo_daemon.vault.vault import Vault
from cryo_daemon.vault.writing.bulk import Order
from cryo_daemon.vault.writing.intake import Arrival, Intake, Outcome
from cryo_daemon.vault.writing.publisher import carry_out
from cryo_protocol.archive import Problem, Tally
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session


class Merged(Struct):
    tally: Tally
    deleted: int
    purged: int


def merge(vault: Vault, folder: Path, task: Task) -> Merged:
    if os.path.realpath(folder) == os.path.realpath(vault.folder):
        raise BadInput(f"{folder} is the store itself.")
    if not folder.is_dir():
        cause = (
            "is a file. For an export or a transcript, use `cryo add`"
            if folder.exists()
            else "does not exist"
        )
        raise BadInput(f"{folder} {cause}.")
    other = Vault.open_read_only(folder)
    if not (other.snapshot.manifest.logs or other.snapshot.segments or legacy_state(folder)):
        raise BadInput(f"{folder} is not a store or a backup. For an export or a transcript, use `cryo add`.")
    hidden_before = _deleted_keys(vault.reader(task).snapshot)
    purged = _merge_graves(vault, other.snapshot, task)

    order = Order(
        None, str(folder), findings.Options(), _Merging(vault.settings), reads=partial(_findings, folder)
    )
    size = sum(segment.text_bytes for segment in other.snapshot.segments)
    is_small = size + sum(size for size, _ in legacy_state(folder).values()) <= INLINE_BYTES
    report = carry_out(vault, order, task, is_small=is_small)
    unread = _merge_other_spaces(vault, other.snapshot, task)
    report.tally.problems += [Problem(str(folder), str(loss)) for loss in (*other.snapshot.losses, *unread)]
    return Merged(report.tally, len(_deleted_keys(vault.snapshot) - hidden_before), purged)


def _merge_other_spaces(vault: Vault, other: Snapshot, task: Task) -> list[str]:
    """Whatever is stored beside conversations and graves. Returns what of it could not be read."""
    if not memories.are_in(other):
        return []
    from cryo_daemon.vault.memories import transfer

    return transfer.merge(vault, other, task)


class _Visitor(Session):
    head: Head | None = None
    grave: Head | None = None
    # Of its messages, as its own store has them.
    identities: tuple[bytes, ...] = ()


class _Merging(Intake):
    """A stored conversation has been through its own store's intake, so it is taken as it is."""

    def prepare(self, session: Session, *, extends: bool = False) -> Arrival:
        assert isinstance(session, _Visitor)
        copy, known = Copy.of(session), session.identities
        # Twins, and what follows a lost message, would be taken for new ones at every merge.
        for entry, parent, own in zip(copy.entries, copy.parents, known, strict=True):
            if identity.identity(entry, identity.ROOT if parent is None else known[parent]) != own:
                entry.identity = own
        return Arrival(CONVERSATION + session.id, copy)

    def store(self, draft: Draft, arrival: Arrival) -> Outcome:
        visitor = arrival.copy.session
        assert isinstance(visitor, _Visitor) and visitor.head is not None and visitor.grave is not None
        theirs = visitor.head
        if not graves.admits(draft, arrival.key, theirs, visitor.grave):
            return Outcome.DELETED
        tree = draft.tree(arrival.key)
        is_new = not tree.exists
        changed = draft.add(tree.absorb(arrival.copy, untrusted=theirs.untrusted, spoken_at=theirs.spoken_at))
        if is_new:
            draft.add(tree.amend(arrived=theirs.arrived, changed_at=theirs.changed_at))
        marks = {
            mark: _later(getattr(tree.head, mark), getattr(theirs, mark)) for mark in ("deleted", "private")
        }
        changed |= draft.add(tree.amend(**marks))
        if tree.head.deleted > 0:
            return Outcome.DELETED
        return Outcome.NEW if is_new else Outcome.GROWN if changed else Outcome.UNCHANGED


def _later(one: int, other: int) -> int:
    return max(one, other, key=lambda mark: (abs(mark), mark))


def _merge_graves(vault: Vault, other: Snapshot, task: Task) -> int:
    """Take in their graves, and purge what lies under them here. Returns how many that was."""
    theirs = {}
    for key in other.catalog.keys(np.flatnonzero(other.catalog.where(lambda labels: labels.space == PURGED))):
        if stored := other.conversation(key, ignore):
            theirs[key] = graves.purged_at(stored.head)
    if theirs:
        catalog = vault.snapshot.catalog
        ours = catalog.keys(np.flatnonzero(catalog.where(lambda labels: labels.space != PURGED)))
        under = {hashed: key for key in ours if (hashed := identity.purged_key(key)) in theirs}
        vault.commit(lambda draft: graves.take_in(draft, theirs, under))
    if doomed := graves.unfinished(vault.snapshot):
        deleting.purge_keys(vault, doomed, task)
    return len(doomed)


def _deleted_keys(snapshot: Snapshot) -> set[str]:
    deleted = snapshot.catalog.where(lambda labels: labels.space == CONVERSATION and labels.deleted)
    return set(snapshot.catalog.keys(np.flatnonzero(deleted)))


def _findings(folder: Path) -> Iterator[findings.Finding]:
    other = Vault.open_read_only(folder)
    everything = other.reader(audience=deleting.WITH_DELETED)
    ids = listing.select(everything)
    for done, id in enumerate(ids):
        if done % 200 == 0:
            yield findings.Progress(done, len(ids))
        reader = other.reader(audience=deleting.WITH_DELETED)
        session, stored = reader.session(id), reader.conversation(id)
        head, known = stored.head, stored.identities()
        if met := [damage for damage in reader.damage if damage not in map(str, reader.snapshot.losses)]:
            # With a message missing, those after it could not be told from new ones.
            yield findings.Failed(f"{folder}, session {id}", met[0])
        else:
            grave = graves.head_of(reader.snapshot, stored.key)
            identities = tuple(known[message.number or 0] for message in session.messages)
            yield findings.Found(
                _Visitor(**structs.asdict(session), head=head, grave=grave, identities=identities)
            )
    for notice in other.notices:
        yield findings.Failed(str(folder), notice, conversation=False)
