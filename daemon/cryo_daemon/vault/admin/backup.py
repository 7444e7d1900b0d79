"""Backups: a copy of the store's segments and originals that is a store itself.

Those files are immutable and named by their stamps, so a second run copies only those that the backup
lacks. It then drops the others, but only after seeing that the store has every message, mark, purge and
redaction in them: a new or damaged store must not destroy an old backup, nor one store another.
"""

import contextlib
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from cryo_daemon.store import files, frames, log, manifest, recovery
from cryo_daemon.store.disk import Disk, Readable
from cryo_daemon.store.lock import LOCK_NAME, StoreLock
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.originals.file import OriginalsFile
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.admin import backup_coverage, backup_settings
from cryo_daemon.vault.core.audience import OWNER
from cryo_daemon.vault.core.known_backups import known_backups, remember_backup
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write.open_vault import import_legacy
from cryo_protocol import calls
from cryo_protocol.address import locate_store
from cryo_protocol.errors import BadInput, Damaged, Refused


class BackedUp(Struct):
    copied_files: int = 0
    copied_bytes: int = 0
    kept_files: int = 0
    removed_files: int = 0


def back_up(
    vault: Vault, folder: Path, task: Task, *, force: bool = False, disk: Disk | None = None
) -> BackedUp:
    """`force` lets it drop what only the backup holds."""
    target = disk or Disk(folder)
    with files.io_errors(target), _locked(vault, target):
        import_legacy(vault, task)
        # The log is not copied, so no write may come between the flush and the snapshot.
        with vault.store.exclusive():
            vault.store.flush()
            reader = Reader(vault, vault.snapshot, task, OWNER)
        if damage := reader.damage or reader.snapshot.damage_to_originals():
            raise Damaged(f"{damage[0]}. Run `cryo repair` first: a backup must not copy damage.")
        before = recovery.load(target)
        if not force:
            try:
                backup_coverage.refuse_to_lose(reader, before, folder)
            except Refused:
                # Damaged messages look like missing ones, and a merge brings them back only after a repair.
                for source in reader.snapshot.segments:
                    task.check()
                    deque(_checked(source.file), maxlen=0)
                raise
            if str(folder) not in known_backups(vault):
                backup_settings.refuse_to_replace(vault.settings, target)
        backup_settings.save(vault.settings, target)
        done = _copy(reader, before, target)
    remember_backup(vault, folder, reader.snapshot)
    return done


@contextlib.contextmanager
def _locked(vault: Vault, target: Disk) -> Iterator[None]:
    folder = target.folder
    if os.path.realpath(folder) == os.path.realpath(vault.folder):
        raise BadInput(f"{folder} is the store itself.")
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file. Name a new or empty folder, or an earlier backup.")
    visible = [name for name in target.names() if not name.startswith(".") and name != "lost+found"]
    if visible and not {LOCK_NAME, files.MANIFEST} & set(visible):
        raise BadInput(f"{folder} holds other files. Name a new or empty folder, or an earlier backup.")
    lock = StoreLock.acquire(folder)
    if lock is None:  # Looking into a backup leaves a daemon there for a while.
        calls.stop(locate_store(str(folder)))
        lock = StoreLock.acquire(folder)
    if lock is None:
        raise Refused(f"{folder} is in use by another process.")
    try:
        yield
    finally:
        lock.release()


def _copy(reader: Reader, before: Snapshot, target: Disk) -> BackedUp:
    done, number = BackedUp(), before.manifest.next_number
    numbers: dict[str, list[int]] = {files.SEGMENT: [], files.ORIGINALS: []}
    by_stamp = {one.origin.stamp: one for one in before.stamped_files}
    total, passed = sum(one.file.size for one in reader.snapshot.stamped_files), 0
    if recovery.sound_manifest(target) is None:
        # Without a manifest, recovery would take the leftovers of an interrupted run for live segments.
        manifest.write(target, before.manifest)
    # Such a leftover could otherwise become the index of a new segment, purged words and all.
    for name in target.names():
        if (parsed := files.parse(name)) and parsed[0] >= number:
            target.remove(name)
    target.sync_folder()
    for source in reader.snapshot.stamped_files:
        kind = files.SEGMENT if isinstance(source, Segment) else files.ORIGINALS
        reader.task.check()
        reader.task.progress("Backing up", passed, total)
        passed += source.file.size
        if (kept := by_stamp.get(source.origin.stamp)) and _is_sound(kept):
            numbers[kind].append(kept.number)
            done.kept_files += 1
            continue
        files.replace(target, files.numbered(number, kind), _checked(source.file))
        done.copied_files += 1
        done.copied_bytes += source.file.size
        with contextlib.suppress(FileNotFoundError, Damaged):  # The backup can make its own.
            index = reader.vault.disk.open(files.numbered(source.number, files.INDEX))
            files.replace(target, files.numbered(number, files.INDEX), _checked(index))
            done.copied_bytes += index.size
        numbers[kind].append(number)
        number += 1
    log.create(target, files.numbered(number, files.LOG))
    target.sync_folder()
    segments, originals = (tuple(sorted(listed)) for listed in numbers.values())
    manifest.write(target, Manifest(number + 1, segments, (number,), originals=originals))

    live = {files.MANIFEST, files.numbered(number, files.LOG)}
    live |= {files.numbered(one, kind) for one in segments for kind in (files.SEGMENT, files.INDEX)}
    live |= {files.numbered(one, files.ORIGINALS) for one in originals}
    for name in target.names():
        if name not in live and (files.is_temp(name) or files.is_ours(target, name)):
            target.remove(name)
            done.removed_files += name.endswith(tuple(numbers))
    target.sync_folder()
    return done


def _is_sound(kept: Segment | OriginalsFile) -> bool:
    # A file of originals finds out that it was cut short only when its table is read.
    return not (kept.table and kept.rebuilt) and not any(
        isinstance(f, frames.Gap) for f in frames.scan(kept.file)
    )


def _checked(file: Readable) -> Iterator[bytes]:
    for found in frames.scan(file):
        if isinstance(found, frames.Gap):
            raise Damaged(
                f"{file.name}: bytes {found.offset} to {found.end} fail their checksum. "
                "The backup is as it was. Run `cryo repair` first."
            )
        yield frames.frame(frames.Kind(found.kind), found.payload)
