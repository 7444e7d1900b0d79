"""The vault: a store, its indexes and its settings. The operations are the other modules of this package."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from cryo_daemon.store import recovery
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.draft import Draft
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.store import Store
from cryo_daemon.vault.indexes import Indexes
from cryo_daemon.vault.reader import OWNER, Audience, Reader
from cryo_daemon.vault.settings import Settings
from cryo_daemon.vault.task import UNATTENDED, Task
from cryo_daemon.vault.turns import Turns
from cryo_protocol.errors import Refused, StoreFailure

T = TypeVar("T")


class Vault:
    """Safe from any thread."""

    def __init__(self, disk: Disk, content: Store | Snapshot) -> None:
        self.disk = disk
        self.folder = disk.folder
        self.settings = Settings(disk.folder)
        self._content = content
        self.indexes = Indexes(disk, content if isinstance(content, Store) else None)
        # Whoever replaces segments takes a turn.
        self.rewrites = Turns()
        # Called from any thread after a change.
        self.on_change: Callable[[], None] = lambda: None
        self._changed_at = time.monotonic()
        self._imports: set[int] = set()

    @classmethod
    def open(cls, folder: Path, disk: Disk | None = None) -> "Vault":
        """The writer. The caller holds the `StoreLock`. Raises `StoreFailure` for a newer format."""
        disk = disk or Disk(folder)
        return cls(disk, Store(disk))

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
        return Reader(self, self.snapshot, task, audience)

    def commit(self, edit: Callable[[Draft], T]) -> T:
        """The write path for everything but whole segments. See `Store.commit`."""
        before = self.snapshot
        result = self.store.commit(edit)
        if self.snapshot is not before:
            self.changed()
        return result

    def changed(self) -> None:
        self._changed_at = time.monotonic()
        self.on_change()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Upkeep that can wait does so meanwhile."""
        self._imports.add(threading.get_ident())
        try:
            yield
        finally:
            self._imports.discard(threading.get_ident())

    def close(self) -> None:
        if isinstance(self._content, Store):
            with contextlib.suppress(StoreFailure, Refused):  # What is not flushed is safe in the log.
                self._content.flush()
            self._content.close()
