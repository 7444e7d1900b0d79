"""Keeps the archive abreast of the watched folders: listens for events, and gives each folder its turns."""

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

# Seconds between looks at the folders themselves, which may go, come back or be mounted anew.
_LOOK_EVERY, _LOOK_WHILE_BROKEN = 20.0, 3.0
_AFTER_CANCELLING = 0.25
_MAX_FAILURES_SHOWN = 20


class Watcher(Service):
    def __init__(self, vault_handle: VaultHandle, vault: Vault) -> None:
        super().__init__(vault_handle, vault)
        self._folders: dict[Path, WatchedFolder] = {}
        self._standings: dict[Path, WatchStatus] = {}
        self._busy: set[WatchedFolder] = set()
        self._events: FileEvents | None = None
        # What each folder was when the events were subscribed to.
        self._heard: dict[WatchedFolder, object] = {}
        self._open_files: dict[WatchedFolder, OpenFiles] = {}
        self._look_at = 0.0
        # What is wrong with the settings. Meanwhile the folders stay as they were.
        self._wrong: str | None = None
        self._woken = trio.Event()
        self._loop = trio.lowlevel.current_trio_token()

    def keeps_daemon(self) -> bool:
        return bool(self._folders)

    def settings_changed(self) -> None:
        self._look_at = 0.0
        for folder in self._folders.values():
            folder.try_again()
        self._woken.set()

    def status(self) -> dict[str, object]:
        listed = [_facts(folder, self._standings.get(path)) for path, folder in self._folders.items()]
        return {"folders": listed, "problem": self._wrong} if listed or self._wrong else {}

    async def run(self) -> None:
        # Without a watch, nothing that reads files is even loaded.
        while not self._is_wanted():
            await self._sleep(math.inf)
        await load("cryo_daemon.vault.watch.registry")
        try:
            async with trio.open_nursery() as nursery:
                while True:
                    if time.monotonic() >= self._look_at or (self._events and self._events.is_stale):
                        self._look_at = math.inf
                        await in_thread(self._look)
                        pause = _LOOK_EVERY if len(self._heard) == len(self._folders) else _LOOK_WHILE_BROKEN
                        self._look_at = min(self._look_at, time.monotonic() + pause)
                    if any(files.due_at <= time.monotonic() for files in self._open_files.values()):
                        await in_thread(self._poll_open_files)
                    idle = [folder for folder in self._folders.values() if folder not in self._busy]
                    for folder in idle:
                        if folder.due_at <= time.monotonic():
                            self._busy.add(folder)
                            nursery.start_soon(self._turn, folder)
                    times = [folder.due_at for folder in idle if folder not in self._busy]
                    times += [files.due_at for files in self._open_files.values()]
                    await self._sleep(min([self._look_at, *times]) - time.monotonic())
        finally:
            self._listen_to({})

    def _is_wanted(self) -> bool:
        try:
            return bool(watches.watches(self.vault.settings))
        except BadInput:
            return True

    async def _sleep(self, seconds: float) -> None:
        with trio.move_on_after(max(seconds, 0)):
            await self._woken.wait()
        self._woken = trio.Event()

    async def _turn(self, folder: "WatchedFolder") -> None:
        from cryo_daemon.vault.watch import registry as watching

        def step(task: Task) -> None:
            if open_files := self._open_files.get(folder):
                open_files.poll()  # Or a sweep could conclude that events get lost, and poll every file.
            folder.step(self.vault, task)
            if open_files:
                open_files.choose(self.vault)
            self._standings[folder.folder] = watching.watch_status(self.vault, folder)

        try:
            await self.work(step)
        except Cancelled:  # The watch, or the store, has gone.
            self._look_at = 0.0
            await trio.sleep(_AFTER_CANCELLING)
        finally:
            self._busy.discard(folder)
        self._report()
        self._woken.set()

    def _look(self) -> None:
        from cryo_daemon.vault.watch import registry as watching

        try:
            self._folders, self._wrong = watching.watched_folders(self.vault), None
        except BadInput as error:
            self._wrong = str(error)
        present = {folder: seen for folder in self._folders.values() if (seen := folder.check_folder())}
        if present != self._heard or (self._events and self._events.is_stale):
            self._listen_to(present)
        self._report()

    def _poll_open_files(self) -> None:
        # Those that are nearly due go along, so that the daemon wakes once for all of them.
        soon = time.monotonic() + MIN_PAUSE
        for files in self._open_files.values():
            if files.due_at <= soon:
                files.poll()

    def _listen_to(self, present: dict["WatchedFolder", object]) -> None:
        if self._events:
            self._events.close()
        self._events, self._heard = None, present
        self._open_files = {folder: OpenFiles(folder) for folder in present}
        if roots := {folder.file_filter.root for folder in present if not folder.watch.poll}:
            try:
                self._events = FileEvents(roots, self._tell)
            except (OSError, ImportError) as error:
                log.logger.warning(
                    "File events cannot be had (%s), so folders are polled", type(error).__name__
                )
        for folder in present:
            folder.is_polled = folder.watch.poll or self._events is None
            folder.sweep_soon()

    def _tell(self, paths: set[str]) -> None:
        """In the events' thread."""
        for folder in self._folders.values():
            folder.hint(paths)
        self._loop.run_sync_soon(lambda: self._woken.set())

    def _report(self) -> None:
        watches.REPORTED[self.vault.settings.path] = {
            path: folder.problem for path, folder in self._folders.items()
        }


def _facts(folder: "WatchedFolder", standing: "WatchStatus | None") -> dict[str, object]:
    facts: dict[str, object] = {
        "folder": str(folder.folder),
        "problem": folder.problem,
        "polled": folder.is_polled,
    }
    if standing:
        facts["latest"] = [
            msgspec.structs.asdict(one) | {"at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(one.at))}
            for one in standing.latest[:1]
        ]
        facts["failed"] = [f"{one.where}: {one.cause}" for one in standing.failed[:_MAX_FAILURES_SHOWN]]
    return facts
