"""The daemon's half of the transport on Windows. It has the names of `unix.py`.

A named pipe is a set of *ends* that share a name and the first one's ACL, and each serves one client.
From `bind` to `unbind` one end is always open, so the name is never free for another to take.
"""

import _winapi
import ctypes
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cryo_protocol import win32, windows

if TYPE_CHECKING:
    import trio

assert sys.platform == "win32"

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK)

# The owner is named, or an elevated daemon's pipe would be the Administrators'.
_OWNER_ONLY = win32.Security(f"O:{win32.USER}D:P(A;;FA;;;{win32.USER})")
_LOCAL_BYTES = 0x8  # PIPE_TYPE_BYTE, PIPE_REJECT_REMOTE_CLIENTS
_BUFFER = 1 << 17
_TURN_SECONDS = 5.0


def prepare_process(*, detach: bool) -> None:
    """Let go of the starter's folder. Only a starter can detach a process here, and `spawn` has."""
    os.chdir(windows.neutral_folder())


def return_free_memory() -> None:
    """Windows's heap does that unasked."""


def _open_end(name: str, flags: int = 0) -> int:
    mode = _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED | flags
    many, security = _winapi.PIPE_UNLIMITED_INSTANCES, ctypes.addressof(_OWNER_ONLY)
    return _winapi.CreateNamedPipe(name, mode, _LOCAL_BYTES, many, _BUFFER, _BUFFER, 0, security)


class Endpoint:
    """The pipe of one store. Methods raise `OSError` where pipes are not to be had."""

    def __init__(self, store: Path) -> None:
        self._store = str(store)
        self.address = windows.address(self._store)
        self._free_end: int | None = None

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Make probing and binding one step. The lock is a second name, which only one can take first."""
        deadline = time.monotonic() + _TURN_SECONDS
        while True:
            try:
                turn = _open_end(self.address + "-turn", _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)
                break
            except PermissionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        try:
            yield
        finally:
            _winapi.CloseHandle(turn)

    def answers(self) -> bool:
        try:
            if (channel := windows.connect(self._store, seconds=0)) is None:
                return False
        except TimeoutError:
            return True
        channel.close()
        return True

    def bind(self) -> None:
        """Only within `exclusively`, when nobody `answers`."""
        # Asking to be first would fail while a client of the last daemon is still open: that keeps the name.
        end = _open_end(self.address)
        try:
            windows.check_owner(end, self.address)
        except OSError:
            _winapi.CloseHandle(end)
            raise
        self._free_end = end

    def is_bound(self) -> bool:
        return self._free_end is not None

    def unbind(self) -> None:
        """The name goes with the process. Until then clients wait, as they must for the lock."""
        self._free_end = None

    async def serve(
        self, attend: Callable[["trio.abc.Stream"], Awaitable[None]], connections: "trio.Nursery"
    ) -> NoReturn:
        """Hand each connection to `attend`. Its stream gives no byte that another user sent."""
        from cryo_daemon.server import pipe_stream

        async def attend_and_close(stream: pipe_stream.PipeStream) -> None:
            async with stream:
                await attend(stream)

        while True:
            assert self._free_end is not None
            stream = pipe_stream.PipeStream(self._free_end)
            await stream.until_connected()
            self._free_end = _open_end(self.address)
            connections.start_soon(attend_and_close, stream)
