"""Indexing an import's segments as they are published, in as many workers as have nothing else to do."""

import contextlib
import queue
import threading
from concurrent.futures import Future

from cryo_daemon.store.segment import Segment
from cryo_daemon.vault.core.indexes import Indexes
from cryo_daemon.vault.core.task import CHECK_SECONDS, UNATTENDED, Task
from cryo_daemon.vault.core.workers import Worker


class IndexPool:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes = indexes
        self._waiting: queue.SimpleQueue[tuple[Segment, Future[None]] | None] = queue.SimpleQueue()
        self._jobs: list[Future[None]] = []
        self._crew: list[tuple[Worker | None, threading.Thread]] = []

    def __len__(self) -> int:
        return len(self._crew)

    def add_worker(self, worker: Worker | None) -> None:
        """It is closed with the rest. None indexes in this process."""
        thread = threading.Thread(target=self._work, args=(worker,), name="indexer", daemon=True)
        self._crew.append((worker, thread))
        thread.start()

    def submit(self, segment: Segment) -> None:
        self._jobs.append(Future())
        self._waiting.put((segment, self._jobs[-1]))

    def wait(self, task: Task) -> None:
        for done, job in enumerate(self._jobs):
            while not job.done():
                task.check()
                task.progress("Indexing", done, len(self._jobs))
                with contextlib.suppress(TimeoutError):
                    job.exception(timeout=CHECK_SECONDS)
            job.result()

    def close(self) -> None:
        for job in self._jobs:
            job.cancel()
        for worker, _ in self._crew:
            self._waiting.put(None)
            if worker:
                worker.kill()  # A large process takes a while to end, so all end together.
        for worker, thread in self._crew:
            if worker:
                worker.close()
            thread.join()

    def _work(self, worker: Worker | None) -> None:
        for segment, job in iter(self._waiting.get, None):
            if job.set_running_or_notify_cancel():
                try:
                    self._indexes.rebuild(segment, UNATTENDED, worker)
                except BaseException as error:
                    job.set_exception(error)
                else:
                    self._indexes.pending.discard(segment.number)
                    job.set_result(None)
