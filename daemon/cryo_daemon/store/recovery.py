"""Reading a folder into a snapshot. Nothing is written here.

1. The manifest names the live files. If it is missing, damaged or plainly older than the files, every
   segment and log is live unless a segment says that it replaces it.
2. Each segment gives its table, or has it rebuilt from its blocks.
3. The logs are replayed into the memtable.
4. What turns out to be gone becomes the snapshot's losses.
"""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from cryo_daemon.store import files, log, manifest
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.losses import Loss, LossKind
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.memtable import Memtable
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.originals.file import OriginalsFile
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_protocol.errors import Damaged


class Extent(NamedTuple):
    """The files and the length of log that make up a snapshot. Those bytes never change."""

    manifest: Manifest
    log_bytes: int


def extent_of(snapshot: Snapshot) -> Extent:
    return Extent(snapshot.manifest, snapshot.log_bytes)


def load(disk: Disk) -> Snapshot:
    """This is safe while a writer is running."""
    with files.io_errors(disk, "read"):
        stated, previous = sound_manifest(disk), None
        while True:
            snapshot = _load(disk, stated, previous)
            # A file that is missing may only have been replaced while we read.
            again = sound_manifest(disk) if snapshot.losses or snapshot.missing_originals else stated
            if again == stated:
                break
            stated, previous = again, snapshot
        if (
            stated
            and (snapshot.losses or snapshot.missing_originals)
            and _is_outdated(disk, stated)
            and sound_manifest(disk) == stated
        ):
            return _load(disk, None, snapshot, is_outdated=True)
        return snapshot


def follower(disk: Disk, acknowledged: Callable[[], Extent]) -> Callable[[], Snapshot]:
    """For a worker process: a function that returns the writer's current snapshot at each call.

    It asks the writer what is `acknowledged`, because the log may hold a write whose sync is about to fail.
    """
    seen: Snapshot | None = None

    def current() -> Snapshot:
        nonlocal seen
        extent = acknowledged()
        while True:
            with files.io_errors(disk, "read"):
                seen = _load(disk, extent.manifest, seen, log_bytes=extent.log_bytes)
            # A file that is missing may only have been replaced while we read.
            if (
                not (seen.losses or seen.missing_originals)
                or (again := acknowledged()).manifest == extent.manifest
            ):
                return seen
            extent = again

    return current


def sound_manifest(disk: Disk) -> Manifest | None:
    with contextlib.suppress(FileNotFoundError, Damaged):
        return manifest.read(disk)
    return None


def _is_outdated(disk: Disk, stated: Manifest) -> bool:
    """Detect an old manifest that a sync tool has put back. Trusting it would delete the newer files."""
    found = _manifest_of_all_files(disk)
    present = {*found.segments, *found.logs, *found.originals}
    listed = {*stated.segments, *stated.logs, *stated.originals}
    return not present >= listed and max(present, default=0) >= stated.next_number


def _load(
    disk: Disk,
    stated: Manifest | None,
    previous: Snapshot | None,
    log_bytes: int | None = None,
    is_outdated: bool = False,
) -> Snapshot:
    """Segments that `previous` has open are not read again."""
    convs = previous.convs if previous else ConversationNumbers()
    opened = {segment.number: segment for segment in previous.segments} if previous else {}
    losses: list[Loss] = []

    live = stated or _manifest_of_all_files(disk)
    for number in live.segments:
        name = files.numbered(number, files.SEGMENT)
        try:
            opened[number] = opened.get(number) or Segment(number, disk.open(name), convs)
        except FileNotFoundError:
            losses.append(Loss(LossKind.MISSING, name))
    originals = open_originals(disk, live.originals, previous)
    replays: dict[int, log.Replay] = {}
    for number in live.logs:
        name = files.numbered(number, files.LOG)
        try:
            file = disk.open(name)
        except FileNotFoundError:
            losses.append(Loss(LossKind.MISSING, name))
            continue
        replayed = log.replay(file, log_bytes)
        if replayed.size < log.EMPTY_SIZE:
            # A log is listed only once its start is durable. One that is not listed may be half made.
            if stated is None and file.size <= log.EMPTY_SIZE:
                continue
            losses.append(Loss(LossKind.CUT_SHORT, name))
        replays[number] = replayed
    if stated is None:
        replaced = {stamp for segment in opened.values() for stamp in segment.origin.replaces}
        replaced.update(stamp for file in originals for stamp in file.origin.replaces if stamp)
        originals = tuple(file for file in originals if file.origin.stamp not in replaced)
        live = Manifest(
            live.next_number,
            tuple(n for n in live.segments if n in opened and opened[n].origin.stamp not in replaced),
            tuple(n for n, replayed in replays.items() if replayed.stamp not in replaced),
            (str(Loss(LossKind.OUTDATED, files.MANIFEST)),) if is_outdated else (),
            tuple(file.number for file in originals),
        )
    segments = tuple(opened[number] for number in live.segments if number in opened)
    logs = [replays[number] for number in live.logs if number in replays]
    losses += [loss for segment in segments for loss in segment.losses]
    losses += [loss for replayed in logs for loss in replayed.losses]
    memtable = Memtable(convs, tuple(replayed.stamp for replayed in logs if replayed.stamp))
    memtable = memtable.extended(
        [delta for replayed in logs for delta in replayed.deltas],
        [record for replayed in logs for record in replayed.originals],
    )
    size = sum(replayed.size for replayed in logs)
    recorded = map(Loss.from_manifest, live.losses)
    return Snapshot(
        convs, live, segments, memtable, size, tuple(dict.fromkeys([*recorded, *losses])), originals
    )


def open_originals(
    disk: Disk, numbers: tuple[int, ...], previous: Snapshot | None
) -> tuple[OriginalsFile, ...]:
    opened = {file.number: file for file in previous.originals_files} if previous else {}
    for number in set(numbers) - opened.keys():
        with contextlib.suppress(FileNotFoundError):
            opened[number] = OriginalsFile(number, disk.open(files.numbered(number, files.ORIGINALS)))
    return tuple(opened[number] for number in numbers if number in opened)


def _manifest_of_all_files(disk: Disk) -> Manifest:
    found = [parsed for parsed in map(files.parse, disk.names()) if parsed]
    return Manifest(
        max((number for number, _ in found), default=0) + 1,
        tuple(number for number, kind in found if kind == files.SEGMENT),
        tuple(number for number, kind in found if kind == files.LOG),
        originals=tuple(number for number, kind in found if kind == files.ORIGINALS),
    )
