"""How a later export knows a note, and whether the user has edited it.

The last line of a note's front matter is its stamp, `cryo_export: KEY-CHECKSUM`. The key says what the note
was made from. The checksum covers all the other lines as they were written, apart from their line ends, which
git may convert. Nothing is kept outside the notes, so they can be renamed, moved and synced between machines.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cryo_daemon.vault.core.addresses import Address

# An editor of properties may put the value in quotes.
_STAMP = re.compile(rb"""cryo_export: *["']?([0-9a-f]{16})-([0-9a-f]{16})""")
_KEY_IN_NAME = re.compile(r" ([0-9a-f]{8})\.md$")


class Note(NamedTuple):
    path: Path
    # None if the user has removed the stamp.
    checksum: str | None


def key_of(address: Address, *, masked: bool, share: bool) -> str:
    """A masked note has a key of its own, so that a later export never puts secrets into it."""
    view = f"shared {address.first} {address.last}" if share else "masked" if masked else "whole"
    return hashlib.sha256(f"{view}\0{address.id}".encode()).hexdigest()[:16]


def stamp_line(key: str, checksum: str) -> bytes:
    return f"cryo_export: {key}-{checksum}\n".encode()


def checksum_of(lines: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(line.rstrip(b"\r\n") + b"\n")
    return digest.hexdigest()[:16]


def is_as_written(note: Note, key: str) -> bool:
    if note.checksum is None or note.path.is_symlink():
        return False
    stamp = stamp_line(key, note.checksum).rstrip()
    with note.path.open("rb") as file:
        return checksum_of(line for line in file if line.rstrip(b"\r\n") != stamp) == note.checksum


class ExistingNotes:
    """The notes in a folder and below it. Hidden folders, such as Obsidian's trash, are passed over."""

    def __init__(self, folder: Path) -> None:
        self._by_key: dict[str, Note] = {}
        self._unstamped: dict[str, Note] = {}
        for parent, folders, names in os.walk(folder):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                if name.endswith(".md"):
                    self._add(Path(parent, name))

    def find(self, key: str) -> Note | None:
        return self._by_key.get(key) or self._unstamped.get(key[:8])

    def _add(self, path: Path) -> None:
        named = _KEY_IN_NAME.search(path.name)
        if stamp := _read_stamp(path):
            key, checksum = stamp
            # Of a note and the user's copy of it, the one that still has our name is kept up to date.
            if key not in self._by_key or (named and key.startswith(named[1])):
                self._by_key[key] = Note(path, checksum)
        elif named:
            self._unstamped[named[1]] = Note(path, None)


def _read_stamp(path: Path) -> tuple[str, str] | None:
    if not path.is_file():
        return None
    with contextlib.suppress(OSError), path.open("rb") as file:
        if file.readline(8).rstrip().endswith(b"---"):
            for line in file:
                if match := _STAMP.match(line):
                    return match[1].decode(), match[2].decode()
                if line.rstrip() == b"---":
                    break
    return None
