"""Imports from the watched folders: subscribes to their file events, and runs each folder when it is due."""

import math
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import trio

from cryo_daemon.server import log
from cryo_daemon.server.services.file_events import FileEvents
from cryo_daemon.server.services.open_files import MIN_PAUSE, OpenFiles
from cryo_daemon.server.services.service import Service
from cryo_daemon.server.threads import in_thread, load
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.watch import watches
from cryo_protocol.errors import BadInput, Cancelled

if TYPE_CHECKING:
    from cryo_daemon.vault.watch.registry import WatchStatus
    from cryo_daemon.vault.watch.watched_folder import WatchedFolder

# A watched folder may itself vanish, return or be mounted again. This is how often that is checked.
_CHECK_SECONDS, _CHECK_SECONDS_IF_BROKEN = 20.0, 3.0
_PAUSE_AFTER_CANCEL = 0.25
_MAX_FAILURES_SHOWN = 20


class Watcher(Service):
    def __init__(self, vault_handle: VaultHandle, vault: Vault) -> None:
        super().__init__(vault_handle, vault)
        self._folders: dict[Path, WatchedFolder] = {}
        self._statuses: dict[Path, WatchStatus] = {}
        self._busy: set[WatchedFolder] = set()
        self._events: FileEvents | None = None
        # The identity of each folder at the time of subscribing to its events.
        self._subscribed: dict[WatchedFolder, object] = {}
        self._open_files: dict[WatchedFolder, OpenFiles] = {}
        self._check_at = 0.0
        # While the settings have a mistake, the folders stay as they were.
        self._problem: str | None = None
        self._woken = trio.Event()
        self._loop = trio.lowlevel.current_trio_token()

    def keeps_daemon(self) -> bool:
        return bool(self._folders)

    def settings_changed(self) -> None:
        self._check_at = 0.0
        for folder in self._folders.values():
            folder.try_again()
        self._woken.set()

    def status(self) -> dict[str, object]:
        listed = [_folder_status(folder, self._statuses.get(path)) for path, folder in self._folders.items()]
        return {"folders": listed, "problem": self._problem} if listed or self._problem else {}

    async def run(self) -> None:
        # Until there is a watch, the importers are not loaded.
        while not self._has_watches():
            await self._sleep(math.inf)
        await load("cryo_daemon.vault.watch.registry")
        try:
            async with trio.open_nursery() as nursery:
                while True:
                    if time.monotonic() >= self._check_at or (self._events and self._events.is_stale):
                        self._check_at = math.inf
                        await in_thread(self._check_folders)
                        is_broken = len(self._subscribed) != len(self._folders)
                        pause = _CHECK_SECONDS_IF_BROKEN if is_broken else _CHECK_SECONDS
                        self._check_at = min(self._check_at, time.monotonic() + pause)
                    if any(files.due_at <= time.monotonic() for files in self._open_files.values()):
                        await in_thread(self._poll_open_files)
                    idle = [folder for folder in self._folders.values() if folder not in self._busy]
                    for folder in idle:
                        if folder.due_at <= time.monotonic():
                            self._busy.add(folder)
                            nursery.start_soon(self._run_folder, folder)
                    times = [folder.due_at for folder in idle if folder not in self._busy]
                    times += [files.due_at for files in self._open_files.values()]
                    await self._sleep(min([self._check_at, *times]) - time.monotonic())
        finally:
            self._subscribe({})

    def _has_watches(self) -> bool:
        try:
            return bool(watches.watches(self.vault.settings))
        except BadInput:
            return True

    async def _sleep(self, seconds: float) -> None:
        with trio.move_on_after(max(seconds, 0)):
            await self._woken.wait()
        self._woken = trio.Event()

    async def _run_folder(self, folder: "WatchedFolder") -> None:
        from cryo_daemon.vault.watch import registry

        def step(task: Task) -> None:
            if open_files := self._open_files.get(folder):
                # Otherwise a sweep could conclude that events get lost, and start polling every file.
                open_files.poll()
            folder.step(self.vault, task)
            if open_files:
                open_files.choose(self.vault)
            self._statuses[folder.folder] = registry.watch_status(self.vault, folder)

        try:
            await self.work(step)
        except Cancelled:  # The watch, or the store, has gone.
            self._check_at = 0.0
            await trio.sleep(_PAUSE_AFTER_CANCEL)
        finally:
            self._busy.discard(folder)
        self._publish_problems()
        self._woken.set()

    def _check_folders(self) -> None:
        from cryo_daemon.vault.watch import registry

        try:
            self._folders, self._problem = registry.watched_folders(self.vault), None
        except BadInput as error:
            self._problem = str(error)
        present = {folder: seen for folder in self._folders.values() if (seen := folder.check_folder())}
        if present != self._subscribed or (self._events and self._events.is_stale):
            self._subscribe(present)
        self._publish_problems()

    def _poll_open_files(self) -> None:
        # Those that are nearly due are polled too, so that the daemon wakes once for all of them.
        soon = time.monotonic() + MIN_PAUSE
        for files in self._open_files.values():
            if files.due_at <= soon:
                files.poll()

    def _subscribe(self, present: dict["WatchedFolder", object]) -> None:
        if self._events:
            self._events.close()
        self._events, self._subscribed = None, present
        self._open_files = {folder: OpenFiles(folder) for folder in present}
        if roots := {folder.file_filter.root for folder in present if not folder.watch.poll}:
            try:
                self._events = FileEvents(roots, self._on_events)
            except (OSError, ImportError) as error:
                cause = type(error).__name__
                log.logger.warning("File events cannot be had (%s), so folders are polled", cause)
        for folder in present:
            folder.is_polled = folder.watch.poll or self._events is None
            folder.sweep_soon()

    def _on_events(self, paths: set[str]) -> None:
        """Called in the thread that receives the events."""
        for folder in self._folders.values():
            folder.hint(paths)
        self._loop.run_sync_soon(lambda: self._woken.set())

    def _publish_problems(self) -> None:
        watches.REPORTED[self.vault.settings.path] = {
            path: folder.problem for path, folder in self._folders.items()
        }


def _folder_status(folder: "WatchedFolder", status: "WatchStatus | None") -> dict[str, object]:
    shown: dict[str, object] = {
        "folder": str(folder.folder),
        "problem": folder.problem,
        "polled": folder.is_polled,
    }
    if status:
        shown["latest"] = [
            msgspec.structs.asdict(one) | {"at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(one.at))}
            for one in status.latest[:1]
        ]
        shown["failed"] = [f"{one.where}: {one.cause}" for one in status.failed[:_MAX_FAILURES_SHOWN]]
    return shown
