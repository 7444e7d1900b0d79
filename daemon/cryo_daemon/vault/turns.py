"""Taking turns at rewriting segments. Work that a user waits for makes background work give way."""

import contextlib
import threading
from collections.abc import Iterator

from cryo_daemon.vault.task import Task
from cryo_protocol.errors import Cancelled

_CHECK_SECONDS = 0.05


class GaveWay(Cancelled):
    """Background work was dropped, because a user is waiting for its turn."""


class Turns:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: set[int] = set()

    @contextlib.contextmanager
    def foreground(self, task: Task) -> Iterator[None]:
        self._waiting.add(threading.get_ident())
        try:
            while not self._lock.acquire(timeout=_CHECK_SECONDS):
                task.check()
        finally:
            self._waiting.discard(threading.get_ident())
        try:
            yield
        finally:
            self._lock.release()

    @contextlib.contextmanager
    def background(self, task: Task) -> Iterator[Task]:
        """Yields the task to work under. Raises `GaveWay`, now or from that task."""
        if not self._lock.acquire(blocking=False):
            raise GaveWay
        try:
            yield _Yielding(task, self._waiting)
        finally:
            self._lock.release()


class _Yielding:
    def __init__(self, task: Task, waiting: set[int]) -> None:
        self._task = task
        self._waiting = waiting

    def progress(self, label: str, done: int, total: int | None) -> None:
        self._task.progress(label, done, total)

    def check(self) -> None:
        self._task.check()
        if self._waiting:
            raise GaveWay
