"""Deleting, purging and the private mark.

Deleting sets a mark, which hides a conversation and keeps watched folders from bringing it back.
Purging first writes a tombstone (`tombstones.py`), and then removes the bytes.
"""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct, structs

from cryo_daemon.ingest.legacy.files import legacy_state
from cryo_daemon.store import clock
from cryo_daemon.store.records import Delta, conversation_key, id_of
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.core.filter_masks import with_subagents, within
from cryo_daemon.vault.core.known_backups import known_backups
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import originals, scrub, tombstones
from cryo_daemon.vault.write import incremental
from cryo_protocol.archive import Filters, Summary
from cryo_protocol.errors import DaemonFailure, Damaged, Refused, StoreFailure

# For a reader that sees deleted conversations too.
WITH_DELETED = Audience(deleted=True)


class Purged(Struct):
    # Set-aside damage that was removed, because it may have held them.
    set_aside: list[str]
    # Where copies may remain, out of the archive's reach.
    importers: list[str]
    legacy_files: list[str]
    backups: list[str]
    sources: list[str]
    # The labels that listings show and `--source` takes, which are not always the importers' names.
    source_labels: list[str]


def select_with_subagents(
    reader: Reader, ids: Sequence[str], filters: Filters, *, deleted: bool | None = None
) -> list[Summary]:
    """The named conversations that pass the filters, with their subagents. No ids means all.

    Dates are stricter than in a search: all of a conversation's times must be within them, and it
    must have one. If `deleted` is given, only conversations in that state are kept.
    """
    catalog = reader.snapshot.catalog
    chosen = reader.passing(structs.replace(filters, after=None, before=None))
    if ids:
        named = np.zeros(catalog.size, bool)
        named[[reader.conv(reader.resolve(one)) for one in ids]] = True
        chosen = chosen & named
    if filters.after is not None or filters.before is not None:
        times = catalog.times()
        inside = within(times, filters)
        chosen = chosen & catalog.conv_mask(inside) & ~catalog.conv_mask(~inside & (times != NO_TIME))
    chosen = with_subagents(catalog, chosen) & reader.visible
    if deleted is not None:
        chosen = chosen & catalog.where(lambda labels: labels.deleted == deleted)
    convs = np.flatnonzero(chosen)
    return [reader.summarise(conv) for conv in convs[np.argsort(catalog.recency[convs])].tolist()]


def private_sessions(reader: Reader) -> list[Summary]:
    marked = reader.visible & reader.snapshot.catalog.where(lambda labels: labels.private)
    return [reader.summarise(conv) for conv in np.flatnonzero(marked).tolist()]


def delete_sessions(vault: Vault, ids: Sequence[str]) -> None:
    _mark(vault, ids, "deleted", True)


def undelete_sessions(vault: Vault, ids: Sequence[str]) -> None:
    def edit(transaction: Transaction) -> None:
        for tree in filter(None, (transaction.existing(conversation_key(id)) for id in ids)):
            tombstone = tombstones.active_tombstone(transaction, tree.key)
            if tombstone and tombstones.is_unfinished(tree.head, tombstone.head):
                raise Refused(f"{id_of(tree.key)} is partly purged already, and cannot be brought back.")
            tombstones.undelete(transaction, tree, tombstone)

    vault.commit(edit)


def set_private(vault: Vault, ids: Sequence[str], private: bool) -> None:
    _mark(vault, ids, "private", private)


def purge_sessions(vault: Vault, ids: Sequence[str], task: Task) -> Purged:
    keys = [conversation_key(id) for id in ids]
    report = copies_out_of_reach(vault, keys)
    report.set_aside = purge_keys(vault, keys, task)
    return report


def copies_out_of_reach(vault: Vault, keys: Sequence[str]) -> Purged:
    labels = [conversation.labels for conversation in filter(None, map(vault.snapshot.conversation, keys))]
    importers = sorted({one.importer or "native" for one in labels})
    source_labels = sorted({one.source for one in labels if one.source})
    source_files = incremental.source_files_of(vault, keys)
    legacy_files = [str(vault.folder / name) for name in legacy_state(vault.folder)]
    return Purged([], importers, legacy_files, known_backups(vault), source_files, source_labels)


def purge_keys(vault: Vault, keys: Collection[str], task: Task) -> list[str]:
    """Remove these keys, of any name space, to the last byte. Returns the set-aside files removed."""

    def begin(transaction: Transaction) -> Collection[str]:
        for tree in filter(None, map(transaction.existing, keys)):
            tombstones.begin_purge(transaction, tree)
        return keys

    try:
        with vault.rewrites.foreground(task), vault.store.purging(lambda: vault.commit(begin)):
            incremental.forget(vault, keys)
            return scrub.scrub(vault, keys, _drop, originals.drop, task, "Purging")
    except (StoreFailure, Damaged, DaemonFailure) as failure:
        raise type(failure)(f"{str(failure).rstrip('.')}. {_state_of_purge(vault, keys)}") from None


def _state_of_purge(vault: Vault, keys: Collection[str]) -> str:
    stored = {key for key in keys if vault.snapshot.revision(key)}
    if stored and stored.isdisjoint(tombstones.unfinished(vault.snapshot)):
        return "Nothing was purged."
    return (
        "The purge has begun: the text is hidden and cannot be brought back, but may still be on the disk. "
        "Once the cause is fixed, the daemon finishes the purge by itself."
    )


def _drop(delta: Delta) -> None:
    return None


def _mark(vault: Vault, ids: Sequence[str], mark: str, value: bool) -> None:
    def edit(transaction: Transaction) -> None:
        trees = list(filter(None, (transaction.existing(conversation_key(id)) for id in ids)))
        moment = clock.next_time(transaction.snapshot, *(tree.head for tree in trees))
        for tree in trees:
            if (getattr(tree.head, mark) > 0) != value:
                transaction.add(tree.amend(**{mark: moment if value else -moment}))

    vault.commit(edit)
