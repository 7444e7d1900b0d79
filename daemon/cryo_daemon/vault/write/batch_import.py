"""Importing a watched folder's files in batches, so that progress is kept and one bad file fails alone."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator

from cryo_daemon.ingest.findings import Options
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import Task, acquire_or_cancel
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write.incremental import IncrementalImport, PendingFile, automatic_job
from cryo_protocol.errors import CryoError, DaemonFailure

_BATCH_BYTES = 256 << 20

# Large reads take two worker processes each, so only one runs at a time.
_LARGE_READ = threading.Lock()
_log = logging.getLogger(__name__)


def import_in_batches(
    vault: Vault, options: Options, pending: list[PendingFile], task: Task
) -> Iterator[tuple[str, float]]:
    """Yields each database and each file without a checkpoint, with the seconds that reading it took."""
    batch: list[PendingFile] = []
    size = 0
    # Sorted as `cryo add` sorts them. If each file holds one day of a conversation, the days stay in order.
    for one in sorted(pending, key=lambda one: (os.path.dirname(one.file.path).split(os.sep), one.file.path)):
        if batch and size + one.size > _BATCH_BYTES:
            yield from _read(vault, options, batch, task)
            batch, size = [], 0
        batch.append(one)
        size += one.size
    if batch:
        yield from _read(vault, options, batch, task)


def _read(
    vault: Vault, options: Options, batch: list[PendingFile], task: Task, *, is_retry: bool = False
) -> list[tuple[str, float]]:
    task.check()
    importer, size = IncrementalImport(vault, automatic_job(vault, options)), sum(one.size for one in batch)
    started = time.monotonic()
    try:
        with acquire_or_cancel(_LARGE_READ, task) if size >= INLINE_BYTES else contextlib.nullcontext():
            started = time.monotonic()
            report = importer.read(batch, task)
    except Exception as error:
        has_died = isinstance(error, DaemonFailure) and not isinstance(error.__context__, OSError)
        if isinstance(error, CryoError) and not has_died:
            raise
        # A file ran a worker out of memory, or met a bug. Bisect the batch to find it.
        if half := len(batch) // 2:
            return _read(vault, options, batch[:half], task) + _read(vault, options, batch[half:], task)
        if has_died and not is_retry:  # A worker is also killed at a logout, and then no file is to blame.
            return _read(vault, options, batch, task, is_retry=True)
        _log.error("Reading a watched file failed", exc_info=error)
        importer.record_failure(
            batch[0], str(error) if has_died else f"it met a bug ({type(error).__name__})"
        )
        return [(batch[0].file.path, time.monotonic() - started)]
    per_byte = (time.monotonic() - started) / max(1, size)
    return [
        (one.file.path, per_byte * one.size)
        for one, read in zip(batch, report.files, strict=True)
        if (one.file.is_database and read.importers)
        or (read.keys and read.resume is None and not read.problems)
    ]
