"""One client's connection: frames over any trio stream, and work done in a thread on its behalf."""

import os
import socket
from collections.abc import Callable
from typing import TypeVar

import trio
from msgspec import DecodeError, msgpack

from cryo_daemon.server.threads import in_thread
from cryo_daemon.vault.core.task import Unattended
from cryo_protocol import lite
from cryo_protocol.errors import BadInput, Cancelled, CryoError
from cryo_protocol.frames import Failure, Frame

_T = TypeVar("_T")
# What decoding a malformed frame can raise.
UNREADABLE = (DecodeError, UnicodeError, RecursionError)


class Hangup(Exception):
    """The client has gone, or does not speak the protocol. Nothing more is sent to it."""


def escape_surrogates(text: str) -> str:
    """Text that can be sent as UTF-8, even if it quotes a path that is not."""
    return text.encode(errors="backslashreplace").decode()


def as_failure(error: CryoError) -> Failure:
    # The client knows only the classes of `errors.py`, so name the nearest of those.
    kind = next(each for each in type(error).__mro__ if each.__module__ == CryoError.__module__)
    return Failure(kind.__name__, escape_surrogates(str(error)))


def framed(*frames: Frame) -> bytes:
    payloads = [msgpack.encode(frame) for frame in frames]
    if max(map(len, payloads)) > lite.MAX_FRAME:
        raise BadInput(f"The answer is over {lite.MAX_FRAME >> 20} MB. Ask for it in parts.")
    return b"".join(map(lite.framed, payloads))


class Connection(Unattended):
    """It is also the `Task` of the client's request, which is cancelled when the client goes."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._unread = bytearray()
        self.gone = False

    async def receive(self, limit: int = lite.MAX_FRAME) -> bytearray:
        """The next frame, undecoded. Memory grows with the bytes received, not with the length claimed."""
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
        """Only one task may send at a time. It waits for as long as the client does not read."""
        try:
            await self._stream.send_all(framed(*frames))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Hangup from None

    def duplicate_socket(self) -> socket.socket | None:
        """A socket with which a thread can take over. None for a pipe, or if bytes are already buffered."""
        if not isinstance(self._stream, trio.SocketStream) or self._unread:
            return None
        return socket.socket(fileno=os.dup(self._stream.socket.fileno()))

    async def hang_up(self) -> None:
        """Cancels the work, and wakes whoever waits to send or receive."""
        self.gone = True
        await trio.aclose_forcefully(self._stream)

    async def run_job(self, job: Callable[[], _T], on_frame: Callable[[bytearray | None], bool]) -> _T:
        """Run `job`, which must not raise, in a thread. It is never abandoned, only asked to stop.

        Meanwhile `on_frame` gets each frame from the client, and None after the last. If it returns False,
        the frame was unexpected, and the connection is closed.
        """

        async def listen() -> None:
            try:
                while on_frame(await self.receive()):
                    pass
            except Hangup:
                pass
            self.gone = True
            on_frame(None)
            await self.hang_up()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            result = await in_thread(job)
            nursery.cancel_scope.cancel()
        return result

    def check(self) -> None:
        if self.gone:
            raise Cancelled("The caller has gone.")
