"""Keeping the store small and quick: on request, and by itself when it is quiet."""

import logging
from typing import Annotated

from msgspec import Meta, Struct

from cryo_daemon.store.originals.writer import Rewrite
from cryo_daemon.store.records import PURGED
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.segment_writer import SEGMENT_TEXT_BYTES
from cryo_daemon.vault.core import battery
from cryo_daemon.vault.core.priority_lock import Preempted
from cryo_daemon.vault.core.task import UNATTENDED, Subtask, Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.rewrite import compaction, originals
from cryo_daemon.vault.rewrite.compaction import RewriteOptions
from cryo_daemon.vault.rewrite.size_tiers import FAN_IN, smallest_full_tier
from cryo_daemon.vault.write.open_vault import import_legacy
from cryo_protocol.errors import BadInput, Damaged, StoreFailure

DEFAULT_CHUNK_KB = 16
MAX_CHUNK_KB = 16 << 10

# Once writes pause, this many segments of one size are enough to merge, because each segment slows a search.
_QUIET_FAN_IN = 3
_MIN_TIER_BYTES = 256 << 10
# Fast packing seldom shrinks text by more than this, unless it repeats.
_FAST_RATIO = 4
_MAX_DISCOUNT = 4
# Less text than this gains too little from a dictionary of its own to be packed unasked.
_WORTH_PACKING_BYTES = 4 << 20
_RETRY_SECONDS = 300.0
_BUSY_SECONDS = 5.0

_log = logging.getLogger(__name__)


class StoreSettings(Struct, frozen=True):
    # How long nothing must have been written before the log is flushed, and before dense packing starts.
    flush_after_seconds: Annotated[float, Meta(ge=0)] = 60.0
    pack_after_seconds: Annotated[float, Meta(ge=0)] = 180.0
    pack_on_battery: bool = False


class Optimised(Struct):
    sessions: int
    blocks: int
    chunk_kb: int
    bytes_before: int
    bytes_after: int


def optimise_store(vault: Vault, chunk_kb: int | None, task: Task = UNATTENDED) -> Optimised:
    """Flush, then merge all segments into as few as the size cap allows, packed densely."""
    chunk_kb = DEFAULT_CHUNK_KB if chunk_kb is None else chunk_kb
    if not 0 < chunk_kb <= MAX_CHUNK_KB:
        raise BadInput(f"chunk_kb must be greater than 0, and at most {MAX_CHUNK_KB}")
    import_legacy(vault, task)
    with vault.rewrites.foreground(task):
        vault.store.flush()
        before = vault.snapshot.stored_bytes + vault.snapshot.originals_bytes
        for group in compaction.size_capped_groups(vault.snapshot.segments):
            if len(group) > 1 or group[0].origin.chunk_kb != chunk_kb or group[0].origin.provisional:
                compaction.replace_segments(vault, group, RewriteOptions("Optimising", chunk_kb), task)
        for files in originals.size_capped_groups(vault.snapshot.originals_files):
            if len(files) > 1 or not originals.is_dense(files[0]):
                originals.pack(vault, files, task, "Optimising")
        after = vault.snapshot
    blocks = sum(segment.block_count for segment in after.segments)
    sessions = listing.archive_stats(vault.reader()).session_count
    return Optimised(sessions, blocks, chunk_kb, before, after.stored_bytes + after.originals_bytes)


def reindex_store(vault: Vault, task: Task = UNATTENDED) -> int:
    """Flush, then make every index again. Returns the number of conversations."""
    import_legacy(vault, task)
    with vault.rewrites.foreground(task):
        vault.store.flush()
        segments = vault.snapshot.segments
        for done, segment in enumerate(segments):
            step = Subtask(task, "Reindexing", done, len(segments))
            step.check()
            vault.indexes.rebuild(segment, step)
    indexes = [vault.indexes.of(segment, task) for segment in segments]
    if gaps := [gap for index in indexes if index for gap in index.damage]:
        raise Damaged(f"{gaps[0]}. The rest was indexed; run `cryo repair`.")
    return listing.archive_stats(vault.reader()).session_count


def maintain(vault: Vault, task: Task) -> float | None:
    """Do what is due. Returns the seconds until more will be, or None if nothing will before a change."""
    if vault.is_read_only:
        return None
    if vault.is_importing:
        return _BUSY_SECONDS
    try:
        with vault.rewrites.background(task) as preemptible:
            return _maintain(vault, vault.settings.section("store", StoreSettings), preemptible)
    except Preempted:
        return _BUSY_SECONDS
    except Damaged:
        _log.warning("Maintenance met damage and waits for `cryo repair`.")
        return None
    except StoreFailure as failure:
        _log.warning("Maintenance will try again: %s", failure)
        return _RETRY_SECONDS


def _maintain(vault: Vault, settings: StoreSettings, task: Task) -> float | None:
    if vault.snapshot.memtable.count and vault.quiet_seconds >= settings.flush_after_seconds:
        vault.store.flush()
    for segment in vault.snapshot.segments:
        vault.indexes.of(segment, task)
    _finish_purges(vault, task)
    while full := _full_tier(vault, _QUIET_FAN_IN if vault.quiet_seconds >= _BUSY_SECONDS else FAN_IN):
        compaction.replace_segments(vault, full, RewriteOptions(background=True), task)
    while files := originals.full_tier(vault.snapshot):
        originals.replace_files(vault, files, Rewrite(), task, "Merging", background=True)

    waits = [settings.flush_after_seconds - vault.quiet_seconds] if vault.snapshot.memtable.count else []
    if _full_tier(vault, _QUIET_FAN_IN):
        waits.append(_BUSY_SECONDS - vault.quiet_seconds)
    while (loose := _worth_packing(vault)) or originals.worth_packing(vault.snapshot):
        if vault.quiet_seconds < settings.pack_after_seconds:
            waits.append(settings.pack_after_seconds - vault.quiet_seconds)
            break
        if not settings.pack_on_battery and battery.on_battery():
            waits.append(_RETRY_SECONDS)
            break
        if not loose:
            originals.pack(vault, originals.worth_packing(vault.snapshot), task, "Packing", background=True)
            continue
        chunk_kb = loose[0].origin.chunk_kb if loose[0].origin.provisional else DEFAULT_CHUNK_KB
        options = RewriteOptions("Packing", chunk_kb, background=True)
        compaction.replace_segments(vault, loose, options, task)
    return max(0.0, min(waits)) if waits else None


def _finish_purges(vault: Vault, task: Task) -> None:
    # A purge flushes its tombstones before it removes a byte, and segments say cheaply whether there are any.
    if any(labels.space == PURGED for segment in vault.snapshot.segments for labels in segment.table.labels):
        from cryo_daemon.vault.delete import delete
        from cryo_daemon.vault.rewrite import tombstones

        if keys := tombstones.unfinished(vault.snapshot):
            delete.purge_keys(vault, keys, task)
    if any(labels.erasing for part in vault.snapshot.parts for labels in part.table.labels):
        from cryo_daemon.vault.rewrite import erasure

        erasure.finish_erasing(vault, task)


def _worth_packing(vault: Vault) -> list[Segment]:
    for group in compaction.size_capped_groups(s for s in vault.snapshot.segments if not s.origin.chunk_kb):
        if sum(segment.text_bytes for segment in group) >= _WORTH_PACKING_BYTES:
            return group
    if provisional := [segment for segment in vault.snapshot.segments if segment.origin.provisional]:
        return provisional[:1]
    # Packed segments are left alone, until so many small ones have gathered that they slow searches.
    return _full_tier(vault, FAN_IN, dense=True)


def _full_tier(vault: Vault, fan_in: int, *, dense: bool = False) -> list[Segment]:
    alike = (segment for segment in vault.snapshot.segments if bool(segment.origin.chunk_kb) == dense)
    small = (segment for segment in alike if segment.text_bytes <= SEGMENT_TEXT_BYTES // 4)
    size_of = (lambda segment: segment.text_bytes) if dense else _distinct_bytes
    tier = smallest_full_tier(small, size_of, _MIN_TIER_BYTES, fan_in)
    return tier and compaction.size_capped_groups(tier)[0]


def _distinct_bytes(segment: Segment) -> int:
    """Roughly the text of a fast segment without its repeats.

    Text is stored once only within a segment. Tiers go by this size, so that a segment of copies is still
    merged with the next copy. The discount is limited, because a merge must read the repeats too.
    """
    text = segment.text_bytes
    return min(text, max(segment.file.size * _FAST_RATIO, text // _MAX_DISCOUNT))
