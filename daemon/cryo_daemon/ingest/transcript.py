"""Transcripts that only grow, one JSON row to a line. They are read in windows, and can be resumed.

Invariants:
- A row gives the same messages, with the same ids, wherever a window or a read happens to begin.
  So an importer keeps what it must remember in the Log, never in itself.
- A checkpoint holds no conversation text. A title is remembered as the place of its row.
- A checkpoint is used only if the file still looks as it did: the same inode, the same first and
  last bytes before the place reached and, unless it has grown, the same modification time.
  Otherwise everything is read again, which is always safe.
"""

import hashlib
import io
import os
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import IO

import msgspec

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.findings import Checkpoint, Finding
from cryo_daemon.ingest.importer import MISSHAPEN, Importer, Kind
from cryo_daemon.ingest.log import Conversation, Log, Memory
from cryo_daemon.ingest.rows import Position, Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.values import Object
from cryo_protocol.errors import BadInput

WINDOW = 4 * limits.MB
_EDGE = 4096


class _Resume(msgspec.Struct, array_like=True):
    position: Position
    memory: Memory
    fingerprint: bytes = b""
    size: int = 0
    modified_ns: int = 0


class Transcript(Importer):
    kind: Kind = "agent"
    suffixes: tuple[str, ...] = (".jsonl",)
    # A conversation may go on in another file, so that no file is a whole copy.
    spans_files = False

    @abstractmethod
    def take(self, row: Object, log: Log) -> None:
        """Writes what one row says into the log."""

    def read(self, source: Source) -> Iterator[Finding]:
        resumable = source.file is not None and source.encoding.startswith("utf-8")
        state = (resumable and self._resumed(source)) or _Resume(Position(), Memory())
        if resumable:
            source.raw.seek(state.position.offset)
        rows = Rows(source.raw if resumable else source.utf8(), source.name, state.position)
        log = Log(source, rows, state.memory)
        drain = partial(log.drain, partial(self._title, source), extend=self.spans_files)
        try:
            for row in rows:
                try:
                    self.take(row, log)
                except (BadInput, *MISSHAPEN) as fault:
                    rows.failed(fault)
                if log.size >= WINDOW:
                    yield from drain()
        except BadInput:
            yield from drain()
            raise
        yield from drain()
        yield from rows.report()
        if resumable:
            facts = os.fstat(source.raw.fileno())
            state.size, state.modified_ns = facts.st_size, facts.st_mtime_ns
            state.fingerprint = self._fingerprint(source, state.position.offset)
            yield Checkpoint(str(source.file), msgspec.msgpack.encode(state))

    def _resumed(self, source: Source) -> _Resume | None:
        try:
            state = msgspec.msgpack.decode(source.resume or b"", type=_Resume)
        except msgspec.DecodeError:
            return None
        facts = os.fstat(source.raw.fileno())
        if facts.st_size <= state.size and facts.st_mtime_ns != state.modified_ns:
            return None
        return state if state.fingerprint == self._fingerprint(source, state.position.offset) else None

    def _fingerprint(self, source: Source, offset: int) -> bytes:
        file, options = source.raw, source.options
        circumstances = (self.name, options.source, options.project, os.fstat(file.fileno()).st_ino)
        hasher = hashlib.blake2b(repr(circumstances).encode(), digest_size=16)
        size = min(offset, _EDGE)
        for start in (0, offset - size):
            file.seek(start)
            hasher.update(file.read(size))
        return hasher.digest()

    def _title(self, source: Source, conversation: Conversation) -> str | None:
        """Takes the row that gave the title once more, into a log that is thrown away."""
        rows = Rows(io.BytesIO(_line_at(source.raw, conversation.title_offset)), source.name)
        log = Log(source, rows, Memory())
        log.enter(conversation.id)
        for row in rows:
            self.take(row, log)
        return log.last_title


def _line_at(file: IO[bytes], offset: int) -> bytes:
    place = file.tell()
    file.seek(offset)
    line = file.readline(limits.ELEMENT)
    file.seek(place)
    return line
