"""The serving end of a Windows named pipe, as a trio stream."""

import _winapi
import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from cryo_protocol import win32

assert sys.platform == "win32"

_READ_BYTES = 1 << 16


class PipeStream(trio.abc.Stream):
    """Owns the handle. Closing it leaves what was sent for the client to read."""

    def __init__(self, handle: int) -> None:
        trio.lowlevel.register_with_iocp(handle)
        self._handle: int | None = handle
        self._is_our_user = False

    async def until_connected(self) -> None:
        """Also returns if the client has come and gone, which the first read then shows."""
        overlapped = (win32.Handle * 4)()
        with suppress(trio.BrokenResourceError), self._using() as handle:
            win32.kernel32.ConnectNamedPipe(win32.Handle(handle), overlapped)
            if ctypes.get_last_error() == _winapi.ERROR_IO_PENDING:
                await trio.lowlevel.wait_overlapped(handle, ctypes.addressof(overlapped))

    async def receive_some(self, max_bytes: int | None = None) -> bytearray:
        buffer = bytearray(min(max_bytes or _READ_BYTES, _READ_BYTES))
        with self._using() as handle, suppress(BrokenPipeError):
            size = await trio.lowlevel.readinto_overlapped(handle, buffer)
            # Windows tells who a client is only once something of theirs has been read.
            self._is_our_user = self._is_our_user or win32.sender(handle) == win32.USER
            if self._is_our_user:
                return buffer[:size]
        return bytearray()

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        rest = memoryview(data)
        while rest:
            with self._using() as handle:
                rest = rest[await trio.lowlevel.write_overlapped(handle, rest) :]

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.checkpoint()

    async def aclose(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            win32.kernel32.CancelIoEx(win32.Handle(handle), None)
            _winapi.CloseHandle(handle)
        await trio.lowlevel.checkpoint()

    @contextmanager
    def _using(self) -> Iterator[int]:
        if self._handle is None:
            raise trio.ClosedResourceError
        try:
            yield self._handle
        except OSError as error:
            raise trio.BrokenResourceError from error
