"""The order in which a rewritten segment holds its conversations."""

from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.store.segment import Segment


def rows_in_order(segments: Sequence[Segment], ranks: Array | None) -> Iterator[tuple[Segment, int]]:
    """By any `ranks` of their slots, then as they first appear, each conversation's pieces together."""
    slots = np.concatenate([segment.slots for segment in segments])
    firsts = np.concatenate([segment.table.rows.first for segment in segments])
    sizes = np.concatenate([segment.table.rows.entries for segment in segments])
    owners = np.repeat(np.arange(len(segments)), [len(segment.slots) for segment in segments])
    rows = np.concatenate([np.arange(len(segment.slots)) for segment in segments])
    _, appearances, conversations = np.unique(slots, return_index=True, return_inverse=True)
    order = np.lexsort(
        (sizes, firsts, appearances[conversations], *([] if ranks is None else [ranks[slots]]))
    )
    for owner, row in zip(owners[order].tolist(), rows[order].tolist(), strict=True):
        yield segments[owner], row
