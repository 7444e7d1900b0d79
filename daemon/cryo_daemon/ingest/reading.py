"""From a path or a stream to findings. Nothing here stores anything or changes a file."""

import glob
import os
import stat
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

from msgspec import Struct

from cryo_daemon.ingest import limits, registry
from cryo_daemon.ingest.export_files import ExportFiles, FilesOnDisk
from cryo_daemon.ingest.findings import (
    Entered,
    Failed,
    Finding,
    Opened,
    Options,
    Progress,
    Skipped,
    Unrecognised,
)
from cryo_daemon.ingest.folders import files_under
from cryo_daemon.ingest.source import Source, stream_of
from cryo_daemon.ingest.times import zone_named
from cryo_daemon.ingest.unpacking import (
    NEIGHBOUR_SIZE,
    decompressed,
    is_candidate,
    read_source,
    sought,
    trouble,
)
from cryo_daemon.ingest.values import valid_text
from cryo_protocol.errors import BadInput

_PROGRESS_STEP = limits.MB // 2


class Listed(Struct):
    """A file that was found in a folder."""

    path: Path
    name: str
    # How many bytes there are to read, and after which checkpoint.
    size: int = 0
    resume: bytes | None = None


def read_path(path: Path, name: str, options: Options, resume: bytes | None = None) -> Iterator[Finding]:
    """Reads a file, zip or folder. With a Checkpoint's `resume`, only what is new since.

    Raises Unrecognised if nothing in it is in a known format, and BadInput if it cannot be read at all.
    """
    findings = _folder(path, name, options) if os.path.isdir(path) else _alone(path, name, options, resume)
    return _whole_input(findings, name, options)


def read_stream(stream: IO[bytes], name: str, options: Options) -> Iterator[Finding]:
    """Like `read_path`, for a stream that need not be seekable."""
    return _whole_input(_stream(stream, name, options), name, options)


def read_files(files: Sequence[Listed], options: Options) -> Iterator[Finding]:
    """Yields `Entered` before each file. A file is read only if it is recognised, and fails alone."""
    total, done, export = sum(file.size for file in files), 0, FilesOnDisk()
    for file in files:
        yield Entered(file.name)
        try:
            for finding in _file(
                file.path, file.name, options, file.resume, export=export, among_others=True
            ):
                if isinstance(finding, Progress):
                    finding = Progress(done + max(0, file.size - (finding.total or 0) + finding.done), total)
                yield finding
        except Unrecognised:
            pass
        except BadInput as fault:
            yield Failed(file.name, str(fault), conversation=False)
        done += file.size
    if export.sizes:
        yield from export.report(os.path.commonpath([file.name for file in files]) or ".", is_candidate)


def check(options: Options) -> None:
    """Raises BadInput if they name a zone or an importer that does not exist."""
    zone_named(options.timezone)
    if options.importer:
        registry.importer_named(options.importer)


def passed_over(
    name: str, unrelated: int, total: int, links: list[Skipped], options: Options
) -> list[Skipped]:
    """Reports a folder's links and unrelated files. Raises Unrecognised if that is all it has."""
    if unrelated == total:
        more = f" (and {len(links) - 1} more)" if links[1:] else ""
        hint = f". {links[0].where}{more}: {links[0].cause}" if links else ""
        raise Unrecognised(f"no file in this folder is in {sought(options)}{hint}")
    return links + (
        [Skipped(valid_text(name), f"files in no known format: {unrelated}")] if unrelated else []
    )


def refusal(name: str, fault: BadInput) -> BadInput:
    kind = Unrecognised if isinstance(fault, Unrecognised) else BadInput
    return kind(f"Failed to parse input: {valid_text(name)}: {fault}")


def _whole_input(findings: Iterator[Finding], name: str, options: Options) -> Iterator[Finding]:
    check(options)
    try:
        yield from findings
    except BadInput as fault:
        raise refusal(name, fault) from None


def _folder(folder: Path, name: str, options: Options) -> Iterator[Finding]:
    found, failures, links = files_under(folder, name)
    yield from failures
    related, entered = set[str](), ""
    for finding in read_files([Listed(Path(f.path), f.name, f.stamp.size) for f in found], options):
        if isinstance(finding, Entered):
            entered = finding.name
        else:
            related.update([entered] if isinstance(finding, Opened | Failed) else ())
            yield finding
    yield from passed_over(name, len(found) - len(related), len(found) + len(failures), links, options)


def _alone(path: Path, name: str, options: Options, resume: bytes | None) -> Iterator[Finding]:
    export = FilesOnDisk()
    yield from _file(path, name, options, resume, export=export)
    yield from export.report(name, is_candidate)


def _file(
    path: Path,
    name: str,
    options: Options,
    resume: bytes | None,
    *,
    export: ExportFiles,
    among_others: bool = False,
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
            source.file, source.head.file, source.resume = path, path, resume
            source.related, source.export = partial(_related, whole.parent, options), export
            reported = 0
            for finding in read_source(source, facts.st_size, among_others=among_others):
                yield finding
                if (done := file.tell()) >= reported + _PROGRESS_STEP:
                    reported = done
                    yield Progress(min(done, facts.st_size), facts.st_size)
    except OSError as error:
        raise BadInput(trouble(error)) from None


def _related(folder: Path, options: Options, pattern: str) -> Iterator[Source]:
    for path in sorted(
        map(Path, glob.glob(os.path.normpath(os.path.join(glob.escape(str(folder)), pattern))))
    ):
        if stat.S_ISREG((facts := path.lstat()).st_mode):
            with path.open("rb") as file:
                source = Source(file, str(path), options, path=path)
                source.related = partial(_related, path.parent, options)
                yield decompressed(source, facts.st_size)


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
