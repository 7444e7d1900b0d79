"""The order in which a rewritten segment holds its conversations."""

from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.store.segment import Segment


def rows_in_order(segments: Sequence[Segment]) -> Iterator[tuple[Segment, int]]:
    """By source and project, then as they first appear, each conversation's pieces together.

    Conversations of one source share words and phrasing. Side by side they compress better, and the
    gaps in their postings are shorter.
    """
    kinds = [
        [(labels.space, labels.source or "", labels.project or "") for labels in s.table.labels]
        for s in segments
    ]
    ranks = {kind: rank for rank, kind in enumerate(sorted({kind for listed in kinds for kind in listed}))}
    groups = np.concatenate(
        [
            np.array([ranks[kind] for kind in listed], np.int64)[segment.table.rows.label]
            for segment, listed in zip(segments, kinds, strict=True)
        ]
    )
    slots = np.concatenate([segment.slots for segment in segments])
    firsts = np.concatenate([segment.table.rows.first for segment in segments])
    sizes = np.concatenate([segment.table.rows.entries for segment in segments])
    owners = np.repeat(np.arange(len(segments)), [len(segment.slots) for segment in segments])
    rows = np.concatenate([np.arange(len(segment.slots)) for segment in segments])
    _, appearances, conversations = np.unique(slots, return_index=True, return_inverse=True)
    first_rows = appearances[conversations]
    order = np.lexsort((sizes, firsts, first_rows, groups[first_rows]))
    for owner, row in zip(owners[order].tolist(), rows[order].tolist(), strict=True):
        yield segments[owner], row
