"""The pieces that are in the log and in no segment yet, held in memory."""

import functools
from collections.abc import Iterable, Iterator

from cryo_daemon.store.part import ConversationNumbers, Part
from cryo_daemon.store.records import Piece
from cryo_daemon.store.segment_writer import by_conversation, joined
from cryo_daemon.store.table import Table, TableBuilder, text_size

# Up to this many pieces are laid out and indexed apart, so that a read after a write need not redo the rest.
_MAX_RECENT = 32


class MemoryPart(Part):
    def __init__(self, pieces: Iterable[Piece], slots: ConversationNumbers) -> None:
        self._pieces = list(pieces)
        builder = TableBuilder()
        for piece in self._pieces:
            builder.add(piece, text_size(piece))
        super().__init__(Table(builder.finish()), slots)

    def piece(self, row: int) -> Piece:
        return self._pieces[row]


class Memtable:
    """Immutable. The writer looks conversations up in `by_key`; only readers pay for a table."""

    def __init__(self, slots: ConversationNumbers, logs: tuple[bytes, ...]) -> None:
        self._slots = slots
        # The stamps of the logs that hold it.
        self.logs = logs
        self.by_key: dict[str, tuple[Piece, ...]] = {}
        self.count = 0
        # A part that a reader has made of the first pieces, and the pieces since.
        self._settled: tuple[MemoryPart, tuple[Piece, ...]] | None = None

    def extended(self, pieces: list[Piece]) -> "Memtable":
        added: dict[str, list[Piece]] = {}
        for piece in pieces:
            added.setdefault(piece.key, []).append(piece)
        grown = {key: (*self.by_key.get(key, ()), *more) for key, more in added.items()}
        tail = Memtable(self._slots, self.logs)
        tail.by_key, tail.count = self.by_key | grown, self.count + len(pieces)
        if (settled := self._settled) and len(settled[1]) + len(pieces) <= _MAX_RECENT:
            tail._settled = settled[0], (*settled[1], *pieces)
        return tail

    def pieces(self) -> Iterator[Piece]:
        return joined(piece for pieces in self.by_key.values() for piece in pieces)

    @functools.cached_property
    def parts(self) -> tuple[MemoryPart, ...]:
        if self._settled is None:
            whole = MemoryPart(self.pieces(), self._slots)
            if self.count > _MAX_RECENT // 4:
                self._settled = whole, ()
            return (whole,)
        first, recent = self._settled
        return (first, MemoryPart(by_conversation(recent), self._slots)) if recent else (first,)
