"""The operator's decisions: accepting, rejecting and forgetting."""

from collections.abc import Sequence

from cryo_daemon.memory.change import Change
from cryo_daemon.memory.failures import Malformed
from cryo_daemon.memory.ledger import Ledger, age_order
from cryo_daemon.memory.records import Record
from cryo_daemon.memory.trust import Actor, Operation, gate
from cryo_daemon.store.draft import Draft
from cryo_daemon.store.records import MEMORY
from cryo_daemon.vault.keeping import deleting, graves
from cryo_daemon.vault.memories.bank import bank_of
from cryo_daemon.vault.task import Task
from cryo_daemon.vault.vault import Vault


def review(
    vault: Vault, actor: Actor, ids: Sequence[str], *, accept: bool, reason: str | None
) -> list[Record]:
    """All of them, or none."""

    def decide(change: Change) -> list[Record]:
        records = {record.id: record for record in (change.ledger.find(id, actor) for id in ids)}
        return [change.review(change.latest(one), accept=accept, reason=reason) for one in records.values()]

    return bank_of(vault).change(actor, decide)


def to_forget(vault: Vault, actor: Actor, id: str) -> list[Record]:
    """The record, then the others that hold its words and would go with it."""
    with bank_of(vault).view() as mirror:
        return _holders(mirror.ledger, actor, id)


def forget(vault: Vault, actor: Actor, id: str, reason: str, task: Task) -> list[Record]:
    """Audit it, then remove the bytes. If that is interrupted, upkeep finishes it."""
    if not reason.strip():
        raise Malformed("Forgetting needs a reason, for the audit log.")
    records: list[Record] = []

    def decide(change: Change) -> None:
        records.extend(_holders(change.ledger, actor, id))
        change.log("forget", "erased", records, reason)

    def bury(draft: Draft) -> None:
        # With the audit event, so that the log never tells of a memory that is still to be found.
        for record in records:
            graves.bury(draft, draft.tree(MEMORY + record.id))

    bank_of(vault).change(actor, decide, bury)
    deleting.purge_keys(vault, [MEMORY + record.id for record in records], task)
    with bank_of(vault).view():  # Out of the daemon's memory too.
        return records


def _holders(ledger: Ledger, actor: Actor, id: str) -> list[Record]:
    record = ledger.find(id, actor)
    gate(actor.tier, Operation.FORGET, record.layer)
    # An edit that never took its predecessor's place does not take that along.
    history = [record]
    for earlier in ledger.earlier(record):
        if earlier.closure and earlier.closure.superseded_by in {one.id for one in history}:
            history.append(earlier)
    doomed = {one.id: one for revision in history for one in (revision, *ledger.duplicates(revision.id))}
    for other in sorted(ledger.of_project(record.project), key=age_order):
        is_copy = other.revises in doomed and record.summary in other.summary
        if is_copy or (other.is_digest and not doomed.keys().isdisjoint(other.sources)):
            doomed |= {one.id: one for one in (other, *ledger.duplicates(other.id))}
    return list(doomed.values())
