"""A vault's vector file, which is read once and then kept in memory. `index/vectors.py` has its format.

A change goes to the disk before it shows in memory. New rows are appended. The file is rewritten whole to
remove rows, after a failed write, and when it has gathered too many small batches.
"""

import contextlib
import threading
from collections.abc import Collection

import numpy as np

from cryo_daemon.index import vectors
from cryo_daemon.index.vectors import FILE_NAME, Header, StoredVectors, VectorRows
from cryo_daemon.search.vector_mapping import VectorMapping
from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.per_vault import PerVault
from cryo_daemon.vault.core.priority_lock import PriorityLock
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.embeddings.model_worker import WarmModel

_NO_ROWS = vectors.joined([], 0)


class VectorFile:
    """Thread-safe."""

    def __init__(self, disk: Disk) -> None:
        self.model = WarmModel()
        self.embedding_lock = PriorityLock()
        # How often vectors have been removed. Text that was read before a removal must not be embedded.
        self.removals = 0
        self._disk = disk
        self._lock = threading.RLock()
        self._is_read = False
        self._vectors: StoredVectors | None = None
        self._mapping: VectorMapping | None = None

    @property
    def content(self) -> StoredVectors | None:
        """None until `cryo embed` has been run."""
        if not self._is_read:
            with self._lock, contextlib.suppress(OSError):
                if not self._is_read:
                    self._vectors = vectors.read(self._disk.open(FILE_NAME))
            self._is_read = True
        return self._vectors

    def read_again(self) -> None:
        """A worker calls this when the daemon has changed the file."""
        with self._lock:
            self._is_read, self._vectors, self._mapping = False, None, None

    def mapping(self, snapshot: Snapshot) -> VectorMapping:
        with self._lock:
            rows, mapping = self.content.rows if self.content else _NO_ROWS, self._mapping
            if mapping is None or mapping.catalog is not snapshot.catalog or mapping.rows is not rows:
                self._mapping = mapping = VectorMapping(snapshot, rows, mapping)
            return mapping

    def start(self, header: Header) -> None:
        """Discard any vectors, and be ready for those of this model."""
        with self._lock:
            self._replace(StoredVectors(header, vectors.joined([], header.width)))

    def append(self, rows: VectorRows, removals: int) -> bool:
        """Adds nothing, and returns False, if vectors have been removed since `removals` was read."""
        with self._lock:
            if removals != self.removals or (old := self.content) is None:
                return False
            joined = vectors.joined([old.rows, rows], old.header.width)
            self._extend(old._replace(rows=joined, batches=old.batches + 1), vectors.batch_frame(rows))
            return True

    def keep_up(self) -> None:
        with self._lock:
            if (old := self.content) and not old.keeps_up:
                self._extend(old._replace(keeps_up=True), vectors.caught_up_frame())

    def remove(self, keys: Collection[str] | None) -> None:
        """Leave no byte of these conversations' vectors, or of any vectors if `keys` is None."""
        with self._lock:
            self.removals += 1
            if keys is None or (old := self.content) is None:
                with files.io_errors(self._disk):
                    if FILE_NAME in self._disk.names():
                        self._disk.remove(FILE_NAME)
                        self._disk.sync_folder()
                self._vectors = self._mapping = None
                return
            doomed = np.array([owner.key in keys for owner in old.rows.owners], bool)
            if doomed.any() or not old.is_sound:
                self._replace(old._replace(rows=old.rows.select(np.flatnonzero(~doomed[old.rows.owner_of]))))

    def _extend(self, new: StoredVectors, frame: bytes) -> None:
        if new.is_scattered or not new.is_sound:
            self._replace(new)
            return
        assert self._vectors is not None
        # Until the write is known to have ended well, the file may end in half a frame.
        self._vectors = self._vectors._replace(is_sound=False)
        with files.io_errors(self._disk), contextlib.suppress(FileNotFoundError):
            with contextlib.closing(self._disk.append(FILE_NAME)) as file:
                file.write(frame)
                file.sync()
            self._vectors = new
            return
        self._replace(new)

    def _replace(self, new: StoredVectors) -> None:
        with files.io_errors(self._disk):
            files.replace(self._disk, FILE_NAME, vectors.whole_file(new))
        self._vectors, self._is_read = new._replace(batches=0, is_sound=True), True
        self._mapping = None


@PerVault
def vector_file_of(vault: Vault) -> VectorFile:
    file = VectorFile(vault.disk)
    vault.on_vectors_changed = file.read_again
    return file
