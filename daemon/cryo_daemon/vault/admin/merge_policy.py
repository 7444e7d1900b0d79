"""How a conversation from another store joins this one, in `cryo merge` and in sync."""

from collections.abc import Collection

from msgspec import structs

from cryo_daemon.store import identity, marks
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.records import HeadRecord, conversation_key, later_mark
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Tree
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.rewrite.redaction_patches import is_redaction
from cryo_daemon.vault.rewrite.tombstones import PurgedContent
from cryo_daemon.vault.write.admission import AdmissionPolicy, Outcome, PreparedSession
from cryo_daemon.vault.write.labels import shorten_labels
from cryo_protocol.sessions import Session


class StoredSession(Session):
    """A conversation with what its own store knows of it."""

    head: HeadRecord | None = None
    tombstone: HeadRecord | None = None
    identities: tuple[bytes, ...] = ()


class MergePolicy(AdmissionPolicy):
    """A stored conversation was validated and redacted by its own store, so it is taken as it is."""

    def __init__(self, settings: Settings, treated_as_absent: Collection[str] = ()) -> None:
        """A dry run names the conversations that a real one would have purged by now."""
        super().__init__(settings)
        self._absent = treated_as_absent

    def prepare(self, session: Session, *, extends: bool = False) -> PreparedSession:
        assert isinstance(session, StoredSession)
        copy, known = Copy.of(session), session.identities
        # Identical siblings, and messages after a lost one, would otherwise count as new at every merge.
        for entry, parent, own in zip(copy.entries, copy.parents, known, strict=True):
            if identity.identity(entry, identity.ROOT if parent is None else known[parent]) != own:
                entry.identity = own
        shorten_labels(copy)  # An earlier release stored labels of any length.
        return PreparedSession(conversation_key(session.id), copy)

    def takes_original(self, transaction: Transaction, key: str) -> bool:
        return key not in self._absent

    def store(self, transaction: Transaction, prepared: PreparedSession) -> Outcome:
        session = prepared.copy.session
        assert isinstance(session, StoredSession) and session.head and session.tombstone
        if tombstones.is_unfinished(session.head, session.tombstone):
            return Outcome.REFUSED
        if prepared.key in self._absent:
            return Outcome.DELETED if session.head.deleted > 0 else Outcome.NEW
        copy, theirs = prepared.copy, session.head
        if tombstone := transaction.existing(identity.purged_key(prepared.key)):
            purges = tombstones.applying_to(theirs, tombstones.unknown_to(session.tombstone, tombstone.head))
            purged = PurgedContent(prepared.key, purges)
            if purges:
                copy = purged.removed_from(copy)
                theirs = structs.replace(
                    theirs, deleted=purges[-1].at, marks=purged.remaining_marks(theirs.marks)
                )
            is_all_purged = purges and not copy.entries and purged.covers_texts(theirs)
            if is_all_purged or _may_be_purged_text(theirs, tombstone.head):
                return Outcome.REFUSED
            if (purged_at := tombstone.head.deleted) > 0:
                transaction.add(tombstone.amend(deleted=-purged_at, purged=purged_at))
        tree = transaction.tree(prepared.key)
        is_new = not tree.exists
        # The marks go first, so that a title that either store has purged takes no part in choosing a copy.
        changed = not is_new and self._merge_marks(transaction, tree, theirs.marks, prepared)
        changed |= transaction.add(tree.merge(copy, untrusted=theirs.untrusted, stored_as=theirs))
        if is_new:
            own = {
                name: getattr(theirs, name)
                for name in ("arrived", "changed_at", "marks", "erasing", "machine")
            }
            transaction.add(tree.amend(**own))
        deleted = later_mark(tree.head.deleted, theirs.deleted)
        private = later_mark(tree.head.private, theirs.private)
        changed |= transaction.add(tree.amend(deleted=deleted, private=private))
        if tree.head.deleted > 0:
            return Outcome.DELETED
        return Outcome.NEW if is_new else Outcome.GROWN if changed else Outcome.UNCHANGED

    def _merge_marks(
        self, transaction: Transaction, tree: Tree, theirs: marks.Marks, prepared: PreparedSession
    ) -> bool:
        if not theirs:
            return False
        session = prepared.copy.session
        assert isinstance(session, StoredSession)
        # Another importer version may have given a message another identity here.
        aliases = dict(zip(session.identities, prepared.copy.identities(), strict=False))
        offered = [structs.replace(mark, subject=aliases.get(mark.subject, mark.subject)) for mark in theirs]
        # If the other store has redacted a mark, earlier heads here must lose the secret too.
        texts = {structs.replace(mark, value=None): mark.value for mark in tree.head.marks}
        for mark in theirs:
            own = texts.get(structs.replace(mark, value=None))
            if own and mark.value and is_redaction(mark.value, own):
                self.patches.replace_text(tree.key, own, mark.value)
        return transaction.add(tree.mark(offered))


def _may_be_purged_text(head: HeadRecord, tombstone: HeadRecord) -> bool:
    """A purge without fingerprints hides a whole copy elsewhere. That copy must not come back here."""
    return 0 < tombstone.deleted == head.deleted and tombstones.purges_of(tombstone)[-1].fingerprints is None
