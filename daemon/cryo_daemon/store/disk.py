"""The one layer through which a store's files are read and written.

Tests replace it to fail any step and to drop what was never synced. Code above it may rely on only two
things: written bytes are durable once `sync` returns, and a created, renamed or removed name is durable once
`sync_folder` returns.
"""

import os
import sys
import weakref
from pathlib import Path
from typing import Protocol

if sys.platform == "win32":
    from cryo_daemon.store import windows as system
else:
    from cryo_daemon.store import unix as system


class Readable(Protocol):
    name: str
    size: int

    def read(self, offset: int, length: int) -> bytes:
        """Fewer bytes only at the end of the file. Safe from any thread."""


class Writable(Protocol):
    def write(self, data: bytes) -> None: ...
    def truncate(self, size: int) -> None: ...
    def sync(self) -> None: ...
    def close(self) -> None: ...


class ReadFile:
    """Stays readable after its name is removed, and closes with the last snapshot that uses it."""

    def __init__(self, path: Path) -> None:
        self.name = path.name
        self._descriptor = system.open_file(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def read(self, offset: int, length: int) -> bytes:
        return system.read_at(self._descriptor, length, offset)


class MemoryFile:
    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.size = len(content)
        self._content = content

    def read(self, offset: int, length: int) -> bytes:
        return self._content[offset : offset + length]


class WriteFile:
    """Appends, unbuffered."""

    def __init__(self, path: Path, flags: int) -> None:
        self._descriptor = system.open_file(path, os.O_WRONLY | os.O_APPEND | flags)
        self._closer = weakref.finalize(self, os.close, self._descriptor)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)

    def sync(self) -> None:
        system.sync(self._descriptor)

    def close(self) -> None:
        self._closer()


class Disk:
    """A store's folder. Every method may raise `OSError`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def names(self) -> list[str]:
        try:
            return sorted(system.names(self.folder))
        except FileNotFoundError:
            return []

    def open(self, name: str) -> Readable:
        return ReadFile(self.folder / name)

    def create(self, name: str) -> Writable:
        return WriteFile(self.folder / name, os.O_CREAT | os.O_TRUNC)

    def append(self, name: str) -> Writable:
        return WriteFile(self.folder / name, 0)

    def rename(self, old: str, new: str) -> None:
        system.replace(self.folder / old, self.folder / new)

    def remove(self, name: str) -> None:
        system.remove(self.folder / name)

    def sync_folder(self) -> None:
        system.finish_removals(self.folder)
        system.sync_folder(self.folder)
