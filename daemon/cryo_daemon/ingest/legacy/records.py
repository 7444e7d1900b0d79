"""The framing of both kinds of file: a 32-bit length, then a body that begins with a known marker.

0.2 goes on appending after a torn record, so a length cannot be trusted until its body has decoded. After
a bad record, reading resumes at the next marker that begins a good one. Files are read, not mapped: 0.2 may
be running, and may shorten them at any moment.
"""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, TypeVar

from cryo_protocol.errors import BadInput

T = TypeVar("T")

_LENGTH = 4
_SEARCH_STEP = 1 << 14


class Torn(NamedTuple):
    """Bytes that were skipped: the file and place, and what is wrong there."""

    where: str
    cause: str


def read_records(
    file: BinaryIO, start: int, marker: bytes, decode: Callable[[BinaryIO, int], T]
) -> Iterator[T | Torn]:
    """Each good record from `start` on, and one Torn for each stretch between them.

    `decode(file, length)` reads one body from the file's position, or raises BadInput.
    """
    size = os.fstat(file.fileno()).st_size
    # Crafted records could overlap so that each fails only at the end of the file, which would take quadratic
    # time. So we give up after reading this many bytes of records that fail.
    bytes_left_to_retry = 8 * size + (64 << 20)
    position = searched = start
    fault: tuple[int, str] | None = None
    while position < size:
        file.seek(position)
        header = file.read(_LENGTH + len(marker))
        length = int.from_bytes(header[:_LENGTH], "little")
        try:
            if len(header) < _LENGTH + len(marker):
                raise BadInput("a record is cut short")
            if header[_LENGTH:] != marker:
                raise BadInput("no record starts here")
            if position + _LENGTH + length > size:
                raise BadInput("a record is cut short")
            file.seek(position + _LENGTH)
            record = decode(file, length)
        except BadInput as error:
            fault = fault or (position, str(error))
            bytes_left_to_retry -= file.tell() - position
            position = _next_record(file, searched, marker, size) if bytes_left_to_retry > 0 else size
            searched = position + 1
            continue
        if fault and fault[0] < position:
            yield _torn(file, *fault, position)
        fault = None
        yield record
        position += _LENGTH + length
        # A record that lost its last bytes may have decoded by using the first bytes of the next record. So
        # if no record starts here, the search for one begins a little earlier.
        searched = max(position - length, position - _LENGTH - len(marker))
    if fault:
        yield _torn(file, *fault, size)


def _torn(file: BinaryIO, start: int, cause: str, end: int) -> Torn:
    return Torn(f"{file.name}, bytes {start} to {end}", cause)


def _next_record(file: BinaryIO, start: int, marker: bytes, size: int) -> int:
    for offset in range(start + _LENGTH, size, _SEARCH_STEP):
        file.seek(offset)
        found = file.read(_SEARCH_STEP + len(marker) - 1).find(marker)
        if found >= 0:
            return offset + found - _LENGTH
    return size
