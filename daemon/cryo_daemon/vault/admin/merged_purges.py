"""Applying another store's purges here: erase what that store had, and only hide the rest.

A conversation that holds nothing else is purged whole. Otherwise it is marked as deleted and rewritten
without the purged messages. Those leave gaps in its numbers, as damage does, so that adding them again
by hand brings them back. The purge is recorded last, so the next merge finishes an interrupted one.
"""

from collections.abc import Mapping
from functools import partial

from msgspec import Struct, structs

from cryo_daemon.store import identity
from cryo_daemon.store.conversation import StoredConversation, ask_for_repair, ignore
from cryo_daemon.store.originals.records import Chunk
from cryo_daemon.store.originals.remainder import without_messages
from cryo_daemon.store.records import CONVERSATION, PURGED, Delta, HeadRecord, Purge
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.rewrite.scrub import scrub, without_entries
from cryo_daemon.vault.rewrite.tombstones import PurgedContent
from cryo_daemon.vault.write import incremental


class PurgePlan(Struct):
    # By the key of a tombstone: the purges that are new to this store, and whether it will be in force.
    tombstones: dict[str, tuple[list[Purge], bool]] = {}
    # The keys of the conversations and memories that are purged whole.
    purged: list[str] = []
    # By key, the purges that leave some of a conversation's text.
    hidden: dict[str, list[Purge]] = {}

    @property
    def partly_erased(self) -> dict[str, list[Purge]]:
        """Those of `hidden` for which a purge says what to erase."""
        return {key: purges for key, purges in self.hidden.items() if any(one.fingerprints for one in purges)}


def plan(ours: Snapshot, theirs: Snapshot) -> PurgePlan:
    """What `apply` would do. Raises `Damaged` if it cannot tell what a purged conversation holds here."""
    planned, others = PurgePlan(), _tombstones(theirs)
    if not others:
        return planned
    own = _tombstones(ours)
    keys = ours.catalog.keys(ours.catalog.where(lambda labels: labels.space != PURGED))
    by_tombstone = {identity.purged_key(key): key for key in keys}
    for hashed, other in others.items():
        tombstone = own.get(hashed, tombstones.NEVER_PURGED)
        if not (purges := tombstones.unknown_to(tombstone, other)):
            continue
        stored = ours.conversation(by_tombstone[hashed], ask_for_repair) if hashed in by_tombstone else None
        if stored is None:
            in_force = other.deleted > 0 or tombstone.deleted > 0
        else:
            applying = tombstones.applying_to(stored.head, purges)
            in_force = tombstones.is_unfinished(stored.head, tombstone) or _is_all_purged(stored, applying)
            if in_force:
                planned.purged.append(stored.key)
            elif applying:
                planned.hidden[stored.key] = applying
        planned.tombstones[hashed] = purges, in_force
    return planned


def apply(vault: Vault, theirs: Snapshot, task: Task) -> PurgePlan:
    planned = PurgePlan()

    def begin(transaction: Transaction) -> list[str]:
        nonlocal planned
        planned = plan(transaction.snapshot, theirs)
        recorded_last = set(map(identity.purged_key, planned.hidden))
        times = {
            hashed: tombstones.record(transaction, transaction.tree(hashed), purges, in_force=in_force)
            for hashed, (purges, in_force) in planned.tombstones.items()
            if hashed not in recorded_last
        }
        for key in planned.purged:
            transaction.add(transaction.tree(key).amend(deleted=times[identity.purged_key(key)]))
        for key, purges in planned.hidden.items():
            tree, tombstone = transaction.tree(key), transaction.tree(identity.purged_key(key))
            blanked = PurgedContent(key, purges).blanked(tree.head)
            transaction.add(tree.amend(deleted=purges[-1].at, **blanked))
            if tombstone.head.deleted > 0:  # Otherwise the rest would look like an unfinished purge.
                transaction.add(tombstone.amend(deleted=-tombstone.head.deleted))
        return list(planned.hidden)

    def finish(transaction: Transaction) -> None:
        for hashed in map(identity.purged_key, planned.hidden):
            purges, _ = planned.tombstones[hashed]
            tombstones.record(transaction, transaction.tree(hashed), purges, in_force=False)

    if plan(vault.snapshot, theirs).tombstones:
        with vault.rewrites.foreground(task), vault.store.purging(lambda: vault.commit(begin)):
            _erase(vault, planned.partly_erased, task)
            vault.commit(finish)
    if unfinished := tombstones.unfinished(vault.snapshot):
        delete.purge_keys(vault, unfinished, task)
    return structs.replace(planned, purged=unfinished)


def _tombstones(snapshot: Snapshot) -> dict[str, HeadRecord]:
    keys = snapshot.catalog.keys(snapshot.catalog.where(lambda labels: labels.space == PURGED))
    return {key: stored.head for key in keys if (stored := snapshot.conversation(key, ignore))}


def _is_all_purged(stored: StoredConversation, purges: list[Purge]) -> bool:
    if not purges:
        return False
    content = PurgedContent(stored.key, purges)
    return not stored.key.startswith(CONVERSATION) or (
        content.covers_texts(stored.head) and all(one in content for one in stored.identities().values())
    )


def _erase(vault: Vault, by_key: Mapping[str, list[Purge]], task: Task) -> None:
    if not by_key:
        return
    incremental.forget(vault, by_key)  # So that adding their files by hand reads them again.
    vault.store.flush()
    stored = list(filter(None, map(vault.snapshot.conversation, by_key)))
    edits = {one.key: _Edit.of(one, PurgedContent(one.key, by_key[one.key])) for one in stored}
    # Segments are rewritten one at a time, and an entry in one may derive its identity from another's.
    if spread := [one.key for one in stored if len({span.part for span in one.locations}) > 1]:
        scrub(vault, spread, partial(_revise, edits, drops=False), None, task, "Purging")
    scrub(vault, edits, partial(_revise, edits, drops=True), partial(_revise_chunk, edits), task, "Purging")


class _Edit(Struct):
    """How one conversation changes. The dictionaries are by the number of an entry."""

    content: PurgedContent
    identities: dict[int, bytes]
    # The nearest ancestor that stays, or 0.
    parents: dict[int, int]
    purged_ids: dict[int, str | None]

    @classmethod
    def of(cls, stored: StoredConversation, content: PurgedContent) -> "_Edit":
        identities, parents = stored.identities(), dict[int, int]()
        purged_ids: dict[int, str | None] = {}
        for number, entry in stored.entries(sorted(identities)):
            parent = number - 1 if entry.follows is None else entry.follows
            stays = parent in identities and identities[parent] not in content
            parents[number] = parent if stays else parents.get(parent, 0)
            if identities[number] in content:
                purged_ids[number] = entry.id
        return cls(content, identities, parents, purged_ids)


def _revise_chunk(edits: dict[str, _Edit], chunk: Chunk) -> list[Chunk]:
    return without_messages(chunk, edits[chunk.key].purged_ids)


def _revise(edits: dict[str, _Edit], delta: Delta, *, drops: bool) -> list[Delta]:
    """Make every entry independent of the purged ones. With `drops`, also remove those."""
    edit = edits[delta.key]
    head = structs.replace(delta.head, **edit.content.blanked(delta.head))
    entries = [
        structs.replace(entry, identity=edit.identities[number], follows=edit.parents[number])
        for number, entry in enumerate(delta.entries, delta.first)
    ]
    detached = Delta(delta.key, head, delta.first, entries, delta.usage)
    return without_entries(detached, lambda number: drops and edit.identities[number] in edit.content)
