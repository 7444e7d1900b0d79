"""The deltas that are in the log and in no segment yet, held in memory."""

import functools
from collections.abc import Iterable, Iterator

from cryo_daemon.store.part import ConversationNumbers, Part
from cryo_daemon.store.records import Delta
from cryo_daemon.store.segment_writer import by_conversation, joined
from cryo_daemon.store.table import Table, TableBuilder, text_size

# Up to this many deltas are laid out and indexed apart, so that a read after a write need not redo the rest.
_MAX_RECENT = 32


class MemoryPart(Part):
    def __init__(self, deltas: Iterable[Delta], convs: ConversationNumbers) -> None:
        self._deltas = list(deltas)
        builder = TableBuilder()
        for delta in self._deltas:
            builder.add(delta, text_size(delta))
        super().__init__(Table(builder.finish()), convs)

    def delta(self, row: int) -> Delta:
        return self._deltas[row]


class Memtable:
    """Immutable. The writer looks conversations up in `by_key`; only readers pay for a table."""

    def __init__(self, convs: ConversationNumbers, logs: tuple[bytes, ...]) -> None:
        self._convs = convs
        # The stamps of the logs that hold it.
        self.logs = logs
        self.by_key: dict[str, tuple[Delta, ...]] = {}
        self.count = 0
        # A part that a reader has made of the first deltas, and the deltas since.
        self._settled: tuple[MemoryPart, tuple[Delta, ...]] | None = None

    def extended(self, deltas: list[Delta]) -> "Memtable":
        added: dict[str, list[Delta]] = {}
        for delta in deltas:
            added.setdefault(delta.key, []).append(delta)
        grown = {key: (*self.by_key.get(key, ()), *more) for key, more in added.items()}
        memtable = Memtable(self._convs, self.logs)
        memtable.by_key, memtable.count = self.by_key | grown, self.count + len(deltas)
        if (settled := self._settled) and len(settled[1]) + len(deltas) <= _MAX_RECENT:
            memtable._settled = settled[0], (*settled[1], *deltas)
        return memtable

    def deltas(self) -> Iterator[Delta]:
        return joined(delta for deltas in self.by_key.values() for delta in deltas)

    @functools.cached_property
    def parts(self) -> tuple[MemoryPart, ...]:
        if self._settled is None:
            whole = MemoryPart(self.deltas(), self._convs)
            if self.count > _MAX_RECENT // 4:
                self._settled = whole, ()
            return (whole,)
        first, recent = self._settled
        return (first, MemoryPart(by_conversation(recent), self._convs)) if recent else (first,)
