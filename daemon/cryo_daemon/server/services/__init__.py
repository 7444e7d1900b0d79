"""Background work in the daemon.

To add a service, write a subclass of `Service` in a file of its own here, and name it in `SERVICES`. Services
start shortly after the store is open for writing, so that neither they nor their imports delay the request
that started the daemon. One that raises is shown in `cryo daemon status`, and run again after a pause.
`maintenance.py` is a short example.
"""

import trio

from cryo_daemon.server import log
from cryo_daemon.server.services.service import Service
from cryo_daemon.server.threads import load
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.vault import Vault

# The keys are the names that `cryo daemon status` shows.
SERVICES = {
    "upkeep": "cryo_daemon.server.services.maintenance:Maintenance",
    "embedding": "cryo_daemon.server.services.embedding:Embedding",
    "watches": "cryo_daemon.server.services.watcher:Watcher",
    "reread": "cryo_daemon.server.services.reread:Reread",
    "hooks": "cryo_daemon.server.services.hook_jobs:HookJobs",
    "memory": "cryo_daemon.server.services.memory:MemoryMaintenance",
    "sync": "cryo_daemon.server.services.sync:Sync",
    "mcp_http": "cryo_daemon.server.http.service:McpHttp",
    "page": "cryo_daemon.server.http.page_service:Page",
}

_START_DELAY_SECONDS = 0.25
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 5.0, 600.0


class Services:
    """Starts every service, and restarts one that fails."""

    def __init__(self) -> None:
        self.running: dict[str, Service] = {}
        self.problems: dict[str, str] = {}

    async def run(self, vault_handle: VaultHandle, vault: Vault) -> None:
        loop = trio.lowlevel.current_trio_token()
        vault.on_change = lambda: loop.run_sync_soon(self._vault_changed, idempotent=True)
        await trio.sleep(_START_DELAY_SECONDS)
        async with trio.open_nursery() as nursery:
            for name in SERVICES:
                nursery.start_soon(self._supervise, name, vault_handle, vault)

    def _vault_changed(self) -> None:
        for service in self.running.values():
            service.vault_changed()

    async def _supervise(self, name: str, vault_handle: VaultHandle, vault: Vault) -> None:
        pause = _MIN_PAUSE_SECONDS
        while True:
            try:
                if name not in self.running:
                    module, _, kind = SERVICES[name].partition(":")
                    self.running[name] = getattr(await load(module), kind)(vault_handle, vault)
                return await self.running[name].run()
            except Exception as error:
                await trio.lowlevel.checkpoint()
                log.logger.warning("The %s service met a %s", name, type(error).__name__)
                self.problems[name] = f"{name}: {log.explain(error, f'The {name} service')}"
            await trio.sleep(pause)
            del self.problems[name]
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)
