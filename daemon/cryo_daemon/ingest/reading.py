"""From a path or a stream to findings. Nothing here stores anything or changes a file."""

import os
import stat
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

from cryo_daemon.ingest import limits, registry
from cryo_daemon.ingest.findings import Failed, Finding, Options, Progress, Skipped, Unrecognised
from cryo_daemon.ingest.source import Source, stream_of
from cryo_daemon.ingest.times import zone_named
from cryo_daemon.ingest.unpacking import NEIGHBOUR_SIZE, is_candidate, read_source, trouble
from cryo_daemon.ingest.values import valid_text
from cryo_protocol.errors import BadInput

_NEVER_ENTERED = {".git", ".hg", ".svn", ".venv", ".Trash", ".trash", "node_modules", "__MACOSX"}
_PROGRESS_STEP = limits.MB // 2


def read_path(path: Path, name: str, options: Options, resume: bytes | None = None) -> Iterator[Finding]:
    """Reads a file, zip or folder. With a Checkpoint's `resume`, only what is new since.

    Raises Unrecognised if nothing in it is in a known format, and BadInput if it cannot be read at all.
    """
    findings = _folder(path, name, options) if os.path.isdir(path) else _file(path, name, options, resume)
    return _whole_input(findings, name, options)


def read_stream(stream: IO[bytes], name: str, options: Options) -> Iterator[Finding]:
    """Like `read_path`, for a stream that need not be seekable."""
    return _whole_input(_stream(stream, name, options), name, options)


def files_under(folder: Path) -> Iterator[Path]:
    """The files that `read_path` looks at, in its order. Links and unreadable folders are passed over."""
    return (entry for entry in _walk(folder) if isinstance(entry, Path))


def _walk(folder: Path) -> Iterator[Path | OSError]:
    waiting = [os.fspath(folder)]
    while waiting:
        try:
            with os.scandir(waiting.pop()) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
            files = [each for each in entries if each.is_file(follow_symlinks=False)]
            folders = [each for each in entries if each.is_dir(follow_symlinks=False)]
        except OSError as error:
            yield error
            continue
        yield from (Path(each.path) for each in files if is_candidate(each.name))
        waiting += [each.path for each in reversed(folders) if each.name not in _NEVER_ENTERED]


def _whole_input(findings: Iterator[Finding], name: str, options: Options) -> Iterator[Finding]:
    zone_named(options.timezone)
    if options.importer:
        registry.importer_named(options.importer)
    try:
        yield from findings
    except BadInput as fault:
        kind = Unrecognised if isinstance(fault, Unrecognised) else BadInput
        raise kind(f"Failed to parse input: {valid_text(name)}: {fault}") from None


def _folder(folder: Path, name: str, options: Options) -> Iterator[Finding]:
    entries = list(_walk(folder))
    sizes = [_size(entry) if isinstance(entry, Path) else 0 for entry in entries]
    total, done, unrelated = sum(sizes), 0, 0
    for entry, size in zip(entries, sizes, strict=True):
        path = entry if isinstance(entry, Path) else Path(entry.filename or folder)
        shown = valid_text(str(name / path.relative_to(folder)))
        try:
            if isinstance(entry, OSError):
                raise BadInput(trouble(entry))
            for finding in _file(path, shown, options, None, among_others=True):
                yield Progress(done + finding.done, total) if isinstance(finding, Progress) else finding
        except Unrecognised:
            unrelated += 1
        except BadInput as fault:
            yield Failed(shown, str(fault), conversation=False)
        done += size
    if unrelated == len(entries):
        raise Unrecognised("no file in this folder is in a known format (`cryo importers` lists them)")
    if unrelated:
        yield Skipped(valid_text(name), f"files in no known format: {unrelated}")


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _file(
    path: Path, name: str, options: Options, resume: bytes | None, *, among_others: bool = False
) -> Iterator[Finding]:
    try:
        with path.open("rb") as file:
            facts = os.fstat(file.fileno())
            if not stat.S_ISREG(facts.st_mode):
                yield from _stream(file, name, options)
                return
            whole = Path(os.path.abspath(path))
            beside = partial(_neighbour, whole.parent)
            source = Source(file, name, options, path=whole, modified=int(facts.st_mtime), neighbour=beside)
            source.file, source.resume = path, resume
            reported = 0
            for finding in read_source(source, facts.st_size, among_others=among_others):
                yield finding
                if (done := file.tell()) >= reported + _PROGRESS_STEP:
                    reported = done
                    yield Progress(min(done, facts.st_size), facts.st_size)
    except OSError as error:
        raise BadInput(trouble(error)) from None


def _neighbour(folder: Path, relative: str) -> bytes | None:
    path = Path(os.path.normpath(folder / relative))
    try:
        facts = path.lstat()
        if not stat.S_ISREG(facts.st_mode) or facts.st_size > NEIGHBOUR_SIZE:
            return None
        return (
            _listing(path, facts.st_mtime_ns, facts.st_size) if path.suffix == ".json" else path.read_bytes()
        )
    except (OSError, ValueError):
        return None


@lru_cache(4)
def _listing(path: Path, *_version: int) -> bytes:
    """Thousands of an export's files may consult the same list of users."""
    return path.read_bytes()


def _stream(stream: IO[bytes], name: str, options: Options) -> Iterator[Finding]:
    done = reported = 0

    def counted() -> Iterator[bytes]:
        nonlocal done
        while chunk := stream.read(limits.HEAD):
            done += len(chunk)
            yield chunk

    try:
        for finding in read_source(Source(stream_of(counted()), name, options), None):
            yield finding
            if done >= reported + _PROGRESS_STEP:
                reported = done
                yield Progress(done, None)
    except OSError as error:
        raise BadInput(trouble(error)) from None
