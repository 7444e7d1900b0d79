"""Accepts the user's own connections, and binds the socket again if its name vanishes."""

from collections.abc import Awaitable, Callable
from typing import NoReturn

import trio

from cryo_daemon.server import log
from cryo_daemon.server.connection import Connection
from cryo_daemon.server.platform import platform
from cryo_daemon.server.threads import in_thread


class Listener:
    def __init__(self, endpoint: platform.Endpoint, attend: Callable[[Connection], Awaitable[None]]) -> None:
        self._endpoint = endpoint
        self._attend = attend
        self._on_this_socket = trio.CancelScope()

    async def run(self, connections: trio.Nursery) -> NoReturn:
        """Connections live in their own nursery, so they outlast the socket that they came by."""
        while True:
            with trio.CancelScope() as self._on_this_socket:
                await self._endpoint.serve(lambda stream: self._attend(Connection(stream)), connections)

    async def stay_reachable(self) -> bool:
        """False if that cannot be done, or another daemon has the address now."""
        if self._endpoint.is_bound():
            return True
        if not await in_thread(self._bind_again):
            return False
        log.logger.info("The socket had vanished, and is bound again")
        self._on_this_socket.cancel()
        return True

    def _bind_again(self) -> bool:
        try:
            with self._endpoint.exclusively():
                if self._endpoint.answers():
                    return False
                self._endpoint.bind()
        except OSError:
            return False
        return True
