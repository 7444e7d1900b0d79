"""Deleting, undeleting and purging single messages. `store/marks.py` says how that is remembered."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from cryo_daemon.store import clock, marks
from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.records import Entry, Mark, conversation_key, id_of
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.addresses import Address
from cryo_daemon.vault.core.mark_limits import MAX_DELETED_MESSAGES
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete.delete import Purged, copies_out_of_reach
from cryo_daemon.vault.query.search import search_archive
from cryo_daemon.vault.rewrite import erasure
from cryo_daemon.vault.rewrite.row_erasure import texts_of
from cryo_daemon.vault.write.deleted_messages import has_stable_ids, relatives
from cryo_protocol.archive import Query
from cryo_protocol.errors import BadInput, DaemonFailure, Damaged, NotFound, Refused, StoreFailure
from cryo_protocol.sessions import ROLES, Role

_PREVIEW_CHARACTERS = 240
# A line of a purged message is looked for elsewhere if it is this long, and only its start if it is longer.
_MIN_SOUGHT, _MAX_SOUGHT = 16, 60
_MAX_MESSAGES_SOUGHT = _MAX_QUOTATIONS = 5


class ChosenMessage(Struct):
    id: str
    number: int
    identity: bytes
    wording: bytes
    role: Role
    preview: str
    # The start of its longest line.
    sample: str
    is_deleted: bool
    is_purged: bool
    # Whether it was not named, but repeats one that was: in a fork, or in the same conversation.
    is_copy: bool
    gave_the_title: bool

    @property
    def address(self) -> str:
        return f"{self.id}#{self.number}"


def select_messages(reader: Reader, addresses: Sequence[Address]) -> list[ChosenMessage]:
    """The messages at these addresses, then their copies. The reader must see what is deleted."""
    chosen: dict[tuple[str, int], ChosenMessage] = {}
    for id, first, last in addresses:
        numbers = reader.numbers(id, hidden=True, branches=True, first=first, last=last)
        if not numbers:
            raise NotFound(f"{id} has no message {first if first == last else 'in that range'}")
        _check_count(id, len(numbers))
        stored = reader.conversation(id)
        identities = stored.identities()
        named = {identities[number]: entry for number, entry in stored.entries(sorted(numbers))}
        for key in (stored.key, *relatives(reader.snapshot.catalog, stored.key)):
            holder = reader.conversation(id_of(key))
            for one in _copies_in(holder, named, set(numbers if key == stored.key else ())):
                if not one.is_copy or (one.id, one.number) not in chosen:
                    chosen[one.id, one.number] = one
    return sorted(chosen.values(), key=lambda one: one.is_copy)


def deleted_messages(reader: Reader, ids: Sequence[str]) -> list[ChosenMessage]:
    """Those that can be brought back, in these conversations."""
    catalog = reader.snapshot.catalog
    marked = {part.table.keys[row] for part in catalog.parts for row in part.table.marks}
    found = []
    for name in (id for id in ids if conversation_key(id) in marked):
        stored = reader.conversation(name)
        if deleted := marks.values(stored.marks, marks.DELETED).keys() - marks.values(
            stored.marks, marks.PURGED
        ):
            numbers = {number: known for number, known in stored.identities().items() if known in deleted}
            found += [
                _chosen(stored, n, numbers[n], entry, False) for n, entry in stored.entries(sorted(numbers))
            ]
    return found


def delete_messages(vault: Vault, chosen: Sequence[ChosenMessage]) -> None:
    _mark(vault, chosen, marks.DELETED, is_set=True)


def undelete_messages(vault: Vault, chosen: Sequence[ChosenMessage]) -> list[ChosenMessage]:
    """Returns those that came back. Raises `Refused` if none can because of a purge."""
    restorable = [one for one in chosen if one.is_deleted and not one.is_purged]
    if not restorable and (purged := next((one for one in chosen if one.is_purged), None)):
        raise Refused(f"{purged.address} was purged, and cannot be brought back.")
    _mark(vault, restorable, marks.DELETED, is_set=False)
    return restorable


def purge_messages(vault: Vault, chosen: Sequence[ChosenMessage], task: Task) -> Purged:
    report = copies_out_of_reach(vault, list({conversation_key(one.id) for one in chosen}))
    _mark(vault, [one for one in chosen if not one.is_purged], marks.PURGED, is_set=True)
    try:
        report.set_aside = erasure.finish_erasing(vault, task)
    except (StoreFailure, Damaged, DaemonFailure) as failure:
        raise type(failure)(
            f"{str(failure).rstrip('.')}. The text is hidden and cannot be brought back, but may still be on "
            "the disk. Once the cause is fixed, the daemon finishes the purge by itself."
        ) from None
    return report


def quotations(reader: Reader, chosen: Sequence[ChosenMessage]) -> list[str]:
    """The addresses of a few messages that hold a line of these, such as a reply or a summary."""
    samples = dict.fromkeys(one.sample for one in chosen if len(one.sample) >= _MIN_SOUGHT)
    found = [
        f"{hit.session.id}#{hit.snippet.number}" if hit.snippet else hit.session.id
        for sample in list(samples)[:_MAX_MESSAGES_SOUGHT]
        for hit in search_archive(
            reader, Query(sample, "exact", limit=_MAX_QUOTATIONS, snippets=True, count=False)
        ).hits
    ]
    return list(dict.fromkeys(found))


def _copies_in(
    stored: StoredConversation, entries: dict[bytes, Entry], named: set[int]
) -> Iterator[ChosenMessage]:
    identities = stored.identities()
    if not (shared := entries.keys() & identities.values()):
        return
    repeats = erasure.Repeats(entries[known] for known in shared)
    is_stable = has_stable_ids(stored.labels.importer)
    for number, entry in stored.entries(sorted(identities)):
        known = identities[number]
        if known in shared or repeats.includes(stored.corrected(number, entry), ids_are_stable=is_stable):
            yield _chosen(stored, number, known, entry, number not in named)


def _chosen(
    stored: StoredConversation, number: int, known: bytes, entry: Entry, is_copy: bool
) -> ChosenMessage:
    is_purged = known in marks.values(stored.marks, marks.PURGED)
    lines = (
        line.strip() for text in texts_of(entry) for line in text.splitlines() if marks.MARKER not in line
    )
    return ChosenMessage(
        id_of(stored.key),
        number,
        known,
        marks.wording(entry),
        ROLES[stored.corrected(number, entry).role],
        marks.MARKER if is_purged else " ".join(entry.text()[:_PREVIEW_CHARACTERS].split()),
        max(lines, key=len, default="")[:_MAX_SOUGHT],
        known in marks.values(stored.marks, marks.DELETED),
        is_purged,
        is_copy,
        erasure.is_made_from(stored.head.title, entry),
    )


def _mark(vault: Vault, chosen: Sequence[ChosenMessage], kind: int, *, is_set: bool) -> None:
    machine = clock.machine_id(vault.disk)

    def edit(transaction: Transaction) -> None:
        at, by_id = clock.next_time(transaction.snapshot), defaultdict[str, list[Mark]](list)
        for one in chosen:
            value = None if not is_set else one.wording.hex() if kind == marks.PURGED else ""
            by_id[one.id].append(Mark(kind, one.identity, at, machine, value))
        for id, offered in by_id.items():
            if (tree := transaction.existing(conversation_key(id))) is None:
                raise NotFound(f"Session not found: {id}")
            before = len(marks.removed(tree.head.marks))
            transaction.add(tree.mark(offered))
            if (after := len(marks.removed(tree.head.marks))) > before:
                _check_count(id, after)

    vault.commit(edit)


def _check_count(id: str, count: int) -> None:
    if count > MAX_DELETED_MESSAGES:
        raise BadInput(
            f"At most {MAX_DELETED_MESSAGES:,} messages of one conversation can be deleted, and that would "
            f"be {count:,} of {id}. The whole conversation can be deleted instead."
        )
