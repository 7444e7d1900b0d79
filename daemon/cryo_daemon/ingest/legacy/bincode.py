"""The body of a data record: sessions in bincode, inside one zstd frame with no size and no checksum."""

from collections.abc import Callable, Iterator
from typing import BinaryIO, TypeVar

import zstandard

from cryo_daemon.ingest import limits
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import ROLES, Message, Session, ToolCall, ToolOutput

T = TypeVar("T")

# Both limits apply to an estimate of the memory that the decoded objects take.
MAX_SESSION_BYTES = 512 * limits.MB
MAX_RECORD_BYTES = 4096 * limits.MB
# Four bytes of zstd can expand to 128 KB, so reading this many at a time yields at most 32 MB.
_STEP = 1024

_MALFORMED = "a record does not hold sessions"


class Payload:
    """Decodes the `length` bytes at the file's position as it reads them. Any fault raises BadInput."""

    def __init__(self, file: BinaryIO, length: int, zstd: zstandard.ZstdDecompressor) -> None:
        self.decoded_bytes = 0
        self._max_bytes = MAX_SESSION_BYTES
        self._file = file
        self._unread = length
        self._frame = zstd.decompressobj()
        self._buffer = b""
        self._position = 0

    def sessions(self) -> Iterator[Session]:
        """There is no checksum, so trust none of the sessions until the whole record has decoded."""
        variant = self._number(4)
        if variant > 2:
            raise BadInput("a record is of an unknown kind")
        for _ in range(1 if variant == 0 else self._number(8)):
            self._max_bytes = min(self.decoded_bytes + MAX_SESSION_BYTES, MAX_RECORD_BYTES)
            yield self._session()
        left_over = self._position < len(self._buffer)
        while not left_over and not self._frame.eof:
            left_over = bool(self._inflate())
        if left_over or self._unread or self._frame.unused_data:
            raise BadInput("a record is longer than its sessions")

    def _session(self) -> Session:
        self._count(limits.BESIDE_TEXT)
        text, optional = self._text, self._optional
        return Session(
            id=text(),
            title=optional(text),
            source=optional(text),
            model=optional(text),
            created_at=optional(lambda: self._number(8)),
            metadata_json=text(),
            messages=self._list(self._message),
        )

    def _message(self) -> Message:
        role = self._number(4)
        if role >= len(ROLES):
            raise BadInput(_MALFORMED)
        text, optional = self._text, self._optional
        return Message(
            role=ROLES[role],
            content=text(),
            tool_calls=optional(lambda: self._list(self._call)),
            tool_outputs=optional(lambda: self._list(self._output)),
            id=optional(text),
            parent_id=optional(text),
            metadata_json=text(),
        )

    def _call(self) -> ToolCall:
        return ToolCall(self._text(), self._text(), self._optional(self._text))

    def _output(self) -> ToolOutput:
        return ToolOutput(tool_call_id=self._optional(self._text), content=self._text())

    def _list(self, item: Callable[[], T]) -> list[T]:
        count = self._number(8)
        self._count(count * limits.BESIDE_TEXT)
        return [item() for _ in range(count)]

    def _optional(self, item: Callable[[], T]) -> T | None:
        present = self._number(1)
        if present > 1:
            raise BadInput(_MALFORMED)
        return item() if present else None

    def _text(self) -> str:
        size = self._number(8)
        self._count(size)
        try:
            return self._take(size).decode()
        except UnicodeError:
            raise BadInput("a record's text is not UTF-8") from None

    def _number(self, size: int) -> int:
        return int.from_bytes(self._take(size), "little")

    def _count(self, size: int) -> None:
        self.decoded_bytes += size
        if self.decoded_bytes > self._max_bytes:
            raise BadInput("a record is damaged, or over the limit of 512 MB a session and 4 GB in all")

    def _take(self, size: int) -> bytes:
        end = self._position + size
        if end > len(self._buffer):
            pieces = [self._buffer[self._position :]]
            buffered = len(pieces[0])
            while buffered < size:
                pieces.append(self._inflate())
                buffered += len(pieces[-1])
            self._buffer, self._position, end = b"".join(pieces), 0, size
        taken = self._buffer[self._position : end]
        self._position = end
        return taken

    def _inflate(self) -> bytes:
        packed = b"" if self._frame.eof else self._file.read(min(_STEP, self._unread))
        if not packed:
            raise BadInput("a record is cut short")
        self._unread -= len(packed)
        try:
            return self._frame.decompress(packed)
        except zstandard.ZstdError:
            raise BadInput("a record does not decompress") from None
