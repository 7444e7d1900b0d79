"""The writer: the only code that changes which bytes of a store are live.

- Changes are applied one at a time, under one lock. Callers that arrive meanwhile are committed
  together, with one sync.
- `snapshot` is replaced only after what it shows is durable. Readers take it without any lock.
- After a failed manifest write, either manifest may be the one on disk. Nothing more is
  acknowledged until the one in memory has been written again.
- A file is removed only once a durable manifest no longer names it.
- While a segment is missing, no conversation changes. It would reuse message numbers that the
  segment holds, and putting the segment back would then hide words.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, TypeVar

from cryo_daemon.store import files, log, manifest, recovery
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.losses import Loss, LossKind
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.memtable import Memtable
from cryo_daemon.store.originals.file import OriginalsFile
from cryo_daemon.store.originals.writer import write_originals
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.segment_writer import write_segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction, TreeCache
from cryo_protocol.errors import Refused, StoreFailure

T = TypeVar("T")

# The log is flushed past either limit, because the first search after a write indexes all of it.
LOG_BYTES = 512 << 10
LOG_DELTAS = 1024


class Store:
    """The caller holds the `StoreLock`. Methods raise `StoreFailure` when the disk refuses."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.snapshot = recovery.load(disk)
        listed = self.snapshot.manifest
        # This is noted now, because opening writes a new manifest and so removes the evidence.
        self.lost_its_manifest = bool(listed.segments or listed.logs) and not recovery.sound_manifest(disk)
        self._lock = threading.RLock()
        self._waiting: deque[tuple[Callable[[Transaction], Any], Future[Any]]] = deque()
        self._trees = TreeCache()
        self._log: log.LogWriter | None = None
        self._is_reconciled = False
        self._closed = False
        # Keys whose deltas are being removed. A change would build on messages that are about to go.
        self._being_purged: set[str] = set()
        # Purged keys, oldest first. One that is added again restarts at revision 1, so `publish` needs this.
        self._purged: list[str] = []
        for name in filter(files.is_temp, disk.names()):
            files.discard(disk, name)
        # On a full disk the store still opens for reading, and each write tries again.
        with contextlib.suppress(StoreFailure), self.exclusive():
            pass

    def commit(self, edit: Callable[[Transaction], T]) -> T:
        """Apply `edit` and return its result once its deltas are durable. If it raises, none are written."""
        outcome: Future[T] = Future()
        self._waiting.append((edit, outcome))
        with self._lock:
            if not outcome.done():
                self._commit_group([self._waiting.popleft() for _ in range(len(self._waiting))])
        return outcome.result()

    def flush(self, *, always: bool = False) -> Memtable:
        """Pack the log into a segment, and return what it held. `always` replaces even an empty log."""
        with self.exclusive():
            memtable = self.snapshot.memtable
            if memtable.count or always:
                self._rotate()
            return memtable

    def publish(
        self,
        temp: str | None,
        *,
        originals: str | None = None,
        replaces: Collection[int] = (),
        revisions: Mapping[str, int] | None = None,
        purges: int = 0,
    ) -> list[str]:
        """Make the segment in `temp` live, and the file of `originals`. Retire the files that they replace.

        Both temporary files are always consumed. This is an optimistic write.
        `revisions` are those that the segment was built on, and `purges` is what
        `self.purges` was before they were read. If any of those conversations has changed or been purged
        since, nothing is published and their keys are returned.
        """
        try:
            with self.exclusive():
                if revisions:
                    self._refuse_while_incomplete()
                gone = self._being_purged.union(self._purged[purges:])
                stale = [
                    key
                    for key, seen in (revisions or {}).items()
                    if key in gone or self.snapshot.revision(key) != seen
                ]
                if not stale:
                    self._switch(temp, originals, replaces, new_log=False)
                    if replaces:
                        self._trees.clear()
                    else:
                        self._trees.forget(revisions or ())
                return stale
        finally:
            for name in filter(None, (temp, originals)):
                files.discard(self.disk, name)

    @property
    def purges(self) -> int:
        return len(self._purged)

    @contextlib.contextmanager
    def purging(self, begin: Callable[[], Collection[str]]) -> Iterator[None]:
        """Run `begin`, which returns the keys to purge, and refuse changes to them until the block ends."""
        with self.exclusive():
            keys = begin()
            self._being_purged.update(keys)
        try:
            yield
        finally:
            with self._lock:
                self._purged += keys
                self._being_purged.difference_update(keys)

    def set_losses(self, losses: Sequence[Loss]) -> None:
        """Replace the recorded losses, and drop missing files from the manifest."""
        with self.exclusive():
            missing = self.snapshot.missing | self.snapshot.missing_originals
            self._switch(None, None, missing, new_log=False, losses=tuple(losses))

    def reopen_missing(self) -> None:
        """Open the missing files that have been put back."""
        with self.exclusive():
            before, names = self.snapshot, self.disk.names()
            segments, losses = list(before.segments), list(before.losses)
            for number in before.missing:
                if (name := files.numbered(number, files.SEGMENT)) in names:
                    segments.append(Segment(number, self.disk.open(name), before.convs))
                    losses = [loss for loss in losses if loss != Loss(LossKind.MISSING, name)]
                    losses += segments[-1].losses
            segments.sort(key=lambda segment: segment.number)
            originals = recovery.open_originals(self.disk, before.manifest.originals, before)
            self._trees.clear()
            self.snapshot = replace(
                before, segments=tuple(segments), losses=tuple(losses), originals_files=originals
            )

    def sweep(self) -> None:
        """Remove every file of ours that the manifest does not name, durably."""
        with self._lock, files.io_errors(self.disk):
            for name in self._unreferenced():
                self.disk.remove(name)
            self.disk.sync_folder()

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Keep all other changes out, with the disk known to agree with the snapshot."""
        with self._lock, files.io_errors(self.disk):
            if self._closed:
                raise Refused("The daemon is stopping; try again.")
            if not self._is_reconciled:
                self._reconcile()
            yield

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._log:
                self._log.close()

    def _refuse_while_incomplete(self) -> None:
        if missing := self.snapshot.missing:
            raise StoreFailure(
                f"{files.numbered(min(missing), files.SEGMENT)} is missing from {self.disk.folder}, so "
                "nothing can be changed. Put it back if you have it; either way, then run `cryo repair`."
            )

    def _commit_group(self, group: list[tuple[Callable[[Transaction], Any], Future[Any]]]) -> None:
        applied: list[tuple[Future[Any], Any]] = []
        try:
            with self.exclusive():
                transaction = Transaction(self.snapshot, self._trees, self._being_purged)
                for edit, outcome in group:
                    try:
                        applied.append((outcome, transaction.apply(edit)))
                    except Exception as error:
                        outcome.set_exception(error)
                if transaction.deltas:
                    self._refuse_while_incomplete()
                    assert self._log is not None
                    self._log.append(transaction.deltas, transaction.new_originals)
                    memtable = transaction.snapshot.memtable
                    self.snapshot = replace(self.snapshot, memtable=memtable, log_bytes=self._log.size)
        except BaseException as error:
            self._trees.clear()
            for _, outcome in group:
                if not outcome.done():
                    outcome.set_exception(error)
            return
        for outcome, result in applied:
            outcome.set_result(result)
        if self.snapshot.log_bytes > LOG_BYTES or self.snapshot.memtable.count > LOG_DELTAS:
            with contextlib.suppress(StoreFailure):  # The writes are safe in the log all the same.
                self.flush()

    def _reconcile(self) -> None:
        """Make the disk agree with the snapshot, and open one undamaged log for appending."""
        live = self.snapshot.manifest
        logs = [files.numbered(number, files.LOG) for number in live.logs]
        is_current = recovery.sound_manifest(self.disk) == live and manifest.is_of_this_format(self.disk)
        if not is_current or self._log is not None:
            manifest.write(self.disk, live)
        else:
            self.disk.sync_folder()  # The process that wrote the manifest may have died before syncing.
        self.sweep()
        names, losses = self.disk.names(), self.snapshot.losses
        present = {number: name for number, name in zip(live.logs, logs, strict=True) if name in names}
        damaged = [n for n, name in present.items() if any(loss.file == name for loss in losses)]
        if len(logs) != 1 or not present or damaged or not self.snapshot.memtable.logs:
            for number in damaged:
                files.set_aside(self.disk, number, files.LOG)
            self._rotate()
        elif self._log is None:
            self._log = log.LogWriter(self.disk, logs[0], self.snapshot.log_bytes)
        self._is_reconciled = True

    def _rotate(self) -> None:
        memtable = self.snapshot.memtable
        temp, originals = (
            files.temp_name() if held else None for held in (memtable.count, memtable.originals)
        )
        try:
            if temp:
                write_segment(self.disk, temp, memtable.deltas(), memtable.logs)
            if originals:
                write_originals(self.disk, originals, memtable.originals)
            self._switch(temp, originals, (), new_log=True)
        finally:
            for name in filter(None, (temp, originals)):
                files.discard(self.disk, name)

    def _switch(
        self,
        temp: str | None,
        originals: str | None,
        replaces: Collection[int],
        *,
        new_log: bool,
        losses: tuple[Loss, ...] | None = None,
    ) -> None:
        """Move to a new manifest in one atomic step."""
        before = self.snapshot
        number, logs = before.manifest.next_number, before.manifest.logs
        segments = [segment for segment in before.segments if segment.number not in replaces]
        missing = before.missing.difference(replaces)
        losses = before.losses if losses is None else losses
        writer, memtable = self._log, before.memtable
        cold = [file for file in before.originals_files if file.number not in replaces]
        self._is_reconciled = False
        if originals:
            name = files.numbered(number, files.ORIGINALS)
            self.disk.rename(originals, name)
            # The segment says that it replaces the log, so it must never be on the disk without this file.
            self.disk.sync_folder()
            cold.append(OriginalsFile(number, self.disk.open(name)))
            number += 1
        if temp:
            name = files.numbered(number, files.SEGMENT)
            self.disk.rename(temp, name)
            segments.append(Segment(number, self.disk.open(name), before.convs))
            number += 1
        if new_log:
            name = files.numbered(number, files.LOG)
            memtable = Memtable(before.convs, (log.create(self.disk, name),))
            writer = log.LogWriter(self.disk, name, log.EMPTY_SIZE)
            logs, number = (number,), number + 1
        assert writer is not None
        self.disk.sync_folder()
        # A missing segment stays listed until a repair, so that putting it back is all it takes.
        listed = sorted({segment.number for segment in segments} | missing)
        of_missing = {Loss(LossKind.MISSING, files.numbered(gone, files.SEGMENT)) for gone in missing}
        recorded = tuple(str(loss) for loss in losses if loss not in of_missing)
        listed_cold = sorted({file.number for file in cold} | before.missing_originals.difference(replaces))
        live = Manifest(number, tuple(listed), logs, recorded, tuple(listed_cold))
        manifest.write(self.disk, live)
        if self._log and self._log is not writer:
            self._log.close()
        self._log, self._is_reconciled = writer, True
        self.snapshot = Snapshot(
            before.convs, live, tuple(segments), memtable, writer.size, losses, tuple(cold)
        )
        for name in self._unreferenced():
            files.discard(self.disk, name)

    def _unreferenced(self) -> list[str]:
        live = self.snapshot.manifest
        kept = {
            files.SEGMENT: live.segments,
            files.INDEX: live.segments,
            files.LOG: live.logs,
            files.ORIGINALS: live.originals,
        }
        return [
            name
            for name in self.disk.names()
            if (parsed := files.parse(name)) and parsed[1] in kept and parsed[0] not in kept[parsed[1]]
        ]
