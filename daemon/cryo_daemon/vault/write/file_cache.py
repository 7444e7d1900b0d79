"""The file cache: what each source file looked like when it was last read, and what it gave.

    version, batch of records*

- It is derived. A lost, damaged or older record costs a read, and never a message. So appends are not
  synced, and a failure to write is no failure of the import.
- A record is written only after what it speaks of is durable.
- It holds no conversation text, and knows conversations only by when they arrived. A path or a
  checkpoint may hold an id, so that of a deleted conversation's file stays in memory.
"""

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct, structs

from cryo_daemon.ingest.folders import Stamp
from cryo_daemon.store import files, frames
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.frames import FileFrame, Kind
from cryo_daemon.vault.core.per_vault import PerVault
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import Damaged

NAME = "sources.ledger"

# The file is written anew when it holds this many more replaced records than live ones.
_MAX_SPARE_RECORDS = 256
# A folder that is away for less than this is not read again when it comes back.
_FORGET_AFTER_SECONDS = 30 * 86400


class FileRecord(Struct, array_like=True, gc=False):
    key: bytes
    path: bytes
    stamp: Stamp
    # A digest of all else that decides what reading it gives.
    fingerprint: bytes
    read_at: int
    # How many conversations each importer read. Empty if it is in no known format.
    importers: dict[str, int] = {}
    # Its conversations; see `file_coverage.py`.
    conversations: bytes = b""
    resume: bytes | None = None
    # The first thing that went wrong.
    failure: str | None = None
    # It is one native session object.
    single: bool = False
    # Chats between people were not asked for, and it may hold some.
    partial: bool = False
    # When it last brought something, and how many conversations were new and grew then.
    last_added: tuple[int, int, int] | None = None
    # Keep `path` and `resume` off the disk.
    omit_path: bool = False
    # It holds a subagent of a purged conversation, for which nothing in the store stands.
    refused: bool = False


_BATCH = msgspec.msgpack.Decoder(list[FileRecord])


def key_of(path: str) -> bytes:
    return hashlib.blake2b(os.fsencode(path), digest_size=12).digest()


class FileCache:
    """Safe from any thread."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._lock = threading.Lock()
        self._records: dict[bytes, FileRecord] = {}
        # How many records the file holds; None if it cannot be appended to.
        self._written: int | None = None
        with contextlib.suppress(OSError):
            self._load()

    def get(self, path: str) -> FileRecord | None:
        return self._records.get(key_of(path))

    def records(self) -> list[FileRecord]:
        with self._lock:
            return list(self._records.values())

    def put(self, records: list[FileRecord]) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._records.update((record.key, record) for record in records)
            written, self._written = self._written, None
            if written is None or written > 2 * len(self._records) + _MAX_SPARE_RECORDS:
                self._rewrite()
            else:
                with contextlib.closing(self._disk.append(NAME)) as file:
                    file.write(_batch(records))
                self._written = written + len(records)

    def overwrite(self, records: list[FileRecord]) -> None:
        """As `put`, but durably, and nothing is left of the records that these replace. Raises `OSError`."""
        with self._lock:
            self._records.update((record.key, record) for record in records)
            self._rewrite()

    def _load(self) -> None:
        written, is_sound = 0, True
        for found in frames.scan(self._disk.open(NAME)):
            try:
                if not isinstance(found, FileFrame):
                    is_sound = False
                elif found.kind == Kind.DERIVED:
                    batch = frames.decode(frames.decompress(found.payload, NAME), _BATCH, NAME)
                    self._records.update((record.key, record) for record in batch)
                    written += len(batch)
            except Damaged:
                is_sound = False
        self._written = written if is_sound and written else None

    def _rewrite(self) -> None:
        self._written, long_ago = None, time.time() - _FORGET_AFTER_SECONDS
        self._records = {
            key: record
            for key, record in self._records.items()
            if record.read_at > long_ago or not record.path or os.path.lexists(record.path)
        }
        files.replace(self._disk, NAME, [frames.version_frame(), _batch(self._records.values())])
        self._written = len(self._records)


def _batch(records: Iterable[FileRecord]) -> bytes:
    return frames.frame(Kind.DERIVED, frames.compress(msgspec.msgpack.encode(list(_for_disk(records))), 3))


def _for_disk(records: Iterable[FileRecord]) -> Iterator[FileRecord]:
    for record in records:
        if record.omit_path:
            record = structs.replace(record, path=b"", resume=None, failure=record.failure and "it failed")
        yield record


@PerVault
def file_cache_of(vault: Vault) -> FileCache:
    return FileCache(vault.disk)
