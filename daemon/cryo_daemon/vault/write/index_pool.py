"""The workers that index an import's segments as they are published, and write some of them."""

import concurrent.futures
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from cryo_daemon.store.segment import Segment
from cryo_daemon.vault.core.indexes import Indexes
from cryo_daemon.vault.core.task import CHECK_SECONDS, UNATTENDED, Task
from cryo_daemon.vault.core.workers import Worker

T = TypeVar("T")
_Job = Callable[[Worker | None], T]


class IndexPool:
    def __init__(self, indexes: Indexes) -> None:
        self._indexes = indexes
        self._waiting: queue.SimpleQueue[tuple[_Job[Any], Future[Any]] | None] = queue.SimpleQueue()
        self._jobs: list[Future[Any]] = []
        self._crew: list[tuple[Worker | None, threading.Thread]] = []

    @property
    def is_idle(self) -> bool:
        return all(job.done() for job in self._jobs)

    def add_worker(self, worker: Worker | None) -> None:
        """It is closed with the rest. None indexes in this process."""
        thread = threading.Thread(target=self._work, args=(worker,), name="indexer", daemon=True)
        self._crew.append((worker, thread))
        thread.start()

    def submit(self, segment: Segment) -> None:
        def index(worker: Worker | None) -> None:
            self._indexes.rebuild(segment, UNATTENDED, worker)
            self._indexes.pending.discard(segment.number)

        self.run(index)

    def run(self, job: _Job[T]) -> Future[T]:
        self._jobs.append(future := Future[T]())
        self._waiting.put((job, future))
        return future

    def wait(self, task: Task) -> None:
        for done, job in enumerate(self._jobs):
            if not job.done():
                task.progress("Indexing", done, len(self._jobs))
            result_of(job, task)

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
        for job, future in iter(self._waiting.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job(worker))
                except BaseException as error:
                    future.set_exception(error)


def result_of(future: Future[T], task: Task) -> T:
    while not future.done():
        task.check()
        concurrent.futures.wait([future], CHECK_SECONDS)
    return future.result()
