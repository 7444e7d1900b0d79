"""Opens the daemon's vault when it is first needed.

Reading a store that does not exist creates nothing. Writes go only to the folder that was locked: once
that is gone, or has been replaced, the vault is never touched again, not even to flush it.
"""

import threading
from collections.abc import Callable
from pathlib import Path

from cryo_daemon.server import log
from cryo_daemon.server.single_instance import InstanceLock
from cryo_daemon.store.lock import StoreLock
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write.open_vault import open_vault
from cryo_protocol.errors import StoreFailure


class VaultHandle:
    """Thread-safe. `on_open` is called, from any thread, when the vault has been opened for writing."""

    def __init__(self, store: Path, instance: InstanceLock, on_open: Callable[[], None]) -> None:
        self._store = store
        self._instance = instance
        self._on_open = on_open
        self._opening = threading.Lock()
        self.opened: Vault | None = None

    def is_current(self) -> bool:
        lock = self._instance.lock
        return lock is None or lock.is_current()

    def vault(self, *, write: bool = False) -> Vault:
        if not self.is_current():
            raise StoreFailure(f"The store at {self._store} was removed or replaced. Try again.")
        if self.opened:
            return self.opened
        with self._opening:
            if not self.opened and (write or self._store.exists()):
                self._open()
        if self.opened:
            return self.opened
        if write:
            raise StoreFailure(f"Could not acquire DB lock: another process holds {self._store}.")
        return open_vault(self._store, read_only=True)

    def _open(self) -> None:
        self._instance.lock = self._instance.lock or StoreLock.acquire(self._store)
        if self._instance.lock:
            log.write_to(self._store)
            self.opened = open_vault(self._store)
            self._on_open()

    def close(self) -> None:
        with self._opening:
            if self.opened and self.is_current():
                self.opened.close()
