"""Which files belong to a watch. An event and a sweep must agree on that."""

import fnmatch
import os
import re
from pathlib import Path

from cryo_daemon.ingest import folders
from cryo_daemon.ingest.findings import Failed
from cryo_daemon.ingest.folders import File
from cryo_daemon.ingest.formats.claude_code import SUBAGENT_DETAILS
from cryo_daemon.ingest.values import valid_text
from cryo_daemon.vault.watch.watches import Watch


class FileFilter:
    """All paths are absolute, with links resolved, as they are in the file cache."""

    def __init__(self, root: str, watch: Watch) -> None:
        self.root = root
        # The store and the other watched folders are excluded, so each file has one set of options.
        self.others: frozenset[str] = frozenset()
        self._exclude, self._include = _pattern(watch.exclude), _pattern(watch.include)

    def relative(self, path: str) -> str:
        """Empty for a path that is not inside."""
        inside = os.path.join(self.root, "")
        return path[len(inside) :] if path.startswith(inside) else ""

    def admits(self, path: str) -> bool:
        """Whether the path may belong to the watch. This does not touch the disk."""
        parts = self.relative(path).split(os.sep)
        return (
            parts != [""]
            and all(map(folders.is_entered, parts[:-1]))
            and not any(self._excludes(os.sep.join(parts[: depth + 1])) for depth in range(len(parts)))
        )

    def files(self, relative: str = "") -> tuple[list[File], list[Failed]]:
        """The watch's files below `relative`, and the folders and links there that are not read."""
        above = relative and relative + os.sep
        found, failures, links = folders.files_under(
            Path(self.root, relative), relative or ".", lambda inner: self._excludes(above + inner)
        )
        for link in links:
            path = os.path.join(self.root, link.where)
            is_watched = os.path.realpath(path) in self.others
            if not is_watched and (os.path.isdir(path) or self._includes(path)):
                failures.append(Failed(link.where, link.cause, conversation=False))
        return [file for file in found if self._includes(file.path)], failures

    def files_at(self, path: str) -> list[File]:
        """The files that an event for this path may concern."""
        if path.removesuffix(folders.DATABASE_LOG).endswith(folders.DATABASE):
            path = path.removesuffix(folders.DATABASE_LOG)
        elif os.path.basename(path).startswith("agent-") and path.endswith(SUBAGENT_DETAILS):
            path = path.removesuffix(SUBAGENT_DETAILS) + ".jsonl"
        is_folder = os.path.isdir(path)
        is_wanted = folders.is_wanted(path) and (is_folder or self._includes(path))
        if not (is_wanted and self.admits(path) and os.path.realpath(path) == path):
            return []
        if is_folder:
            return self.files(self.relative(path))[0]
        stamp = folders.stamp_of(path)
        return [File(path, valid_text(self.relative(path)), stamp)] if stamp else []

    def _excludes(self, relative: str) -> bool:
        if self.others and os.path.join(self.root, relative) in self.others:
            return True
        return self._exclude is not None and _matches(self._exclude, relative)

    def _includes(self, path: str) -> bool:
        return self._include is None or _matches(self._include, self.relative(path))


def _pattern(patterns: tuple[str, ...]) -> re.Pattern[str] | None:
    plain = [pattern.replace(os.sep, "/").removeprefix("./").strip("/") for pattern in patterns]
    return re.compile("|".join(map(fnmatch.translate, plain)), re.IGNORECASE) if plain else None


def _matches(pattern: re.Pattern[str], relative: str) -> bool:
    relative = relative.replace(os.sep, "/")
    return bool(pattern.match(relative) or pattern.match(relative.rpartition("/")[2]))
