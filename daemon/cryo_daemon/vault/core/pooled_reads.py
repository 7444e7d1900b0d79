"""Running a read in a pooled worker, on the very snapshot that the caller holds.

The disk may have moved on since the snapshot was taken, so the worker does not look there for what is live.

1. The daemon sends a `SnapshotDescriptor`: which segments the snapshot has, and how far its log reached.
2. The worker opens each segment and index that it does not have open already. If a merge or a purge has
   removed the file, it reads through the daemon, whose snapshot still holds the file open.
3. The log's content comes from the daemon's memory, and only when the snapshot has changed. The log file may
   have been flushed away, or may end in a write that was never acknowledged.

The worker keeps its vault, with its indexes and caches, for the next job. `worker_pool.py` says for how long.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, msgpack

from cryo_daemon.index.vectors import FILE_NAME as VECTORS_NAME
from cryo_daemon.store import files, recovery
from cryo_daemon.store.disk import Disk, Readable
from cryo_daemon.store.losses import Loss
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.memtable import Memtable
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.originals.records import Blob, Chunk
from cryo_daemon.store.records import Delta
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.worker_pool import Lease

_MEMTABLE = msgpack.Decoder(tuple[list[Delta], list[Chunk], list[Blob]])


class SnapshotDescriptor(Struct, frozen=True):
    """Equal for snapshots of one store that have the same content."""

    manifest: Manifest
    # Each segment's number and stamp.
    segments: tuple[tuple[int, bytes], ...]
    log_stamps: tuple[bytes, ...]
    log_bytes: int
    losses: tuple[Loss, ...]


def run(reader: Reader, function: Callable[..., Any], arguments: tuple[object, ...], host: object) -> Any:
    """`function(reader, host, *arguments)` in a worker. Damage that it meets is noted on `reader`."""
    vault, snapshot = reader.vault, reader.snapshot
    segments = tuple((segment.number, segment.origin.stamp) for segment in snapshot.segments)
    descriptor = SnapshotDescriptor(
        snapshot.manifest, segments, snapshot.memtable.logs, snapshot.log_bytes, snapshot.losses
    )
    with vault.pool.lease(vault.indexes.files_of(snapshot), reader.task) as lease:
        result, damage = lease.worker.call(
            _run_in_worker,
            vault.folder,
            descriptor,
            set(vault.indexes.pending),
            reader.audience,
            function,
            arguments,
            host=_SnapshotHost(reader, lease, host),
            task=reader.task,
        )
    for finding in damage:
        reader.note(finding)
    return result


class _SnapshotHost:
    """The daemon's side. It serves the snapshot, and passes any other call on to the job's own host."""

    def __init__(self, reader: Reader, lease: Lease, host: object) -> None:
        self._reader, self._lease, self._host = reader, lease, host
        self._files = {one.file.name: one.file for one in reader.snapshot.originals_files}

    def snapshot_memtable(self) -> bytes:
        memtable = self._reader.snapshot.memtable
        deltas = [delta for deltas in memtable.by_key.values() for delta in deltas]
        return msgpack.encode((deltas, [*memtable.originals.chunks()], [*memtable.originals.blobs.values()]))

    def snapshot_file_size(self, name: str) -> int | None:
        file = self._file(name)
        return file.size if file else None

    def snapshot_file_read(self, name: str, offset: int, length: int) -> bytes:
        file = self._file(name)
        return file.read(offset, length) if file else b""

    def _file(self, name: str) -> Readable | None:
        reader = self._reader
        for segment in () if name in self._files else reader.snapshot.segments:
            is_index = name == files.numbered(segment.number, files.INDEX)
            if name == segment.file.name:
                self._files[name] = segment.file
            elif is_index and (index := reader.vault.indexes.of(segment, reader.task)):
                self._files[name] = index.file
        return self._files.get(name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*positional: object, **named: object) -> Any:
            with self._lease.blocked():
                return getattr(self._host, name)(*positional, **named)

        return call


# The rest runs in a worker, where `host` stands for the `_SnapshotHost` of the current job.


class _DaemonFile:
    def __init__(self, host: _SnapshotHost, name: str) -> None:
        if (size := host.snapshot_file_size(name)) is None:
            raise FileNotFoundError(name)
        self._host = host
        self.name, self.size = name, size

    def read(self, offset: int, length: int) -> bytes:
        return self._host.snapshot_file_read(self.name, offset, length)


class _SnapshotDisk(Disk):
    host: _SnapshotHost

    def open(self, name: str) -> Readable:
        try:
            return super().open(name)
        except OSError:
            return _DaemonFile(self.host, name)


class _WorkerVault(Vault):
    """A read-only vault that shows whichever snapshot it was last given."""

    disk: _SnapshotDisk

    def __init__(self, folder: Path) -> None:
        convs = ConversationNumbers()
        super().__init__(_SnapshotDisk(folder), Snapshot(convs, Manifest(), (), Memtable(convs, ()), 0, ()))
        self._descriptor: SnapshotDescriptor | None = None
        self._segments: dict[tuple[int, bytes], Segment] = {}
        self._vectors_version = self._stat_vectors()

    def show(self, host: _SnapshotHost, descriptor: SnapshotDescriptor) -> None:
        self.disk.host = host
        if descriptor != self._descriptor:
            convs = self.snapshot.convs
            self._segments = {key: self._segments.get(key) or self._open(*key) for key in descriptor.segments}
            segments = tuple(self._segments.values())
            deltas, chunks, blobs = _MEMTABLE.decode(host.snapshot_memtable())
            memtable = Memtable(convs, descriptor.log_stamps).extended(deltas, [*chunks, *blobs])
            manifest, log_bytes, losses = descriptor.manifest, descriptor.log_bytes, descriptor.losses
            originals = recovery.open_originals(self.disk, manifest.originals, self.snapshot)
            self.overlay(Snapshot(convs, manifest, segments, memtable, log_bytes, losses, originals))
            self._descriptor = descriptor
        # Vectors are no part of a snapshot: a search in the daemon also uses the latest.
        if (version := self._stat_vectors()) != self._vectors_version:
            self.on_vectors_changed()
            self._vectors_version = version

    def _open(self, number: int, stamp: bytes) -> Segment:
        name, convs = files.numbered(number, files.SEGMENT), self.snapshot.convs
        segment = Segment(number, self.disk.open(name), convs)
        if segment.origin.stamp != stamp:
            # Another file has taken its name.
            segment = Segment(number, _DaemonFile(self.disk.host, name), convs)
        return segment

    def _stat_vectors(self) -> tuple[int, int, int] | None:
        with contextlib.suppress(OSError):
            status = os.stat(self.folder / VECTORS_NAME)
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None


_worker_vault = functools.cache(_WorkerVault)


def _run_in_worker(
    host: _SnapshotHost,
    folder: Path,
    descriptor: SnapshotDescriptor,
    unindexed: set[int],
    audience: Audience,
    function: Callable[..., Any],
    arguments: tuple[object, ...],
) -> tuple[Any, list[str]]:
    vault = _worker_vault(folder)
    vault.show(host, descriptor)
    vault.indexes.pending = unindexed
    reader = Reader(vault, vault.snapshot, UNATTENDED, audience)
    reader.is_in_worker = True
    # These differ from the caller's if a table was damaged after the daemon had read it.
    for loss in (loss for segment in vault.snapshot.segments for loss in segment.losses):
        reader.note(str(loss))
    return function(reader, host, *arguments), reader.damage
