"""Opens the index of each part, and rebuilds one that is missing or damaged."""

import contextlib
import threading
import time
import weakref
from collections.abc import Hashable, Iterator

from cryo_daemon.index import builder, part_index
from cryo_daemon.index.index import Index
from cryo_daemon.index.part_index import PartIndex, StaleIndex
from cryo_daemon.search.corpus import Corpus
from cryo_daemon.search.scope import TEXT_CACHE
from cryo_daemon.store import files
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.disk import Disk, Readable
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.part import Part
from cryo_daemon.store.segment import BLOCKS, Segment
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.store import Store
from cryo_daemon.vault.core.task import UNATTENDED, Subtask, Task, acquire_or_cancel
from cryo_daemon.vault.core.workers import Worker
from cryo_protocol.errors import StoreFailure

# Work on less text than this is done in the daemon, since starting a worker would take longer.
INLINE_BYTES = 1 << 20
# After this long without a search, what searches have cached is given back.
IDLE_SECONDS = 30.0


def _write_index_in_worker(host: object, disk: Disk, segment_name: str, stamp: bytes, temp: str) -> None:
    # A segment whose table had to be rebuilt has a different stamp in each process.
    write_index(disk, Segment(0, disk.open(segment_name), ConversationNumbers()), stamp, temp)


def write_index(disk: Disk, segment: Segment, stamp: bytes, temp: str) -> None:
    with files.temp_file(disk, temp) as file:
        for chunk in builder.build(segment, stamp, dense=segment.origin.is_dense):
            file.write(chunk)


def _corpus(
    earlier: Corpus | None, catalog: Catalog, parts: list[PartIndex | None], base: Corpus | None = None
) -> Corpus:
    is_current = earlier and earlier.catalog is catalog and earlier.index.parts == parts
    return earlier if earlier and is_current else Corpus(Index(catalog, parts), base)


class Indexes:
    def __init__(self, disk: Disk, store: Store | None) -> None:
        self._disk = disk
        self._store = store
        self._open: weakref.WeakKeyDictionary[Part, PartIndex] = weakref.WeakKeyDictionary()
        self._loading = threading.RLock()
        # The corpus of the segments, and that of the latest snapshot that had writes on top of them.
        self._settled: Corpus | None = None
        self._latest: Corpus | None = None
        self._searched_at: float | None = None
        # The segments that a running import has published, and will index before it returns.
        self.pending: set[int] = set()
        # Replaced whenever an index file is, since the new file has the old one's name.
        self._generation = object()

    def files_of(self, snapshot: Snapshot) -> set[Hashable]:
        """Identifies the files that a reader of the snapshot opens now."""
        live = snapshot.manifest
        return {*live.segments, *live.logs, *live.originals, self._generation}

    def corpus(self, snapshot: Snapshot, task: Task) -> Corpus:
        self._searched_at, total = time.monotonic(), len(snapshot.parts)
        parts = [self.of(part, Subtask(task, "Indexing", n, total)) for n, part in enumerate(snapshot.parts)]
        catalog = snapshot.catalog
        if catalog.base is None:
            corpus = self._settled = _corpus(self._settled, catalog, parts)
            self._latest = None
            return corpus
        base = self._settled = _corpus(self._settled, catalog.base, parts[: len(catalog.base.parts)])
        corpus = self._latest = _corpus(self._latest, catalog, parts, base)
        return corpus

    def release_if_idle(self) -> bool:
        """Empty the caches if searches have paused. Returns whether it did."""
        if self._searched_at is None or time.monotonic() < self._searched_at + IDLE_SECONDS:
            return False
        self._searched_at = None
        part_index.forget()
        BLOCKS.clear()
        TEXT_CACHE.clear()
        for corpus in filter(None, (self._settled, self._latest)):
            corpus.common_runs.clear()
        return True

    def of(self, part: Part, task: Task = UNATTENDED) -> PartIndex | None:
        """None while an import has yet to index the part."""
        if found := self._open.get(part):
            return found
        if not isinstance(part, Segment):
            return self._open.setdefault(part, PartIndex.in_memory(part))
        if part.number in self.pending:
            return None
        with acquire_or_cancel(self._loading, task):
            if part not in self._open:
                try:
                    self._open[part] = self._read(part)
                except (OSError, StaleIndex):
                    self.rebuild(part, task)
            return self._open[part]

    def rebuild(self, segment: Segment, task: Task, worker: Worker | None = None) -> None:
        """If the index cannot be stored, as on a full disk or without the lock, it is kept in memory."""
        if self._store is not None:
            with contextlib.suppress(OSError, StoreFailure), self.temp_file() as temp:
                if worker is None and segment.text_bytes <= INLINE_BYTES:
                    write_index(self._disk, segment, segment.stamp, temp)
                else:
                    with contextlib.nullcontext(worker) if worker else contextlib.closing(Worker()) as chosen:
                        name, stamp = segment.file.name, segment.stamp
                        chosen.call(_write_index_in_worker, self._disk, name, stamp, temp, task=task)
                if self.install(segment, temp):
                    return
        self._open[segment] = PartIndex.in_memory(segment)

    def replace(self, stale: Readable, task: Task) -> None:
        with self._loading:
            for part, index in list(self._open.items()):
                if index.file is stale and isinstance(part, Segment):
                    self.rebuild(part, task)

    def install(self, segment: Segment, temp: str) -> bool:
        """False if the segment has been replaced meanwhile: its words must not come back to the disk."""
        assert self._store is not None
        with self._store.exclusive():
            if segment not in self._store.snapshot.segments:
                return False
            self._disk.rename(temp, files.numbered(segment.number, files.INDEX))
            self._generation = object()
            self._open[segment] = self._read(segment)
            return True

    @contextlib.contextmanager
    def temp_file(self) -> Iterator[str]:
        temp = files.temp_name()
        try:
            yield temp
        finally:
            files.discard(self._disk, temp)

    @contextlib.contextmanager
    def installing(self) -> Iterator[None]:
        """Have searches wait for an index that is about to be installed, rather than make it themselves."""
        with self._loading:
            yield
            self._settled = self._latest = None

    def _read(self, segment: Segment) -> PartIndex:
        index = PartIndex(self._disk.open(files.numbered(segment.number, files.INDEX)), segment.stamp)
        if len(index.lengths) != len(segment.table.flags):
            raise StaleIndex(index.file, f"{index.file.name} does not fit its segment")
        return index
