"""The vault: a store, its indexes and its settings. The operations are in the folders beside `core`."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from cryo_daemon.store import files, recovery
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.store import Store
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.audience import OWNER, Audience
from cryo_daemon.vault.core.indexes import Indexes
from cryo_daemon.vault.core.priority_lock import PriorityLock
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.core.task import UNATTENDED, Task
from cryo_daemon.vault.core.worker_pool import WorkerPool
from cryo_protocol.errors import Refused, StoreFailure

T = TypeVar("T")

_MAX_NOTICES = 20


class Vault:
    """Safe from any thread."""

    def __init__(self, disk: Disk, content: Store | Snapshot) -> None:
        self.disk = disk
        self.folder = disk.folder
        self.settings = Settings(disk.folder)
        self._content = content
        store = content if isinstance(content, Store) else None
        self.indexes = indexes = Indexes(disk, store)
        self.pool = WorkerPool(lambda: indexes.files_of(store.snapshot) if store else set())
        # Held by whoever replaces segments.
        self.rewrites = PriorityLock()
        # Called from any thread after a change.
        self.on_change: Callable[[], None] = lambda: None
        # Called in a pooled worker, once the daemon has changed the file of vectors.
        self.on_vectors_changed: Callable[[], None] = lambda: None
        # Warnings that belong to no request. The next command shows them, once.
        self.notices: deque[str] = deque(maxlen=_MAX_NOTICES)
        # Takes in what Cryo Vault 0.2 has written in the folder. `write/open_vault.py` sets it.
        self.before_read: Callable[[Vault, Task], None] = lambda vault, task: None
        self._changed_at = time.monotonic()
        self._imports: set[int] = set()

    @classmethod
    def open(cls, folder: Path, disk: Disk | None = None) -> "Vault":
        """The writer. The caller holds the `StoreLock`. Raises `StoreFailure` for a newer format."""
        disk = disk or Disk(folder)
        vault = cls(disk, Store(disk))
        if vault.store.lost_its_manifest:
            vault.notices.append(
                f"{files.MANIFEST} was missing or damaged, and has been made again from the other files. "
                "`cryo verify` checks those."
            )
        return vault

    @classmethod
    def open_read_only(cls, folder: Path) -> "Vault":
        """The store as it is now. Takes no lock and creates nothing; a missing store is empty."""
        disk = Disk(folder)
        return cls(disk, recovery.load(disk))

    @property
    def is_read_only(self) -> bool:
        return isinstance(self._content, Snapshot)

    @property
    def store(self) -> Store:
        if isinstance(self._content, Snapshot):
            raise Refused(f"The store {self.folder} is open only for reading.")
        return self._content

    @property
    def snapshot(self) -> Snapshot:
        return self._content if isinstance(self._content, Snapshot) else self._content.snapshot

    @property
    def quiet_seconds(self) -> float:
        """How long ago the last change was."""
        return time.monotonic() - self._changed_at

    @property
    def is_importing(self) -> bool:
        return bool(self._imports)

    def reader(self, task: Task = UNATTENDED, audience: Audience = OWNER) -> Reader:
        """A snapshot that also holds whatever Cryo Vault 0.2 has written in the folder."""
        try:
            self.before_read(self, task)
        except StoreFailure as failure:
            reader = Reader(self, self.snapshot, task, audience)
            reader.note(f"Some of what Cryo Vault 0.2 wrote here is left out. {failure}")
            return reader
        return Reader(self, self.snapshot, task, audience)

    def overlay(self, snapshot: Snapshot) -> None:
        """Show this snapshot from now on. Only a read-only vault can, since nothing of it is stored."""
        assert self.is_read_only
        self._content = snapshot

    def commit(self, edit: Callable[[Transaction], T]) -> T:
        """The write path for everything but whole segments. See `Store.commit`."""
        before = self.snapshot
        result = self.store.commit(edit)
        if self.snapshot is not before:
            self.changed()
        return result

    def changed(self) -> None:
        self._changed_at = time.monotonic()
        self.pool.sweep()
        self.on_change()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Postpones background maintenance."""
        self._imports.add(threading.get_ident())
        try:
            yield
        finally:
            self._imports.discard(threading.get_ident())

    def close(self) -> None:
        self.pool.close()
        if isinstance(self._content, Store):
            with contextlib.suppress(StoreFailure, Refused):  # What is not flushed is safe in the log.
                self._content.flush()
            self._content.close()
