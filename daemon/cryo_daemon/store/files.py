"""The names of a store's files, and atomic replacement. No name clashes with one of Cryo Vault 0.2."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from cryo_daemon.store import frames
from cryo_daemon.store.disk import Disk, Writable
from cryo_daemon.text.os_errors import reason
from cryo_protocol.errors import StoreFailure

MANIFEST = "store.manifest"
LOG = "wal"
SEGMENT = "seg"
ORIGINALS = "org"
# An index is derived from the segment of the same number, and is removed with it.
INDEX = "idx"
# A copy of a damaged file, kept in case something can still be read from it.
SET_ASIDE = "damaged"

_NUMBERED = re.compile(rf"(\d{{8,}})\.({LOG}|{SEGMENT}|{ORIGINALS}|{INDEX}|{SET_ASIDE})")
_TEMP_NAME = re.compile(r"[0-9a-f]{16}\.draft")


def numbered(number: int, kind: str) -> str:
    return f"{number:08d}.{kind}"


def parse(name: str) -> tuple[int, str] | None:
    """The number and kind of one of our numbered files; None for any other name."""
    match = _NUMBERED.fullmatch(name)
    return (int(match[1]), match[2]) if match else None


def temp_name() -> str:
    """A fresh name for a file that is still being written. Recovery removes all such files."""
    return f"{os.urandom(8).hex()}.draft"


def is_temp(name: str) -> bool:
    return _TEMP_NAME.fullmatch(name) is not None


def is_ours(disk: Disk, name: str) -> bool:
    """Whether it is a file of frames. The user's own files and those of Cryo Vault 0.2 are not."""
    if name == MANIFEST or parse(name):
        return True
    return (disk.folder / name).is_file() and frames.is_framed(disk.open(name))


def discard(disk: Disk, name: str) -> None:
    """Remove a file that nothing refers to. If that fails, the next recovery removes it."""
    with contextlib.suppress(OSError):
        disk.remove(name)


@contextlib.contextmanager
def temp_file(disk: Disk, name: str) -> Iterator[Writable]:
    """A new file that is synced and closed if the block succeeds, and removed if it does not."""
    try:
        with contextlib.closing(disk.create(name)) as file:
            yield file
            file.sync()
    except BaseException:
        discard(disk, name)
        raise


def replace(disk: Disk, name: str, chunks: Iterable[bytes]) -> None:
    """Give `name` this content, durably. After a crash it has the old content or the new."""
    temp = temp_name()
    with temp_file(disk, temp) as file:
        for chunk in chunks:
            file.write(chunk)
    try:
        disk.rename(temp, name)
    except OSError:
        discard(disk, temp)
        raise
    disk.sync_folder()


def set_aside(disk: Disk, number: int, kind: str) -> None:
    """Keep a copy of a damaged file, under a name that nothing but a purge removes."""
    replace(disk, numbered(number, SET_ASIDE), frames.raw_chunks(disk.open(numbered(number, kind))))


@contextlib.contextmanager
def io_errors(disk: Disk, action: str = "write to") -> Iterator[None]:
    """Turn an `OSError` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise StoreFailure(f"Cannot {action} the store {disk.folder}: {reason(error)}") from error
