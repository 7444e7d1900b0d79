"""Progress reports and cancellation for long operations."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Protocol

from cryo_protocol.errors import Cancelled

# How often a waiting thread checks for cancellation.
CHECK_SECONDS = 0.05


class Task(Protocol):
    """Both methods are called from the thread that runs the operation."""

    def progress(self, label: str, done: int, total: int | None) -> None:
        """Say how far the step named `label` has come, in units of its own."""

    def check(self) -> None:
        """Raise `Cancelled` if the result is no longer wanted. Cheap enough to call often."""


class Unattended:
    """A task that nobody watches or cancels."""

    def progress(self, label: str, done: int, total: int | None) -> None:
        pass

    def check(self) -> None:
        pass


UNATTENDED = Unattended()


class CancelWhen:
    """Wraps a task, and also cancels it once `is_over` returns true."""

    def __init__(
        self, task: Task, is_over: Callable[[], object], why: str, kind: type[Cancelled] = Cancelled
    ) -> None:
        self._task, self._is_over, self._why, self._kind = task, is_over, why, kind

    def progress(self, label: str, done: int, total: int | None) -> None:
        self._task.progress(label, done, total)

    def check(self) -> None:
        self._task.check()
        if self._is_over():
            raise self._kind(self._why)


class Subtask:
    """One long step of a task. It repeats the task's position, so that the client sees signs of life."""

    def __init__(self, task: Task, label: str, done: int, total: int) -> None:
        self._task, self._where = task, (label, done, total)

    def progress(self, label: str, done: int, total: int | None) -> None:
        self._task.progress(*self._where)

    def check(self) -> None:
        self._task.check()
        self._task.progress(*self._where)


@contextlib.contextmanager
def acquire_or_cancel(lock: "threading.Lock | threading.RLock", task: Task) -> Iterator[None]:
    """`with lock`, but the wait for it ends if the task is cancelled."""
    while not lock.acquire(timeout=CHECK_SECONDS):
        task.check()
    try:
        yield
    finally:
        lock.release()
