"""A few worker processes that are kept warm for large reads, and the queue for them.

- At most `MAX_WORKERS` jobs run at once. The rest wait in order of arrival, and can be cancelled meanwhile.
- A job that has waited `MAX_BLOCKED_SECONDS` for its own client, as an export to a pager does, no longer
  counts towards that limit. So a stuck client holds up only itself.
- A worker keeps files open and text cached. It is therefore ended as soon as it is idle and any file that
  it was given has left the store: nothing that was purged or redacted stays in it.
- A worker is also ended when its job fails or is cancelled, and after `IDLE_SECONDS` without a job.
"""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Set

from cryo_daemon.vault.core.task import CHECK_SECONDS, Task
from cryo_daemon.vault.core.workers import Worker

MAX_WORKERS = min(max(os.cpu_count() or 1, 2), 4)
MAX_BLOCKED_SECONDS = 1.0
IDLE_SECONDS = 20.0
_SWEEP_SECONDS = 0.5


class Lease:
    """One job's use of a worker."""

    worker: Worker

    def __init__(self, files: Set[Hashable]) -> None:
        self.files = files
        self.ended_at = 0.0
        self._blocked_seconds = 0.0
        self._blocked_since: float | None = None

    @contextlib.contextmanager
    def blocked(self) -> Iterator[None]:
        """Marks a wait for the job's client."""
        self._blocked_since = started = time.monotonic()
        try:
            yield
        finally:
            self._blocked_since = None
            self._blocked_seconds += time.monotonic() - started

    @property
    def is_active(self) -> bool:
        since = self._blocked_since
        current = 0 if since is None else time.monotonic() - since
        return self._blocked_seconds + current < MAX_BLOCKED_SECONDS


class WorkerPool:
    """Safe from any thread. `live_files` identifies the files that the store consists of now."""

    def __init__(self, live_files: Callable[[], Set[Hashable]]) -> None:
        self._live_files = live_files
        self._changed = threading.Condition()
        self._queue: deque[Lease] = deque()
        self._running: set[Lease] = set()
        # The last lease of each idle worker. The newest is reused first, so that spare workers time out.
        self._idle: list[Lease] = []
        self._is_sweeping = False
        self._is_closed = False

    @contextlib.contextmanager
    def lease(self, files: Set[Hashable], task: Task) -> Iterator[Lease]:
        """Wait for a worker that is to read these files."""
        lease, is_reusable = Lease(files), False
        try:
            previous = self._await_turn(lease, task)
            lease.worker = previous.worker if previous else Worker()
            if previous:
                lease.files = files | previous.files
            try:
                yield lease
                is_reusable = True
            finally:
                if not is_reusable:
                    lease.worker.close()
        finally:
            self._release(lease, is_reusable)

    def sweep(self) -> None:
        """End the idle workers that should not be used again. They have exited when this returns."""
        with self._changed:
            if not self._idle:
                return
            live, oldest = self._live_files(), time.monotonic() - IDLE_SECONDS
            for lease in list(self._idle):
                is_current = lease.files <= live and lease.ended_at > oldest and lease.worker.is_alive
                if self._is_closed or not is_current or len(self._idle) > MAX_WORKERS:
                    self._idle.remove(lease)
                    lease.worker.close()

    def close(self) -> None:
        """Workers that are busy end with their jobs."""
        self._is_closed = True
        self.sweep()

    def _await_turn(self, lease: Lease, task: Task) -> Lease | None:
        """Returns the last lease of an idle worker, if there is one to take over."""
        with self._changed:
            self._queue.append(lease)
        while True:
            task.check()  # Outside the lock, since it may write to a client.
            with self._changed:
                if self._queue[0] is lease and sum(each.is_active for each in self._running) < MAX_WORKERS:
                    self._running.add(self._queue.popleft())
                    self._changed.notify_all()
                    self.sweep()
                    return self._idle.pop() if self._idle else None
                self._changed.wait(CHECK_SECONDS)

    def _release(self, lease: Lease, is_reusable: bool) -> None:
        with self._changed:
            if lease in self._queue:
                self._queue.remove(lease)
            self._running.discard(lease)
            self._changed.notify_all()
            if is_reusable:
                lease.ended_at = time.monotonic()
                self._idle.append(lease)
                self.sweep()
            if self._idle and not self._is_sweeping:
                threading.Thread(target=self._sweep_while_idle, daemon=True).start()
                self._is_sweeping = True

    def _sweep_while_idle(self) -> None:
        while True:
            time.sleep(_SWEEP_SECONDS)
            with self._changed:
                self.sweep()
                if not self._idle:
                    self._is_sweeping = False
                    return
