"""Turning a stored conversation into the lines that bring the remote up to date with it.

Messages are numbered in order of arrival, so the new ones are those above the count that was last sent. A
thread is sent as the start that it shares with the one last sent, and the rest. Each row of an original has a
checksum of all rows before it, so the last row that was sent marks the place however chunks have been joined
since.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec import structs

from cryo_daemon.store import identity, thread_ranges, usage
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import StoredConversation, reraise
from cryo_daemon.store.originals.file import references_of
from cryo_daemon.store.originals.lookup import Located
from cryo_daemon.store.originals.records import Blob, Chunk, Row, steps_of
from cryo_daemon.store.records import CONVERSATION, Delta, HeadRecord, Reply, id_of, message_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.tree import DESCRIPTION
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.sync.records import (
    Conversation,
    Line,
    Original,
    SentChunk,
    SentMessage,
    SentRow,
    Stored,
    ThreadStart,
    recast,
)
from cryo_daemon.vault.sync.state import Sent
from cryo_protocol.sessions import Session

# A longer conversation or original goes in several lines.
_LINE_BYTES = 8 << 20
_BESIDE_TEXT = 100


def sent_now(snapshot: Snapshot, stored: StoredConversation, text_bytes: int, pack: int) -> Sent:
    """The ledger's entry for when the remote has all of it."""
    head, chunks = stored.head, snapshot.originals.of_conversation(stored.key)
    rows = tuple(dict.fromkeys(map(_last_row, chunks)))
    return Sent(stored.revision, text_bytes, stored.count, pack, head.thread, _corrections(head), rows)


def lines_of(
    snapshot: Snapshot, stored: StoredConversation, since: Sent | None, machine: str
) -> Iterator[Line]:
    """All of it, or what is new since `since`. `machine` is this one's name. Raises `Damaged`."""
    if not stored.key.startswith(CONVERSATION):
        entries = [entry for _, entry in stored.entries(range(1, stored.count + 1))]
        yield Stored(Delta(stored.key, structs.replace(stored.head, received=None), 1, entries))
        return
    identities = stored.identities()
    is_corrected = since is not None and since.corrections != _corrections(stored.head)
    yield from _conversation(snapshot, stored, identities, None if is_corrected else since, machine)
    yield from _originals(snapshot, stored.key, identities, set(since.rows if since else ()))


def _conversation(
    snapshot: Snapshot,
    stored: StoredConversation,
    identities: dict[int, bytes],
    since: Sent | None,
    machine: str,
) -> Iterator[Conversation]:
    on_thread, off_thread, _ = stored.layout(removed=True)
    thread = [identities[number] for number in on_thread.tolist()]
    position = _shared_start(on_thread, since) if since else 0
    numbers = [
        *on_thread[position:].tolist(),
        *off_thread[off_thread > (since.count if since else 0)].tolist(),
    ]
    head, tombstone = stored.head, tombstones.head_of(snapshot, stored.key)
    session = Session(id_of(stored.key), **{name: getattr(head, name) for name in DESCRIPTION})
    session.forked_from, session.importer_version = head.forked_from, head.importer_version
    portable = structs.replace(
        head,
        thread=None,
        corrections=(),
        inherited=(),
        removed=(),
        received=None,
        machine=head.machine or machine,
    )

    def line(*, is_last: bool) -> Conversation:
        replies = _replies(stored, since) if is_last else ()
        return Conversation(
            structs.replace(session, token_usage=list(map(usage.usage_of, replies))),
            messages,
            portable,
            tombstone if tombstone.revision else None,
            ThreadStart(start, thread[start - 1], identity.digest(thread[:start])) if start else None,
            (len(identities) if is_last else 0) if since else None,
            is_part=not is_last or len(messages) < len(numbers),
        )

    messages: list[SentMessage] = []
    # By number, the index of each message of this line.
    indexes: dict[int, int] = {}
    start, size = position, 0
    for number, entry in stored.entries(numbers):
        if size > _LINE_BYTES:
            yield line(is_last=False)
            messages, indexes, start, size = [], {}, position, 0
        message = SentMessage(*structs.astuple(message_of(stored.corrected(number, entry))))
        message.identity = identities[number]
        if position < len(thread):
            position += 1
        else:
            parent = number - 1 if entry.follows is None else entry.follows
            message.branch, message.follows = True, indexes.get(parent)
            if message.follows is None and (start or parent in identities):
                message.parent = identities.get(parent, identity.ROOT)
        indexes[number] = len(messages)
        messages.append(message)
        size += len(entry.text()) + len(entry.metadata_json) + _BESIDE_TEXT
    yield line(is_last=True)


def _shared_start(thread: Array, since: Sent) -> int:
    before = thread_ranges.numbers_of(thread_ranges.explicit(since.thread, since.count))
    length = min(len(before), len(thread))
    differing = np.flatnonzero(before[:length] != thread[:length])
    return int(differing[0]) if len(differing) else length


def _replies(stored: StoredConversation, since: Sent | None) -> Iterable[Reply]:
    if since is None:
        return stored.replies().values()
    changed: dict[bytes, Reply] = {}
    for span in stored.locations:
        if span.revision > since.revision:
            usage.merge_into(changed, span.part.usage.replies_in(np.array([span.row])))
    return changed.values()


def _corrections(head: HeadRecord) -> bytes:
    return identity.digest(head.corrections, head.inherited) if head.corrections or head.inherited else b""


def _originals(
    snapshot: Snapshot, key: str, identities: dict[int, bytes], sent: set[int]
) -> Iterator[Original]:
    chunks: list[Chunk] = []
    blobs: list[Blob] = []
    hashes, size = set[bytes](), 0
    for located in snapshot.originals.of_conversation(key):
        if _last_row(located) in sent:
            continue
        whole = located.load()
        ends = enumerate(whole.rows, whole.first + 1)
        known = max((end for end, row in ends if _row(whole.series, end, row.checksum) in sent), default=0)
        for chunk in whole.revised(lambda position, row: row if position >= known else None):  # noqa: B023
            chunks.append(chunk)
            size += chunk.size
            for hash in references_of(chunk):
                # A repair may have dropped a damaged attachment, and kept the row.
                if hash not in hashes and snapshot.originals.has_blob(hash):
                    hashes.add(hash)
                    blobs.append(Blob(hash, snapshot.originals.blob(hash, reraise) or b""))
                    size += len(blobs[-1].data)
        if size > _LINE_BYTES:
            yield _original(key, chunks, blobs, identities)
            chunks, blobs, size = [], [], 0
    if chunks:
        yield _original(key, chunks, blobs, identities)


def _original(key: str, chunks: Sequence[Chunk], blobs: list[Blob], identities: dict[int, bytes]) -> Original:
    used = {number for chunk in chunks for row in chunk.rows for number in row.numbers} - {0}
    # The first message is always named. A reader that lacks it knows that it was purged there.
    numbers = sorted(used.union([min(identities)] if identities else []))
    places = {number: place for place, number in enumerate([0, *numbers])}

    def sent(row: Row) -> SentRow:
        steps = steps_of(places[number] for number in row.numbers)
        try:
            return SentRow(row.checksum, row.text.decode(), steps, row.attachments, row.file_redactions)
        except UnicodeDecodeError:
            return SentRow(row.checksum, "", steps, row.attachments, row.file_redactions, row.text)

    portable = [recast(chunk, SentChunk, rows=list(map(sent, chunk.rows))) for chunk in chunks]
    return Original(key, portable, [identities.get(number, b"") for number in numbers], blobs)


def _last_row(located: Located) -> int:
    return _row(located.summary.series, located.summary.end, located.summary.last_checksum)


def _row(series: int, end: int, checksum: int) -> int:
    return int.from_bytes(identity.digest(series, end, checksum)[:7])
