"""Serves a Python client's connection from one thread, for as long as its calls follow each other closely.

Without this, each call would make a new connection and pass from trio's thread to another and back, as it
does on Windows. That costs about 2 ms of CPU a call. Measured on 3,000 conversations, client and daemon
together: a top-ten search takes 3.8 ms with this loop and 5.9 without, and reading a conversation 0.6 and
2.2. Commands and MCP calls do not come this way.

Each call gets its own `Welcome` before it starts, so a client that gets none may safely send it again.
"""

import select
import socket
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec import msgpack

from cryo_daemon.server.connection import UNREADABLE, Connection, framed
from cryo_daemon.vault.core.task import Task, Unattended
from cryo_protocol import lite
from cryo_protocol.calls import LINGER
from cryo_protocol.errors import Cancelled
from cryo_protocol.frames import Call, Frame, Welcome
from cryo_protocol.link import Link
from cryo_protocol.version import PROTOCOL, VERSION

assert sys.platform != "win32"

_CALL = msgpack.Decoder(Call)
_WELCOME = framed(Welcome(PROTOCOL, VERSION))
_POLL_SECONDS = 0.02


class KeepAlive(Unattended):
    """It is also the `Task` of each call, which is cancelled when the client goes."""

    def __init__(self, connection: Connection, channel: socket.socket) -> None:
        self._connection = connection
        self._channel = channel
        self._polled_at = time.monotonic()

    def serve(self, call: Call, answer: Callable[[Call, Task], Frame], is_open: Callable[[], bool]) -> None:
        """Returns when the client goes, pauses or sends anything but a call, or the daemon is stopping."""
        # A timeout is an `OSError`.
        with closing(Link(self._channel)) as link, suppress(OSError, Cancelled, *UNREADABLE):
            self._channel.settimeout(LINGER)
            while True:
                self._send(framed(answer(call, self)))
                payload = link.receive_payload(lite.MAX_FRAME)
                if payload is None or not is_open():
                    return
                call = _CALL.decode(payload)
                self._send(_WELCOME)
                self._polled_at = time.monotonic()

    def check(self) -> None:
        if time.monotonic() > self._polled_at + _POLL_SECONDS:
            # A client sends nothing while it waits, so a readable socket means that it has closed.
            watch = select.poll()
            watch.register(self._channel, select.POLLIN)
            if watch.poll(0):
                self._connection.gone = True
            self._polled_at = time.monotonic()
        self._connection.check()

    def _send(self, data: bytes) -> None:
        """It waits for as long as the client does not read."""
        unsent = memoryview(data)
        while unsent:
            self._connection.check()
            with suppress(TimeoutError):
                unsent = unsent[self._channel.send(unsent) :]
