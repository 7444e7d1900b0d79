"""Runs blocking work outside trio's thread."""

import importlib
import math
from collections.abc import Callable
from typing import Any, TypeVar

import trio

from cryo_daemon.vault.core.task import UNATTENDED, CancelWhen, Task

_T = TypeVar("_T")

# `daemon.max_clients` bounds the threads. With a lower limit here, stuck clients could starve the others.
_UNLIMITED = trio.CapacityLimiter(math.inf)
_loaded: dict[str, Any] = {}


async def in_thread(job: Callable[[], _T]) -> _T:
    """Waits for `job` even if cancelled."""
    return await trio.to_thread.run_sync(job, limiter=_UNLIMITED)


async def load(module: str) -> Any:
    """Import a module in a thread, so that clients are served meanwhile."""
    if module not in _loaded:
        _loaded[module] = await in_thread(lambda: importlib.import_module(module))
    return _loaded[module]


async def cancellable(job: Callable[[Task], _T], is_wanted: Callable[[], bool] = lambda: True) -> _T:
    """Run `job` in a thread, with a task whose `check` raises once this call is cancelled."""
    cancelled, why = trio.Event(), "This was cancelled, or the daemon is stopping."
    task = CancelWhen(UNATTENDED, lambda: cancelled.is_set() or not is_wanted(), why)
    task.check()

    async def pass_on_cancellation() -> None:
        try:
            await trio.sleep_forever()
        finally:
            cancelled.set()

    failure = None
    async with trio.open_nursery() as nursery:
        nursery.start_soon(pass_on_cancellation)
        try:
            result = await in_thread(lambda: job(task))
        except Exception as error:
            # It is raised outside the nursery, which would wrap it in an exception group.
            failure = error
        nursery.cancel_scope.cancel()
    if failure:
        raise failure
    return result
