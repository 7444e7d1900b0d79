"""The images, recordings and uploads that lie beside an export's conversations, in a zip or on disk.

A path in a message is never opened. The importer says where its format keeps such files, those places are
listed, and a message can only choose from that list.
"""

import contextlib
import glob
import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from cryo_daemon.ingest.findings import Attached, Failed, Skipped
from cryo_daemon.ingest.values import valid_text
from cryo_daemon.text.os_errors import reason
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session


class Reference(NamedTuple):
    """A message's mention of a file."""

    # The message's id, or its index in the session.
    message: str | int | None
    # What `Importer.attachment_key` gives for the file.
    key: str
    # The name to list it under, if not the file's own.
    name: str | None = None


class ExportFiles(ABC):
    """Paths are normalised, have forward slashes, and begin like those of the sources."""

    def __init__(self) -> None:
        # The files that should be accounted for, and their sizes.
        self.sizes: dict[str, int] = {}
        self._used: set[str] = set()
        self._listings: dict[tuple[str, tuple[str, ...]], dict[str, str]] = {}

    @abstractmethod
    def matching(self, folder: str, pattern: str) -> Iterator[tuple[str, int]]:
        """The path and size of each plain file that matches a glob pattern relative to `folder`."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """Raises BadInput, with the cause alone."""

    def listing(self, folder: str, patterns: tuple[str, ...], key_of: Callable[[str], str]) -> dict[str, str]:
        """The paths by key. `key_of` is given a path relative to `folder`."""
        if (folder, patterns) not in self._listings:
            found = dict(one for each in patterns for one in self.matching(folder, each))
            self.sizes |= found
            self._listings[folder, patterns] = {
                key_of(posixpath.relpath(f"/{path}", f"/{folder}")): path for path in sorted(found)
            }
        return self._listings[folder, patterns]

    def mark_used(self, path: str) -> None:
        self._used.add(path)

    def attached(
        self, session: Session, references: list[Reference], listing: dict[str, str], limit: int
    ) -> Iterator[Attached | Failed]:
        """One at a time. Exports often lack the files of old messages, which is no failure."""
        indexes = {message.id: index for index, message in enumerate(session.messages) if message.id}
        for (message, key), name in {(one.message, one.key): one.name for one in references}.items():
            if (path := listing.get(key)) is None:
                continue
            self.mark_used(path)
            index = message if isinstance(message, int) else indexes.get(message or "")
            size, name = self.sizes[path], valid_text(name or posixpath.basename(path))
            try:
                yield Attached(index, name, size, self.read(path) if size <= limit else None)
            except BadInput as fault:
                yield Failed(valid_text(path), str(fault), conversation=False)

    def report(self, name: str, is_opened: Callable[[str, str], bool]) -> Iterator[Skipped]:
        """`is_opened` is given a file's name and its folder's. Such files are counted elsewhere."""
        paths = map(PurePath, self.sizes.keys() - self._used)
        if count := sum(not is_opened(path.name, path.parent.name) for path in paths):
            yield Skipped(
                valid_text(name), f"files that no message refers to, and that were not kept: {count}"
            )


class FilesOnDisk(ExportFiles):
    def matching(self, folder: str, pattern: str) -> Iterator[tuple[str, int]]:
        real_folder = os.path.realpath(folder)
        for relative in glob.iglob(pattern, root_dir=folder):
            path = joined(folder, PurePath(relative).as_posix())
            # A link, at any level, could lead out of the export.
            if os.path.realpath(path) == os.path.normpath(os.path.join(real_folder, relative)):
                with contextlib.suppress(OSError):
                    if stat.S_ISREG((facts := os.stat(path)).st_mode):
                        yield path, facts.st_size

    def read(self, path: str) -> bytes:
        try:
            with open(path, "rb") as file:
                return file.read(self.sizes[path])
        except OSError as error:
            raise BadInput(f"it cannot be read: {reason(error)}") from None


def joined(folder: str, relative: str) -> str:
    return posixpath.normpath(posixpath.join(folder, relative))
