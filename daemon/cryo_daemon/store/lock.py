"""The lock that makes one process a store's only writer.

Imports nothing heavy, so that the loser of a start race finds out at once.
"""

import contextlib
import os
import sys
from pathlib import Path

from cryo_daemon.text.os_errors import reason
from cryo_protocol.errors import StoreFailure

if sys.platform == "win32":
    from cryo_daemon.store import windows as system
else:
    from cryo_daemon.store import unix as system

LOCK_NAME = "daemon.lock"


def _make_folder(folder: Path) -> None:
    """A new folder survives a power cut only once its parent has been synced."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for each in missing:
        with contextlib.suppress(OSError):  # We may be allowed to add to a folder that we cannot open.
            system.sync_folder(each.parent)


class StoreLock:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self._status = os.fstat(descriptor)

    @classmethod
    def acquire(cls, folder: Path) -> "StoreLock | None":
        """Create the folder if need be and lock it. Returns None if another process holds the lock."""
        try:
            _make_folder(folder)
            if not any(folder.iterdir()):  # A folder that holds other files keeps its permissions.
                system.make_private(folder)
            descriptor = system.open_file(folder / LOCK_NAME, os.O_RDWR | os.O_CREAT)
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else reason(error)
            raise StoreFailure(f"Cannot open the store {folder}: {cause}") from None
        try:
            if system.try_lock(descriptor):
                return cls(folder / LOCK_NAME, descriptor)
        except OSError as error:
            os.close(descriptor)
            raise StoreFailure(f"Cannot lock the store {folder}: {error.strerror}") from None
        os.close(descriptor)
        return None

    def is_current(self) -> bool:
        """False once the store's folder has been removed or replaced."""
        try:
            return os.path.samestat(self._status, self._path.stat())
        except OSError:
            return False

    def release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
