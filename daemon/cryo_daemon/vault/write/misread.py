"""Retiring the copies that 0.3.1 made of files which it took for Cryo Vault's own format.

It read Claude Design chats and Cline's sessions that way. Each got an id from its content, and the source's
own ids went into the metadata. When the conversation arrives under its real id, the old copy's messages are
marked as inherited from it. They keep their addresses, and count again if the new conversation is deleted.
"""

from collections.abc import Collection, Iterator

import numpy as np

from cryo_daemon.ingest.values import as_object, embedded
from cryo_daemon.store import thread_ranges
from cryo_daemon.store.conversation import StoredConversation, ignore
from cryo_daemon.store.records import id_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.vault import Vault

# By importer: the key in the old copy's metadata that holds the real id.
_ID_KEYS = {"claude-ai": "uuid", "cline": "sessionId"}


def retire_copies(vault: Vault, arrived: Collection[str]) -> None:
    """`arrived` holds the keys of the conversations that an import has just created."""
    pairs = [(old, new, _shared(old, new)) for old, new in _copies(vault.snapshot, arrived)]

    def edit(transaction: Transaction) -> None:
        for old, new, shared in pairs:
            if shared and (copy := transaction.existing(old.key)) and (real := transaction.existing(new.key)):
                title = None if len(shared) == copy.head.count else copy.head.title
                inherited = tuple(thread_ranges.runs_of(shared))
                transaction.add(copy.amend(forked_from=id_of(new.key), inherited=inherited, title=title))
                if copy.head.private > 0:
                    transaction.add(real.amend(private=copy.head.private))

    if pairs:
        vault.commit(edit)


def _copies(
    snapshot: Snapshot, arrived: Collection[str]
) -> Iterator[tuple[StoredConversation, StoredConversation]]:
    """Each old copy, with the conversation that it is a copy of."""
    catalog = snapshot.catalog
    is_wanted = catalog.where(lambda labels: labels.importer in _ID_KEYS)
    is_native = catalog.where(lambda labels: not (labels.importer or labels.forked_from or labels.deleted))
    if not (is_wanted.any() and is_native.any()):
        return
    convs = [conv for conv in map(catalog.find, arrived) if conv is not None and is_wanted[conv]]
    if not convs:
        return
    by_id = {
        (_ID_KEYS[labels.importer or ""], id_of(key)): key for key, _, labels in map(catalog.describe, convs)
    }
    # A design chat's copy has its start time. A Cline session's copy has only an update time.
    starts, is_dated = catalog.created_at, catalog.latest_at != NO_TIME
    for key in catalog.keys(is_native & is_dated & np.isin(starts, [NO_TIME, *starts[convs]])):
        if old := snapshot.conversation(key, ignore):
            metadata = as_object(embedded(old.head.metadata_json))
            for name in _ID_KEYS.values():
                real = by_id.get((name, str(metadata.get(name))))
                if real and (new := snapshot.conversation(real, ignore)):
                    yield old, new


def _shared(old: StoredConversation, new: StoredConversation) -> list[int]:
    """The numbers of the old copy's messages that the source still holds. Cline drops some as it compacts."""
    ids = {entry.id for _, entry in new.entries(sorted(new.identities())) if entry.id}
    return [
        number
        for number, entry in old.entries(sorted(old.identities()))
        if str(entry.id or as_object(embedded(entry.metadata_json)).get("uuid")) in ids
    ]
