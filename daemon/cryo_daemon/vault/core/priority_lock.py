"""The lock on rewriting segments. Work that a user waits for preempts background work."""

import contextlib
import threading
from collections.abc import Iterator

from cryo_daemon.vault.core.task import CancelWhen, Task, acquire_or_cancel
from cryo_protocol.errors import Cancelled


class Preempted(Cancelled):
    """Background work was dropped, because a user is waiting for the lock."""


class PriorityLock:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: set[int] = set()

    @contextlib.contextmanager
    def foreground(self, task: Task) -> Iterator[None]:
        self._waiting.add(me := threading.get_ident())
        try:
            with acquire_or_cancel(self._lock, task):
                self._waiting.discard(me)
                yield
        finally:
            self._waiting.discard(me)

    @contextlib.contextmanager
    def background(self, task: Task) -> Iterator[Task]:
        """Yields the task to work under. Raises `Preempted`, now or from that task."""
        if not self._lock.acquire(blocking=False):
            raise Preempted
        try:
            yield CancelWhen(task, lambda: self._waiting, "A user is waiting.", Preempted)
        finally:
            self._lock.release()
