"""The client's half of the transport on Linux and macOS: a Unix socket.

`windows.py` supplies the same names, and `link.py` chooses between them.
The daemon's half is `cryo_daemon/server/unix.py`.
"""

import _socket
import os
import sys
import time

from cryo_protocol.address import daemon_name

assert sys.platform != "win32"

# Anything with `recv`, `settimeout` and `close` will do.
Channel = _socket.socket
# For the files that `wait` is asked about.
read, close = os.read, os.close
_BUSY_SECONDS, _RETRY_SECONDS = 60.0, 0.05


def address(store: str) -> str:
    # Not TMPDIR or XDG_RUNTIME_DIR: a shell, cron and a GUI client must all come to the same place.
    return f"/tmp/cryo-{os.geteuid()}/{daemon_name(store)}"


def check_folder(folder: str) -> None:
    """Raise `PermissionError` unless `folder` is a real folder that only this user can enter."""
    found = os.lstat(folder)
    if found.st_uid != os.geteuid() or found.st_mode & 0o170077 != 0o040000:
        raise PermissionError(f"{folder} is not a private folder of yours; remove it")


def peer(channel: Channel) -> tuple[int, int]:
    """The user and process at the other end, as the kernel knows them. The process is 0 if it is unknown."""
    if sys.platform == "darwin":
        local, credentials, process = 0, 1, 2  # SOL_LOCAL, LOCAL_PEERCRED, LOCAL_PEERPID
        xucred = memoryview(channel.getsockopt(local, credentials, 76)).cast("I")
        try:
            return xucred[1], channel.getsockopt(local, process)
        except OSError:  # The kernel keeps the user, but not the process, once the other end has closed.
            return xucred[1], 0
    ucred = memoryview(channel.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return ucred[1], ucred[0]


def connect(store: str, seconds: float = _BUSY_SECONDS) -> Channel | None:
    """A connection to the store's daemon, or None if none listens. `OSError` if we may not connect.

    Raises `TimeoutError` if the daemon's queue of connections stays full for `seconds`.
    """
    path = address(store)
    channel = Channel(_socket.AF_UNIX)
    try:
        check_folder(os.path.dirname(path))
        _connect(channel, path, seconds)
        if peer(channel)[0] != os.geteuid():
            raise PermissionError(f"another user listens at {path}")
    except OSError as error:
        channel.close()
        if isinstance(error, FileNotFoundError | ConnectionError):
            return None
        raise
    return channel


def _connect(channel: Channel, path: str, seconds: float) -> None:
    # On Linux a blocking connect waits for room in the queue for ever, and one with a timeout not at all.
    channel.settimeout(seconds)
    deadline = time.monotonic() + seconds
    while True:
        try:
            return channel.connect(path)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{path} has been busy for {seconds:g} s") from None
            time.sleep(_RETRY_SECONDS)


def send(channel: Channel, data: bytes) -> None:
    """Without SIGPIPE, which kills a program that has restored it: the daemon may have hung up."""
    channel.sendall(data, getattr(_socket, "MSG_NOSIGNAL", 0))


def wait(channel: Channel | None, descriptor: int | None, seconds: float | None = None) -> tuple[bool, bool]:
    """Block until the channel or the file can be read, or has ended; say which."""
    import select

    # poll(), which has no ceiling on descriptors, does not work on macOS's terminals.
    ready = select.select([each for each in (channel, descriptor) if each is not None], [], [], seconds)[0]
    return channel in ready, descriptor in ready


def is_unread(descriptor: int) -> bool:
    """True once nobody is left to read what is written to a pipe."""
    import select

    watch = select.poll()
    watch.register(descriptor, 0)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0))


def spawn(command: list[str], environment: dict[str, str]) -> int:
    """Start a program that detaches itself. Returns a descriptor from which to read its output."""
    reading, writing = os.pipe()
    actions = [
        (os.POSIX_SPAWN_DUP2, writing, 1),
        (os.POSIX_SPAWN_DUP2, writing, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    try:
        child = os.posix_spawn(command[0], command, environment, file_actions=actions, setsigmask=())
    except OSError:
        os.close(reading)
        raise
    finally:
        os.close(writing)
    try:  # noqa: SIM105
        os.waitpid(child, 0)
    except ChildProcessError:
        pass  # This process ignores SIGCHLD, so the kernel has reaped it.
    return reading


def become(command: list[str], environment: dict[str, str]) -> None:
    """Turn this process into another program."""
    os.execve(command[0], command, environment)
