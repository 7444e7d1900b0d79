"""Tombstones: what remembers a purge, under a hash of the purged key.

A tombstone lists each purge of its key, with the time and a fingerprint of every message, title and mark that
the purging store had. Another store that learns of the purge erases those and no others.

- A tombstone is *in force* while its own `deleted` mark is set. It then keeps automatic senders from
  bringing the conversation back. Adding the conversation by hand clears the mark, but the purges stay:
  only the user can add a purged message or title again.
- A purge first gives the conversation and its tombstone the same mark, and then removes the bytes. A
  conversation that is marked no later than a tombstone in force is therefore an unfinished purge.
- Every other conversation in a store has already had all of its tombstone's purges applied to it.
- Release 0.3.1 wrote only the time of the latest purge. Such a purge hides other copies, and erases nothing.
"""

from collections.abc import Container, Iterable, Sequence

from msgspec import structs

from cryo_daemon.store import clock, identity, marks
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.records import CONVERSATION, PURGED, Entry, HeadRecord, Mark, Purge
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Tree
from cryo_daemon.vault.rewrite.redaction_patches import HEAD_TEXTS

_FINGERPRINT_SIZE = 8
NEVER_PURGED = HeadRecord(0, 0, 0, 0)


class PurgedContent:
    """What some purges of one key removed. It can be asked about a message or a title, but not listed."""

    def __init__(self, key: str, purges: Iterable[Purge]) -> None:
        self._key = key
        self._fingerprints = {
            packed[start : start + _FINGERPRINT_SIZE]
            for packed in (purge.fingerprints or b"" for purge in purges)
            for start in range(0, len(packed), _FINGERPRINT_SIZE)
        }

    def __contains__(self, content: bytes | str) -> bool:
        """`content` is a message's identity, or a text of a head."""
        return fingerprint(self._key, content) in self._fingerprints

    def blanked_texts(self, described: object) -> dict[str, str | None]:
        """The fields of a head or a session that hold purged text, each with its empty value."""
        return {
            name: "" if name == "metadata_json" else None
            for name in HEAD_TEXTS
            if (text := getattr(described, name)) and text in self
        }

    def remaining_marks(self, among: Iterable[Mark]) -> marks.Marks:
        return tuple(mark for mark in among if _name_of(mark) not in self)

    def blanked(self, head: HeadRecord) -> dict[str, object]:
        """The fields that take all that was purged out of a head."""
        return {**self.blanked_texts(head), "marks": self.remaining_marks(head.marks)}

    def covers_texts(self, head: HeadRecord) -> bool:
        """Whether a head has no text besides what was purged."""
        return not marks.texts(self.remaining_marks(head.marks)) and all(
            text in self for name in HEAD_TEXTS if (text := getattr(head, name))
        )

    def removed_from(self, copy: Copy, start: bytes = identity.ROOT, spared: Container[bytes] = ()) -> Copy:
        """The copy less what was purged. A message keeps its identity, and follows its nearest ancestor."""
        entries: list[Entry] = []
        parents: list[int | None] = []
        # For each message, the new index of itself or else of that ancestor.
        nearest: list[int | None] = []
        kept: dict[int, int] = {}
        for index, own in enumerate(copy.identities(start)):
            entry, parent = copy.entries[index], copy.parents[index]
            follows = None if parent is None else nearest[parent]
            if own in spared or own not in self:
                kept[index] = len(entries)
                is_orphan = parent is not None and parent not in kept
                entries.append(structs.replace(entry, identity=own) if is_orphan else entry)
                parents.append(follows)
            nearest.append(kept.get(index, follows))
        session = structs.replace(copy.session, **self.blanked_texts(copy.session))
        thread = [kept[index] for index in copy.thread if index in kept]
        return structs.replace(copy, session=session, entries=entries, parents=parents, thread=thread)


def fingerprint(key: str, content: bytes | str) -> bytes:
    # The key is stored nowhere after a purge, so a guess at the text cannot be tested without knowing it.
    return identity.digest(key, content)[:_FINGERPRINT_SIZE]


def head_of(snapshot: Snapshot, key: str) -> HeadRecord:
    """The head of this key's tombstone."""
    tombstone = snapshot.conversation(identity.purged_key(key), ignore)
    return tombstone.head if tombstone else NEVER_PURGED


def active_tombstone(transaction: Transaction, key: str) -> Tree | None:
    tombstone = transaction.existing(identity.purged_key(key))
    return tombstone if tombstone and tombstone.head.deleted > 0 else None


def undelete(transaction: Transaction, tree: Tree, tombstone: Tree | None) -> None:
    """Clear both deletion marks. Their negated time lets a merge tell which change came later."""
    if tombstone or tree.head.deleted > 0:
        moment = clock.next_time(transaction.snapshot, (tombstone or tree).head)
        for marked in filter(None, (tree, tombstone)):
            transaction.add(marked.amend(deleted=-moment))


def purged_at(tombstone: HeadRecord) -> int:
    return max(tombstone.purged, tombstone.deleted)


def is_unfinished(head: HeadRecord, tombstone: HeadRecord) -> bool:
    return 0 < head.deleted <= tombstone.deleted


def purges_of(tombstone: HeadRecord) -> list[Purge]:
    """Oldest first. One that release 0.3.1 wrote has no fingerprints."""
    latest = purged_at(tombstone)
    is_listed = not latest or any(purge.at == latest for purge in tombstone.purges)
    return [*tombstone.purges] if is_listed else [*tombstone.purges, Purge(latest, None)]


def unknown_to(tombstone: HeadRecord, other: HeadRecord) -> list[Purge]:
    """The purges of `other` that `tombstone` does not have."""
    known = set(tombstone.purges)  # Two stores' clocks may give the same time to different purges.
    return [
        purge
        for purge in purges_of(other)
        if (purge.at > purged_at(tombstone) if purge.fingerprints is None else purge not in known)
    ]


def applying_to(head: HeadRecord, purges: Sequence[Purge]) -> list[Purge]:
    """A purge spares a copy that the user brought back after it."""
    return [purge for purge in purges if purge.at >= -head.deleted]


def record(transaction: Transaction, tombstone: Tree, purges: Sequence[Purge], *, in_force: bool) -> int:
    """Add purges to a tombstone. Returns the time of its latest."""
    latest = max(purged_at(tombstone.head), *(purge.at for purge in purges))
    listed = {purge for purge in (*tombstone.head.purges, *purges) if purge.fingerprints is not None}
    mark = latest if in_force else -latest
    transaction.add(tombstone.amend(deleted=mark, purged=latest, purges=tuple(sorted(listed))))
    return latest


def begin_purge(transaction: Transaction, tree: Tree) -> None:
    tombstone = transaction.tree(identity.purged_key(tree.key))
    if is_unfinished(tree.head, tombstone.head):
        # The bytes go from the oldest segment to the newest, and the mark must be the last of them.
        transaction.add(tree.repeat_head())
        return
    moment = clock.next_time(transaction.snapshot, tombstone.head, tree.head)
    # All copies of a memory say the same, so there is nothing to tell apart.
    fingerprints = _fingerprints_of(transaction.snapshot, tree) if tree.key.startswith(CONVERSATION) else None
    transaction.add(tree.amend(deleted=moment))
    record(transaction, tombstone, [Purge(moment, fingerprints)], in_force=True)


def _name_of(mark: Mark) -> bytes:
    """It stays the same when the mark is redacted. Marks from files have no time, so their text counts."""
    return identity.digest(mark.kind, mark.subject, mark.at, mark.machine, None if mark.at else mark.value)


def _fingerprints_of(snapshot: Snapshot, tree: Tree) -> bytes:
    stored = snapshot.conversation(tree.key, ignore)
    rows = [(span.part.table, span.row) for span in stored.locations] if stored else []
    texts = {table.source_titles[row] for table, row in rows}
    marked = {_name_of(mark) for table, row in rows for mark in table.marks.get(row, ())}
    texts.update(getattr(tree.head, name) for name in HEAD_TEXTS)
    content: list[bytes | str] = [*tree.identities, *marked, *filter(None, texts)]
    return b"".join(sorted(fingerprint(tree.key, one) for one in content))


def unfinished(snapshot: Snapshot) -> list[str]:
    """The keys whose purges were begun, and whose bytes are still there."""
    catalog = snapshot.catalog
    in_force = set(catalog.keys(catalog.where(lambda labels: labels.space == PURGED and labels.deleted)))
    if not in_force:
        return []
    return [
        key
        for key in catalog.keys(catalog.where(lambda labels: labels.space != PURGED and labels.deleted))
        if identity.purged_key(key) in in_force
        and (stored := snapshot.conversation(key, ignore))
        and is_unfinished(stored.head, head_of(snapshot, key))
    ]
