"""One file, zip member or stream, as an importer meets it."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import cached_property
from pathlib import Path, PurePath
from typing import IO, Any

import msgspec

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.export_files import ExportFiles, Reference, joined
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.head import Head
from cryo_daemon.ingest.originals import Original, of_side_file
from cryo_daemon.ingest.times import zone_named
from cryo_daemon.ingest.values import digest, embedded, valid_text
from cryo_protocol.errors import BadInput

_CHUNK = 256 << 10
# The suffix of a side file that we made, from a list that several conversations share.
EXCERPT = ".excerpt"

# Given a path relative to a file's folder, the bytes of that small file, or None.
Neighbours = Callable[[str], bytes | None]


class Source:
    """Read it once, through one of `utf8`, `lines` and `text`."""

    def __init__(
        self,
        raw: IO[bytes],
        name: str,
        options: Options,
        *,
        path: PurePath | None = None,
        modified: int | None = None,
        neighbour: Neighbours = lambda _: None,
    ) -> None:
        self.raw = raw
        # For messages: as the user typed it, and the member's name after a zip's.
        self.name = valid_text(name)
        self.options = options
        # For formats that keep facts in file and folder names. Empty for a stream.
        self.path = PurePath(valid_text(str(path or "")))
        self.modified = modified
        self.neighbour = neighbour
        # Set for a plain file on disk, the only kind that can be resumed.
        self.file: Path | None = None
        self.resume: bytes | None = None
        # Given a glob pattern relative to the file's folder, opens each match in turn.
        self.related: Callable[[str], Iterator[Source]] = lambda _: iter(())
        # The side files that have been read, and not yet handed on with their conversation.
        self.side_files: list[Original] = []
        # The importer adds the attachments that the next conversation mentions.
        self.references: list[Reference] = []
        self.export: ExportFiles | None = None
        # Set if it was made from the original of the conversation with this id.
        self.original_of = ""
        # By path, the stem and the content of each file that `excerpt` has looked for.
        self._shared: dict[str, tuple[str, bytes | None]] = {}
        self.head = Head(b"")
        self.grow_head()

    def grow_head(self) -> None:
        """Call it only before the content is read."""
        size = max(limits.HEAD, 4 * len(self.head.data))
        data = self.head.data + read_fully(self.raw, size - len(self.head.data))
        self.head = Head(data, partial=len(data) == size)

    @property
    def encoding(self) -> str:
        return self.head.encoding

    @cached_property
    def posix_path(self) -> str:
        """Empty for a stream."""
        return self.path.as_posix() if self.path.name else ""

    @cached_property
    def folder(self) -> str:
        return self.path.parent.as_posix()

    @property
    def zone(self) -> tzinfo | None:
        return zone_named(self.options.timezone)

    def side_file(self, relative: str) -> bytes | None:
        """Like `neighbour`, for a file of this conversation alone. It is kept with the original."""
        if (data := self.neighbour(relative)) is not None:
            self._keep(data, relative)
        return data

    def side_text(self, relative: str) -> str:
        """Like `side_file`, for text in any encoding that we read. Empty if there is no such file."""
        if text := decoded(self.neighbour(relative) or b""):
            self._keep(text.encode(), relative)
        return text

    def excerpt(self, relative: str, owner: str, select: Callable[[bytes], object]) -> object:
        """What `select` takes from a file that several conversations share. Only that is kept.

        It is kept as a JSON side file named after `owner`, which stands in when the shared file is gone.
        """
        if relative not in self._shared:
            self._shared[relative] = PurePath(relative).stem, self.neighbour(relative)
        stem, shared = self._shared[relative]
        name = f"{stem}-{digest(owner)}{EXCERPT}"
        part = (kept := self.neighbour(name)) and embedded(kept) if shared is None else select(shared)
        if part:
            self._keep(msgspec.json.encode(part), name)
        return part

    def derived_id(self, prefix: str, *parts: object) -> str:
        """An id for a conversation that has none, made from its text or its place.

        An original keeps its id, although it has been redacted or restored to another place. `cryo restore`
        names its file or folder by the id.
        """
        names = (self.original_of, self.path.stem, *self.path.parts)
        kept = (name for name in names if re.fullmatch(rf"{prefix}-[0-9a-f]{{16}}", name))
        return next(kept, None) or f"{prefix}-{digest(*parts)}"

    def begin_conversation(self) -> None:
        """Forgets the files of the one before, which may have failed or been passed over."""
        self.side_files, self.references = [], []

    def _keep(self, data: bytes, relative: str) -> None:
        self.side_files.append(of_side_file(data, relative))
        if self.export:
            self.export.mark_used(joined(self.folder, relative))

    def utf8(self) -> IO[bytes]:
        """The whole content as UTF-8, without a byte order mark."""
        chunks = self.chunks()
        if self.encoding != "utf-8":
            texts = codecs.iterdecode(chunks, self.encoding, error_handler(self.encoding))
            chunks = (text.encode("utf-8", "surrogateescape") for text in texts)
        return stream_of(chunks)

    def lines(self) -> Iterator[str]:
        """The lines of a text file, without their ends."""
        text = io.TextIOWrapper(self.utf8(), "utf-8")
        size = 0
        try:
            while line := text.readline(limits.ELEMENT + 1):
                size += len(line)
                if size > limits.ELEMENT:
                    raise BadInput(limits.TOO_LONG)
                yield line.removesuffix("\n")
        except UnicodeDecodeError:
            raise BadInput(limits.NOT_UTF8) from None

    def text(self) -> str:
        return "\n".join(self.lines())

    def chunks(self) -> Iterator[bytes]:
        """The bytes as they are."""
        yield self.head.data
        while self.head.partial and (chunk := self.raw.read(_CHUNK)):
            yield chunk


def decoded(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def error_handler(encoding: str) -> str:
    """Bad UTF-8 is carried along, so that only the element that holds it fails."""
    return "surrogateescape" if encoding.startswith("utf-8") else "replace"


def read_fully(stream: IO[bytes], size: int) -> bytes:
    pieces = []
    while size > 0 and (piece := stream.read(size)):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def stream_of(chunks: Iterator[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Chunks(chunks), 64 << 10)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        held = self._held or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(held))
        buffer[:size] = held[:size]
        self._held = held[size:]
        return size
