"""Another store's originals: which of them this one lacks, for a merge or before a backup is replaced."""

from collections.abc import Callable, Iterator

from cryo_daemon.ingest import findings
from cryo_daemon.store import marks
from cryo_daemon.store.conversation import StoredConversation, ignore
from cryo_daemon.store.originals.file import references_of
from cryo_daemon.store.originals.lookup import Located
from cryo_daemon.store.originals.records import Blob, Chunk, OfferedOriginal
from cryo_daemon.store.originals.remainder import without_messages
from cryo_daemon.store.records import CONVERSATION, id_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.rewrite.better_rows import better_row
from cryo_daemon.vault.rewrite.erasure import eraser_for
from cryo_protocol.errors import Damaged

# Chunks are read from one store and then looked up in the other, this much at a time, because only one
# decoded block is cached.
_BATCH_BYTES = 16 << 20


def offered_originals(ours: Snapshot, theirs: Snapshot, where: str) -> Iterator[findings.Finding]:
    """They must follow the conversations, whose messages they refer to."""
    for key, chunks in _not_identical(ours, theirs):
        damage: list[Damaged] = []
        stored = theirs.conversation(key, ignore)
        assert stored
        known = stored.identities()
        identities = [known.get(number, b"") for number in range(1, stored.count + 1)]
        redacted = {number: entry for number, entry in stored.entries(sorted(known)) if entry.redacted}
        offered, size = OfferedOriginal(key, [], identities, redacted=redacted), 0
        for chunk in _not_purged(ours, theirs, stored, chunks, damage.append):
            wanted = [hash for hash in references_of(chunk) if not ours.originals.has_blob(hash)]
            blobs = [
                Blob(hash, data) for hash in wanted if (data := theirs.originals.blob(hash, damage.append))
            ]
            offered.chunks.append(chunk)
            offered.blobs += blobs
            if (size := size + chunk.size + sum(len(blob.data) for blob in blobs)) > _BATCH_BYTES:
                yield offered
                offered, size = OfferedOriginal(key, [], identities, redacted=redacted), 0
        yield offered
        if damage:
            yield findings.Failed(
                f"{where}, the original of {id_of(key)}", str(damage[0]), conversation=False
            )


def keys_with_more(ours: Snapshot, theirs: Snapshot) -> list[str]:
    """The conversations of which `theirs` has rows, attachments or redactions that `ours` lacks.

    One that has fewer messages here is left out. Those were purged or removed, and took rows with them.
    """
    found: list[str] = []
    batch: dict[str, list[Chunk]] = {}
    size = 0

    def compare() -> None:
        stored = ours.originals.in_stored_order(batch)
        found.extend(key for key in batch.keys() - stored if batch[key])
        found.extend(key for key in stored if any(_has_more(ours, chunk) for chunk in batch[key]))
        batch.clear()

    for key, chunks in _not_identical(ours, theirs):
        own, other = ours.conversation(key, ignore), theirs.conversation(key, ignore)
        if own and other and {*own.identities().values()} >= {*other.identities().values()}:
            for chunk in _not_purged(ours, theirs, other, chunks, ignore):
                batch.setdefault(key, []).append(chunk)
                if (size := size + chunk.size) > _BATCH_BYTES:
                    compare()
                    size = 0
    compare()
    return found


def _has_more(ours: Snapshot, chunk: Chunk) -> bool:
    stored = ours.originals.stored_rows(chunk)
    for position, row in enumerate(chunk.rows, chunk.first):
        own = stored.get(position) or row
        is_whole = position in stored and all(map(ours.originals.has_blob, own.attachments))
        if not is_whole or better_row(own, row, {}):
            return True
    return False


def _not_purged(
    ours: Snapshot,
    theirs: Snapshot,
    stored: StoredConversation,
    chunks: list[Located],
    on_damage: Callable[[Damaged], None],
) -> Iterator[Chunk]:
    """Their rows, less those that a purge here took. The user may since have added a cleaned file."""
    known, own = (tombstones.head_of(snapshot, stored.key) for snapshot in (theirs, ours))
    purges = tombstones.applying_to(stored.head, tombstones.unknown_to(known, own))
    content = tombstones.PurgedContent(stored.key, purges)
    numbers = (
        sorted(number for number, one in stored.identities().items() if one in content) if purges else []
    )
    purged = {number: entry.id for number, entry in stored.entries(numbers)}
    # Of a single message that is purged here, only they still have the text to look for.
    own_marks = here.marks if (here := ours.conversation(stored.key, ignore)) else ()
    eraser = eraser_for(theirs, stored, marks.values(own_marks, marks.PURGED), own_marks)
    for whole in filter(None, (located.read(on_damage) for located in chunks)):
        for chunk in eraser.erased(whole) if eraser else [whole]:
            yield from without_messages(chunk, purged) if purged else [chunk]


def _not_identical(ours: Snapshot, theirs: Snapshot) -> Iterator[tuple[str, list[Located]]]:
    """By conversation, their chunks of which we have no exact copy. Only tables are read."""
    if not (theirs.originals_files or theirs.memtable.originals):
        return
    keys = theirs.catalog.keys(theirs.catalog.where(lambda labels: labels.space == CONVERSATION))
    for key in theirs.originals.in_stored_order(keys):
        own = {located.summary for located in ours.originals.of_conversation(key)}
        if chunks := [
            located
            for located in theirs.originals.of_conversation(key)
            if located.summary not in own or not all(map(ours.originals.has_blob, located.blobs))
        ]:
            yield key, chunks
