"""JSON Lines that another program may still be writing."""

import codecs
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import IO

from msgspec import Struct

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.findings import Failed, Skipped
from cryo_daemon.ingest.importer import MISSHAPEN, cause_of
from cryo_daemon.ingest.originals import HUGE, Original
from cryo_daemon.ingest.values import Object, parse_line
from cryo_daemon.store.originals.records import Form
from cryo_protocol.errors import BadInput

_NOT_JSON = "lines that are not JSON objects"


class Position(Struct, array_like=True):
    """How much of a file has been read. It is always at the end of a row."""

    offset: int = 0
    lines: int = 0
    # This leaves out blank lines, so that it does not depend on how the file was saved.
    rows: int = 0
    # Of all those rows, without the white space around them.
    checksum: int = 0


class Rows:
    def __init__(self, utf8: IO[bytes], name: str, position: Position | None = None) -> None:
        self._stream = utf8
        self._name = name
        self.position = position or Position()
        # Where the current row begins.
        self.offset = self.position.offset
        self._line = 0
        # The rows that have been read, whether or not they could be parsed, since `original` was last called.
        self._unclaimed = self._next_original()
        # The number of odd lines and the first of them, keyed by cause and by whether text was lost.
        self._counts: Counter[tuple[str, bool]] = Counter()
        self._firsts: dict[tuple[str, bool], int] = {}

    def __iter__(self) -> Iterator[Object]:
        position = self.position
        while line := self._stream.readline(limits.ELEMENT + 1):
            self.offset, self._line = position.offset, position.lines + 1
            if len(line) > limits.ELEMENT:
                raise BadInput(f"line {self._line}: {limits.TOO_LONG}")
            ended, blank = line.endswith(b"\n"), line.removeprefix(codecs.BOM_UTF8).isspace()
            row = None if blank else self._parsed(line, ended)
            if row is None and not ended:
                return
            position.offset += len(line)
            position.lines += ended
            if not blank:
                line = line.removeprefix(codecs.BOM_UTF8).strip()
                position.rows, position.checksum = position.rows + 1, zlib.crc32(line, position.checksum)
                self._unclaimed.rows.append(row if row and len(line) >= HUGE else line)
                self._unclaimed.checksums.append(position.checksum)
                self._unclaimed.size += len(line) + 1
            del line  # It may be huge, and storing the row takes several more copies.
            if row is not None:
                yield row

    def original(self, name: str) -> Original:
        """The rows since the last call. `name` tells their file from the conversation's others."""
        original, self._unclaimed = self._unclaimed, self._next_original()
        original.name = name
        return original

    def unknown(self) -> None:
        """The current row is of a kind that the importer does not know."""
        self._note("rows of unknown kinds", lost=False)

    def failed(self, fault: Exception) -> None:
        """The current row could not be read."""
        self._note(cause_of(fault), lost=True)

    def report(self) -> Iterator[Failed | Skipped]:
        """One finding for each cause."""
        for (cause, lost), count in self._counts.items():
            where = f"{self._name}, line {self._firsts[cause, lost]}"
            where += f" and {count - 1} more" if count > 1 else ""
            # A crash leaves a torn line among good ones. If every line is bad, this is another format.
            lost = lost or (cause == _NOT_JSON and count == self.position.rows)
            yield Failed(where, cause, conversation=False) if lost else Skipped(where, cause)

    def _next_original(self) -> Original:
        return Original(Form.ROWS, first=self.position.rows, previous=self.position.checksum)

    def _parsed(self, line: bytes, ended: bool) -> Object | None:
        fault = None
        try:
            if isinstance(row := parse_line(line), dict):
                return row
        except json.JSONDecodeError:
            pass
        except (BadInput, *MISSHAPEN) as error:
            fault = error
        if b"}\r{" in line:
            self.failed(BadInput("its lines end in a bare carriage return: save it with LF or CRLF"))
        elif not ended:
            self._note("the last line is unfinished", lost=False)
        elif fault:
            self.failed(fault)
        else:
            self._note(_NOT_JSON, lost=False)
        return None

    def _note(self, cause: str, *, lost: bool) -> None:
        self._counts[cause, lost] += 1
        self._firsts.setdefault((cause, lost), self._line)
