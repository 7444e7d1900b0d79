"""The file cache: how each source file looked when it was last read, and which conversations it gave.

On disk it is a version frame followed by frames of records. The last record for a path wins.

- It is only a cache. A lost, damaged or outdated record makes us read a file again, and never loses a
  message. So appends are not synced, and a failure to write one does not fail the import.
- A record is written only after the conversations that it describes are durable.
- It holds no conversation's text or id. A path or a checkpoint may contain an id, so both are kept off
  the disk once a conversation from that file is deleted.
"""

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Iterable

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

# The file is rewritten when its superseded records outnumber the live ones by this many.
_MAX_SPARE_RECORDS = 256
# The record of a missing file is kept this long, in case its drive is mounted again.
_FORGET_AFTER_SECONDS = 30 * 86400


class FileRecord(Struct, array_like=True, gc=False):
    key: bytes
    path: bytes
    stamp: Stamp
    # See `importer_fingerprint.py`.
    fingerprint: bytes
    read_at: int
    # How many conversations each importer read. Empty if it is in no known format.
    importers: dict[str, int] = {}
    # The conversations that it gave, packed by `FileCoverage.pack`.
    conversations: bytes = b""
    # The checkpoint from which a growing file can be read on.
    resume: bytes | None = None
    # The first thing that went wrong.
    failure: str | None = None
    # Whether the file is one native session object.
    single: bool = False
    # Whether it may hold chats between people that were skipped because nobody asked for them.
    partial: bool = False
    # When it last added anything, how many conversations were new then, and how many grew.
    last_added: tuple[int, int, int] | None = None
    # Keep `path` and `resume` off the disk.
    omit_path: bool = False
    # Whether a purge may have kept some of it out: messages, or a subagent. The user's `add` reads it again.
    refused: bool = False
    # For a Claude Code subagent, the stamp of the file that holds its details.
    details_stamp: Stamp | None = None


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
        """Like `put`, but durable, and the replaced records are erased from the disk. Raises `OSError`."""
        with self._lock:
            self._records.update((record.key, record) for record in records)
            self._rewrite()

    def clear(self) -> None:
        """Raises `OSError`."""
        with self._lock:
            self._records = {}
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
    stored = [
        structs.replace(record, path=b"", resume=None, failure=record.failure and "it failed")
        if record.omit_path
        else record
        for record in records
    ]
    return frames.frame(Kind.DERIVED, frames.compress(msgspec.msgpack.encode(stored), 3))


@PerVault
def file_cache_of(vault: Vault) -> FileCache:
    return FileCache(vault.disk)
