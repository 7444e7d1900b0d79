"""Serves the page while its port is open. The page's code is loaded when the first browser connects."""

import socket
from collections.abc import Callable
from typing import TypeVar

import trio

from cryo_daemon.server import log
from cryo_daemon.server.services.service import Service
from cryo_daemon.server.threads import in_thread, load
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.ui.access import page_access
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault

_T = TypeVar("_T")


class Page(Service):
    """It is the `Host` of `ui/app.py`."""

    def __init__(self, vault_handle: VaultHandle, vault: Vault) -> None:
        super().__init__(vault_handle, vault)
        self.access = page_access(vault)
        self._serving = trio.CancelScope()
        self._next_change = trio.Event()
        self._was_used = False
        self.changes = 0

    def keeps_daemon(self) -> bool:
        # A browser could not start the daemon again. An open page asks for changes at least once a minute.
        was_used, self._was_used = self._was_used, False
        return was_used or super().keeps_daemon()

    def status(self) -> dict[str, object]:
        return self.access.status()

    def vault_changed(self) -> None:
        self.changes += 1
        self._next_change.set()
        self._next_change = trio.Event()

    async def until_change(self) -> None:
        self._was_used = True
        await self._next_change.wait()

    async def work(self, job: Callable[[Task], _T]) -> _T:
        self._was_used = True
        return await super().work(job)

    def explain(self, error: Exception) -> Exception:
        return log.explain(error, "A request of the page")

    async def run(self) -> None:
        loop = trio.lowlevel.current_trio_token()
        self.access.on_change = lambda: loop.run_sync_soon(lambda: self._serving.cancel())
        try:
            await in_thread(self.access.reopen)
            while True:
                with trio.CancelScope() as self._serving:
                    if listening := self.access.listener():
                        await self._serve(listening)
                    await trio.sleep_forever()
        finally:
            # The next daemon may start before this process has exited, and it must find the port free.
            self.access.release_port()

    async def _serve(self, listening: socket.socket) -> None:
        async with trio.SocketListener(trio.socket.from_stdlib_socket(listening)) as listener:
            await trio.lowlevel.wait_readable(listening)
            asgi, app = await load("cryo_daemon.server.http.asgi"), await load("cryo_daemon.ui.app")
            # The page drops a search at the next keystroke, so a request ends as soon as it hangs up.
            await asgi.serve([listener], app.PageApp(self), self.access.check_origin, grace=0)
