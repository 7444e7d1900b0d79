"""A conversation's original, as an importer hands it on: the source's own rows, object or text."""

import zlib
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from cryo_daemon.ingest import limits
from cryo_daemon.store.originals.records import Form, SourceFile

# Rows are held as bytes, which no importer can change by accident. A row of this size is held as the value
# that was parsed from it, which shares its text with the messages.
HUGE = 32 * limits.MB


class Original(Struct):
    """Consecutive rows of one file. An object or a text is a single row."""

    form: Form
    # Each is the bytes of a JSON value or of a line, or else a parsed value.
    rows: list[object] = []
    # Each covers its row and all the rows before it.
    checksums: list[int] = []
    size: int = 0
    # Tells apart a conversation's files, if it can have several. It does not depend on where they lie.
    name: str = ""
    first: int = 0
    previous: int = 0
    # A side file's path, relative to the folder of the file that is being read.
    relative: str | None = None
    # The caller of the importer fills this in.
    file: SourceFile | None = None

    def continues_with(self, more: "Original") -> bool:
        """Appends `more`, if its rows are the next ones of the same file."""
        if (self.form, self.name, self.first + len(self.rows)) != (Form.ROWS, more.name, more.first):
            return False
        self.rows += more.rows
        self.checksums += more.checksums
        self.size += more.size
        return True


def of_value(
    value: object, name: str = "", *, data: bytes | None = None, is_shared: bool = False
) -> Original:
    """For a JSON value, whose compact text may be given as `data`. Call it before anything changes the value.

    If nothing ever will, `is_shared` spares parsing it again.
    """
    data = data or msgspec.json.encode(value)
    row = value if is_shared or len(data) >= HUGE else data
    return Original(Form.OBJECT, [row], [zlib.crc32(data)], len(data), name)


def of_rows(values: Iterable[object]) -> Original:
    """For JSON values that are to be stored as lines. Of a later version, only the new end is stored."""
    original, checksum = Original(Form.ROWS), 0
    for value in values:
        data = msgspec.json.encode(value)
        original.rows.append(data if len(data) < HUGE else value)
        original.checksums.append(checksum := zlib.crc32(data, checksum))
        original.size += len(data) + 1
    return original


def of_text(text: str, name: str = "") -> Original:
    data = text.encode()
    return Original(Form.TEXT, [text], [zlib.crc32(data)], len(data), name)


def of_side_file(data: bytes, relative: str) -> Original:
    text = data.decode(errors="replace")
    return Original(Form.SIDE_FILE, [text], [zlib.crc32(data)], len(data), relative, relative=relative)
