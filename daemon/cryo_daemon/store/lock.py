"""The lock that makes one process a store's only writer.

Imports nothing heavy, so that the loser of a start race finds out at once.
"""

import fcntl
import os
from pathlib import Path

from cryo_protocol.errors import StoreFailure

LOCK_NAME = "daemon.lock"


class StoreLock:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._path = path
        self._descriptor = descriptor
        self._status = os.fstat(descriptor)

    @classmethod
    def acquire(cls, folder: Path) -> "StoreLock | None":
        """Create the folder if need be and lock it. Returns None if another process holds the lock."""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(folder.iterdir()):  # A folder that holds other things is not ours to close.
                folder.chmod(0o700)
            descriptor = os.open(folder / LOCK_NAME, os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise StoreFailure(f"Cannot open the store {folder}: {cause}") from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                return None
            raise StoreFailure(f"Cannot lock the store {folder}: {error.strerror}") from None
        return cls(folder / LOCK_NAME, descriptor)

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
