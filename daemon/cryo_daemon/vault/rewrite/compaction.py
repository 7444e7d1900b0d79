"""Rewrites several segments as one, with its index. Searches and writes go on meanwhile."""

import os
import time
from collections.abc import Iterable, Sequence

from msgspec import Struct

from cryo_daemon.index import doc_reordering
from cryo_daemon.store import files, rewriting
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.segment_writer import SEGMENT_TEXT_BYTES
from cryo_daemon.vault.core.indexes import INLINE_BYTES, write_index
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import in_worker
from cryo_daemon.vault.rewrite.size_tiers import capped_groups

_PROGRESS_SECONDS = 0.1
_MAX_THREADS = 4


class RewriteOptions(Struct, frozen=True):
    """How to rewrite; see `rewriting.rewrite`. `revise` must be picklable."""

    label: str = "Merging"
    chunk_kb: int = 0
    revise: rewriting.Revise | None = None
    salvage: bool = False
    background: bool = False
    provisional: bool = False


def size_capped_groups(segments: Iterable[Segment]) -> list[list[Segment]]:
    """The segments in order, in lists that each fit in one."""
    return capped_groups(segments, lambda segment: segment.text_bytes, SEGMENT_TEXT_BYTES)


def replace_segments(vault: Vault, segments: Sequence[Segment], options: RewriteOptions, task: Task) -> None:
    """The caller holds `vault.rewrites`."""
    numbers = [segment.number for segment in segments]
    with files.io_errors(vault.disk), vault.indexes.temp_file() as temp, vault.indexes.temp_file() as index:
        job = vault.disk, numbers, options, temp, index
        if sum(segment.text_bytes for segment in segments) <= INLINE_BYTES:
            is_empty = _write_temp_files(task, *job)
        else:
            is_empty = in_worker(_write_temp_files, *job, host=task, task=task, background=options.background)
        with vault.indexes.installing(), vault.store.exclusive():
            vault.store.publish(None if is_empty else temp, replaces=numbers)
            if not is_empty:
                vault.indexes.install(vault.snapshot.segments[-1], index)


def _write_temp_files(
    host: Task, disk: Disk, numbers: list[int], options: RewriteOptions, temp: str, index: str
) -> bool:
    """Write the new segment and its index. Returns whether the segment is empty."""
    convs, due = ConversationNumbers(), 0.0
    segments = [
        Segment(number, disk.open(files.numbered(number, files.SEGMENT)), convs) for number in numbers
    ]
    total = sum(segment.text_bytes for segment in segments)

    def progress(done: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            host.check()
            host.progress(options.label, done, total)
            due = time.monotonic() + _PROGRESS_SECONDS

    is_packing = options.chunk_kb and not (options.revise or options.salvage)
    rewriting.rewrite(
        disk,
        temp,
        segments,
        chunk_kb=options.chunk_kb,
        provisional=options.provisional,
        threads=1 if options.background else min(_MAX_THREADS, os.cpu_count() or 1),
        # A purge or a repair keeps the documents in their order, which is quicker.
        ranks=doc_reordering.ranks(segments, lambda: progress(0)) if is_packing else None,
        revise=options.revise,
        salvage=options.salvage,
        progress=progress,
    )
    written = Segment(0, disk.open(temp), convs)
    write_index(disk, written, written.stamp, index)
    return not written.table.keys
