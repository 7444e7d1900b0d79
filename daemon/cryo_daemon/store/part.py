"""A part is an immutable set of deltas with a table: a segment, or the memtable's content."""

import abc
import contextlib
import functools

import numpy as np

from cryo_daemon.store import columns, identity
from cryo_daemon.store.columns import Array
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.records import Delta, Reply
from cryo_daemon.store.table import Table
from cryo_daemon.store.usage import UsageColumns
from cryo_protocol.errors import Damaged


class Part(abc.ABC):
    def __init__(self, table: Table, convs: ConversationNumbers) -> None:
        self.table = table
        self.numbering = convs
        # Each row's conversation number.
        self.convs = convs.assign(table.keys, table.key_hashes)
        self._rows_by_conv = np.argsort(self.convs, kind="stable").astype(np.int32)
        self._sorted_convs = self.convs[self._rows_by_conv]

    @functools.cached_property
    def token(self) -> object:
        """The part's key in caches. A reference to the part itself would keep its file open."""
        return object()

    def rows_of(self, conv: int) -> Array:
        low, high = self._sorted_convs.searchsorted(np.array((conv, conv + 1), np.int32)).tolist()
        return self._rows_by_conv[low:high]

    def rows_of_many(self, convs: Array) -> Array:
        """In ascending order."""
        wanted = convs.astype(np.int32)
        lows, highs = (
            self._sorted_convs.searchsorted(wanted),
            self._sorted_convs.searchsorted(wanted, "right"),
        )
        return np.sort(self._rows_by_conv.take(columns.ranges(lows, highs - lows)))

    @abc.abstractmethod
    def delta(self, row: int) -> Delta:
        """Raises `Damaged`. The delta may be shared, so it must not be changed."""

    @functools.cached_property
    def usage(self) -> UsageColumns:
        return self._read_usage()

    def _read_usage(self) -> UsageColumns:
        listed: list[tuple[int, Reply]] = []
        for row in range(len(self.convs)):
            with contextlib.suppress(Damaged):  # Reading that conversation reports it.
                listed += [(row, reply) for reply in self.delta(row).usage]
        return UsageColumns.of(listed)

    def late_identities(self, row: int) -> bytes:
        return late_identities(self.delta(row))


def late_identities(delta: Delta) -> bytes:
    """The concatenated identities of entries numbered above `DERIVED_UP_TO`, which need no parent's."""
    late = delta.entries[max(0, identity.DERIVED_UP_TO + 1 - delta.first) :]
    return b"".join([identity.identity(entry, identity.ROOT) for entry in late])
