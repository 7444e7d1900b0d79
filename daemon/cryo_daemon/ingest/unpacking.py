"""Reads one source: decompresses it, chooses its importer, and checks and labels the sessions."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath

from cryo_daemon.ingest import limits, registry
from cryo_daemon.ingest.echoes import mark_echoes, mark_echoes_by_result
from cryo_daemon.ingest.findings import (
    Attached,
    Failed,
    Finding,
    Found,
    Opened,
    Options,
    Skipped,
    Unrecognised,
)
from cryo_daemon.ingest.head import KNOWN_FORMATS
from cryo_daemon.ingest.importer import MISSHAPEN, Documents, Importer, cause_of
from cryo_daemon.ingest.native import is_bare_header
from cryo_daemon.ingest.source import Source, stream_of
from cryo_daemon.ingest.transcript import Transcript
from cryo_daemon.store.originals.records import SourceFile
from cryo_daemon.text.os_errors import reason
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Session

ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
NEIGHBOUR_SIZE = 64 * limits.MB
UNREADABLE = "it cannot be read"

# What a user once uploaded to ChatGPT is an attachment, whatever it holds.
_UPLOAD = re.compile(r"file[-_][A-Za-z0-9]{20}")


def is_candidate(file_name: str, folder_name: str) -> bool:
    """Whether a file in a folder or zip is worth opening."""
    return (
        (file_name.lower().endswith(registry.suffixes()) or folder_name in registry.folders())
        and not file_name.startswith("._")
        and not _UPLOAD.match(file_name)
        and not registry.side_files().fullmatch(f"{folder_name}/{file_name}")
    )


def sought(options: Options) -> str:
    """What a folder or zip was searched for."""
    return f"the {options.importer} format" if options.importer else f"a known format {KNOWN_FORMATS}"


def trouble(error: OSError) -> str:
    return f"{UNREADABLE}: {reason(error)}"


def read_source(
    source: Source,
    size: int | None,
    *,
    among_others: bool = False,
    expansion: limits.Expansion | None = None,
    depth: int = 0,
) -> Iterator[Finding]:
    """Raises BadInput, with the cause alone, if it fails before anything was found.

    `among_others`: the file was found in a folder or zip, so it is read only if it is recognised.
    """
    if source.head.data.startswith(ZIP_MAGIC):
        from cryo_daemon.ingest.zips import read_zip

        return read_zip(source, expansion, depth + 1)
    source = decompressed(source, size, expansion)
    return findings_of(_importer_for(source, among_others), source)


def decompressed(source: Source, size: int | None, expansion: limits.Expansion | None = None) -> Source:
    if not source.head.data.startswith(ZSTD_MAGIC):
        return source
    inner = Source(
        stream_of(_unpacked(source, expansion or limits.Expansion(size or 0), size is None)),
        source.name,
        source.options,
        path=source.path.parent / source.path.stem,
        modified=source.modified,
        neighbour=source.neighbour,
    )
    inner.related, inner.export = source.related, source.export
    return inner


def _unpacked(source: Source, expansion: limits.Expansion, unsized: bool) -> Iterator[bytes]:
    import zstandard

    decoder = None
    # A block of 4 bytes can unpack to 128 KB, so small steps bound the memory.
    step = 1024
    try:
        for chunk in source.chunks():
            if unsized:
                expansion.allow(len(chunk))
            for start in range(0, len(chunk), step):
                packed = chunk[start : start + step]
                while packed:
                    decoder = decoder or zstandard.ZstdDecompressor().decompressobj()
                    data = decoder.decompress(packed)
                    expansion.spend(len(data))
                    yield data
                    packed, decoder = (decoder.unused_data, None) if decoder.eof else (b"", decoder)
    except zstandard.ZstdError:
        raise BadInput("its zstd compression is damaged") from None
    if decoder:
        raise BadInput("its zstd compression is cut short")


def _importer_for(source: Source, among_others: bool) -> Importer:
    named = registry.importer_named(source.options.importer) if source.options.importer else None
    while not (importer := _recognised(source, named)) and source.head.can_grow:
        source.grow_head()
    head = source.head
    if named and not among_others:
        return named
    if among_others and head.is_empty_array and not registry.suggested_by(source.path):
        raise Unrecognised("it is empty")
    if importer:
        return importer
    if among_others and _should_be_readable(source, named):
        if isinstance(named, Documents) and head.objects:
            return named
        raise BadInput(head.why_unknown())
    if named:
        raise Unrecognised(f"it is not in the {named.name} format")
    # What is piped in is meant for us, even if its "messages" lie beyond the head or it has none.
    is_piped_object = not source.path.name and head.opener == "{"
    if is_piped_object and (head.partial or any(map(is_bare_header, head.objects))):
        return registry.importer_named("native")
    raise Unrecognised(head.why_unknown())


def _recognised(source: Source, named: Importer | None) -> Importer | None:
    if named:
        return named if named.accepts(source) else None
    return registry.recognise(source.head)


def _should_be_readable(source: Source, named: Importer | None) -> bool:
    """Whether the name of a file that was not recognised says that it holds wanted conversations."""
    head = source.head
    suggested = [each for each in registry.suggested_by(source.path) if named in (None, each)]
    if not suggested or (named and registry.recognise(head)):
        return False
    if suggested[0].kind == "agent":
        # A transcript that has only just begun is empty, or holds nothing but bookkeeping rows.
        is_mid_line = not head.partial and not head.text.endswith("\n")
        return bool(head.opener) and (not head.objects or (head.has_message_text and not is_mid_line))
    return suggested[0].kind != "people" or source.options.people


def findings_of(importer: Importer, source: Source, *, again: bool = False) -> Iterator[Finding]:
    """`again` says that the source was made from an original."""
    options = source.options
    if importer.kind == "people" and not options.people:
        raise Unrecognised("it is a chat between people, and those were not asked for")
    opened = is_accounted_for = False
    passed_over = 0
    last: Found | Failed | None = None
    try:
        for finding in importer.reread(source) if again else importer.read(source):
            if not opened and not isinstance(finding, Opened):
                yield Opened(source.name, importer.name)
            opened = True
            is_accounted_for |= isinstance(finding, Failed | Skipped) or (
                isinstance(finding, Found) and bool(finding.session.messages)
            )
            if isinstance(finding, Found):
                if not isinstance(importer, Transcript):
                    finding.originals, source.side_files = finding.originals + source.side_files, []
                last = _finished(finding, importer, source) if _wanted(finding.session, options) else None
                passed_over += last is None
                yield from [last] if last else []
                yield from _attached(importer, source, last)
            elif isinstance(last, Found) or not isinstance(finding, Attached):
                yield finding
    except (BadInput, *MISSHAPEN) as fault:
        if not opened:
            raise fault if isinstance(fault, BadInput) else BadInput(cause_of(fault)) from None
        yield Failed(source.name, cause_of(fault), conversation=False)
        is_accounted_for = True
    if not opened:
        yield Opened(source.name, importer.name)
    # A resumed read starts after the head, and may rightly find nothing new.
    if not is_accounted_for and source.resume is None and source.head.has_message_text:
        cause = f"it resembles the {importer.name} format, but none of its messages could be read"
        yield Failed(source.name, cause, conversation=False)
    if passed_over:
        yield Skipped(source.name, f"conversations that were not asked for: {passed_over}")


def _attached(importer: Importer, source: Source, last: Found | Failed | None) -> Iterator[Attached | Failed]:
    references, source.references = source.references, []
    if source.export and isinstance(last, Found) and (patterns := importer.attachment_patterns(source)):
        listing = source.export.listing(source.folder, patterns, importer.attachment_key)
        if references:
            yield from source.export.attached(
                last.session, references, listing, source.options.max_attachment
            )


def _wanted(session: Session, options: Options) -> bool:
    if session.people and not options.people:
        return False
    if options.project is None:
        return True
    # Windows paths know both separators, and compare without regard to case.
    project, wanted = PureWindowsPath(session.project or ""), PureWindowsPath(options.project)
    return bool(session.project) and wanted in (project, PureWindowsPath(project.name))


def _finished(found: Found, importer: Importer, source: Source) -> Found | Failed:
    session = found.session
    try:
        for message in session.messages:
            limits.checked_size(message)
    except BadInput as fault:
        return Failed(f"{source.name} (id {session.id[:80]})" if session.id else source.name, str(fault))
    if importer.kind == "agent":
        mark_echoes(session.messages, [])
        if not isinstance(importer, Transcript):
            mark_echoes_by_result(session.messages)
    if importer.name != "native":
        session.id = session.id or source.original_of
        session.importer, session.importer_version = importer.name, importer.version
        session.people = importer.kind == "people"
        session.source = session.source or importer.source
    session.source = source.options.source or session.source
    for original in found.originals:
        path, options = original.relative or source.posix_path, source.options
        original.file = SourceFile(
            original.form,
            importer.name,
            importer.version,
            path,
            source.modified,
            options.timezone,
            options.date_order,
        )
    return found
