"""A thread as runs of consecutive numbers, so that a long conversation costs one pair."""

from collections.abc import Iterable

import numpy as np

from cryo_daemon.store.columns import Array

Runs = list[tuple[int, int]]


def runs_of(numbers: Iterable[int], onto: Runs | None = None) -> Runs:
    runs = list(onto or ())
    for number in numbers:
        if runs and runs[-1][1] + 1 == number:
            runs[-1] = (runs[-1][0], number)
        else:
            runs.append((number, number))
    return runs


def explicit(thread: Runs | None, count: int) -> Runs:
    """The runs of a head's `thread`, where None means every message in order."""
    if thread is not None:
        return thread
    return [(1, count)] if count else []


def length(runs: Runs) -> int:
    return sum(last - first + 1 for first, last in runs)


def number_at(runs: Runs, position: int) -> int | None:
    for first, last in runs:
        if position <= last - first:
            return first + position
        position -= last - first + 1
    return None


def numbers_of(runs: Runs) -> Array:
    return np.concatenate([np.arange(0), *(np.arange(first, last + 1) for first, last in runs)])


def contains(runs: Runs, numbers: Array) -> Array:
    """A mask of the numbers that are on the thread."""
    edges = np.sort(np.array([(first, last + 1) for first, last in runs], np.int64).ravel())
    on_thread: Array = np.searchsorted(edges, numbers, side="right") % 2 == 1
    return on_thread
