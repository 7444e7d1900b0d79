"""Zips, and zips in zips. Members are read in place; only a zip that cannot seek is spooled."""

import calendar
import fnmatch
import glob
import posixpath
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import IO

from cryo_daemon.ingest import limits, registry
from cryo_daemon.ingest.export_files import ExportFiles, joined
from cryo_daemon.ingest.findings import Failed, Finding, Skipped, Unrecognised
from cryo_daemon.ingest.source import Source, stream_of
from cryo_daemon.ingest.unpacking import NEIGHBOUR_SIZE, decompressed, is_candidate, read_source, sought
from cryo_protocol.errors import BadInput

# An unrelated zip must be cheap to pass over, so only this many members are tried, the likeliest first.
_TRIED = 40
_LIKELIEST = re.compile(r"(?i)conversations|gemini[^/]*/[^/]*$|_chat\.txt")
_LIKELY = re.compile(r"(?i)conversation|chat|claude|gemini|ai studio|\.jsonl|result\.json|\d-\d\d-\d\d\.json")
# An inner zip has to be unpacked before its directory can be seen. A larger one needs a likely name.
_SMALL_ZIP = 8 * limits.MB
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


def read_zip(source: Source, expansion: limits.Expansion | None, depth: int) -> Iterator[Finding]:
    if depth > limits.ZIP_DEPTH:
        raise BadInput(f"zips are nested over {limits.ZIP_DEPTH} deep")
    with ExitStack() as stack:
        file: IO[bytes] = source.raw
        if source.file is None:
            file = stack.enter_context(tempfile.TemporaryFile())
            file.writelines(source.chunks())
        expansion = expansion or limits.Expansion(file.seek(0, 2))
        try:
            archive = stack.enter_context(zipfile.ZipFile(file))
        except _DAMAGE:
            raise BadInput("the zip is damaged or incomplete") from None
        yield from _Zip(archive, source, expansion, depth).findings()


class _FilesInZip(ExportFiles):
    def __init__(
        self, root: str, members: list[zipfile.ZipInfo], chunks: Callable[[zipfile.ZipInfo], Iterator[bytes]]
    ) -> None:
        super().__init__()
        self._members = {joined(root, each.filename.lstrip("/")): each for each in members}
        self._chunks = chunks
        self.sizes = {path: member.file_size for path, member in self._members.items()}

    def matching(self, folder: str, pattern: str) -> Iterator[tuple[str, int]]:
        pattern = joined(glob.escape(folder), pattern)
        for path in fnmatch.filter(self._members, pattern):
            if path.count("/") == pattern.count("/"):
                yield path, self.sizes[path]

    def read(self, path: str) -> bytes:
        if cause := _unreadable(self._members[path]):
            raise BadInput(cause)
        return b"".join(self._chunks(self._members[path]))


class _Zip:
    def __init__(
        self, archive: zipfile.ZipFile, source: Source, expansion: limits.Expansion, depth: int
    ) -> None:
        self._archive = archive
        self._source = source
        self._expansion = expansion
        self._depth = depth
        self._small_file = lru_cache(8)(self._read_small_file)
        self._reads_ahead: set[Future[bytes]] = set()
        self._base_names = {name.rpartition("/")[2] for name in archive.NameToInfo}
        self._files = list(filter(_is_content, archive.infolist()))
        self._export = _FilesInZip(source.path.as_posix(), self._files, self._chunks)

    def findings(self) -> Iterator[Finding]:
        members = sorted(filter(_worth_opening, self._files), key=_likeliest_first)
        recognised = False
        unrelated = 0
        # These are held back, because the zip fails as a whole if nothing in it is recognised.
        failures: list[Failed] = []
        for member in members:
            if not recognised and unrelated + len(failures) >= _TRIED and not self._source.options.importer:
                break
            name = f"{self._source.name}:{member.filename}"
            try:
                for finding in self._member(member, name):
                    recognised = True
                    yield finding
            except BadInput as fault:
                if isinstance(fault, Unrecognised):
                    unrelated += 1
                else:
                    failures.append(Failed(name, str(fault), conversation=False))
        if not recognised:
            if failures:
                first = f"{failures[0].where[len(self._source.name) + 1 :]}: {failures[0].cause}"
                raise BadInput(first + (f" (and {len(failures) - 1} more)" if failures[1:] else ""))
            raise Unrecognised(f"nothing in this zip is in {sought(self._source.options)}")
        yield from failures
        if unrelated:
            yield Skipped(self._source.name, f"files that hold no conversations: {unrelated}")
        yield from self._export.report(self._source.name, is_candidate)

    def _member(self, member: zipfile.ZipInfo, name: str) -> Iterator[Finding]:
        if cause := _unreadable(member):
            is_likely = _is_named_like_export(member) or _LIKELY.search(member.filename)
            raise (BadInput if is_likely else Unrecognised)(cause)
        if _is_unlikely_zip(member) and not self._source.options.importer:
            raise Unrecognised("it is a large zip whose name does not suggest conversations")
        return read_source(
            self._open(member, name),
            member.file_size,
            among_others=True,
            expansion=self._expansion,
            depth=self._depth,
        )

    def _open(self, member: zipfile.ZipInfo, name: str) -> Source:
        source = Source(
            stream_of(self._chunks(member)),
            name,
            self._source.options,
            path=self._source.path / member.filename.lstrip("/"),
            modified=_modified(member),
            neighbour=partial(self._neighbour, posixpath.dirname(member.filename)),
        )
        source.related = partial(self._related, posixpath.dirname(member.filename))
        source.export = self._export
        return source

    def _related(self, folder: str, pattern: str) -> Iterator[Source]:
        pattern = posixpath.normpath(posixpath.join(glob.escape(folder), pattern))
        for name in fnmatch.filter(self._archive.namelist(), pattern):
            if not _unreadable(member := self._archive.getinfo(name)):
                source = self._open(member, f"{self._source.name}:{name}")
                yield decompressed(source, member.file_size, self._expansion)

    def _chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        # Early releases of Python 3.12 and 3.13 lose their place in a member that is opened while another
        # thread reads the zip (CPython's issue 127847).
        wait(self._reads_ahead)
        try:
            with self._archive.open(member) as stream:
                yield stream.read(limits.HEAD)
                # A member counts only once it is read past its head. zipfile enforces the declared size.
                self._expansion.spend(member.file_size)
                chunks = iter(partial(stream.read, limits.MB), b"")
                yield from self._read_ahead(chunks) if member.file_size > 2 * limits.MB else chunks
        except _DAMAGE:
            raise BadInput("it is damaged in the zip") from None

    def _neighbour(self, folder: str, relative: str) -> bytes | None:
        if relative.rpartition("/")[2] not in self._base_names:  # Each conversation may ask for some.
            return None
        return self._small_file(posixpath.normpath(posixpath.join(folder, relative)))

    def _read_small_file(self, name: str) -> bytes | None:
        member = self._archive.NameToInfo.get(name)
        if member is None or member.file_size > NEIGHBOUR_SIZE or _unreadable(member):
            return None
        return b"".join(self._chunks(member))

    def _read_ahead(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Unpacking releases the interpreter's lock, so another core does it while a chunk is parsed."""
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(next, chunks, b"")
            while chunk := coming.result():
                coming = pool.submit(next, chunks, b"")
                self._reads_ahead = {coming, *(read for read in self._reads_ahead if not read.done())}
                yield chunk


def _is_content(member: zipfile.ZipInfo) -> bool:
    return not re.search(r"(^|/)(__MACOSX/|node_modules/|\.DS_Store$|$)", member.filename)


def _worth_opening(member: zipfile.ZipInfo) -> bool:
    folder, file_name = posixpath.split(member.filename)
    return is_candidate(file_name, posixpath.basename(folder))


def _is_unlikely_zip(member: zipfile.ZipInfo) -> bool:
    name = member.filename
    return name.lower().endswith(".zip") and member.file_size > _SMALL_ZIP and not _LIKELY.search(name)


def _is_named_like_export(member: zipfile.ZipInfo) -> bool:
    return bool(registry.suggested_by(PurePosixPath(member.filename)))


def _likeliest_first(member: zipfile.ZipInfo) -> tuple[bool, bool, bool, str]:
    name = member.filename
    return not _is_named_like_export(member), not _LIKELIEST.search(name), not _LIKELY.search(name), name


def _unreadable(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & 1:
        return "it is encrypted: unpack the zip first"
    # zipfile unpacks the other methods without a bound on memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "it is packed by a method other than deflate: unpack the zip first"
    return None


def _modified(member: zipfile.ZipInfo) -> int | None:
    try:
        return calendar.timegm(member.date_time)
    except ValueError:
        return None
