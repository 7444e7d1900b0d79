"""A request's body as a file that an import can read from its own thread."""

import io
from typing import TYPE_CHECKING

import trio
from starlette.types import Receive

from cryo_daemon.vault.core.task import Task
from cryo_protocol.errors import Cancelled

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Upload(io.RawIOBase):
    """Only what the import asks for is received, so a file of any size takes little memory."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._loop = trio.lowlevel.current_trio_token()
        self._unread = memoryview(b"")
        self._has_ended = False
        # The import's latest step, and how far that has come.
        self.position: tuple[str, int, int | None] = ("", 0, None)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        while not self._unread and not self._has_ended:
            try:
                self._unread = memoryview(trio.from_thread.run(self._next, trio_token=self._loop))
            except Exception:
                raise Cancelled("The upload was cut off.") from None
        view = memoryview(buffer)
        size = min(len(view), len(self._unread))
        view[:size], self._unread = self._unread[:size], self._unread[size:]
        return size

    async def drain(self) -> None:
        """A browser reads no answer until it has sent everything."""
        while not self._has_ended:
            await self._next()

    async def _next(self) -> bytes:
        message = await self._receive()
        self._has_ended = not message.get("more_body")
        return bytes(message.get("body", b""))


class Reporting:
    """A task whose progress is kept in the upload, for the page to ask after."""

    def __init__(self, task: Task, upload: Upload) -> None:
        self._task, self._upload = task, upload

    def check(self) -> None:
        self._task.check()

    def progress(self, label: str, done: int, total: int | None) -> None:
        self._upload.position = label, done, total
