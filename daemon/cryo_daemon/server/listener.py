"""Accepts the user's own connections, and binds the socket again if its file is deleted."""

from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from cryo_daemon.server import log
from cryo_daemon.server.connection import Connection
from cryo_daemon.server.platform import platform
from cryo_daemon.server.threads import in_thread


class Listener:
    def __init__(self, endpoint: platform.Endpoint, handle: Callable[[Connection], Awaitable[None]]) -> None:
        self._endpoint = endpoint
        self._handle = handle
        self._accepting = trio.CancelScope()

    async def run(self, connections: trio.Nursery) -> NoReturn:
        """Connections run in the given nursery, so they outlive the socket that accepted them."""
        while True:
            with trio.CancelScope() as self._accepting:
                await self._endpoint.serve(lambda stream: self._handle(Connection(stream)), connections)

    async def ensure_bound(self) -> bool:
        """Bind again if need be. False if that fails, or if another daemon now has the address."""
        if self._endpoint.is_bound():
            return True
        if not await in_thread(self._bind_again):
            return False
        log.logger.info("The socket had vanished, and is bound again")
        self._accepting.cancel()
        return True

    def _bind_again(self) -> bool:
        try:
            with self._endpoint.bind_lock():
                if self._endpoint.is_listening():
                    return False
                self._endpoint.bind()
        except OSError:
            return False
        return True
