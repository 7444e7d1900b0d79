"""Making a damaged store sound again. Every good block is kept, and no damaged byte is thrown away."""

import functools

from msgspec import Struct

from cryo_daemon.store import files, frames, recovery
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.losses import Loss, LossKind
from cryo_daemon.store.originals.records import Chunk
from cryo_daemon.store.originals.writer import Rewrite
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.admin import merged_segments
from cryo_daemon.vault.admin.verify import VerifyReport, verify_store
from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import compaction, originals
from cryo_daemon.vault.rewrite.compaction import RewriteOptions
from cryo_daemon.vault.write.file_cache import file_cache_of
from cryo_daemon.vault.write.open_vault import reimport_legacy

_INTERRUPTED = Loss(LossKind.OTHER, detail="A repair of damaged text was interrupted")


class Repaired(Struct):
    found: VerifyReport
    # Copies of the damaged files.
    set_aside: list[str]


def repair_store(vault: Vault, task: Task) -> Repaired:
    store = vault.store
    with vault.rewrites.foreground(task), files.io_errors(vault.disk):
        store.reopen_missing()
        found = verify_store(vault, task)
        # The file cache cannot tell which originals are gone, so every source is to be read again.
        has_lost = found.damaged or found.losses or any(n.endswith(files.ORIGINALS) for n in found.faults)
        if has_lost:
            file_cache_of(vault).clear()
            merged_segments.forget(vault)
        # The log and the manifest are whole in memory, so writing them again mends them.
        store.flush(always=True)
        # Salvaging removes every sign of the damage, so record a loss in case the repair is interrupted.
        begun = [_INTERRUPTED] if found.damaged else []
        store.set_losses(list(dict.fromkeys([*found.losses, *begun])))
        vault.commit(lambda transaction: _keep_heads(transaction, found))
        store.flush()
        unsound = set(found.faults)
        for segment in vault.snapshot.segments:
            index = files.numbered(segment.number, files.INDEX)
            if segment.file.name not in vault.disk.names():  # Removed while it was open here.
                files.replace(vault.disk, segment.file.name, frames.raw_chunks(segment.file))
            elif segment.file.name in unsound:
                files.set_aside(vault.disk, segment.number, files.SEGMENT)
                options = RewriteOptions("Salvaging", segment.origin.chunk_kb, salvage=True)
                compaction.replace_segments(vault, [segment], options, task)
            elif index in unsound:
                vault.indexes.rebuild(segment, task)
            unsound -= {segment.file.name, index}
        _repair_originals(vault, found, task)
        if has_lost:  # A watch may have read its files again while the damaged rows were still listed.
            file_cache_of(vault).clear()
            sync_notes.note_loss(vault.folder)
        for name in unsound - {files.MANIFEST}:
            if files.parse(name) is None:  # Derived, and made again when it is needed.
                vault.disk.remove(name)
        store.set_losses(())
    if found.damaged or found.losses:
        reimport_legacy(vault)
    vault.changed()
    return Repaired(found, [name for name in vault.disk.names() if name.endswith(files.SET_ASIDE)])


def _repair_originals(vault: Vault, found: VerifyReport, task: Task) -> None:
    for file in vault.snapshot.originals_files:
        if file.file.name not in vault.disk.names():  # Removed while it was open here.
            files.replace(vault.disk, file.file.name, frames.raw_chunks(file.file))
        elif file.file.name in found.faults:
            files.set_aside(vault.disk, file.number, files.ORIGINALS)
            originals.replace_files(vault, [file], Rewrite(salvage=True), task, "Salvaging")
    if found.damaged or found.losses:
        keys = None if found.losses else frozenset(damaged.key for damaged in found.damaged)
        for file in vault.snapshot.originals_files:
            if found.lacks_segment:  # The segment may yet turn up, and its originals are about to be dropped.
                files.set_aside(vault.disk, file.number, files.ORIGINALS)
            originals.replace_files(
                vault, [file], Rewrite(keys=keys, revise=_Detach(vault.disk)), task, "Salvaging"
            )


class _Detach:
    """Marks the places in originals whose message is lost. Its number may later be given to another."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk

    @functools.cached_property
    def _snapshot(self) -> Snapshot:
        return recovery.load(self._disk)

    def __call__(self, chunk: Chunk) -> list[Chunk]:
        if (stored := self._snapshot.conversation(chunk.key, ignore)) is None:
            return []
        present = {number for numbers in stored.layout(removed=True)[:2] for number in numbers.tolist()}
        return chunk.revised(lambda _, row: row.renumbered(n * (n in present) for n in row.numbers))


def _keep_heads(transaction: Transaction, found: VerifyReport) -> None:
    """What is left of a conversation keeps its title, thread and marks, even if its newest delta is lost."""
    for damaged in found.damaged:
        tree, has_text = transaction.existing(damaged.key), damaged.lost_messages < damaged.messages
        if tree and (has_text or tree.head.deleted > 0 or tree.head.private > 0 or tree.head.marks):
            transaction.add(tree.repeat_head())
