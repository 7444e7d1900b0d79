"""All of a vault's watched folders, and what has been imported from each."""

import os
import threading
import weakref
from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec import Struct

from cryo_daemon.ingest.values import valid_text
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.watch import watches
from cryo_daemon.vault.watch.watched_folder import WatchedFolder
from cryo_daemon.vault.watch.watches import Watch
from cryo_daemon.vault.write.file_cache import FileRecord, file_cache_of
from cryo_daemon.vault.write.file_coverage import FileCoverage
from cryo_protocol.archive import Problem

_LATEST_SHOWN = 3


class ImportedCounts(Struct):
    file: str
    at: int
    new: int
    grown: int


class WatchStatus(Struct):
    """How a watch is doing. File names are relative to its folder."""

    folder: str
    watch: Watch
    problem: str | None
    polled: bool
    latest: list[ImportedCounts]
    failed: list[Problem]
    # By importer: the conversations from it that are in the archive. Counted only on request.
    conversations: dict[str, int] = {}


_FOLDERS: weakref.WeakKeyDictionary[Vault, dict[Path, WatchedFolder]] = weakref.WeakKeyDictionary()
_CHANGING = threading.Lock()


def watched_folders(vault: Vault) -> dict[Path, WatchedFolder]:
    """The folders that the settings name now. Raises `BadInput` if the settings are wrong."""
    with _CHANGING:
        wanted, before = watches.watches(vault.settings), _FOLDERS.get(vault, {})
        if wanted == {path: folder.watch for path, folder in before.items()}:
            return before
        for path, folder in before.items():
            folder.is_retired = wanted.get(path) != folder.watch
        kept = {path: folder for path, folder in before.items() if not folder.is_retired}
        now = _FOLDERS[vault] = {path: kept.get(path) or WatchedFolder(path, wanted[path]) for path in wanted}
        for folder in now.values():
            folder.file_filter.others = frozenset(map(os.path.realpath, [vault.folder, *wanted]))
            folder.sweep_soon()
        return now


def read_now(vault: Vault, path: Path, task: Task) -> WatchStatus:
    """Take in all that a watched folder holds, without waiting for the watcher."""
    folder = watched_folders(vault)[path]
    folder.step(vault, task, now=True)
    return watch_status(vault, folder, FileCoverage(vault.snapshot))


def watch_statuses(vault: Vault) -> list[WatchStatus]:
    folders, coverage = watched_folders(vault).values(), FileCoverage(vault.snapshot)
    for folder in folders:
        folder.check_folder()
    return [watch_status(vault, folder, coverage) for folder in folders]


def watch_status(vault: Vault, folder: WatchedFolder, coverage: FileCoverage | None = None) -> WatchStatus:
    records = [
        (valid_text(folder.file_filter.relative(path)), record)
        for record in file_cache_of(vault).records()
        if (record.last_added or record.failure or (coverage and record.conversations))
        and folder.file_filter.relative(path := os.fsdecode(record.path))
    ]
    last_added = [ImportedCounts(name, *record.last_added) for name, record in records if record.last_added]
    failed = [
        Problem(name, record.failure)
        for name, record in records
        if record.failure and folder.file_filter.files_at(os.fsdecode(record.path))
    ]
    return WatchStatus(
        valid_text(str(folder.folder)),
        folder.watch,
        folder.problem and valid_text(folder.problem),
        folder.is_polled,
        sorted(last_added, key=lambda one: -one.at)[:_LATEST_SHOWN],
        [*folder.unreadable, *sorted(failed, key=lambda problem: problem.where)],
        _conversations([record for _, record in records], coverage) if coverage else {},
    )


def _conversations(records: list[FileRecord], coverage: FileCoverage) -> dict[str, int]:
    convs = defaultdict(list)
    for record in records:
        if record.importers and record.conversations:
            convs[" and ".join(record.importers)].append(coverage.convs_of(record.conversations))
    counts = {name: len(coverage.alive(np.unique(np.concatenate(found)))) for name, found in convs.items()}
    return {name: count for name, count in sorted(counts.items(), key=lambda pair: -pair[1]) if count}
