"""Running today's importers over the originals, as if the source files had been added again.

So a reread corrects roles, visibility, titles and threads, adds what an older importer passed over, and
removes no text: see `write/rereading.py`. The originals themselves stay as they are.
"""

import fnmatch
import posixpath
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import cast

from msgspec import structs

from cryo_daemon.ingest import findings, registry
from cryo_daemon.ingest.findings import DateOrder, Finding, Options
from cryo_daemon.ingest.source import Source, stream_of
from cryo_daemon.ingest.unpacking import findings_of
from cryo_daemon.store import sidecars
from cryo_daemon.store.originals.records import Form
from cryo_daemon.store.records import conversation_key, id_of
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.core.workers import in_worker
from cryo_daemon.vault.originals.stored_files import StoredFile, files_of
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write.admission import AdmissionPolicy, Sender
from cryo_daemon.vault.write.import_coordinator import run_import
from cryo_daemon.vault.write.import_worker import ImportJob, ImportReport
from cryo_protocol.errors import BadInput, Damaged

# The version of each importer when the daemon last looked for conversations that an older one had read.
_VERSIONS_NOTE = "reread.note"


def reread_sessions(
    vault: Vault, ids: Sequence[str], task: Task, *, dry_run: bool = False, background: bool = False
) -> ImportReport:
    """Conversations without an original are passed over, and counted among the report's `skipped`."""
    policy = AdmissionPolicy(vault.settings, Sender.AUTOMATIC)
    read = partial(_findings, vault.folder, ids)
    job = ImportJob(
        None, "the originals", Options(), policy, dry_run, read_findings=read, background=background
    )
    is_small = not background and vault.reader(task).text_bytes(ids) < INLINE_BYTES
    return run_import(vault, job, task, is_small=is_small)


def reread_outdated(vault: Vault, task: Task) -> None:
    """For the daemon, after an upgrade. A worker does the looking, so that the daemon loads no importer."""
    noted = sidecars.read(vault.disk, _VERSIONS_NOTE, dict[str, int]) or {}
    versions, ids = in_worker(_outdated, vault.folder, noted, task=task, background=True)
    if ids:
        reread_sessions(vault, ids, task, background=True)
    if versions != noted:
        sidecars.write(vault.disk, _VERSIONS_NOTE, versions)


def _outdated(host: object, folder: Path, noted: dict[str, int]) -> tuple[dict[str, int], list[str]]:
    versions = {importer.name: importer.version for importer in registry.importers()}
    changed = {name: version for name, version in versions.items() if 1 < version != noted.get(name)}
    if not changed:
        return versions, []
    reader = Vault.open_read_only(folder).reader()

    def is_outdated(id: str) -> bool:
        stored = reader.conversation(id)
        version = changed.get(stored.labels.importer or "")
        return version is not None and version > max(stored.head.importer_version, stored.head.corrected_by)

    return versions, list(filter(is_outdated, listing.select_ids(reader)))


def _findings(folder: Path, ids: Sequence[str]) -> Iterator[Finding]:
    reader = Vault.open_read_only(folder).reader()
    keys = reader.snapshot.originals.in_stored_order(map(conversation_key, ids))
    for damage in reader.snapshot.damage_to_originals():
        yield findings.Failed("the originals", damage, conversation=False)
    seen: set[tuple[str, int]] = set()
    for done, key in enumerate(keys):
        yield findings.Progress(done, len(keys))
        try:
            files = files_of(reader, key)
            for file in files:
                if file.source.form is not Form.SIDE_FILE and file.identity not in seen:
                    seen.add(file.identity)
                    # A side file belongs to whichever of the file's conversations it was read for.
                    others = [one for own in file.keys if own != key for one in files_of(reader, own)]
                    yield from _read(reader, file, files + others)
        except (BadInput, Damaged) as fault:
            yield findings.Failed(f"the original of {id_of(key)}", str(fault))
    if without := len(ids) - len(keys):
        yield findings.Skipped("the archive", f"conversations without an original: {without}")


def _read(reader: Reader, file: StoredFile, siblings: list[StoredFile]) -> Iterator[Finding]:
    source = _source(reader, file, siblings)
    if file.missing_rows:  # An importer would take the rows on either side of the gap for neighbours.
        yield findings.Skipped(source.name, "it lacks rows that were deleted or lost")
        return
    for finding in findings_of(registry.importer_named(file.source.importer), source, again=True):
        if isinstance(finding, findings.Found):
            if finding.session.id == source.original_of and not finding.session.project:
                # It may have come from where the file once lay, and this be a copy from elsewhere.
                finding.session.project = reader.header(source.original_of).project
            yield structs.replace(finding, originals=[])
        elif isinstance(finding, findings.Opened | findings.Failed):
            yield finding


def _source(reader: Reader, file: StoredFile, siblings: list[StoredFile]) -> Source:
    described, session = file.source, reader.header(id_of(file.key))
    side_files = {one.source.path: one for one in siblings if one.source.form is Form.SIDE_FILE}

    def neighbour(relative: str) -> bytes | None:
        return b"".join(side_files[relative].content(deleted=True)) if relative in side_files else None

    def related(pattern: str) -> Iterator[Source]:
        """The files of this conversation, and of the one that it was forked from, by their names alone."""
        origin = files_of(reader, conversation_key(session.forked_from)) if session.forked_from else []
        for family in (origin, siblings):
            for one in family:
                if fnmatch.fnmatchcase(posixpath.basename(one.source.path), posixpath.basename(pattern)):
                    yield _source(reader, one, family)

    options = Options(
        source=session.source,
        timezone=described.timezone,
        date_order=cast(DateOrder | None, described.date_order),
    )
    name, path = f"the original of {session.id}", PurePosixPath(described.path)
    source = Source(
        stream_of(file.content(deleted=True)),
        name,
        options,
        path=path,
        modified=described.modified,
        neighbour=neighbour,
    )
    source.related, source.original_of = related, session.id
    return source
