"""What `disk.py` and `lock.py` ask of Linux and macOS. `windows.py` has the same names."""

import fcntl
import os
import sys
from pathlib import Path

assert sys.platform != "win32"

if sys.platform == "darwin":

    def sync(descriptor: int) -> None:
        # A plain fsync leaves the bytes in the drive's cache here.
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
else:
    sync = os.fsync

read_at = os.pread
names = os.listdir
replace = os.replace


def open_file(path: Path, flags: int) -> int:
    """A file that this creates is the user's alone."""
    return os.open(path, flags, 0o600)


def remove(path: Path) -> None:
    path.unlink(missing_ok=True)


def finish_removals(folder: Path) -> None:
    """A removal is one step here."""


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


def make_private(folder: Path) -> None:
    folder.chmod(0o700)


def try_lock(descriptor: int) -> bool:
    """The lock lasts until the descriptor is closed."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
