"""Noticing writes to files that another program holds open.

FSEvents reports a write only when the file is closed, and Windows only when it is flushed. Codex keeps its
transcript open for a whole session, as opencode does its database. Such a file is among the newest in its
folder, so the newest few are polled. The longer they stay unchanged, the less often they are polled.
"""

import heapq
import math
import os
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryo_daemon.ingest.folders import Stamp
    from cryo_daemon.vault.core.vault import Vault
    from cryo_daemon.vault.watch.watched_folder import WatchedFolder

EVENTS_MISS_OPEN_FILES = sys.platform != "linux"
MAX_FILES = 16
# The pause between polls grows by a second for every ten minutes without a change.
MIN_PAUSE, MAX_PAUSE, PAUSE_PER_IDLE_SECOND = 1.0, 20.0, 1 / 600


class OpenFiles:
    """The files of one watched folder that may be open. Both methods block."""

    def __init__(self, folder: "WatchedFolder") -> None:
        self._folder = folder
        self._stamps: dict[str, Stamp] = {}
        # When to call `poll`, by `time.monotonic`.
        self.due_at = math.inf

    def choose(self, vault: "Vault") -> None:
        """Call this after the folder has been read."""
        from cryo_daemon.vault.write.file_cache import file_cache_of

        if EVENTS_MISS_OPEN_FILES:
            inside = os.fsencode(os.path.join(self._folder.file_filter.root, ""))
            records = (record for record in file_cache_of(vault).records() if record.path.startswith(inside))
            latest = heapq.nlargest(MAX_FILES, records, key=lambda record: record.stamp.modified)
            self._stamps = {os.fsdecode(record.path): record.stamp for record in latest}
            self._schedule()

    def poll(self) -> None:
        """Give the folder a hint for each file that differs from what was read."""
        from cryo_daemon.ingest.folders import stamp_of

        if changed := [path for path, read in self._stamps.items() if stamp_of(path) not in (read, None)]:
            self._folder.hint(changed)
        self._schedule()

    def _schedule(self) -> None:
        if self._stamps:
            idle = time.time() - max(stamp.modified for stamp in self._stamps.values())
            self.due_at = time.monotonic() + min(max(idle * PAUSE_PER_IDLE_SECOND, MIN_PAUSE), MAX_PAUSE)
        else:
            self.due_at = math.inf
