"""Transcripts that only grow, one JSON row to a line. They are read in windows, and can be resumed.

Invariants:
- A row gives the same messages, with the same ids, wherever a window or a read happens to begin.
  So an importer keeps what it must remember in the Log, never in itself.
- A checkpoint holds no conversation text. It remembers a title as the offset of its row.
- A checkpoint is used only if the file has the same inode, the same first bytes, the same bytes before
  the checkpoint and, unless it has grown, the same modification time.
  Otherwise everything is read again, which is always safe.
"""

import contextlib
import hashlib
import io
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

import msgspec

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.findings import Checkpoint, Finding, Skipped
from cryo_daemon.ingest.importer import MISSHAPEN, Importer, Kind
from cryo_daemon.ingest.log import Conversation, Log, Memory, StartAgain
from cryo_daemon.ingest.rows import Position, Rows
from cryo_daemon.ingest.source import Source
from cryo_daemon.ingest.values import Object
from cryo_protocol.errors import BadInput

WINDOW = 4 * limits.MB
_EDGE = 4096
# The metadata of a conversation whose file was read without the files that it continues.
LACKS_START = '{"lacks_start":true}'


class _Resume(msgspec.Struct, array_like=True):
    position: Position
    memory: Memory
    fingerprint: bytes = b""
    size: int = 0
    modified_ns: int = 0


class Transcript(Importer):
    kind: Kind = "agent"
    suffixes: tuple[str, ...] = (".jsonl",)
    # Whether a conversation goes on from one file to the next, so that no file is a whole copy.
    spans_files = False

    @abstractmethod
    def take(self, row: Object, log: Log) -> None:
        """Writes what one row says into the log."""

    def predecessors(self, source: Source) -> Iterator[Source | None]:
        """The files whose rows come before this one's, oldest first. None stands for a missing one."""
        return iter(())

    def finish(self, log: Log) -> None:
        """Called after the last row of each read. A title that is offered here comes from no row."""

    def read(self, source: Source) -> Iterator[Finding]:
        resumable = source.file is not None and source.encoding.startswith("utf-8")
        if resumable and (state := self._resumed(source)):
            with contextlib.suppress(StartAgain):
                yield from self._read(source, state, resumable=True, resumed=True)
                return
        yield from self._read(source, _Resume(Position(), Memory()), resumable=resumable, resumed=False)

    def _read(self, source: Source, state: _Resume, *, resumable: bool, resumed: bool) -> Iterator[Finding]:
        if resumable:
            source.raw.seek(state.position.offset)
        rows = Rows(source.raw if resumable else source.utf8(), source.name, state.position)
        log = Log(source, rows, state.memory, resumed=resumed)
        log.is_partial = self.spans_files
        drain = partial(log.drain, partial(self._title, source), extend=False)
        try:
            for earlier in () if resumed else self.predecessors(source):
                if earlier is None:
                    log.is_partial, resumable = True, False  # The next read looks for it again.
                    yield Skipped(source.name, "the file that it continues was not found")
                else:
                    log.source, log.rows, log.is_elsewhere = earlier, Rows(earlier.utf8(), earlier.name), True
                    yield from self._take_all(log, drain)
            log.source, log.rows, log.is_elsewhere = source, rows, False
            yield from self._take_all(log, drain)
            if log.current and log.is_partial and not self.spans_files:
                log.current.metadata_json = LACKS_START
        except BadInput:
            if log.rows is rows:
                log.keep_rows()
            yield from drain()
            raise
        log.is_elsewhere = True
        self.finish(log)
        log.keep_rows()
        yield from drain()
        yield from rows.report()
        if resumable:
            facts = os.fstat(source.raw.fileno())
            state.size, state.modified_ns = facts.st_size, facts.st_mtime_ns
            state.fingerprint = self._fingerprint(source, state.position.offset)
            # Rows that belong to no conversation yet have not been kept, so the next read starts afresh.
            yield Checkpoint(str(source.file), msgspec.msgpack.encode(state) if log.has_begun else b"")

    def _take_all(self, log: Log, drain: Callable[..., Iterator[Finding]]) -> Iterator[Finding]:
        for row in log.rows:
            try:
                self.take(row, log)
            except (BadInput, *MISSHAPEN) as fault:
                log.rows.failed(fault)
            if log.is_elsewhere:
                log.rows.original("")  # That file's rows are kept when it is read itself.
            else:
                log.keep_rows()
            if log.size >= WINDOW:
                yield from drain(more=True)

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
        """Reads the row that gave the title again, into a log that is thrown away."""
        if conversation.title_offset is None:
            return None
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
