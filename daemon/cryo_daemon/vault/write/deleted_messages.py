"""Keeping deleted and purged messages from coming back with what arrives later.

The tree recognises the same message by its identity. But its text can also arrive in other forms, which this
module handles: as another importer version reads it, in a repeated row, in a title, in the rows of an
original, or in a fork. The marks that it adds have the time 0, so any decision of the user's overrides them.
"""

from collections import defaultdict
from collections.abc import Collection

from cryo_daemon.store import marks
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.records import Entry, Mark, conversation_key
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Tree
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite.erasure import Repeats, text_marks
from cryo_daemon.vault.rewrite.row_erasure import RowEraser, is_only_a_marker, record_of
from cryo_daemon.vault.write.rereading import has_unstable_ids


def has_stable_ids(importer: str | None) -> bool:
    """In our own format, the same id with another text is the user's edit, and so a new message."""
    return importer is not None and not has_unstable_ids(importer)


def mark_repeats(transaction: Transaction, tree: Tree, copy: Copy) -> None:
    """Call it before the copy is stored, so that a repeat of a purged message never reaches the disk."""
    if not marks.removed(tree.head.marks):
        return
    arriving = dict(zip(copy.identities(), copy.entries, strict=True))
    unknown = {known: entry for known, entry in arriving.items() if not tree.number_of(known)}
    is_stable, offered = has_stable_ids(copy.session.importer), list[Mark]()
    for kind in (marks.DELETED, marks.PURGED) if unknown else ():
        removed = marks.values(tree.head.marks, kind)
        stored = _stored_entries(transaction, tree, removed)
        repeats = Repeats(
            stored.values(), [bytes.fromhex(wording) for wording in removed.values() if wording]
        )
        # A new id for an old text and time is a new reading, unless the copy also has the old one.
        times = {entry.created_at for known, entry in stored.items() if known not in arriving} - {None}
        records = set(map(record_of, stored.values()))
        offered += [
            Mark(kind, known, 0, b"", marks.wording(entry).hex() if kind == marks.PURGED else "")
            for known, entry in unknown.items()
            if repeats.includes(entry, ids_are_stable=is_stable)
            or (entry.created_at in times and repeats.has_wording(entry))
            or (
                is_only_a_marker(entry) and (record_of(entry) in records or (stored and kind == marks.PURGED))
            )
        ]
    purged = marks.values((*tree.head.marks, *offered), marks.PURGED)
    offered += text_marks(
        (entry for known, entry in arriving.items() if known in purged), [copy.session.title]
    )
    transaction.add(tree.mark(offered))


def eraser_of_arrivals(transaction: Transaction, tree: Tree, copy: Copy | None) -> RowEraser | None:
    """For the rows that come with this copy, once it is stored and they have the tree's numbers."""
    if not (purged := marks.values(tree.head.marks, marks.PURGED)):
        return None
    arriving = dict(zip(copy.identities(), copy.entries, strict=True)) if copy else {}
    entries = _stored_entries(transaction, tree, purged) | arriving
    return RowEraser(
        {
            number: entries[known]
            for known in purged
            if known in entries and (number := tree.number_of(known))
        },
        (entry for known, entry in arriving.items() if known not in purged),
        marks.values(tree.head.marks, marks.PURGED_TEXT),
    )


def relatives(catalog: Catalog, key: str) -> list[str]:
    """The keys of the conversations that share history with this one: origins, forks and their forks."""
    links: defaultdict[str, set[str]] = defaultdict(set)
    for conv in catalog.where(lambda labels: labels.forked_from is not None).nonzero()[0].tolist():
        fork, _, labels = catalog.describe(conv)
        origin = conversation_key(labels.forked_from or "")
        links[fork].add(origin)
        links[origin].add(fork)
    family, waiting = {key}, [key]
    while waiting:
        waiting += (fresh := links[waiting.pop()] - family)
        family |= fresh
    return sorted(one for one in family - {key} if catalog.find(one) is not None)


def spread_to_forks(vault: Vault, changed: Collection[str]) -> None:
    """A conversation that has just arrived may have copies of messages that were deleted in a relative."""
    catalog = vault.snapshot.catalog
    marked = {part.table.keys[row] for part in catalog.parts for row in part.table.marks}
    offers: defaultdict[str, list[Mark]] = defaultdict(list)
    for key in marked if any(labels.forked_from for labels in catalog.labels) else ():
        own = catalog.marks(catalog.find(key) or 0)
        if removals := [mark for mark in own if mark.kind in (marks.DELETED, marks.PURGED)]:
            for relative in filter(changed.__contains__, relatives(catalog, key)):
                offers[relative] += removals

    def edit(transaction: Transaction) -> None:
        for tree in filter(None, map(transaction.existing, offers)):
            transaction.add(tree.mark(mark for mark in offers[tree.key] if tree.number_of(mark.subject)))

    if offers:
        vault.commit(edit)


def _stored_entries(
    transaction: Transaction, tree: Tree, identities: Collection[bytes]
) -> dict[bytes, Entry]:
    by_number = {number: known for known in identities if (number := tree.number_of(known))}
    stored = transaction.snapshot.conversation(tree.key, ignore) if by_number else None
    return {by_number[number]: entry for number, entry in stored.entries(sorted(by_number))} if stored else {}
