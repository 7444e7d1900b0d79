"""The daemon's half of the transport on Linux and macOS, and the setting up of its process.

`windows.py` supplies the same names, and `platform.py` chooses. This module is loaded even by a daemon that
loses the race to start, so it imports trio only when it serves.
"""

import fcntl
import os
import resource
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cryo_protocol import unix

if TYPE_CHECKING:
    import trio

assert sys.platform != "win32"

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_OPEN_FILES = 8192


def prepare_process(*, detach: bool) -> None:
    """Leave the parent's working folder and, with `detach`, its session and its open files."""
    os.umask(0o077)
    os.chdir("/")
    if detach:
        # The parent reaps the first process at once, so a parent that lives on is left with no zombie.
        if os.fork():
            os._exit(0)
        os.setsid()
        end = max(map(int, os.listdir("/dev/fd"))) + 1 if os.path.isdir("/dev/fd") else _OPEN_FILES
        os.closerange(3, end)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = min(hard, _OPEN_FILES) if hard >= 0 else _OPEN_FILES
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def return_free_memory() -> None:
    """glibc keeps what is freed in the middle of its heap until it is asked. Other allocators do not."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Endpoint:
    """The socket of one store. Methods raise `OSError` where sockets are not allowed."""

    def __init__(self, store: Path) -> None:
        self._store = str(store)
        self.address = unix.address(self._store)
        self._socket: socket.socket | None = None
        self._inode: tuple[int, int] | None = None

    @contextmanager
    def bind_lock(self) -> Iterator[None]:
        """Makes probing, unlinking and binding atomic. The store's lock cannot: there may be no store yet."""
        folder = os.path.dirname(self.address)
        with suppress(FileExistsError):
            os.mkdir(folder, 0o700)
        unix.check_folder(folder)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def is_listening(self) -> bool:
        if (channel := unix.connect(self._store)) is None:
            return False
        channel.close()
        return True

    def bind(self) -> None:
        """Call this only within `bind_lock`, and only if no daemon is listening."""
        listening = socket.socket(socket.AF_UNIX)
        try:
            Path(self.address).unlink(missing_ok=True)
            listening.bind(self.address)
            listening.listen(socket.SOMAXCONN)
        except OSError:
            listening.close()
            raise
        self._socket, self._inode = listening, self._inode_at_address()

    def _inode_at_address(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self.address)
        except OSError:
            return None
        return found.st_dev, found.st_ino

    def is_bound(self) -> bool:
        """False once the socket's file is deleted, as by a cleaning of /tmp, or replaced."""
        return self._inode is not None and self._inode_at_address() == self._inode

    def unbind(self) -> None:
        # No other daemon replaces the file while this one listens, so this needs no lock.
        if self.is_bound():
            Path(self.address).unlink(missing_ok=True)
        self._inode = None

    async def serve(
        self, handle: Callable[["trio.abc.Stream"], Awaitable[None]], connections: "trio.Nursery"
    ) -> NoReturn:
        """Hand the user's own connections to `handle`. Takes over the socket of the last `bind`."""
        import trio

        async def admit(stream: trio.SocketStream) -> None:
            try:
                user, _ = unix.peer(stream.socket)  # type: ignore[arg-type]
            except OSError:
                return
            if user == os.geteuid():
                await handle(stream)

        assert self._socket is not None
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(self._socket))
        await trio.serve_listeners(admit, [listener], handler_nursery=connections)
