"""Finding the files of a folder that may hold conversations, without opening any."""

import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from cryo_daemon.ingest.findings import Failed, Skipped
from cryo_daemon.ingest.unpacking import is_candidate, trouble
from cryo_daemon.ingest.values import valid_text

_NEVER_ENTERED = {".git", ".hg", ".svn", ".venv", ".Trash", ".trash", "node_modules", "__MACOSX"}
LINK_NOT_FOLLOWED = "it is a link, and links in a folder are not followed: add or watch it by its own name"
# SQLite keeps a database's latest changes in a file beside it.
DATABASE, DATABASE_LOG = (".db", ".vscdb"), "-wal"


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

    @property
    def is_database(self) -> bool:
        return self.path.endswith(DATABASE)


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


def is_wanted(path: str) -> bool:
    """Whether this is a folder to enter or a file to open."""
    folder, name = os.path.split(path)
    return is_entered(name) if os.path.isdir(path) else is_candidate(name, os.path.basename(folder))


def files_under(
    folder: Path, name: str, is_excluded: Callable[[str], bool] = lambda relative: False
) -> tuple[list[File], list[Failed], list[Skipped]]:
    """The files in order, the folders that cannot be read, and the links, which are never followed."""
    found: list[File] = []
    failures: list[Failed] = []
    links: list[Skipped] = []
    waiting = [(os.fspath(folder), "")]
    prefix = "" if name == "." else os.path.join(name, "")
    while waiting:
        path, above = waiting.pop()
        folder_name = os.path.basename(path)
        try:
            with os.scandir(path) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
            candidates = [e for e in entries if is_candidate(e.name, folder_name)]
            files = [e for e in candidates if e.is_file(follow_symlinks=False)]
            folders = [e for e in entries if e.is_dir(follow_symlinks=False) and is_entered(e.name)]
        except OSError as error:
            shown = valid_text(prefix + above[:-1] if above else name)
            failures.append(Failed(shown, trouble(error), conversation=False))
            continue
        for each in files:
            if not is_excluded(above + each.name) and (stamp := stamp_of(each.path)):
                found.append(File(each.path, valid_text(prefix + above + each.name), stamp))
        links += [
            Skipped(valid_text(prefix + above + each.name), LINK_NOT_FOLLOWED)
            for each in entries
            if each.is_symlink() and not is_excluded(above + each.name) and _is_missed(each.path, folder)
        ]
        waiting += [
            (each.path, above + each.name + os.sep)
            for each in reversed(folders)
            if not is_excluded(above + each.name)
        ]
    return found, failures, links


def _is_missed(link: str, folder: Path) -> bool:
    """Whether a link may lead to conversations that the walk does not reach by another way."""
    target = Path(os.path.realpath(link))
    if not is_wanted(link):
        return False
    return not (target.is_relative_to(os.path.realpath(folder)) and is_wanted(str(target)))
