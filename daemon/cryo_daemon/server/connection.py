"""One client's connection: frames over any trio stream, and work done in a thread on its behalf."""

import os
import socket
from collections.abc import Callable
from typing import TypeVar

import trio
from msgspec import msgpack

from cryo_daemon.server.threads import in_thread
from cryo_protocol import lite
from cryo_protocol.errors import BadInput, Cancelled, CryoError
from cryo_protocol.frames import Failure, Frame

_T = TypeVar("_T")


class Hangup(Exception):
    """The client has gone, or does not speak the protocol. Nothing more is said to it."""


def as_failure(error: CryoError) -> Failure:
    kind = next(each for each in type(error).__mro__ if each.__module__ == CryoError.__module__)
    return Failure(kind.__name__, str(error).encode(errors="backslashreplace").decode())


def framed(*frames: Frame) -> bytes:
    payloads = [msgpack.encode(frame) for frame in frames]
    if max(map(len, payloads)) > lite.MAX_FRAME:
        raise BadInput(f"The answer is over {lite.MAX_FRAME >> 20} MB. Ask for it in parts.")
    return b"".join(map(lite.framed, payloads))


class Connection:
    """Also the `Task` of the work that the client asked for."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._unread = bytearray()
        self.gone = False

    async def receive(self, limit: int = lite.MAX_FRAME) -> bytearray:
        """The next frame, undecoded. Memory is taken as bytes arrive, whatever length they claim."""
        while len(self._unread) < 4:
            await self._fill()
        end = 4 + int.from_bytes(self._unread[:4])
        if end - 4 > limit:
            raise Hangup
        while len(self._unread) < end:
            await self._fill()
        payload, self._unread = self._unread, self._unread[end:]
        del payload[end:], payload[:4]
        return payload

    async def _fill(self) -> None:
        try:
            data = await self._stream.receive_some(1 << 18)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Hangup from None
        if not data:
            raise Hangup
        self._unread += data

    async def send(self, *frames: Frame) -> None:
        """One task at a time. It waits for as long as the client does not read."""
        try:
            await self._stream.send_all(framed(*frames))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Hangup from None

    def lend(self) -> socket.socket | None:
        """A socket by which a thread can go on with the connection. None for a pipe, or in mid-frame."""
        if not isinstance(self._stream, trio.SocketStream) or self._unread:
            return None
        return socket.socket(fileno=os.dup(self._stream.socket.fileno()))

    async def hang_up(self) -> None:
        """Cancels the work, and wakes whoever waits to send or receive."""
        self.gone = True
        await trio.aclose_forcefully(self._stream)

    async def attend(self, work: Callable[[], _T], hear: Callable[[bytearray | None], bool]) -> _T:
        """Do `work`, which must not raise, in a thread. It is never abandoned, only asked to stop.

        Meanwhile `hear` gets each frame from the client, and says whether it was in order. It gets None
        when there will be no more.
        """

        async def listen() -> None:
            try:
                while hear(await self.receive()):
                    pass
            except Hangup:
                pass
            self.gone = True
            hear(None)
            await self.hang_up()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            result = await in_thread(work)
            nursery.cancel_scope.cancel()
        return result

    def progress(self, label: str, done: int, total: int | None) -> None:
        pass

    def check(self) -> None:
        if self.gone:
            raise Cancelled("The caller has gone.")
