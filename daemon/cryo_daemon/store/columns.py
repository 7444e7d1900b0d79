"""Columns of integers as bytes that compress well."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
K = TypeVar("K")


def pack(values: Sequence[int] | Array) -> bytes:
    """Encode non-negative integers as a width byte, then byte planes: all the lowest bytes come first."""
    column = np.ascontiguousarray(values, "<u8")
    width = max(1, (int(column.max(initial=0)).bit_length() + 7) // 8)
    return bytes([width]) + column.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()


def unpack(packed: bytes, dtype: type[np.integer[Any]] = np.int64) -> Array:
    planes = np.frombuffer(packed, np.uint8, offset=1).reshape(packed[0], -1)
    column: Array = planes[-1].astype(dtype)
    for plane in planes[-2::-1]:
        column <<= 8
        column |= plane
    return column


def pack_steps(values: Sequence[int] | Array) -> bytes:
    """Encode values that lie near their neighbours as zigzag-coded differences."""
    steps: Array = np.diff(np.asarray(values, np.int64), prepend=0)
    return pack((steps << 1) ^ (steps >> 63))


def unpack_steps(packed: bytes) -> Array:
    # This works in place, because allocating an array of a large table's times costs more than the sums.
    steps = unpack(packed)
    is_negative = steps.astype(np.int8) & 1
    steps >>= 1
    steps ^= -is_negative
    return steps.cumsum(out=steps)


def numbered(keys: Iterable[K], numbers: dict[K, int], dtype: type[np.integer[Any]]) -> Array:
    """Look up each key's number, giving a new key `len(numbers)`. A Python loop would be far slower."""
    return np.fromiter(map(numbers.setdefault, keys, iter(numbers.__len__, -1)), dtype)


def joined(arrays: Iterable[Array]) -> Array:
    """The arrays end to end. A single one is not copied."""
    listed = list(arrays)
    return listed[0] if len(listed) == 1 else np.concatenate(listed)


def overlaid(base: Array, size: int, at: Array | slice, values: Array) -> Array:
    """A copy of `base`, padded with zeros to `size` along its last axis, with `values` in place."""
    column = np.empty((*base.shape[:-1], size), base.dtype)
    column[..., : base.shape[-1]], column[..., base.shape[-1] :] = base, 0
    column[..., at] = values
    return column


def offsets(sizes: Sequence[int] | Array) -> Array:
    """Where each of these consecutive ranges starts, then where the last ends."""
    bounds = np.zeros(len(sizes) + 1, np.int64)
    bounds[1:] = sizes
    bounds.cumsum(out=bounds)
    return bounds


def sums(values: Array, bounds: Array) -> Array:
    """The sum between each two consecutive bounds. It is quicker than `reduceat` for short ranges."""
    totals = offsets(values).take(bounds)
    between: Array = totals[1:] - totals[:-1]
    return between


def ranges(starts: Array, sizes: Array) -> Array:
    """The concatenation of `arange(start, start + size)` for each start and size."""
    bounds = offsets(sizes)
    numbers: Array = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)
    return numbers
