"""The order in which a rewritten segment holds its conversations."""

import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.store.segment import Segment

# The code points at which Greek, CJK punctuation and kana, Han, and Hangul begin.
_SCRIPT_STARTS = (0x370, 0x3000, 0x3400, 0xAC00)


def rows_in_order(segments: Sequence[Segment], ranks: Array | None) -> Iterator[tuple[Segment, int]]:
    """Every row, with each conversation's deltas together and in order of message number.

    Conversations are ordered by `ranks`, then by first appearance. Without `ranks`, a single segment keeps
    its order, and several are ordered by `_similarity_keys`.
    """
    convs = np.concatenate([segment.convs for segment in segments])
    firsts = np.concatenate([segment.table.rows.first for segment in segments])
    sizes = np.concatenate([segment.table.rows.entries for segment in segments])
    segment_of = np.repeat(np.arange(len(segments)), [len(segment.convs) for segment in segments])
    rows = np.concatenate([np.arange(len(segment.convs)) for segment in segments])
    _, appearances, conversations = np.unique(convs, return_index=True, return_inverse=True)
    first_rows = appearances[conversations]
    if ranks is not None:
        leading = [ranks[convs]]
    else:
        leading = [key[first_rows] for key in _similarity_keys(segments)] if len(segments) > 1 else []
    order = np.lexsort((sizes, firsts, first_rows, *leading))
    for index, row in zip(segment_of[order].tolist(), rows[order].tolist(), strict=True):
        yield segments[index], row


def _similarity_keys(segments: Sequence[Segment]) -> tuple[Array, Array]:
    """Each row's script, and its source and project. Rows that agree in these compress well together."""
    labelled = [
        [(one.space, one.source or "", one.project or "") for one in s.table.labels] for s in segments
    ]
    ranks = {kind: rank for rank, kind in enumerate(sorted({kind for kinds in labelled for kind in kinds}))}
    groups = [
        np.array([ranks[kind] for kind in kinds], np.int64)[segment.table.rows.label]
        for segment, kinds in zip(segments, labelled, strict=True)
    ]
    scripts = np.array([_script(title) for segment in segments for title in segment.table.titles], np.int64)
    return scripts, np.concatenate(groups)


def _script(title: str | None) -> int:
    """Roughly which script the title is in: Latin, another alphabet, kana, Han or Hangul."""
    letters = [ord(letter) for letter in (title or "")[:40] if letter > "\u036f" and letter.isalpha()]
    return bisect.bisect(_SCRIPT_STARTS, min(letters, default=0))
