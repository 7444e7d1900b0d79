"""Consolidates agent memory in the background, and saves the changes that reads have left pending."""

import contextlib

import trio

from cryo_daemon.server.services.service import Service
from cryo_daemon.server.threads import in_thread, load
from cryo_daemon.vault import memory
from cryo_protocol.errors import CryoError


class MemoryMaintenance(Service):
    async def run(self) -> None:
        while not (memory.has_memories(self.vault.snapshot) or self.vault in memory.repository_of):
            await self.next_change()
        job = await load("cryo_daemon.vault.memory.consolidation_job")
        try:
            while True:
                await self.next_change(await self.work(lambda task: job.maintain(self.vault, task)))
        finally:
            if self.vault_handle.is_current():
                with trio.CancelScope(shield=True), contextlib.suppress(CryoError):
                    await in_thread(memory.repository_of(self.vault).save)

    def settings_changed(self) -> None:
        self.vault_changed()
