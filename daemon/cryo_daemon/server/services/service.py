"""The base class of the daemon's background services."""

import math
from collections.abc import Callable
from typing import TypeVar

import trio

from cryo_daemon.server.threads import cancellable
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault

_T = TypeVar("_T")


class Service:
    """Its methods are called in trio's thread, so they must not block: use `work` for that."""

    def __init__(self, vault_handle: VaultHandle, vault: Vault) -> None:
        self.vault_handle = vault_handle
        self.vault = vault
        self._jobs = 0
        self._changed = trio.Event()

    async def run(self) -> None:
        """Runs until it is cancelled, when the daemon stops."""
        raise NotImplementedError

    def keeps_daemon(self) -> bool:
        """True while the daemon should not exit for idleness."""
        return self._jobs > 0

    def status(self) -> dict[str, object]:
        """What `cryo daemon status` shows. The values must be valid in JSON."""
        return {}

    def settings_changed(self) -> None:
        """Called within seconds of a change to `config.toml`, and perhaps once when there was none."""

    async def work(self, job: Callable[[Task], _T]) -> _T:
        """Run `job` in a thread. Its task's `check` raises once this call is cancelled."""
        self._jobs += 1
        try:
            return await cancellable(job, self.vault_handle.is_current)
        finally:
            self._jobs -= 1

    async def next_change(self, seconds: float | None = None, *, debounce: float = 0.25) -> None:
        """Wait until the vault has changed since this last returned, or for at most `seconds`.

        It then lets `debounce` seconds pass, so that a burst of writes causes only one run.
        """
        with trio.move_on_after(math.inf if seconds is None else max(seconds, 0)):
            await self._changed.wait()
        self._changed = trio.Event()
        await trio.sleep(debounce)

    def vault_changed(self) -> None:
        self._changed.set()
