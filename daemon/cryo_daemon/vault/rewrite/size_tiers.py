"""Choosing which files to merge. Segments and files of originals follow the same size-tiered policy."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

# This many files of about one size are merged, so each byte is rewritten only a few times.
FAN_IN = 8


def capped_groups(files: Iterable[T], size_of: Callable[[T], int], max_bytes: int) -> list[list[T]]:
    """The files in order, in groups of at most `max_bytes`. A larger file is a group of its own."""
    groups: list[list[T]] = []
    room = 0
    for file in files:
        if not groups or size_of(file) > room:
            groups.append([])
            room = max_bytes
        groups[-1].append(file)
        room -= size_of(file)
    return groups


def smallest_full_tier(
    files: Iterable[T], size_of: Callable[[T], int], min_bytes: int, fan_in: int = FAN_IN
) -> list[T]:
    """The lowest tier that has `fan_in` files, if any. Sizes grow by a factor of `FAN_IN` for each tier."""
    tiers: defaultdict[int, list[T]] = defaultdict(list)
    for file in files:
        tiers[int(math.log(max(1, size_of(file) / min_bytes), FAN_IN))].append(file)
    return next((tiers[tier] for tier in sorted(tiers) if len(tiers[tier]) >= fan_in), [])
