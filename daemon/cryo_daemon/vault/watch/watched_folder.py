"""One watched folder: which of its files to look at, and when.

Events are only hints. What is read is decided by the file cache alone, and a sweep over every file, at the
start and now and then, finds whatever no event announced. So a lost event costs time and nothing else.
"""

import math
import os
import threading
import time
from collections.abc import Collection
from pathlib import Path

from cryo_daemon.ingest import reading
from cryo_daemon.ingest.folders import File, Stamp
from cryo_daemon.vault.core.task import CancelWhen, Task, acquire_or_cancel
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.watch import watches
from cryo_daemon.vault.watch.file_filter import FileFilter
from cryo_daemon.vault.watch.watches import Watch
from cryo_daemon.vault.write.batch_import import import_in_batches
from cryo_daemon.vault.write.file_cache import file_cache_of
from cryo_daemon.vault.write.incremental import IncrementalImport, PendingFile, automatic_job
from cryo_protocol.archive import Problem
from cryo_protocol.errors import Cancelled, CryoError

# A file is read once it has been unchanged for the shorter time, as a finished download is. One that keeps
# changing, such as an agent's database, is read after the longer. JSON Lines can be read at any moment.
SETTLE_SECONDS, _MAX_WAIT_SECONDS = 1.5, 30.0
RETRY_SECONDS = 30.0
# Pauses, as multiples of what the work took: before a file is read whole again, and between sweeps.
_BACKOFF_FACTOR, _MAX_BACKOFF_SECONDS = 10, 120.0
_SWEEP_FACTOR, _POLL_FACTOR = 5000, 200
_MAX_HINTS = 10_000


class WatchedFolder:
    def __init__(self, folder: Path, watch: Watch) -> None:
        self.folder = folder
        self.watch = watch
        self.file_filter = FileFilter(os.path.realpath(folder), watch)
        self.is_polled = watch.poll
        self.is_retired = False
        self.unreadable: list[Problem] = []
        self._folder_problem: str | None = None
        self._is_missing = False
        self._failure: str | None = None
        self._working = threading.Lock()
        self._hints: set[str] = set()
        self._sweep_at = self._retry_at = 0.0
        self._settle_at = math.inf
        self._sweep_costs = (0.0, 0.0)
        self._has_swept = False
        self._had_event = False
        self._listing_changed_at = 0
        self._checked_manifest: object = None
        # By path: a deferred file's stamp, when that last changed, and when it was first deferred.
        self._deferred: dict[str, tuple[Stamp, float, float]] = {}
        self._backoff_until: dict[str, float] = {}

    @property
    def problem(self) -> str | None:
        return self._folder_problem or self._failure

    @property
    def due_at(self) -> float:
        """When `step` next has something to do, by `time.monotonic`."""
        if self._folder_problem or self._is_missing:
            return math.inf
        return max(self._retry_at, 0.0 if self._hints else min(self._sweep_at, self._settle_at))

    def check_folder(self) -> object:
        """Returns a value that changes if the folder is replaced, or None while it cannot be read."""
        self._folder_problem = watches.folder_problem(self.folder, self.watch)
        self.file_filter.root = os.path.realpath(self.folder)
        try:
            status = os.stat(self.file_filter.root)
        except OSError:
            self._is_missing = True
            return None
        self._is_missing = False
        # If the listing changed a while ago and no event said so, events are probably not arriving.
        is_settled = abs(time.time() - status.st_mtime) > SETTLE_SECONDS
        if status.st_mtime_ns != self._listing_changed_at and is_settled:
            if not self._had_event:
                self._sweep_at = 0.0
            self._listing_changed_at, self._had_event = status.st_mtime_ns, False
        if self._folder_problem:
            return None
        return self.file_filter.root, status.st_dev, status.st_ino, status.st_mode

    def sweep_soon(self) -> None:
        self._sweep_at, self._has_swept = 0.0, False

    def try_again(self) -> None:
        """Retry at once, since the cause of a failure may have been mended."""
        self._retry_at = 0.0

    def hint(self, paths: Collection[str]) -> None:
        self._had_event |= any(path.startswith(self.file_filter.root) for path in paths)
        self._hints.update(filter(self.file_filter.admits, paths))
        if len(self._hints) > _MAX_HINTS:
            self._hints.clear()
            self.sweep_soon()

    def step(self, vault: Vault, task: Task, *, now: bool = False) -> None:
        """Read what is due; with `now`, everything new, settled or not. A failure becomes its `problem`."""
        task = CancelWhen(task, lambda: self.is_retired, "The watch was removed.")
        try:
            with acquire_or_cancel(self._working, task):
                self._step(vault, task, now)
            self._failure, self._retry_at = None, 0.0
        except Cancelled:
            self.sweep_soon()
            raise
        except CryoError as error:
            self._failure, self._retry_at = str(error), time.monotonic() + RETRY_SECONDS
            self.sweep_soon()

    def _step(self, vault: Vault, task: Task, now: bool) -> None:
        reading.check(self.watch.options)
        importer = IncrementalImport(vault, automatic_job(vault, self.watch.options))
        # The hints are copied first, because more go on arriving from another thread.
        self._hints -= (hints := self._hints.copy())
        hints.update(self._deferred)
        # Only a sweep updates the list of the folders and links that are not read.
        unreadable = {os.path.join(self.file_filter.root, problem.where) for problem in self.unreadable}
        if now or hints & unreadable or any(map(os.path.islink, hints)) or time.monotonic() >= self._sweep_at:
            pending = self._sweep(vault, importer, hints)
        else:
            found = {file.path: file for hint in hints for file in self.file_filter.files_at(hint)}
            pending = [one for file in found.values() if (one := importer.pending(file, thorough=False))]
        ready = pending if now else self._ready(pending)
        for path, seconds in import_in_batches(vault, self.watch.options, ready, task):
            pause = min(_BACKOFF_FACTOR * seconds, _MAX_BACKOFF_SECONDS)
            self._backoff_until[path] = time.monotonic() + pause

    def _sweep(self, vault: Vault, importer: IncrementalImport, hints: set[str]) -> list[PendingFile]:
        settings, started = watches.watch_settings(vault.settings), time.thread_time()
        is_routine, self._has_swept, self._sweep_at = self._has_swept, True, math.inf
        found, failures = self.file_filter.files()
        self.unreadable = [Problem(failure.where, failure.cause) for failure in failures]
        pending = [one for file in found if (one := importer.pending(file, thorough=False))]
        # The cheaper of the last two sweeps sets the pause, since one may have loaded the importers.
        self._sweep_costs = (self._sweep_costs[1], time.thread_time() - started)
        if is_routine and any(self._was_missed(vault, one.file, hints) for one in pending):
            self.is_polled = True
        if self._checked_manifest is not (manifest := vault.snapshot.manifest):
            pending = [one for file in found if (one := importer.pending(file))]
            self._checked_manifest = manifest
        if not is_routine:
            again = {file.path: PendingFile(file) for file in found if importer.could_not_be_read(file)}
            pending = [*(one for one in pending if one.file.path not in again), *again.values()]
        least = settings.poll_seconds if self.is_polled else settings.rescan_seconds
        factor = _POLL_FACTOR if self.is_polled else _SWEEP_FACTOR
        self._sweep_at = min(self._sweep_at, time.monotonic() + max(least, factor * min(self._sweep_costs)))
        return pending

    def _was_missed(self, vault: Vault, file: File, hints: set[str]) -> bool:
        record = file_cache_of(vault).get(file.path)
        # An event for a folder announces all that is in it.
        places = [file.path, *map(str, Path(file.path).parents)]
        is_announced = any(place in hints or place in self._hints for place in places)
        is_old = time.time() - file.stamp.modified > SETTLE_SECONDS
        return is_old and not is_announced and (record is None or record.stamp != file.stamp)

    def _ready(self, pending: list[PendingFile]) -> list[PendingFile]:
        """Returns the files that may be read now, and defers the others."""
        now, before, ready = time.monotonic(), self._deferred, []
        self._deferred, self._settle_at = {}, math.inf
        self._backoff_until = {path: until for path, until in self._backoff_until.items() if until > now}
        for one in pending:
            path, stamp = one.file.path, one.file.stamp
            seen, still, began = before.get(path, (stamp, now, now))
            still = min(still if seen == stamp else now, now - (time.time() - stamp.modified))
            deadline = began + _MAX_WAIT_SECONDS
            settled = 0.0 if path.endswith(".jsonl") else min(still + SETTLE_SECONDS, deadline)
            if (ready_at := max(settled, self._backoff_until.get(path, 0.0))) <= now:
                ready.append(one)
            else:
                self._deferred[path] = (stamp, still, began)
                self._settle_at = min(self._settle_at, ready_at)
        return ready
