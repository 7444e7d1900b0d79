"""What a backup holds that the store does not, and so what replacing the backup would lose."""

from collections.abc import Collection
from pathlib import Path

from cryo_daemon.store import marks, recovery, thread_ranges
from cryo_daemon.store.conversation import StoredConversation, ignore
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.records import MEMORY, PURGED, id_of, later_mark
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.tree import Tree
from cryo_daemon.text.plurals import counted
from cryo_daemon.vault.admin.merged_originals import keys_with_more
from cryo_daemon.vault.core import known_backups
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.rewrite import tombstones
from cryo_daemon.vault.rewrite.redaction_patches import HEAD_TEXTS, is_redaction, whole_text
from cryo_protocol.errors import Refused

_UNRECORDED = "text purged by release 0.3.1"


def refuse_to_lose(reader: Reader, backup: Snapshot, folder: Path) -> None:
    stamps = known_backups.file_stamps(reader.snapshot)
    leaving = [segment for segment in backup.segments if segment.origin.stamp not in stamps]
    keys = {*backup.memtable.by_key, *(key for segment in leaving for key in segment.table.keys)}
    if sum(segment.text_bytes for segment in leaving) > INLINE_BYTES:
        only_there = reader.offload(_only_in_backup, folder, keys)
    else:
        only_there = _only_in_backup(reader, None, folder, keys)
    if {one.origin.stamp for one in backup.originals_files} - stamps or backup.memtable.originals:
        only_there = dict.fromkeys(keys_with_more(reader.snapshot, backup), "originals") | only_there
    if only_there:
        kinds = " and ".join(dict.fromkeys(only_there.values()))
        example = next((f", such as {id_of(key)}" for key in only_there if not key.startswith(PURGED)), "")
        advice = "Take them in with `cryo merge`, or drop them with --force."
        if _UNRECORDED in only_there.values():
            advice = "That release did not record what it purged. Check them, then drop them with --force."
        count = counted(len(only_there), "conversation")
        raise Refused(f"{folder} holds {count} with {kinds} that this store lacks{example}. " + advice)


def _only_in_backup(reader: Reader, host: object, folder: Path, keys: Collection[str]) -> dict[str, str]:
    """By key, the kind of thing that would be lost."""
    backup = recovery.load(Disk(folder))
    # In the backup's own order, so that each of its blocks is decoded once.
    ordered = dict.fromkeys(key for part in backup.parts for key in part.table.keys if key in keys)
    removed = known_backups.removed_messages(reader.vault)
    is_own = known_backups.is_untouched(reader.vault, folder, backup)
    kinds = {key: _missing_kind(reader.snapshot, backup, key, removed, is_own) for key in ordered}
    return {key: kind for key, kind in kinds.items() if kind}


def _missing_kind(
    store: Snapshot, backup: Snapshot, key: str, removed: set[bytes], is_own: bool
) -> str | None:
    """`is_own` says that the backup holds only what this store wrote there, so its titles cannot be newer."""
    ours, theirs = store.conversation(key, ignore), backup.conversation(key, ignore)
    assert theirs is not None
    if key.startswith(PURGED):
        known = ours.head if ours else tombstones.NEVER_PURGED
        return "purges" if tombstones.unknown_to(known, theirs.head) else None
    tombstone, our_tombstone = tombstones.head_of(backup, key), tombstones.head_of(store, key)
    purges = tombstones.applying_to(theirs.head, tombstones.unknown_to(tombstone, our_tombstone))
    if tombstones.is_unfinished(theirs.head, tombstone):
        return None
    if key.startswith(MEMORY):
        return None if purges else _missing_kind_of_memory(ours, theirs)
    purged, tree = tombstones.PurgedContent(key, purges), Tree(key, ours)
    # The number in this store of each of the backup's messages, by its number there.
    numbers: dict[int, int] = {}
    for number, identity in theirs.identities().items():
        if own_number := tree.number_of(identity):
            numbers[number] = own_number
        elif identity not in purged and tombstones.fingerprint(key, identity) not in removed:
            return _UNRECORDED if any(purge.fingerprints is None for purge in purges) else "messages"
    if ours is None and not purges:
        return "messages"
    if ours is None:
        return None if is_own or purged.covers_texts(theirs.head) else "titles"
    if kind := _missing_kind_of_mark(ours.marks, purged.remaining_marks(theirs.marks)):
        return kind
    states = [("private marks", ours.head.private, theirs.head.private)]
    states += [] if purges else [("deletions", ours.head.deleted, theirs.head.deleted)]
    for kind, own, other in states:
        if other > 0 >= own and later_mark(own, other) == other:
            return kind
    texts = [(getattr(theirs.head, name), getattr(ours.head, name)) for name in HEAD_TEXTS]
    redacted = {numbers[number]: entry for number, entry in theirs.entries(numbers) if entry.redacted}
    entries = [
        (whole_text(redacted[number]), whole_text(own))
        for number, own in ours.entries(redacted)
        if not marks.is_erased(own)
    ]
    if any(is_redaction(*pair) for pair in (*texts, *entries)):
        return "redactions"
    changed = [text for text, own in texts if text and text != own and not is_redaction(own, text)]
    if (
        marks.without_purged_title(theirs.head, marks.values(ours.marks, marks.PURGED_TEXT))
        is not theirs.head
    ):
        changed = [text for text in changed if text != theirs.head.title]
    if is_own or all(text in purged for text in changed):
        return None
    # A title that would give way to this store's in a merge is an earlier one, and no loss.
    thread = thread_ranges.runs_of(
        numbers[one] for one in theirs.layout(removed=True)[0].tolist() if one in numbers
    )
    return "titles" if tree.is_displaced_by(theirs.head, thread, wins_ties=False) else None


def _missing_kind_of_mark(ours: marks.Marks, theirs: marks.Marks) -> str | None:
    """Only a mark that is set, and would change something in a merge, is a loss."""
    own = {(mark.kind, mark.subject): mark.value for mark in ours}
    for mark in marks.merged(ours, theirs):
        if mark.value is not None and mark.value != own.get((mark.kind, mark.subject)):
            return "deleted messages" if mark.kind in marks.OF_MESSAGES else "marks"
    return None


def _missing_kind_of_memory(ours: StoredConversation | None, theirs: StoredConversation) -> str | None:
    """A memory's text changes only by redaction, which gives its entries new identities."""
    from cryo_daemon.vault.memory.redact import every_text

    if ours is None or len(ours.identities()) < len(theirs.identities()):
        return "memories"
    latest = zip(every_text(theirs)[:1], every_text(ours)[:1], strict=False)
    return "redactions" if any(other.is_redaction_of(own) for other, own in latest) else None
