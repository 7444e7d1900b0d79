"""Reading a folder into a snapshot. Nothing is written here.

1. The manifest names the live files. Without a sound one, every segment and log is live that no
   segment claims to replace.
2. Each segment gives its table, or has it rebuilt from its blocks.
3. The logs are replayed into the tail.
4. What turns out to be gone becomes the snapshot's losses.
"""

import contextlib

from cryo_daemon.store import files, log, manifest
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.part import Slots
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.tail import Tail
from cryo_protocol.errors import Damaged


def load(disk: Disk, previous: Snapshot | None = None) -> Snapshot:
    """Safe beside a running writer. Segments that `previous` has open are not read again."""
    with files.explaining(disk, "read"):
        stated = sound_manifest(disk)
        while True:
            snapshot = _load(disk, stated, previous)
            # A file that is missing may only have been replaced while we read.
            again = sound_manifest(disk) if snapshot.losses else stated
            if again == stated:
                return snapshot
            stated, previous = again, snapshot


def sound_manifest(disk: Disk) -> Manifest | None:
    with contextlib.suppress(FileNotFoundError, Damaged):
        return manifest.read(disk)
    return None


def _load(disk: Disk, stated: Manifest | None, previous: Snapshot | None) -> Snapshot:
    slots = previous.slots if previous else Slots()
    opened = {segment.number: segment for segment in previous.segments} if previous else {}
    losses: list[str] = []

    def open_segments(numbers: tuple[int, ...]) -> None:
        for number in numbers:
            name = files.numbered(number, files.SEGMENT)
            try:
                opened[number] = opened.get(number) or Segment(number, disk.open(name), slots)
            except FileNotFoundError:
                losses.append(f"{name} is missing")

    live = stated or _everything(disk)
    open_segments(live.segments)
    if stated is None:
        replaced = {number for segment in opened.values() for number in segment.origin.replaces}
        live = Manifest(
            live.next_number,
            tuple(number for number in live.segments if number not in replaced),
            tuple(number for number in live.logs if number not in replaced),
        )
    segments = tuple(opened[number] for number in live.segments if number in opened)
    losses += [loss for segment in segments for loss in segment.losses]

    tail, log_bytes = Tail(slots), 0
    for number in live.logs:
        name = files.numbered(number, files.LOG)
        try:
            replayed = log.replay(disk.open(name))
        except FileNotFoundError:
            losses.append(f"{name} is missing")
            continue
        tail, log_bytes = tail.extended(replayed.pieces), replayed.size
        losses += replayed.losses
    return Snapshot(slots, live, segments, tail, log_bytes, tuple(dict.fromkeys([*live.losses, *losses])))


def _everything(disk: Disk) -> Manifest:
    found = [parsed for parsed in map(files.parse, disk.names()) if parsed]
    return Manifest(
        max((number for number, _ in found), default=0) + 1,
        tuple(number for number, kind in found if kind == files.SEGMENT),
        tuple(number for number, kind in found if kind == files.LOG),
    )
