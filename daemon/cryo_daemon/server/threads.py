"""Blocking work, kept out of trio's thread."""

import importlib
import math
from collections.abc import Callable
from typing import Any, TypeVar

import trio

from cryo_daemon.vault.core.task import Task, Unattended
from cryo_protocol.errors import Cancelled

_T = TypeVar("_T")

# The limit on connections is what bounds threads. With another, stuck clients could starve the rest.
_UNLIMITED = trio.CapacityLimiter(math.inf)
_loaded: dict[str, Any] = {}


async def in_thread(job: Callable[[], _T]) -> _T:
    """Waits for `job` even if cancelled."""
    return await trio.to_thread.run_sync(job, limiter=_UNLIMITED)


async def load(module: str) -> Any:
    """Import what a cold start could do without, while others are served."""
    if module not in _loaded:
        _loaded[module] = await in_thread(lambda: importlib.import_module(module))
    return _loaded[module]


class _Cancellable(Unattended):
    def __init__(self, is_wanted: Callable[[], bool]) -> None:
        self._is_wanted = is_wanted
        self.cancelled = False

    def check(self) -> None:
        if self.cancelled or not self._is_wanted():
            raise Cancelled("This was cancelled, or the daemon is stopping.")


async def cancellable(job: Callable[[Task], _T], is_wanted: Callable[[], bool] = lambda: True) -> _T:
    """Run `job` in a thread, with a task whose `check` raises once this call is cancelled."""
    task = _Cancellable(is_wanted)
    task.check()

    async def pass_on_cancellation() -> None:
        try:
            await trio.sleep_forever()
        finally:
            task.cancelled = True

    failure = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pass_on_cancellation)
        try:
            result = await in_thread(lambda: job(task))
        except Exception as error:
            # Raised outside the nursery, which would wrap it in a group.
            failure = error
        nursery.cancel_scope.cancel()
    if failure:
        raise failure
    return result
