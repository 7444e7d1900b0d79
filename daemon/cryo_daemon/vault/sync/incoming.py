"""Turning the lines of packs back into what `cryo merge` takes, so that each rule of merging exists once."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from cryo_daemon.ingest import findings
from cryo_daemon.store import identity
from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.originals.records import Chunk, OfferedOriginal, Row, name_hash
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.admin.merge_policy import MergePolicy, StoredSession
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.sync.records import Conversation, Original, SentRow, ThreadStart, recast
from cryo_daemon.vault.write.admission import Outcome, Prepared, PreparedSession
from cryo_protocol.sessions import Session


class _SentSession(StoredSession):
    start: ThreadStart | None = None
    total: int | None = None
    # By the identity of a message, that of its parent, where that is in an earlier line.
    parents: dict[bytes, bytes] = {}  # noqa: RUF012


def finding_of(line: Conversation | Original, machine: str) -> findings.Finding:
    """`machine` is this one's name."""
    if isinstance(line, Original):
        chunks = [recast(one, Chunk, rows=list(map(_row, one.rows))) for one in line.chunks]
        return OfferedOriginal(line.key, chunks, line.identities, line.attachments)
    session = recast(
        line.session,
        _SentSession,
        messages=line.messages,
        head=structs.replace(line.head, machine=None) if line.head.machine == machine else line.head,
        tombstone=line.tombstone or tombstones.NEVER_PURGED,
        identities=tuple(message.identity for message in line.messages),
        start=line.start,
        total=line.total,
        parents={message.identity: message.parent for message in line.messages if message.parent},
    )
    # Only a whole copy can be lined up with another importer version's reading.
    return findings.Found(session, resumed=line.is_part or line.total is not None)


class PullPolicy(MergePolicy):
    """Puts each line in its place in the tree, and notes in the head where nothing need be sent back."""

    def __init__(self, settings: Settings, token: int, sent: Mapping[int, int], *, lacks_packs: bool) -> None:
        """`sent` has the revisions that are on the remote. With `lacks_packs`, lines will be read again."""
        super().__init__(settings)
        self._token, self._sent, self._lacks_packs = token, sent, lacks_packs

    def prepare(self, session: Session, *, extends: bool = False) -> PreparedSession:
        assert isinstance(session, _SentSession)
        prepared = super().prepare(session)
        copy = prepared.copy
        copy.stored_parents = session.parents
        for entry, parent, own in zip(copy.entries, copy.parents, session.identities, strict=True):
            if parent is None and entry.id is None and (session.start or own in session.parents):
                entry.identity = own
        return prepared

    def store_all(self, transaction: Transaction, batch: Sequence[Prepared]) -> dict[str, Outcome]:
        """If the remote had all of a conversation before these lines, it still has: note that in the head."""
        before = {}
        for key in dict.fromkeys(prepared.key for prepared in batch):
            head = transaction.tree(key).head
            is_in_step = head.revision in (0, self._sent.get(name_hash(key)))
            before[key] = head.revision, is_in_step or head.received == (self._token, head.revision)
        outcomes = super().store_all(transaction, batch)
        for key, (revision, was_in_step) in before.items():
            if (head := transaction.tree(key).head).revision != revision:
                # This head is that of a delta which is not yet written, so the two are committed together.
                head.received = self._token, head.revision if was_in_step else 0
        return outcomes

    def store(self, transaction: Transaction, prepared: PreparedSession) -> Outcome:
        session, tree = prepared.copy.session, transaction.tree(prepared.key)
        assert isinstance(session, _SentSession)
        fits = all(known == identity.ROOT or tree.number_of(known) for known in session.parents.values())
        if start := session.start:
            earlier = tree.thread_identities()[: start.length]
            if identity.digest(earlier) != start.digest:  # The thread here has gone another way.
                stored = transaction.conversation(prepared.key)
                earlier = _ancestry(stored, tree.number_of(start.tip) or 0) if stored else []
                fits &= identity.digest(earlier) == start.digest
            prepared.copy.earlier = earlier
        if not fits and self._lacks_packs:
            return Outcome.REFUSED
        # What does not fit is stored as well as it can be, so that no text waits on another machine.
        outcome = super().store(transaction, prepared)
        is_incomplete = session.total is not None and (not fits or len(tree.identities) < session.total)
        return Outcome.INCOMPLETE if is_incomplete and not self._lacks_packs else outcome


def _ancestry(stored: StoredConversation, number: int) -> list[bytes]:
    """The identities from a root down to this message."""
    parents = {
        own: own - 1 if entry.follows is None else entry.follows
        for own, entry in stored.entries(range(1, number + 1))
    }
    identities, path = stored.identities(), []
    while number in parents:
        path.append(identities[number])
        number = parents.pop(number)
    return path[::-1]


def _row(sent: SentRow) -> Row:
    text = sent.text.encode() if sent.data is None else sent.data
    return Row(sent.checksum, text, sent.steps, sent.attachments, sent.file_redactions)
