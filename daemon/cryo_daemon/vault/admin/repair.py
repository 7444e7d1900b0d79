"""Making a damaged store sound again. Every good block is kept, and no damaged byte is thrown away."""

from msgspec import Struct

from cryo_daemon.store import files, frames
from cryo_daemon.store.losses import Loss, LossKind
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.admin.verify import VerifyReport, verify_store
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import compaction
from cryo_daemon.vault.rewrite.compaction import RewriteOptions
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
        for name in unsound - {files.MANIFEST}:
            if files.parse(name) is None:  # Derived, and made again when it is needed.
                vault.disk.remove(name)
        store.set_losses(())
    if found.damaged or found.losses:
        reimport_legacy(vault)
    vault.changed()
    return Repaired(found, [name for name in vault.disk.names() if name.endswith(files.SET_ASIDE)])


def _keep_heads(transaction: Transaction, found: VerifyReport) -> None:
    """What is left of a conversation keeps its title, thread and marks, even if its newest delta is lost."""
    for damaged in found.damaged:
        tree, has_text = transaction.existing(damaged.key), damaged.lost_messages < damaged.messages
        if tree and (has_text or tree.head.deleted > 0 or tree.head.private > 0):
            transaction.add(tree.repeat_head())
