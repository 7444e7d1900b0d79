"""Finding the files of a folder that may hold conversations, without opening any."""

import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from cryo_daemon.ingest.findings import Failed
from cryo_daemon.ingest.unpacking import is_candidate, trouble
from cryo_daemon.ingest.values import valid_text

_NEVER_ENTERED = {".git", ".hg", ".svn", ".venv", ".Trash", ".trash", "node_modules", "__MACOSX"}
# SQLite keeps a database's latest changes in a file beside it.
DATABASE, DATABASE_LOG = ".db", "-wal"


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """Differs whenever a file's content, or the permission to read it, may."""

    size: int
    modified: float
    rest: bytes


class File(Struct, gc=False):
    path: str
    # For messages.
    name: str
    stamp: Stamp


def stamp_of(path: str) -> Stamp | None:
    """None unless it is a regular file."""
    try:
        facts = os.stat(path)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(facts.st_mode):
        return None
    modified, rest = facts.st_mtime, [facts.st_ino, facts.st_mtime_ns, facts.st_ctime_ns]
    if path.endswith(DATABASE) and (log := stamp_of(path + DATABASE_LOG)):
        modified, rest = max(modified, log.modified), [*rest, log.size, int(log.modified * 1e6)]
    return Stamp(facts.st_size, modified, hashlib.blake2b(repr(rest).encode(), digest_size=8).digest())


def is_entered(folder_name: str) -> bool:
    # Safari downloads into a folder with this suffix.
    return folder_name not in _NEVER_ENTERED and not folder_name.endswith(".download")


def files_under(
    folder: Path, name: str, is_excluded: Callable[[str], bool] = lambda relative: False
) -> tuple[list[File], list[Failed]]:
    """The files in order, and the folders that cannot be read. Links are passed over."""
    found: list[File] = []
    failures: list[Failed] = []
    waiting = [(os.fspath(folder), "")]
    prefix = "" if name == "." else os.path.join(name, "")
    while waiting:
        path, above = waiting.pop()
        try:
            with os.scandir(path) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
            files = [e for e in entries if is_candidate(e.name) and e.is_file(follow_symlinks=False)]
            folders = [e for e in entries if e.is_dir(follow_symlinks=False) and is_entered(e.name)]
        except OSError as error:
            shown = valid_text(prefix + above[:-1] if above else name)
            failures.append(Failed(shown, trouble(error), conversation=False))
            continue
        for each in files:
            if not is_excluded(above + each.name) and (stamp := stamp_of(each.path)):
                found.append(File(each.path, valid_text(prefix + above + each.name), stamp))
        waiting += [
            (each.path, above + each.name + os.sep)
            for each in reversed(folders)
            if not is_excluded(above + each.name)
        ]
    return found, failures
