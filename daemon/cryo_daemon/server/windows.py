"""The daemon's half of the transport on Windows. It has the names of `unix.py`.

A named pipe is a set of instances that share a name and the first one's ACL. Each serves one client.
From `bind` to `unbind` one instance is always open, so no other process can take the name.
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
_LOCK_TIMEOUT = 5.0


def prepare_process(*, detach: bool) -> None:
    """Leave the parent's working folder. On Windows only the parent can detach a process; `spawn` does."""
    os.chdir(windows.neutral_folder())


def return_free_memory() -> None:
    """The Windows heap does this by itself."""


def _create_instance(name: str, flags: int = 0) -> int:
    mode = _winapi.PIPE_ACCESS_DUPLEX | _winapi.FILE_FLAG_OVERLAPPED | flags
    many, security = _winapi.PIPE_UNLIMITED_INSTANCES, ctypes.addressof(_OWNER_ONLY)
    return _winapi.CreateNamedPipe(name, mode, _LOCAL_BYTES, many, _BUFFER, _BUFFER, 0, security)


class Endpoint:
    """The pipe of one store. Methods raise `OSError` where pipes are not allowed."""

    def __init__(self, store: Path) -> None:
        self._store = str(store)
        self.address = windows.address(self._store)
        self._free_instance: int | None = None

    @contextmanager
    def bind_lock(self) -> Iterator[None]:
        """Makes probing and binding atomic. The lock is the first instance of a second pipe."""
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                lock = _create_instance(self.address + "-turn", _winapi.FILE_FLAG_FIRST_PIPE_INSTANCE)
                break
            except PermissionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
        try:
            yield
        finally:
            _winapi.CloseHandle(lock)

    def is_listening(self) -> bool:
        try:
            if (channel := windows.connect(self._store, seconds=0)) is None:
                return False
        except TimeoutError:
            return True
        channel.close()
        return True

    def bind(self) -> None:
        """Call this only within `bind_lock`, and only if no daemon is listening."""
        # This need not be the first instance: a client of the previous daemon may still keep the pipe open.
        instance = _create_instance(self.address)
        try:
            windows.check_owner(instance, self.address)
        except OSError:
            _winapi.CloseHandle(instance)
            raise
        self._free_instance = instance

    def is_bound(self) -> bool:
        return self._free_instance is not None

    def unbind(self) -> None:
        """The pipe disappears when the process exits. Until then clients wait."""
        self._free_instance = None

    async def serve(
        self, handle: Callable[["trio.abc.Stream"], Awaitable[None]], connections: "trio.Nursery"
    ) -> NoReturn:
        """Hand each connection to `handle`. Its stream yields nothing that another user sent."""
        from cryo_daemon.server import pipe_stream

        async def handle_and_close(stream: pipe_stream.PipeStream) -> None:
            async with stream:
                await handle(stream)

        while True:
            assert self._free_instance is not None
            stream = pipe_stream.PipeStream(self._free_instance)
            await stream.until_connected()
            self._free_instance = _create_instance(self.address)
            connections.start_soon(handle_and_close, stream)
