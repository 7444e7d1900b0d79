"""The daemon's half of an import: publishing the segments that `import_worker.py` writes, and indexing them.

A large import is a pipeline of two worker processes. One reads the input, the other indexes each segment as
it is published, and either writes the segments. A small import does it all in this process. Either way,
everything is durable and searchable when `run_import` returns.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path

from msgspec import structs

from cryo_daemon.ingest.findings import Attached, Finding, Found
from cryo_daemon.ingest.limits import BESIDE_TEXT, checked_size
from cryo_daemon.ingest.unpacking import ZIP_MAGIC, ZSTD_MAGIC
from cryo_daemon.store import files
from cryo_daemon.store.recovery import Extent, extent_of
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import Worker
from cryo_daemon.vault.rewrite import erasure
from cryo_daemon.vault.rewrite.redaction_patches import RedactionPatches
from cryo_daemon.vault.write import deleted_messages, forks, import_worker, misread
from cryo_daemon.vault.write.admission import Outcome, Prepared, Sender
from cryo_daemon.vault.write.batch_files import PreparedFiles, write_from_spool
from cryo_daemon.vault.write.import_worker import ImportJob, ImportReport
from cryo_daemon.vault.write.index_pool import IndexPool, result_of

# A small file that starts like a zip or a zstd frame may still hold a great deal.
ARCHIVE_MAGIC = (*ZIP_MAGIC, ZSTD_MAGIC)


def is_small_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.stat().st_size < INLINE_BYTES and not file.read(4).startswith(ARCHIVE_MAGIC)
    except OSError:
        return not path.is_dir()


def run_import(
    vault: Vault, job: ImportJob, task: Task, *, is_small: bool, read: Callable[[int], bytes] | None = None
) -> ImportReport:
    """`read` supplies the bytes of a stream. A small file that proves large starts again in a worker."""
    if is_small:
        unused_policy = copy.copy(job.policy)
        with contextlib.suppress(_TooLarge):
            return ImportCoordinator(vault, job, task, read, is_small=True).run()
        job = structs.replace(job, policy=unused_policy)
    return ImportCoordinator(vault, job, task, read, is_small=False).run()


class _TooLarge(Exception):
    pass


def _bounded(found: Iterator[Finding]) -> Iterator[Finding]:
    """Raises `_TooLarge` before the first batch is full, and so before anything has been stored."""
    size = 0
    for finding in found:
        if isinstance(finding, Found):
            size += sum([checked_size(message) + BESIDE_TEXT for message in finding.session.messages])
            size += sum([original.size for original in finding.originals]) // 4 + BESIDE_TEXT
        elif isinstance(finding, Attached):
            size += len(finding.data or b"") // 4
        if size > 3 * INLINE_BYTES:
            raise _TooLarge
        yield finding


class ImportCoordinator:
    """Implements `import_worker.Coordinator`, for one run of one job."""

    def __init__(
        self, vault: Vault, job: ImportJob, task: Task, read: Callable[[int], bytes] | None, *, is_small: bool
    ) -> None:
        self._vault = vault
        self._job = job
        self._task = task
        self._is_small = is_small
        self._read = read
        self._purges = 0 if vault.is_read_only else vault.store.purges
        self._temps: list[str] = []
        self._published: list[int] = []
        self._index_pool = IndexPool(vault.indexes)
        self._taken_over: Future[list[str]] | None = None

    def run(self) -> ImportReport:
        with self._vault.importing(), contextlib.closing(self):
            report = self._in_process() if self._is_small else self.in_worker()
            if not self._job.dry_run and self._job.policy.sender is not Sender.AI_CLIENT:
                forks.link(self._vault, report.read_whole, report.outcomes)
                deleted_messages.spread_to_forks(self._vault, report.outcomes)
                new = [key for key, outcome in report.outcomes.items() if outcome is Outcome.NEW]
                misread.retire_copies(self._vault, new)
            self._index_pool.wait(self._task)
            if not self._job.dry_run:  # A merge or a fork may have brought a purge of a message.
                erasure.finish_erasing(self._vault, self._task)
            self._job.policy.patches.apply(self._vault, self._task)
            return report

    def read(self, size: int) -> bytes:
        assert self._read is not None
        return self._read(size)

    def progress(self, done: int, total: int | None) -> None:
        self._task.check()
        self._task.progress("Importing", done, total)

    def commit(self, batch: list[Prepared]) -> dict[str, Outcome]:
        return self._vault.commit(lambda transaction: self._job.policy.store_all(transaction, batch))

    def add_patches(self, patches: RedactionPatches) -> None:
        self._job.policy.patches.update(patches)

    def acknowledged(self) -> Extent:
        return extent_of(self._vault.snapshot)

    def temp_name(self) -> str:
        if self._is_small and not self._temps:
            self._index_pool.add_worker(None)
        self._temps.append(files.temp_name())
        return self._temps[-1]

    def publish(self, prepared: PreparedFiles) -> list[str]:
        store, pending = self._vault.store, self._vault.indexes.pending
        with store.exclusive():
            if not all(map(store.snapshot.originals.has_blob, prepared.blobs)):  # A purge has taken one.
                return list(prepared.revisions)
            number = store.snapshot.manifest.next_number + bool(prepared.originals)
            pending.add(number)
            try:
                stale = store.publish(
                    prepared.segment,
                    originals=prepared.originals,
                    revisions=prepared.revisions,
                    purges=self._purges,
                )
            finally:
                if store.snapshot.manifest.next_number <= number:
                    pending.discard(number)
            if stale:
                return stale
            self._published.append(number)
            segment = store.snapshot.segments[-1]
        self._index_pool.submit(segment)
        return []

    def can_take_over(self) -> bool:
        return not self._is_small and self._index_pool.is_idle

    def take_over(self, prepared: PreparedFiles, spool: str) -> None:
        def write_and_publish(worker: Worker | None) -> list[str]:
            assert worker
            worker.call(write_from_spool, self._vault.disk, prepared, spool)
            files.discard(self._vault.disk, spool)
            return self.publish(prepared)

        self._taken_over = self._index_pool.run(write_and_publish)

    def await_handed_over(self) -> list[str]:
        assert self._taken_over
        return result_of(self._taken_over, self._task)

    def _in_process(self) -> ImportReport:
        vault, found = self._vault, import_worker.read(self, self._job)
        if self._read is None:  # A stream cannot be read a second time.
            found = _bounded(found)
        return import_worker.store_findings(self, vault.disk, self._job, lambda: vault.snapshot, found)

    def in_worker(self) -> ImportReport:
        """The worker joins the index pool once it has finished reading."""
        worker, disk = Worker(background=self._job.background), self._vault.disk
        try:
            if not self._job.dry_run:  # The indexer starts now, to be ready for the first segment.
                self._index_pool.add_worker(Worker(background=self._job.background))
            report = worker.call(import_worker.run_in_worker, disk, self._job, host=self, task=self._task)
        except BaseException:
            worker.close()
            raise
        self._index_pool.add_worker(worker)
        return report

    def close(self) -> None:
        """A segment that is still without an index gets one from the next search, or from maintenance."""
        self._index_pool.close()
        self._vault.indexes.pending.difference_update(self._published)
        for temp in self._temps:
            files.discard(self._vault.disk, temp)
        if self._published:
            self._vault.changed()
