"""The daemon's half of the transport on Linux and macOS, and the manners of a Unix daemon.

`windows.py` supplies the same names, and `platform.py` chooses. Loaded before the start race is decided,
so it leaves trio until it is needed.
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
    """Let go of the starter's folder and, to detach, of its terminal and its pipes."""
    os.umask(0o077)
    os.chdir("/")
    if detach:
        # The starter reaps the first process at once, so even a long-lived one is left with no zombie.
        if os.fork():
            os._exit(0)
        os.setsid()
        os.closerange(
            3, max(map(int, os.listdir("/dev/fd"))) + 1 if os.path.isdir("/dev/fd") else _OPEN_FILES
        )
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(hard, _OPEN_FILES) if hard >= 0 else _OPEN_FILES, hard)
        )


def return_free_memory() -> None:
    """glibc keeps what is freed in the middle of its heap until it is asked. Other allocators do not."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Endpoint:
    """The socket of one store. Methods raise `OSError` where sockets are not to be had."""

    def __init__(self, store: Path) -> None:
        self._store = str(store)
        self.address = unix.address(self._store)
        self._socket: socket.socket | None = None
        self._identity: tuple[int, int] | None = None

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Make probing, unlinking and binding one step. A store that does not exist has no lock to do so."""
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

    def answers(self) -> bool:
        if (channel := unix.connect(self._store)) is None:
            return False
        channel.close()
        return True

    def bind(self) -> None:
        """Only within `exclusively`, when nobody `answers`."""
        listening = socket.socket(socket.AF_UNIX)
        try:
            Path(self.address).unlink(missing_ok=True)
            listening.bind(self.address)
            listening.listen(socket.SOMAXCONN)
        except OSError:
            listening.close()
            raise
        self._socket, self._identity = listening, self._identify()

    def _identify(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self.address)
        except OSError:
            return None
        return found.st_dev, found.st_ino

    def is_bound(self) -> bool:
        """False once the socket's name is gone, as after a cleaning of /tmp, or is another's."""
        return self._identity is not None and self._identify() == self._identity

    def unbind(self) -> None:
        # While we listen no rival replaces the name, so this needs no lock.
        if self.is_bound():
            Path(self.address).unlink(missing_ok=True)
        self._identity = None

    async def serve(
        self, attend: Callable[["trio.abc.Stream"], Awaitable[None]], connections: "trio.Nursery"
    ) -> NoReturn:
        """Hand the user's own connections to `attend`. Takes over the socket of the last `bind`."""
        import trio

        async def admit(stream: trio.SocketStream) -> None:
            if self.admits(stream):
                await attend(stream)

        assert self._socket is not None
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(self._socket))
        await trio.serve_listeners(admit, [listener], handler_nursery=connections)

    @staticmethod
    def admits(stream: "trio.SocketStream") -> bool:
        try:
            return unix.peer(stream.socket)[0] == os.geteuid()  # type: ignore[arg-type]
        except OSError:
            return False
