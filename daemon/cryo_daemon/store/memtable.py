"""The deltas that are in the log and in no segment yet, held in memory."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.originals.lookup import Pending
from cryo_daemon.store.originals.records import Blob, Chunk
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Delta
from cryo_daemon.store.segment_writer import by_conversation, grouped, joined
from cryo_daemon.store.table import Table, TableBuilder

# Up to this many new deltas form a second part, so that a read after a write need not index the rest again.
_MAX_RECENT = 32


class MemoryPart(Part):
    def __init__(self, deltas: Iterable[Delta], convs: ConversationNumbers) -> None:
        self._deltas = list(deltas)
        builder = TableBuilder()
        for delta in self._deltas:
            builder.add(delta)
        super().__init__(Table(builder.finish()), convs)

    def delta(self, row: int) -> Delta:
        return self._deltas[row]


class Memtable:
    """Immutable. The writer finds conversations in `by_key`; a table is built only when a reader asks."""

    def __init__(self, convs: ConversationNumbers, logs: tuple[bytes, ...]) -> None:
        self._convs = convs
        # The stamps of the logs that these deltas are in.
        self.logs = logs
        self.by_key: dict[str, tuple[Delta, ...]] = {}
        self.count = 0
        # Each of these came with a delta, so `count` also says whether there is anything to flush.
        self.originals = Pending()
        # A part that was already built from the older deltas, and the deltas added since.
        self._base: tuple[MemoryPart, tuple[Delta, ...]] | None = None

    def extended(self, deltas: list[Delta], originals: Sequence[Chunk | Blob] = ()) -> "Memtable":
        grown = {key: (*self.by_key.get(key, ()), *more) for key, more in grouped(deltas).items()}
        memtable = Memtable(self._convs, self.logs)
        memtable.by_key, memtable.count = self.by_key | grown, self.count + len(deltas)
        memtable.originals = self.originals.copy() if originals else self.originals
        memtable.originals.add(originals)
        if (base := self._base) and len(base[1]) + len(deltas) <= _MAX_RECENT:
            memtable._base = base[0], (*base[1], *deltas)
        return memtable

    def deltas(self) -> Iterator[Delta]:
        return joined(delta for deltas in self.by_key.values() for delta in deltas)

    @functools.cached_property
    def parts(self) -> tuple[MemoryPart, ...]:
        if self._base is None:
            whole = MemoryPart(self.deltas(), self._convs)
            if self.count > _MAX_RECENT // 4:
                self._base = whole, ()
            return (whole,)
        first, recent = self._base
        return (first, MemoryPart(by_conversation(recent), self._convs)) if recent else (first,)
