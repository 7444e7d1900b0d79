"""The operator's decisions: accepting, rejecting and forgetting."""

from collections.abc import Container, Sequence
from typing import Any

from cryo_daemon.store.records import memory_key
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.memory import codec, repository_of
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.errors import Malformed
from cryo_daemon.vault.memory.rules.payloads import Payload, keys_of
from cryo_daemon.vault.memory.rules.record_index import RecordIndex, age_order
from cryo_daemon.vault.memory.rules.records import Record
from cryo_daemon.vault.memory.rules.trust import Actor, Operation, gate
from cryo_daemon.vault.rewrite import tombstones


def review_memories(
    vault: Vault, actor: Actor, ids: Sequence[str], *, accept: bool, reason: str | None
) -> list[Record]:
    """Decide on all the records or none. Rejecting one also rejects the facts that Dream made from it."""

    def decide(change: MemoryChange) -> list[Record]:
        records = {record.id: record for record in (change.index.find(id, actor) for id in ids)}
        if not accept:
            everything = change.index.records.values()
            records |= {one.id: one for one in everything if one.is_open and _is_digest_of(one, records)}
        return [change.review(change.latest(one), accept=accept, reason=reason) for one in records.values()]

    return repository_of(vault).change(actor, decide)


def memories_to_forget(vault: Vault, actor: Actor, id: str) -> list[Record]:
    """The record, then the others that hold its words and would go with it."""
    with repository_of(vault).view() as cache:
        return _with_copies(cache.index, actor, id)


def derived_memories(reader: Reader, doomed: Sequence[Record]) -> dict[str, list[str]]:
    """The ids of the later revisions that would stay, each with the custom payload keys that it inherited."""
    ids = {record.id for record in doomed}
    with repository_of(reader.vault).view() as cache:
        index = cache.index
        later = [
            record.id
            for record in index.of_project(doomed[0].project)
            if record.id not in ids and any(earlier.id in ids for earlier in index.earlier(record))
        ]

    def free_items(id: str) -> list[tuple[str, Any]]:
        payload = keys_of(codec.payload_of(reader.vault.snapshot, id, reader.note))
        return [item for item in payload.items() if item[0] not in Payload.__struct_fields__]

    theirs = [item for id in ids for item in free_items(id)] if later else []
    kept = {id: [name for name, value in free_items(id) if (name, value) in theirs] for id in later}
    return {id: names for id, names in kept.items() if names}


def forget_memory(vault: Vault, actor: Actor, id: str, reason: str, task: Task) -> list[Record]:
    """Audit it, then remove the bytes. If that is interrupted, maintenance finishes it."""
    if not reason.strip():
        raise Malformed("Forgetting needs a reason, for the audit log.")
    records: list[Record] = []

    def decide(change: MemoryChange) -> None:
        records.extend(_with_copies(change.index, actor, id))
        change.log("forget", "erased", records, reason)

    def add_tombstones(transaction: Transaction) -> None:
        # They are committed with the audit event, so the log never calls a memory forgotten too early.
        for record in records:
            tombstones.begin_purge(transaction, transaction.tree(memory_key(record.id)))

    repository_of(vault).change(actor, decide, add_tombstones)
    delete.purge_keys(vault, [memory_key(record.id) for record in records], task)
    with repository_of(vault).view():  # Catching up drops them from the cache too.
        return records


def _with_copies(index: RecordIndex, actor: Actor, id: str) -> list[Record]:
    record = index.find(id, actor)
    gate(actor.tier, Operation.FORGET, record.layer)
    # An earlier revision goes too, but only if a revision that goes has superseded it.
    history = [record]
    for earlier in index.earlier(record):
        if earlier.closure and earlier.closure.superseded_by in {one.id for one in history}:
            history.append(earlier)
    doomed = {one.id: one for revision in history for one in (revision, *index.duplicates(revision.id))}
    lineage = set(doomed)
    for other in sorted(index.of_project(record.project), key=age_order):
        if is_later := other.revises in lineage:
            lineage.add(other.id)
        revised = doomed.get(other.revises or "")
        repeats = is_later and (
            record.summary in other.summary or (revised and revised.summary == other.summary)
        )
        if repeats or _is_digest_of(other, doomed):
            lineage.add(other.id)
            doomed |= {one.id: one for one in (other, *index.duplicates(other.id))}
    return list(doomed.values())


def _is_digest_of(record: Record, ids: Container[str]) -> bool:
    return record.is_digest and any(source in ids for source in record.sources)
