"""Where packs are kept. A remote only stores bytes under names, and is not trusted."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.text.os_errors import reason
from cryo_daemon.vault.core.task import UNATTENDED, Task
from cryo_daemon.vault.sync.records import MACHINE_ID
from cryo_protocol.errors import StoreFailure


class Remote(Protocol):
    """A path is `NAME` or `MACHINE/NAME`. Every method raises `StoreFailure` if the remote cannot be used."""

    def sizes(self) -> dict[str, int]:
        """Every object, by path."""

    def get(self, path: str, limit: int) -> bytes | None:
        """None if there is no such object. Of one that is larger than `limit`, only a little more is read."""

    def put(self, path: str, content: bytes) -> None:
        """Readers see the whole object or none of it."""

    def delete(self, path: str) -> None:
        """It need not exist."""


def is_url(location: str) -> bool:
    return "://" in location


def open_remote(location: str, options: Mapping[str, str], task: Task = UNATTENDED) -> Remote:
    if not is_url(location):
        return Folder(Path(location))
    from cryo_daemon.vault.sync.object_store import ObjectStore

    return ObjectStore(location, options, task)


class Folder:
    """It never makes the folder itself, because a missing one is probably a drive that is not mounted."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def sizes(self) -> dict[str, int]:
        found = {}
        with self._errors("read"):
            for entry in list(self._root.iterdir()):
                # Another machine may be deleting files. Other folders, such as `lost+found`, are not ours.
                with contextlib.suppress(FileNotFoundError):
                    for path in list(entry.iterdir()) if MACHINE_ID.fullmatch(entry.name) else [entry]:
                        with contextlib.suppress(FileNotFoundError):
                            found[path.relative_to(self._root).as_posix()] = path.stat().st_size
        return found

    def get(self, path: str, limit: int) -> bytes | None:
        with self._errors("read"):
            if (self._root / path).is_file():
                with contextlib.suppress(FileNotFoundError), (self._root / path).open("rb") as file:
                    return file.read(min(limit, os.fstat(file.fileno()).st_size) + 1)
        return None

    def put(self, path: str, content: bytes) -> None:
        target = self._root / path
        with self._errors("write to"):
            if target.parent != self._root and not target.parent.exists():
                target.parent.mkdir()
                Disk(self._root).sync_folder()
            files.replace(Disk(target.parent), target.name, [content])

    def delete(self, path: str) -> None:
        with self._errors("delete from"):
            (self._root / path).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreFailure(f"Cannot {action} the remote {self._root}: {reason(error)}") from error
