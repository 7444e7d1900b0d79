"""The order in which a rewritten segment holds its conversations."""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.store.segment import Segment

_SCRIPT_STARTS = (0x370, 0x3000, 0x3400, 0xAC00)


def rows_in_order(segments: Sequence[Segment]) -> Iterator[tuple[Segment, int]]:
    """By source, project and script, then as they first appear, each conversation's pieces together.

    Such conversations share words and phrasing. Side by side they compress better, and the gaps
    in their postings are shorter.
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
    scripts = np.array([_script(title) for segment in segments for title in segment.table.titles], np.int64)
    slots = np.concatenate([segment.slots for segment in segments])
    firsts = np.concatenate([segment.table.rows.first for segment in segments])
    sizes = np.concatenate([segment.table.rows.entries for segment in segments])
    owners = np.repeat(np.arange(len(segments)), [len(segment.slots) for segment in segments])
    rows = np.concatenate([np.arange(len(segment.slots)) for segment in segments])
    _, appearances, conversations = np.unique(slots, return_index=True, return_inverse=True)
    first_rows = appearances[conversations]
    order = np.lexsort((sizes, firsts, first_rows, scripts[first_rows], groups[first_rows]))
    for owner, row in zip(owners[order].tolist(), rows[order].tolist(), strict=True):
        yield segments[owner], row


def _script(title: str | None) -> int:
    """Roughly which script the title is in: Latin, another alphabet, kana, Han or Hangul."""
    letters = [ord(letter) for letter in (title or "")[:40] if letter > "\u036f" and letter.isalpha()]
    return bisect.bisect(_SCRIPT_STARTS, min(letters, default=0))
