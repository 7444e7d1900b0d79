"""How an original is stored. These are stored as arrays: add fields only at the end, with a default.

An original is a sequence of *rows*: the lines of a transcript, or the one object of an export. Each row has
a checksum of itself and all rows before it, as the source had them. So a row is known by its position and its
checksum, a file that has grown adds only its new rows, and a file that was rewritten forks into a second
*version*. Nothing is ever replaced, and stores merge by taking the rows that they lack.

Rows are stored in *chunks*: runs of one file's rows that belong to one conversation.
"""

import enum
import hashlib
import itertools
import operator
import zlib
from collections.abc import Callable, Iterable
from typing import Annotated

from msgspec import Meta, Struct, structs

from cryo_daemon.store.records import Entry

Checksum = Annotated[int, Meta(ge=0, lt=1 << 32)]
Position = Annotated[int, Meta(ge=0, lt=1 << 40)]
Hash = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]

# The series of a conversation's only object or text, and that of its list of attachments.
WHOLE, ATTACHMENTS = 0, 1


class Form(enum.IntEnum):
    # JSON Lines.
    ROWS = 0
    # One JSON value.
    OBJECT = 1
    # One JSON string, which holds plain text.
    TEXT = 2
    # The same, of a file beside the main one.
    SIDE_FILE = 3
    # The description of one attachment.
    ATTACHMENT = 4


class SourceFile(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """What is needed to put a file back, or to read it again."""

    form: Form
    importer: str
    importer_version: int
    # With forward slashes, and empty for a stream. A side file's is relative to the main file's folder.
    path: str
    modified: int | None = None
    timezone: str | None = None
    date_order: str | None = None


class Row(Struct, array_like=True, omit_defaults=True, gc=False):
    checksum: Checksum
    # JSON with placeholders (see `remainder.py`), or a line that was not valid JSON.
    text: bytes
    # The numbers of the messages that its placeholders stand for, each as the step from the one before.
    steps: list[int] = []
    # The content hashes of the attachments that it refers to, in order.
    attachments: list[bytes] = []
    # How many times those attachments have been redacted.
    file_redactions: int = 0

    @property
    def numbers(self) -> list[int]:
        """0 stands for a message that was lost."""
        return list(itertools.accumulate(self.steps))

    def renumbered(self, numbers: Iterable[int]) -> "Row":
        return structs.replace(self, steps=steps_of(numbers))


class Chunk(Struct, array_like=True, omit_defaults=True, gc=False):
    key: str
    # Chunks of one file have the same series, even if they belong to several conversations.
    series: Hash
    file: SourceFile
    rows: Annotated[list[Row], Meta(min_length=1)]
    # The conversation's latest time. Of several versions, the one with the greatest is restored.
    updated_at: int = 0
    # The position of the first row in its file, and the checksum of the row before.
    first: Position = 0
    previous: Checksum = 0
    # The ids of recent tool calls that read secrets. Later rows may still repeat their results.
    secret_calls: list[str] = []
    # How much room these rows took in the source.
    source_bytes: Position = 0

    @property
    def end(self) -> int:
        return self.first + len(self.rows)

    @property
    def size(self) -> int:
        return sum([len(row.text) for row in self.rows])

    def digest(self) -> int:
        """Changes if a row is redacted, or loses a message."""
        digest = 0
        for row in self.rows:
            digest = zlib.crc32(
                row.text, digest + (0 in itertools.accumulate(row.steps)) + row.file_redactions
            )
        return digest

    def revised(self, revise: Callable[[int, Row], Row | None]) -> list["Chunk"]:
        """Pass each position and row through `revise`. Dropping a row splits the chunk."""
        chunks: list[Chunk] = []
        previous = self.previous
        for position, old in enumerate(self.rows, self.first):
            if row := revise(position, old):
                if chunks and chunks[-1].end == position:
                    chunks[-1].rows.append(row)
                else:
                    chunks.append(structs.replace(self, rows=[row], first=position, previous=previous))
            previous = old.checksum
        for chunk in chunks:
            chunk.source_bytes = self.source_bytes * len(chunk.rows) // len(self.rows)
        return chunks


class Blob(Struct, array_like=True, gc=False):
    """The bytes of an attachment. They are stored once, however many rows refer to them."""

    hash: bytes
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(hashlib.sha256(data).digest()[:16], data)


class OfferedOriginal(Struct):
    """Chunks on their way into a store. Their rows number messages by place in `identities`, from 1."""

    key: str
    chunks: list[Chunk]
    # An empty one stands for a number that has no message.
    identities: list[bytes]
    blobs: list[Blob] = []
    # The messages that are redacted, by that number.
    redacted: dict[int, Entry] = {}


def name_hash(name: str) -> int:
    """Stands for a conversation's key or a file's name in a table."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little") >> 1


def steps_of(numbers: Iterable[int]) -> list[int]:
    listed = [0, *numbers]
    return list(map(operator.sub, listed[1:], listed))
