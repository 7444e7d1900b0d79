"""Flushes, merges and indexes in the background."""

import gc

from cryo_daemon.server.platform import platform
from cryo_daemon.server.services.service import Service
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core.task import Task


class Maintenance(Service):
    # The live segments after the last run. Before the first run, any segment may have been replaced.
    _segments: frozenset[int] | None = None

    async def run(self) -> None:
        while True:
            due_in = await self.work(self._maintain)
            await self.next_change(due_in)

    def _maintain(self, task: Task) -> float | None:
        earlier, before = self._segments, self._live_segments()
        due_in = maintenance.maintain(self.vault, task)
        self._segments = self._live_segments()
        if earlier is None or (earlier | before) - self._segments:
            # A replaced segment's index and open files last until a full collection, which may be days away.
            gc.collect()
            platform.return_free_memory()
        return due_in

    def _live_segments(self) -> frozenset[int]:
        return frozenset(segment.number for segment in self.vault.snapshot.segments)

    def status(self) -> dict[str, object]:
        return {"working": self.keeps_daemon()}
