"""A program's connection, served by one thread for as long as its calls follow each other closely.

Passing a call from trio's thread to another, and the answer back, takes longer than a search. Each further
call is welcomed before it starts, like the first, so a client that gets no welcome may ask again elsewhere.
"""

import select
import socket
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress

from msgspec import DecodeError, msgpack

from cryo_daemon.server.connection import Connection, framed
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
_LOOK_EVERY = 0.02


class KeepAlive(Unattended):
    """Also the `Task` of each call."""

    def __init__(self, connection: Connection, channel: socket.socket) -> None:
        self._connection = connection
        self._channel = channel
        self._looked_at = time.monotonic()

    def serve(self, call: Call, answer: Callable[[Call, Task], Frame], is_open: Callable[[], bool]) -> None:
        """Returns when the client has gone, paused or spoken out of turn, or the daemon takes no more."""
        # A timeout is an `OSError`.
        with closing(Link(self._channel)) as link, suppress(OSError, DecodeError, RecursionError, Cancelled):
            self._channel.settimeout(LINGER)
            while True:
                self._send(framed(answer(call, self)))
                payload = link.receive_payload(lite.MAX_FRAME)
                if payload is None or not is_open():
                    return
                call = _CALL.decode(payload)
                self._send(_WELCOME)
                self._looked_at = time.monotonic()

    def check(self) -> None:
        if time.monotonic() > self._looked_at + _LOOK_EVERY:
            # A client that awaits its answer says nothing, so anything to read is its end.
            watch = select.poll()
            watch.register(self._channel, select.POLLIN)
            if watch.poll(0):
                self._connection.gone = True
            self._looked_at = time.monotonic()
        self._connection.check()

    def _send(self, data: bytes) -> None:
        """It waits for as long as the client does not read."""
        unsent = memoryview(data)
        while unsent:
            self._connection.check()
            with suppress(TimeoutError):
                unsent = unsent[self._channel.send(unsent) :]
