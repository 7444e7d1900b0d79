"""Reads originals again, once in each daemon's life, if an upgrade has changed their importer."""

import trio

from cryo_daemon.server.services.service import Service
from cryo_daemon.vault.admin.maintenance import StoreSettings
from cryo_daemon.vault.core import battery
from cryo_daemon.vault.core.task import Task

_BATTERY_RETRY_SECONDS = 300.0


class Reread(Service):
    async def run(self) -> None:
        while wait := await self.work(self._reread_when_quiet):  # noqa: ASYNC110
            await trio.sleep(wait)

    def _reread_when_quiet(self, task: Task) -> float:
        """Returns the seconds until it should be called again, or 0 when it is done."""
        settings = self.vault.settings.section("store", StoreSettings)
        if (wait := settings.flush_after_seconds - self.vault.quiet_seconds) > 0:
            return wait
        if not self.vault.snapshot.originals_files:
            return 0
        if not settings.pack_on_battery and battery.on_battery():
            return _BATTERY_RETRY_SECONDS
        from cryo_daemon.vault.originals.reread import reread_outdated

        reread_outdated(self.vault, task)
        return 0
