"""The system calls behind `disk.py` and `lock.py` on Linux and macOS. `windows.py` has the same names."""

import errno
import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

assert sys.platform != "win32"

# How file systems say that they lack an operation. On macOS, SMB gives the first and WebDAV the last two.
_UNSUPPORTED = {errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY}

read_at = os.pread
names = os.listdir
replace = os.replace


@contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync(descriptor: int) -> None:
    # On macOS a plain fsync leaves the bytes in the drive's cache, but a network share offers no more.
    # Any other failure is raised: a second sync may succeed although the bytes were dropped.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with _if_supported():
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def open_file(path: Path, flags: int) -> int:
    """A file that this creates is readable only by the user."""
    return os.open(path, flags, 0o600)


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)


def finish_removals(folder: Path) -> None:
    """There is nothing to finish, since a removal is one step here."""


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with _if_supported():  # Some network file systems sync only files.
            sync(descriptor)
    finally:
        os.close(descriptor)


def make_private(folder: Path) -> None:
    with _if_supported():
        folder.chmod(0o700)


def try_lock(descriptor: int) -> bool:
    """The lock lasts until the descriptor is closed."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
