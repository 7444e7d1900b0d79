"""The checks that every incoming session passes, whichever way it came.

`prepare` validates a session, gives it an id and redacts it. It needs no lock, and whatever must not reach
the disk is gone when it returns. `store_all` then merges prepared sessions into a transaction. What each
may change depends on who sent it.
"""

import enum
import uuid
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from cryo_daemon.store import clock, identity, marks
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.originals.records import OfferedOriginal
from cryo_daemon.store.records import conversation_key, id_of
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import Tree
from cryo_daemon.text.times import storable
from cryo_daemon.vault.core import privacy, session_marks
from cryo_daemon.vault.core.audience import AI_CLIENT, Audience, Visibility
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.core.tool_call_lookback import Lookback
from cryo_daemon.vault.rewrite.redaction_patches import RedactionPatches, keep_redacted
from cryo_daemon.vault.rewrite.tombstones import PurgedContent, active_tombstone, undelete
from cryo_daemon.vault.write import deleted_messages, forks, labels
from cryo_daemon.vault.write.originals import original_settings, store_original
from cryo_daemon.vault.write.rereading import Part
from cryo_protocol.archive import Problem, Tally
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Marks, Message, Session

if TYPE_CHECKING:
    from cryo_daemon.text.redaction import Redactor

MAX_ID_LENGTH = 1024


class Sender(enum.Enum):
    # Only the user's own command brings back a deleted conversation.
    USER = enum.auto()
    # A watched folder, a hook, or an old store.
    AUTOMATIC = enum.auto()
    AI_CLIENT = enum.auto()


class Outcome(enum.IntEnum):
    """What storing a session did. If a conversation comes in several parts, the greatest is reported."""

    # The sender may not write to this id. In a merge, the conversation has been purged.
    REFUSED = enum.auto()
    DELETED = enum.auto()
    UNCHANGED = enum.auto()
    GROWN = enum.auto()
    NEW = enum.auto()
    # In a sync: the change builds on messages that this store lacks.
    INCOMPLETE = enum.auto()


_REFUSALS = {
    Outcome.REFUSED: "that id is not open to this client",
    Outcome.DELETED: "the user deleted it; use another id",
}


class PreparedSession(Struct):
    """A session that is ready to be stored."""

    key: str
    copy: Copy
    # Whether its messages continue the stored conversation, instead of being a whole copy of it.
    extends: bool = False
    # Whether `prepare` ran the redactor over it.
    redacted: bool = False
    # How many secrets, and how many whole tool results, the redactor took out.
    secrets_removed: int = 0
    results_removed: int = 0
    # Set if it extends an earlier part of the same whole copy.
    part: Part | None = None

    def count_into(self, tally: Tally) -> None:
        tally.secrets_removed += self.secrets_removed
        tally.results_removed += self.results_removed


Prepared = PreparedSession | OfferedOriginal


class AdmissionPolicy:
    """The rules for one add or import. It is picklable, so that a worker process can apply them too."""

    def __init__(
        self,
        settings: Settings,
        sender: Sender = Sender.USER,
        *,
        force: bool = False,
        known_secrets: Collection[str] = (),
        client: Audience = AI_CLIENT,
    ) -> None:
        """`known_secrets` turns redaction on for every importer. `client` applies to an AI client only."""
        self.sender = sender
        # Redactions of text that is already stored. The caller applies them after its last commit.
        self.patches = RedactionPatches()
        # Set when a conversation may come in parts, so that a tool result can be matched to its call.
        self.lookback: Lookback | None = None
        # For these keys, the next copy becomes the main thread even if it is older or shorter.
        self.prefer_incoming: set[str] = set()
        self.originals = original_settings(settings)
        self._force = force
        self._known_secrets = known_secrets
        self._folder = settings.path.parent
        self._redacts = {"native": False} | privacy.redacted_importers(settings)
        self._redactor: Redactor | None = None
        self._client = client
        self._privacy = privacy.privacy(settings)
        if self._privacy.known_secrets:  # If they are unreadable, fail now instead of once per session.
            self.redactor()

    def prepare(self, session: Session, *, extends: bool = False) -> PreparedSession:
        """May change the session in place. Raises `BadInput`."""
        prepared = self._identify(session)
        prepared.extends = extends
        if self._known_secrets or self._is_redacted(session.importer or "native"):
            prepared.copy, prepared.redacted = self._redacted(verbatim := prepared.copy, extends), True
            if prepared.copy is not verbatim:
                from cryo_daemon.text.redaction import count_removed

                prepared.secrets_removed, prepared.results_removed = count_removed(
                    session, prepared.copy.session
                )
        return prepared

    def _identify(self, session: Session) -> PreparedSession:
        """Validate the session and give it an id. The result is not redacted, so it must not be stored."""
        if not 0 < session.importer_version < 1 << 31:
            raise BadInput("a session's importer_version must be a positive number")
        session.created_at, session.updated_at = storable(session.created_at), storable(session.updated_at)
        if session.marks:
            session_marks.imported(session.marks)
            session.title = session.marks.source_title if session.marks.title else session.title
        for message in session.messages:
            self.check_message(message)
            if session.created_at is None and not message.branch:
                session.created_at = message.created_at
        if self.sender is Sender.AI_CLIENT:  # Counts only grow, so a false one could never be corrected.
            session.token_usage = []
        copy = Copy.of(session)
        session.id = checked_id(session.id or _id_from_content(copy))
        labels.shorten_labels(copy)
        return PreparedSession(conversation_key(session.id), copy)

    def prepare_streamed(self, id: str, message: Message) -> Message:
        """Redact a stream's message. If it has no id, its identity will come from the redacted text."""
        if not self._is_redacted("native"):
            return message
        [clean] = self._redacted(Copy.of(Session(id, messages=[message])), extends=True).session.messages
        return clean if clean.id else structs.replace(clean, key=message.key)

    def check_message(self, message: Message) -> None:
        message.created_at = storable(message.created_at)
        if message.key is not None:
            if self.sender is Sender.AI_CLIENT:  # It could pose as a message that has yet to arrive.
                message.key = None
            elif len(message.key) != 2 * identity.SIZE or message.key.strip("0123456789abcdef"):
                raise BadInput(f"a message's key is not {2 * identity.SIZE} hexadecimal digits")

    def _is_forbidden(self, transaction: Transaction, key: str) -> bool:
        """An AI client may write to what it can read, and to what AI clients wrote that is not private."""
        stored = transaction.snapshot.conversation(key, ignore) if self.sender is Sender.AI_CLIENT else None
        if stored is None or stored.labels.deleted:
            return False
        visibility = Visibility(self._client, self._privacy, transaction.snapshot)
        return not visibility.sees(stored.labels) and (
            visibility.is_private(stored.labels) or not stored.head.untrusted
        )

    def store_all(self, transaction: Transaction, batch: Sequence[Prepared]) -> dict[str, Outcome]:
        """Returns the outcome for the key of each session."""
        outcomes: dict[str, Outcome] = {}
        # An original follows the copy that was read from it.
        copies: dict[str, Copy] = {}
        for prepared in batch:
            if isinstance(prepared, OfferedOriginal):
                if self.takes_original(transaction, prepared.key):
                    copy = copies.pop(prepared.key, None)
                    store_original(
                        transaction, prepared, self.patches, self.redactor, copy, exactly=self._force
                    )
                continue
            if self._is_forbidden(transaction, prepared.key):
                outcome = Outcome.REFUSED
            else:
                if tree := transaction.existing(prepared.key):
                    self._reconcile_redactions(transaction, tree, prepared)
                    deleted_messages.mark_repeats(transaction, tree, prepared.copy)
                outcome, copies[prepared.key] = self.store(transaction, prepared), prepared.copy
            outcomes[prepared.key] = max(outcome, outcomes.get(prepared.key, outcome))
        return outcomes

    def takes_original(self, transaction: Transaction, key: str) -> bool:
        return (tree := transaction.existing(key)) is not None and tree.head.deleted <= 0

    def _reconcile_redactions(self, transaction: Transaction, tree: Tree, prepared: PreparedSession) -> None:
        """Let redacted text replace verbatim text, and never the reverse."""
        if marks.MARKER in (prepared.copy.session.title or ""):  # It was made from a deleted prompt.
            prepared.copy.session.title = tree.head.title
        if shorter := labels.replacements(tree.head, prepared.copy):
            transaction.add(tree.amend(**shorter))
        keep_redacted(tree.head, prepared.copy.session, self.redactor)
        # A file that merely claims to be redacted could blank stored text, so only the user may add one.
        if prepared.redacted or self.sender is Sender.USER:
            redactor = self.redactor() if prepared.redacted else None
            self.patches.compare(transaction.snapshot, tree, prepared.copy, redactor)

    def store(self, transaction: Transaction, prepared: PreparedSession) -> Outcome:
        tree = transaction.tree(prepared.key)
        existed = tree.exists and tree.head.deleted <= 0
        tombstone = None if existed else active_tombstone(transaction, prepared.key)
        if (tombstone or tree.head.deleted > 0) and self.sender is not Sender.USER:
            return Outcome.DELETED
        copy = prepared.copy if self.sender is Sender.USER else _without_purged(transaction, tree, prepared)
        if prepared.copy.entries and not copy.entries and not (existed and prepared.extends):
            return Outcome.UNCHANGED if existed else Outcome.DELETED
        session, untrusted = copy.session, self.sender is Sender.AI_CLIENT
        # A subagent's transcript is deleted with its parent, even if it arrives after the deletion.
        parent = None
        if session.parent and not existed and self.sender is Sender.AUTOMATIC:
            if active_tombstone(transaction, conversation_key(session.parent)):
                return Outcome.DELETED
            parent = transaction.existing(conversation_key(session.parent))
        if untrusted and tree.exists:  # An AI client must not change the labels that decide who may see it.
            head = tree.head
            session.source, session.people, session.parent = head.source, head.people, head.parent
        if tree.head.inherited and forks.is_inherited_title(transaction.snapshot, tree.key, session.title):
            session.title = tree.head.title
        if prepared.extends and prepared.part != "last" and (tree.head.untrusted or not untrusted):
            count, append = tree.head.count, tree.attach if prepared.part else tree.extend
            changed = transaction.add(append(copy, untrusted=untrusted)) and tree.head.count > count
        else:
            if prepared.key in self.prefer_incoming and tree.exists:
                self.prefer_incoming.remove(prepared.key)
                transaction.add(tree.amend(updated_at=NO_TIME))
            changed = transaction.add(tree.merge(copy, untrusted=untrusted, wins_ties=self._force))
        if session.marks and not untrusted and tree.exists:
            changed |= self._add_marks(transaction, tree, session.marks)
        if session.private and not tree.head.private and not untrusted:
            transaction.add(tree.amend(private=clock.next_time(transaction.snapshot)))
        if parent and parent.head.deleted > 0 and tree.exists:
            transaction.add(tree.amend(deleted=parent.head.deleted))
            return Outcome.DELETED
        undelete(transaction, tree, tombstone)
        return Outcome.NEW if not existed else Outcome.GROWN if changed else Outcome.UNCHANGED

    def _add_marks(self, transaction: Transaction, tree: Tree, given: Marks) -> bool:
        """Set the marks that the conversation has never had. Only the user's own file deletes a message."""
        decided = {(mark.kind, mark.subject) for mark in tree.head.marks}
        offered = [
            # A file can keep a purged message from arriving, but it only hides one that is stored.
            structs.replace(mark, kind=marks.DELETED)
            if mark.kind == marks.PURGED and tree.number_of(mark.subject)
            else mark
            for mark in session_marks.imported(given)
            if (mark.kind, mark.subject) not in decided
        ]
        if self.sender is not Sender.USER:
            tombstone = transaction.existing(identity.purged_key(tree.key))
            purged = PurgedContent(tree.key, tombstone.head.purges if tombstone else ())
            offered = [mark for mark in purged.remaining_marks(offered) if mark.kind not in marks.OF_MESSAGES]
        return transaction.add(tree.mark(offered))

    def _is_redacted(self, importer: str) -> bool:
        if importer not in self._redacts:
            from cryo_daemon.ingest import registry

            try:
                self._redacts[importer] = registry.importer_named(importer).kind == "agent"
            except BadInput:  # An export may name an importer that is not installed here.
                self._redacts[importer] = False
        return self._redacts[importer]

    def redactor(self) -> "Redactor":
        self._redactor = self._redactor or privacy.redactor(Settings(self._folder), self._known_secrets)
        return self._redactor

    def _redacted(self, copy: Copy, extends: bool) -> Copy:
        """A redacted message keeps its original identity, so importing it again creates no branch."""
        preceding = self.lookback.before(copy.session, extends) if self.lookback else []
        clean = self.redactor().session(copy.session, preceding)
        if clean is copy.session:
            return copy
        pairs = zip(copy.session.messages, clean.messages, copy.identities(), strict=True)
        messages = [new if new is old else structs.replace(new, key=known.hex()) for old, new, known in pairs]
        return Copy.of(structs.replace(clean, messages=messages))


def _without_purged(transaction: Transaction, tree: Tree, prepared: PreparedSession) -> Copy:
    """A conversation can be back while its purges stand. What the user has added again stays."""
    if (tombstone := transaction.existing(identity.purged_key(tree.key))) is None:
        return prepared.copy
    purged = PurgedContent(tree.key, tombstone.head.purges)
    # A continuation does not start at the root, so only its messages that have ids can be recognised.
    copy = purged.removed_from(prepared.copy, b"" if prepared.extends else identity.ROOT, tree.identities)
    for name in purged.blanked_texts(prepared.copy.session):
        setattr(copy.session, name, getattr(tree.head, name))
    return copy


def checked_id(id: str) -> str:
    if not 0 < len(id) <= MAX_ID_LENGTH:
        raise BadInput(f"a session's id must have between 1 and {MAX_ID_LENGTH} characters")
    return id


def count_outcomes(outcomes: dict[str, Outcome], tally: Tally, sender: Sender) -> Tally:
    for key, outcome in outcomes.items():
        tally.new += outcome is Outcome.NEW
        tally.grown += outcome is Outcome.GROWN
        tally.unchanged += outcome is Outcome.UNCHANGED
        if outcome in _REFUSALS and sender is Sender.AI_CLIENT:
            tally.failed += 1
            tally.problems.append(Problem(f"session {id_of(key)}", _REFUSALS[outcome]))
    return tally


def _id_from_content(copy: Copy) -> str:
    session = copy.session
    described = (session.title, session.source, session.model, session.created_at, session.metadata_json)
    first = identity.digest(copy.identities(), described)
    return str(uuid.UUID(bytes=(first + identity.digest(first))[:16], version=4))
