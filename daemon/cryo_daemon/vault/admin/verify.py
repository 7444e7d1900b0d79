"""Checking every checksum, and that tables and indexes agree with the text that they were made from."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec import Struct

from cryo_daemon.index.part_index import OtherRelease, PartIndex, StaleIndex
from cryo_daemon.store import files, frames, log, recovery
from cryo_daemon.store.disk import Disk, Readable
from cryo_daemon.store.losses import Loss, LossKind
from cryo_daemon.store.numbering import key_hashes
from cryo_daemon.store.originals.file import Table as OriginalsTable
from cryo_daemon.store.originals.records import name_hash
from cryo_daemon.store.part import late_identities
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.table import Table, TableBuilder
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import in_worker
from cryo_daemon.vault.write import legacy_import
from cryo_protocol.errors import Damaged


class DamagedConversation(Struct):
    """A conversation with text that cannot be read."""

    key: str
    title: str | None
    lost_messages: int
    messages: int


class VerifyReport(Struct):
    files: int = 0
    size: int = 0
    # By file name: what is wrong with it.
    faults: dict[str, list[str]] = {}
    # Content that was found gone when the store was opened.
    losses: list[Loss] = []
    damaged: list[DamagedConversation] = []
    # The keys of the conversations whose originals or attachments cannot all be read.
    damaged_originals: list[str] = []
    # Records of Cryo Vault 0.2 that were stepped over. They are no fault of this store.
    torn_legacy: list[str] = []
    # Why some files of Cryo Vault 0.2 have not been imported.
    left_out: list[str] = []

    @property
    def is_sound(self) -> bool:
        return not self.faults and not self.losses

    @property
    def lacks_segment(self) -> bool:
        return any(one.kind is LossKind.MISSING and one.file.endswith(files.SEGMENT) for one in self.losses)


def verify_store(vault: Vault, task: Task) -> VerifyReport:
    """Reads the files again, because what the daemon has in memory may be sound when they are not."""
    reader = vault.reader(task)
    snapshot = reader.snapshot
    left_out = [finding for finding in reader.damage if finding not in map(str, snapshot.losses)]
    logged = snapshot.manifest.logs, snapshot.log_bytes
    size = sum(segment.text_bytes for segment in snapshot.segments) + snapshot.originals_bytes
    if not vault.is_read_only and size > INLINE_BYTES:
        report = in_worker(_verify, vault.folder, logged, host=task, task=task)
    else:
        report = _verify(task, vault.folder, logged)
    _separate_recoverable_losses(report, vault.disk, snapshot)
    if snapshot.losses:
        named = {damaged.key for damaged in report.damaged}
        report.damaged += [
            one for key, one in _hit_by_losses(vault.disk, snapshot).items() if key not in named
        ]
    report.left_out = left_out
    report.torn_legacy = legacy_import.torn_records(vault)
    return report


def _separate_recoverable_losses(report: VerifyReport, disk: Disk, snapshot: Snapshot) -> None:
    """The daemon has its whole log in memory, and its segments open: a repair writes those back."""
    whole = {files.numbered(number, files.LOG) for number in snapshot.manifest.logs}
    whole |= {one.file.name for one in snapshot.stamped_files}.difference(disk.names())
    found, report.losses = report.losses, list(snapshot.losses)
    for loss in (loss for loss in found if loss not in snapshot.losses):
        if loss.file in whole:
            _add_fault(report, loss.file, loss.cause)
        else:
            report.losses.append(loss)


def _hit_by_losses(disk: Disk, snapshot: Snapshot) -> dict[str, DamagedConversation]:
    """The conversations that have a gap in their numbers, or that a damaged log record seems to name."""
    catalog = snapshot.catalog
    counts = np.zeros(catalog.size, np.int64)
    for part in snapshot.parts:
        np.maximum.at(counts, part.convs, part.table.rows.first + part.table.rows.entries - 1)
    damaged = {}
    for conv in np.flatnonzero(counts > catalog.entry_counts).tolist():
        key, title, _ = catalog.describe(conv)
        lost = int(counts[conv] - catalog.entry_counts[conv])
        damaged[key] = DamagedConversation(key, title, lost, counts.item(conv))
    for name in disk.names():
        if (parsed := files.parse(name)) and parsed[1] in (files.LOG, files.SET_ASIDE):
            logged = files.numbered(parsed[0], files.LOG)
            if any(loss.file == logged for loss in snapshot.losses):
                for delta in log.guess_lost_deltas(disk.open(name)):
                    key, head = delta.key, delta.head
                    damaged.setdefault(
                        key, DamagedConversation(key, head.title, len(delta.entries), head.count)
                    )
    return damaged


def _verify(host: Task, folder: Path, logged: tuple[tuple[int, ...], int]) -> VerifyReport:
    """`logged` is the logs that were live a moment ago, and how much they held."""
    vault = Vault.open_read_only(folder)
    disk, snapshot = vault.disk, vault.reader().snapshot
    report = VerifyReport(losses=list(snapshot.losses))
    report.losses += [
        Loss(LossKind.MISSING, files.numbered(n, files.ORIGINALS)) for n in snapshot.missing_originals
    ]
    logs, log_bytes = logged
    if logs and logs == snapshot.manifest.logs and snapshot.log_bytes < log_bytes and not snapshot.losses:
        _add_fault(report, files.numbered(logs[-1], files.LOG), "it is cut short")
    if logs and recovery.sound_manifest(disk) is None:
        _add_fault(report, files.MANIFEST, "it cannot be read")
    for file in _files(disk):
        report.files += 1
        report.size += file.size
        # Only a file that is appended to can be torn without being damaged.
        is_whole = file.name == files.MANIFEST or file.name.endswith(
            (files.SEGMENT, files.ORIGINALS, files.INDEX)
        )
        for found in frames.scan(file):
            if isinstance(found, frames.Gap) and (is_whole or not found.torn):
                _add_fault(report, file.name, f"bytes {found.offset} to {found.end} fail their checksum")

    lost: dict[str, int] = {}
    done, total = 0, sum(segment.text_bytes for segment in snapshot.segments)
    for segment in snapshot.segments:
        host.progress("Verifying", done, total)
        if fault := _segment_fault(segment, lost):
            _add_fault(report, segment.file.name, fault)
        elif fault := _index_fault(disk, segment):
            _add_fault(report, files.numbered(segment.number, files.INDEX), fault)
        done += segment.text_bytes
    _verify_originals(host, snapshot, report)
    catalog = snapshot.catalog
    for key, count in lost.items():
        conv = snapshot.convs.find(key)
        assert conv is not None
        title = catalog.describe(conv)[1]
        report.damaged.append(DamagedConversation(key, title, count, catalog.entry_counts.item(conv)))
    return report


def _verify_originals(host: Task, snapshot: Snapshot, report: VerifyReport) -> None:
    lost: set[int] = set()
    for done, one in enumerate(snapshot.originals_files):
        host.progress("Verifying originals", done, len(snapshot.originals_files))
        table, readable = one.table, OriginalsTable(one.rebuild_table())
        unreadable = {*map(tuple, table.chunks.tolist())}.difference(map(tuple, readable.chunks.tolist()))
        lost_blobs = table.stored.blobs.keys() - readable.stored.blobs.keys()
        lost.update(summary[0] for summary in unreadable)
        for other in snapshot.originals_files if lost_blobs else ():
            references = other.table.stored.references.items()
            lost.update(
                other.table.chunks.item(at, 0) for at, used in references if lost_blobs.intersection(used)
            )
        if one.rebuilt or unreadable or lost_blobs:
            _add_fault(
                report, one.file.name, "its table is damaged" if one.rebuilt else "some of it cannot be read"
            )
    keys = snapshot.catalog.keys(np.flatnonzero(snapshot.catalog.exists)) if lost else []
    report.damaged_originals = [key for key in keys if name_hash(key) in lost]


def _add_fault(report: VerifyReport, name: str, fault: str) -> None:
    report.faults.setdefault(name, []).append(fault)


def _files(disk: Disk) -> Iterator[Readable]:
    for name in disk.names():
        if not files.is_temp(name) and not name.endswith(files.SET_ASIDE):
            with contextlib.suppress(OSError):  # Replaced since the listing, or not a file.
                if files.is_ours(disk, name):
                    yield disk.open(name)


def _segment_fault(segment: Segment, lost: dict[str, int]) -> str | None:
    """Adds the number of unreadable messages, by key, to `lost`."""
    builder, fault = TableBuilder(), "its table is damaged" if segment.rebuilt else None
    for row, key in enumerate(segment.table.keys):
        try:
            delta = segment.delta(row)
        except Damaged:
            lost[key] = lost.get(key, 0) + segment.table.rows.entries.item(row)
            fault = "some of its text cannot be read"
            continue
        builder.add(delta)
        if late_identities(delta) != segment.late_identities(row):
            fault = fault or "its list of identities disagrees with its text"
    if not fault and not _same(Table(builder.finish()), segment.table):
        return "its table disagrees with its text"
    return fault


def _same(one: Table, other: Table) -> bool:
    arrays = zip(*([*table.rows, table.flags, table.times] for table in (one, other)), strict=True)
    lists = [
        ([*table.keys], [*table.titles], table.labels, table.threads, table.marks) for table in (one, other)
    ]
    if other.key_hashes is not None and not np.array_equal(other.key_hashes, key_hashes(one.keys)):
        return False
    return lists[0] == lists[1] and all(np.array_equal(*pair) for pair in arrays)


def _index_fault(disk: Disk, segment: Segment) -> str | None:
    try:
        stored = PartIndex(disk.open(files.numbered(segment.number, files.INDEX)), segment.stamp)
        return None if stored.same_content(PartIndex.in_memory(segment)) else "it disagrees with its segment"
    except (FileNotFoundError, OtherRelease):  # The next search makes it.
        return None
    except StaleIndex:
        return "it cannot be used for its segment"
