"""The daemon's half of an import, which publishes segments and has them indexed.

A large import is a pipeline of two workers. One reads and writes segments (`import_worker.py`); the other
indexes each as it is published. The import returns when all of it is durable and searchable.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import structs

from cryo_daemon.ingest.findings import Finding, Found
from cryo_daemon.ingest.limits import BESIDE_TEXT, checked_size
from cryo_daemon.ingest.unpacking import ZIP_MAGIC, ZSTD_MAGIC
from cryo_daemon.store import files
from cryo_daemon.store.recovery import Extent
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import Worker
from cryo_daemon.vault.rewrite.redaction_patches import RedactionPatches
from cryo_daemon.vault.write import import_worker
from cryo_daemon.vault.write.add import commit_prepared
from cryo_daemon.vault.write.admission import AdmissionPolicy, Outcome, PreparedSession
from cryo_daemon.vault.write.import_worker import ImportJob, ImportReport
from cryo_daemon.vault.write.index_pool import IndexPool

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
    """What `is_small` is read in this process, unless a file turns out larger than it was taken for."""
    if is_small:
        blank = copy.copy(job.policy)
        with (
            contextlib.suppress(_TooLarge),
            _publishing(vault, job.policy, task, is_small=True, read=read) as host,
        ):
            found = import_worker.read(host, job)
            return import_worker.store_findings(
                host, vault.disk, job, lambda: vault.snapshot, found if read else _bounded(found)
            )
        job = structs.replace(job, policy=blank)
    with _publishing(vault, job.policy, task, is_small=False, read=read) as host:
        return host.in_worker(job)


class _TooLarge(Exception):
    pass


def _bounded(found: Iterator[Finding]) -> Iterator[Finding]:
    """Gives up below the size of a first batch, and so before anything is stored."""
    size = 0
    for finding in found:
        if isinstance(finding, Found):
            size += sum([checked_size(message) + BESIDE_TEXT for message in finding.session.messages])
            if size > 3 * INLINE_BYTES:
                raise _TooLarge
        yield finding


@contextlib.contextmanager
def _publishing(
    vault: Vault,
    policy: AdmissionPolicy,
    task: Task,
    *,
    is_small: bool,
    read: Callable[[int], bytes] | None = None,
) -> Iterator["ImportCoordinator"]:
    """A host for `import_worker`. If the block succeeds, all that it published is indexed on leaving."""
    with (
        vault.importing(),
        contextlib.closing(ImportCoordinator(vault, policy, task, is_small, read)) as publisher,
    ):
        yield publisher
        publisher.wait_for_indexes()
        policy.patches.apply(vault, task)


class ImportCoordinator:
    def __init__(
        self,
        vault: Vault,
        policy: AdmissionPolicy,
        task: Task,
        is_small: bool,
        read: Callable[[int], bytes] | None,
    ) -> None:
        self._vault = vault
        self._policy = policy
        self._task = task
        self._is_small = is_small
        self._read = read
        self._purges = 0 if vault.is_read_only else vault.store.purges
        self._temps: list[str] = []
        self._published: list[int] = []
        self._index_pool = IndexPool(vault.indexes)

    def read(self, size: int) -> bytes:
        assert self._read is not None
        return self._read(size)

    def progress(self, done: int, total: int | None) -> None:
        self._task.check()
        self._task.progress("Importing", done, total)

    def commit(self, batch: list[PreparedSession]) -> dict[str, Outcome]:
        return commit_prepared(self._vault, self._policy, batch)

    def add_patches(self, patches: RedactionPatches) -> None:
        self._policy.patches.update(patches)

    def acknowledged(self) -> Extent:
        snapshot = self._vault.snapshot
        return Extent(snapshot.manifest, snapshot.log_bytes)

    def temp_name(self) -> str:
        if not self._index_pool:  # It starts up while the first draft is being written.
            self._index_pool.add_worker(None if self._is_small else Worker())
        self._temps.append(files.temp_name())
        return self._temps[-1]

    def publish(self, temp: str, revisions: dict[str, int]) -> list[str]:
        store, pending = self._vault.store, self._vault.indexes.pending
        with store.exclusive():
            number = store.snapshot.manifest.next_number
            pending.add(number)
            try:
                stale = store.publish(temp, revisions=revisions, purges=self._purges)
            finally:
                if store.snapshot.manifest.next_number == number:
                    pending.discard(number)
            if stale:
                return stale
            self._published.append(number)
            segment = store.snapshot.segments[-1]
        self._index_pool.submit(segment)
        return []

    def in_worker(self, job: ImportJob) -> ImportReport:
        """Indexing is the slower half, so the worker that has done the reading joins in."""
        worker = Worker()
        try:
            report = worker.call(
                import_worker.run_in_worker, self._vault.disk, job, host=self, task=self._task
            )
        except BaseException:
            worker.close()
            raise
        self._index_pool.add_worker(worker)
        return report

    def wait_for_indexes(self) -> None:
        self._index_pool.wait(self._task)

    def close(self) -> None:
        """What is still without an index gets one from the next search, or from maintenance."""
        self._index_pool.close()
        self._vault.indexes.pending.difference_update(self._published)
        for temp in self._temps:
            files.discard(self._vault.disk, temp)
        if self._published:
            self._vault.changed()
