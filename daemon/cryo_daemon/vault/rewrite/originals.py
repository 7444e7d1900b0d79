"""Rewriting files of originals: to merge and pack them, and to change or remove what they hold."""

from collections.abc import Callable, Collection, Iterable, Sequence

from cryo_daemon.store import files
from cryo_daemon.store.conversation import ask_for_repair
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.originals import file as originals_file
from cryo_daemon.store.originals.file import OriginalsFile
from cryo_daemon.store.originals.records import Chunk, name_hash
from cryo_daemon.store.originals.writer import Rewrite, rewrite_originals
from cryo_daemon.store.records import CONVERSATION
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import in_worker
from cryo_daemon.vault.rewrite.size_tiers import FAN_IN, capped_groups, smallest_full_tier

ReviseChunk = Callable[[Chunk], list[Chunk]]

# Files are not merged past this size, which bounds the memory and time of one rewrite.
_MAX_FILE_BYTES = 48 << 20
_MIN_TIER_BYTES = 64 << 10
_WORTH_PACKING_BYTES = 1 << 20
# Smaller files are rewritten in the daemon itself.
_INLINE_BYTES = 64 << 10


def drop(chunk: Chunk) -> list[Chunk]:
    return []


def keep(chunk: Chunk) -> list[Chunk]:
    return [chunk]


def scrub_originals(vault: Vault, keys: Collection[str], revise: ReviseChunk, task: Task, label: str) -> None:
    """Revise these conversations' chunks, then remove every attachment that nothing refers to any more.

    The caller holds `vault.rewrites` and has flushed the log. `revise` must be picklable.
    """
    if damage := vault.snapshot.damage_to_originals():  # Such a file may hold them, unlisted.
        ask_for_repair(damage[0])
    hashes = set(map(name_hash, keys))
    for file in vault.snapshot.originals_files:
        if not hashes.isdisjoint(file.table.chunks[:, 0].tolist()):
            replace_files(vault, [file], Rewrite(keys=frozenset(keys), revise=revise), task, label)
    while unused := vault.snapshot.originals.unreferenced_blobs():
        file = next(f for f in vault.snapshot.originals_files if not unused.isdisjoint(f.table.stored.blobs))
        replace_files(vault, [file], Rewrite(keys=(), revise=keep, dropped_blobs=unused), task, label)
    originals_file.BLOCKS.clear()


def replace_files(
    vault: Vault,
    old: Sequence[OriginalsFile],
    how: Rewrite,
    task: Task,
    label: str,
    *,
    background: bool = False,
) -> None:
    """The caller holds `vault.rewrites`."""
    numbers = [file.number for file in old]
    with files.io_errors(vault.disk), vault.indexes.temp_file() as temp:
        arguments = (vault.disk, numbers, how, temp, label)
        if sum(map(_size, old)) <= _INLINE_BYTES:
            is_needed = _write_temp_file(task, *arguments)
        else:
            is_needed = in_worker(_write_temp_file, *arguments, host=task, task=task, background=background)
        with vault.store.exclusive():
            # An import may meanwhile have referred to one of the attachments again.
            if not how.dropped_blobs or vault.snapshot.originals.unreferenced_blobs() >= set(
                how.dropped_blobs
            ):
                vault.store.publish(None, originals=temp if is_needed else None, replaces=numbers)


def pack(
    vault: Vault, group: Sequence[OriginalsFile], task: Task, label: str, *, background: bool = False
) -> None:
    replace_files(
        vault, group, Rewrite(dense=True, ranks=_ranks(vault.snapshot)), task, label, background=background
    )


def size_capped_groups(candidates: Iterable[OriginalsFile]) -> list[list[OriginalsFile]]:
    return capped_groups(candidates, _size, _MAX_FILE_BYTES)


def is_dense(file: OriginalsFile) -> bool:
    return bool(file.origin.chunk_kb)


def full_tier(snapshot: Snapshot, *, dense: bool = False) -> list[OriginalsFile]:
    """Enough files of about one size to merge, if there are any."""
    alike = (file for file in snapshot.originals_files if is_dense(file) == dense)
    small = (file for file in alike if _size(file) <= _MAX_FILE_BYTES // FAN_IN)
    tier = smallest_full_tier(small, _size, _MIN_TIER_BYTES)
    return tier and size_capped_groups(tier)[0]


def worth_packing(snapshot: Snapshot) -> list[OriginalsFile]:
    for group in size_capped_groups(file for file in snapshot.originals_files if not is_dense(file)):
        if sum(map(_size, group)) >= _WORTH_PACKING_BYTES:
            return group
    return full_tier(snapshot, dense=True)


def _size(file: OriginalsFile) -> int:
    return file.file.size


def _ranks(snapshot: Snapshot) -> dict[int, int]:
    """Sessions of one project repeat the same files, and most of all those that are close in time."""
    catalog = snapshot.catalog
    convs = catalog.where(lambda labels: labels.space == CONVERSATION and bool(labels.importer)).nonzero()[0]
    places = []
    for conv in convs.tolist():
        key, _, labels = catalog.describe(conv)
        places.append((labels.importer, labels.project or "", catalog.created_at.item(conv), name_hash(key)))
    return {place[-1]: rank for rank, place in enumerate(sorted(places))}


def _write_temp_file(host: Task, disk: Disk, numbers: list[int], how: Rewrite, temp: str, label: str) -> bool:
    sources = [
        OriginalsFile(number, disk.open(files.numbered(number, files.ORIGINALS))) for number in numbers
    ]

    def progress(done: int, total: int) -> None:
        host.check()
        host.progress(f"{label} originals", done, total)

    return rewrite_originals(disk, temp, sources, how, progress)
