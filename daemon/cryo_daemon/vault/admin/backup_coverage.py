"""What a backup holds that the store does not, and so what replacing the backup would lose."""

from collections.abc import Collection
from pathlib import Path

from cryo_daemon.store import recovery
from cryo_daemon.store.conversation import StoredConversation, ignore
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.records import MEMORY, PURGED, HeadRecord, id_of, later_mark
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.rewrite.redaction_patches import HEAD_TEXTS, is_redaction, whole_text
from cryo_protocol.errors import Refused


def refuse_to_lose(reader: Reader, backup: Snapshot, folder: Path) -> None:
    stamps = {segment.origin.stamp for segment in reader.snapshot.segments}
    leaving = [segment for segment in backup.segments if segment.origin.stamp not in stamps]
    keys = {*backup.memtable.by_key, *(key for segment in leaving for key in segment.table.keys)}
    if sum(segment.text_bytes for segment in leaving) > INLINE_BYTES:
        only_there = reader.offload(_only_in_backup, folder, keys)
    else:
        only_there = _only_in_backup(reader, None, folder, keys)
    if only_there:
        kinds = " and ".join(dict.fromkeys(only_there.values()))
        example = next((f", such as {id_of(key)}" for key in only_there if not key.startswith(PURGED)), "")
        raise Refused(
            f"{folder} holds {len(only_there)} conversations with {kinds} that this store lacks{example}. "
            "Take them in with `cryo merge`, or drop them with --force."
        )


def _only_in_backup(reader: Reader, host: object, folder: Path, keys: Collection[str]) -> dict[str, str]:
    """By key, the kind of thing that would be lost."""
    backup = recovery.load(Disk(folder))
    # In the backup's own order, so that each of its blocks is decoded once.
    ordered = dict.fromkeys(key for part in backup.parts for key in part.table.keys if key in keys)
    return {key: kind for key in ordered if (kind := _missing_kind(reader.snapshot, backup, key))}


def _missing_kind(store: Snapshot, backup: Snapshot, key: str) -> str | None:
    ours, theirs = store.conversation(key, ignore), backup.conversation(key, ignore)
    assert theirs is not None
    if key.startswith(PURGED):
        return (
            "purges"
            if tombstones.unknown_to(ours.head if ours else HeadRecord(0, 0, 0, 0), theirs.head)
            else None
        )
    tombstone = tombstones.head_of(backup, key)
    purges = tombstones.applying_to(
        theirs.head, tombstones.unknown_to(tombstone, tombstones.head_of(store, key))
    )
    if tombstones.is_unfinished(theirs.head, tombstone) or any(
        purge.fingerprints is None for purge in purges
    ):
        return None
    if key.startswith(MEMORY):
        return _missing_kind_of_memory(ours, theirs)
    purged = tombstones.PurgedContent(key, purges)
    numbers = {known: number for number, known in ours.identities().items()} if ours else {}
    kept = {number: known for number, known in theirs.identities().items() if known not in purged}
    if purges and not kept:
        return None
    if ours is None or not all(known in numbers for known in kept.values()):
        return "messages"
    marks = [("private marks", ours.head.private, theirs.head.private)]
    marks += [] if purges else [("deletions", ours.head.deleted, theirs.head.deleted)]
    for kind, own, other in marks:
        if other > 0 >= own and later_mark(own, other) == other:
            return kind
    texts = [(getattr(theirs.head, name), getattr(ours.head, name)) for name in HEAD_TEXTS]
    redacted = {numbers[kept[number]]: entry for number, entry in theirs.entries(kept) if entry.redacted}
    texts += [(whole_text(redacted[number]), whole_text(own)) for number, own in ours.entries(redacted)]
    return "redactions" if any(is_redaction(*pair) for pair in texts) else None


def _missing_kind_of_memory(ours: StoredConversation | None, theirs: StoredConversation) -> str | None:
    """A memory's text changes only by redaction, which gives its entries new identities."""
    from cryo_daemon.vault.memory.redact import every_text

    if ours is None or len(ours.identities()) < len(theirs.identities()):
        return "memories"
    latest = zip(every_text(theirs)[:1], every_text(ours)[:1], strict=False)
    return "redactions" if any(other.is_redaction_of(own) for other, own in latest) else None
