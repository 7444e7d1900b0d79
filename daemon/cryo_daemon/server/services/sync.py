"""Syncs soon after changes and every few minutes, once `cryo sync init` or `join` has set that up."""

import trio

from cryo_daemon.server.services.service import Service
from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.core.task import Task
from cryo_protocol.errors import BadInput, Cancelled, CryoError

# A live transcript changes every few seconds, and each sync that sends something makes a pack.
_DEBOUNCE_SECONDS = 20.0
_INTERVAL_SECONDS = 180.0
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 30.0, 1800.0


class Sync(Service):
    _is_automatic = False
    _has_failed = False

    async def run(self) -> None:
        backoff = _MIN_BACKOFF_SECONDS
        while True:
            if not sync_notes.is_set_up(self.vault.folder):
                self._is_automatic = self._has_failed = False
                await self.next_change()
                continue
            await self.work(self._read_settings)
            # The command that started the daemon, or that made the change, goes first.
            await trio.sleep(_DEBOUNCE_SECONDS)
            await self.next_change(0, debounce=0)
            if not await self.work(self._sync):
                await trio.sleep(backoff)
                backoff = min(2 * backoff, _MAX_BACKOFF_SECONDS)
            else:
                backoff = _MIN_BACKOFF_SECONDS
                await self.next_change(_INTERVAL_SECONDS if self._is_automatic else None)

    def keeps_daemon(self) -> bool:
        return self._is_automatic or super().keeps_daemon()

    def settings_changed(self) -> None:
        self.vault_changed()

    def status(self) -> dict[str, object]:
        return {"automatic": True, "failing": self._has_failed} if self._is_automatic else {}

    def _read_settings(self, task: Task) -> None:
        from cryo_daemon.vault.sync.api import sync_settings

        try:
            self._is_automatic = sync_settings(self.vault.settings).automatic
        except BadInput:  # The sync meets the same mistake before it does anything, and records it.
            self._is_automatic = True

    def _sync(self, task: Task) -> bool:
        """Returns whether it ran to its end. One bad pack must not slow down all the rest."""
        from cryo_daemon.vault.sync.api import sync_now

        try:
            self._read_settings(task)
            done = sync_now(self.vault, task, is_background=True) if self._is_automatic else None
        except Cancelled:
            raise
        except CryoError:
            self._has_failed = True
            return False
        self._has_failed = bool(done and done.troubles)
        return True
