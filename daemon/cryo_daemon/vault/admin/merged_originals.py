"""Another store's originals: which of them this one lacks, for a merge or before a backup is replaced."""

from collections.abc import Iterator

from cryo_daemon.ingest import findings
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.originals.file import references_of
from cryo_daemon.store.originals.lookup import Located
from cryo_daemon.store.originals.records import Blob, OfferedOriginal
from cryo_daemon.store.records import CONVERSATION, id_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.rewrite.row_redaction import better_row
from cryo_protocol.errors import Damaged

_MAX_OFFERED_BYTES = 16 << 20


def offered_originals(ours: Snapshot, theirs: Snapshot, where: str) -> Iterator[findings.Finding]:
    """They must follow the conversations, whose messages they refer to."""
    for key, chunks in _not_identical(ours, theirs):
        damage: list[Damaged] = []
        stored = theirs.conversation(key, ignore)
        assert stored
        known = stored.identities()
        identities = [known.get(number, b"") for number in range(1, stored.count + 1)]
        offered, size = OfferedOriginal(key, [], identities), 0
        for chunk in filter(None, (located.read(damage.append) for located in chunks)):
            wanted = [hash for hash in references_of(chunk) if not ours.originals.has_blob(hash)]
            blobs = [
                Blob(hash, data) for hash in wanted if (data := theirs.originals.blob(hash, damage.append))
            ]
            offered.chunks.append(chunk)
            offered.blobs += blobs
            if (size := size + chunk.size + sum(len(blob.data) for blob in blobs)) > _MAX_OFFERED_BYTES:
                yield offered
                offered, size = OfferedOriginal(key, [], identities), 0
        yield offered
        if damage:
            yield findings.Failed(
                f"{where}, the original of {id_of(key)}", str(damage[0]), conversation=False
            )


def keys_with_more(ours: Snapshot, theirs: Snapshot) -> Iterator[str]:
    """The conversations of which `theirs` has rows, attachments or redactions that `ours` lacks.

    One that has fewer messages here is left out. Those were purged or removed, and took rows with them.
    """
    for key, chunks in _not_identical(ours, theirs):
        own, other = ours.conversation(key, ignore), theirs.conversation(key, ignore)
        if own is None or other is None or not {*own.identities().values()} >= {*other.identities().values()}:
            continue
        for chunk in filter(None, (located.read(ignore) for located in chunks)):
            stored = ours.originals.stored_rows(chunk)
            pairs = [
                (row or chunk.rows[at - chunk.first], chunk.rows[at - chunk.first])
                for at, row in stored.items()
            ]
            if len(pairs) < len(chunk.rows) or any(
                better_row(own_row, row) or not all(map(ours.originals.has_blob, own_row.attachments))
                for own_row, row in pairs
            ):
                yield key
                break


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
