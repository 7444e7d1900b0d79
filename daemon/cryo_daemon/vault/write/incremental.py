"""Incremental imports, which read only the files that the file cache does not show to be up to date.

A file is up to date if its stamp and its importers' fingerprint are unchanged, and the store still has the
conversations that it gave. One that has only grown is read from its checkpoint.

The stamp is taken before the file is read, so a write during the read shows as a change next time. Reading
anything twice does no harm, so imports of the same file need no lock.
"""

import os
import time
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from cryo_daemon.ingest import reading
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.folders import File, Stamp, files_under, stamp_of
from cryo_daemon.ingest.formats.claude_code import SUBAGENT_DETAILS
from cryo_daemon.ingest.legacy.files import legacy_state
from cryo_daemon.ingest.unpacking import UNREADABLE
from cryo_daemon.ingest.values import valid_text
from cryo_daemon.store import files, identity
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import id_of
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import UNATTENDED, Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write.admission import AdmissionPolicy, Outcome, Sender
from cryo_daemon.vault.write.file_cache import FileRecord, file_cache_of, key_of
from cryo_daemon.vault.write.file_coverage import FileCoverage
from cryo_daemon.vault.write.import_coordinator import is_small_file, run_import
from cryo_daemon.vault.write.import_worker import FileReport, ImportJob, ImportReport
from cryo_daemon.vault.write.importer_fingerprint import ImporterFingerprints
from cryo_protocol.archive import Problem, Tally
from cryo_protocol.errors import BadInput


class PendingFile(Struct):
    """A file to read, from the checkpoint of `record` if that is given."""

    file: File
    record: FileRecord | None = None

    @property
    def resume(self) -> bytes | None:
        return self.record.resume if self.record else None

    @property
    def size(self) -> int:
        """A database may have changed anywhere."""
        already_read = self.record.stamp.size if self.record and not self.file.is_database else 0
        return self.file.stamp.size - already_read


def catch_up(vault: Vault, path: Path, task: Task = UNATTENDED) -> ImportReport:
    """Import what is new in a transcript, as a watch would. Safe to call from several threads.

    An empty file gives an empty report. Raises `BadInput` if the file is missing.
    """
    real = os.path.realpath(path)
    if (stamp := stamp_of(real)) is None:
        raise BadInput(f"{valid_text(str(path))} is not a file that can be read.")
    return _transcript_import(vault).import_files([File(real, valid_text(str(path)), stamp)], task)


def unread(vault: Vault, path: Path) -> int | None:
    """How many bytes `catch_up` would read. None if the archive has all of it."""
    real = os.path.realpath(path)
    if (stamp := stamp_of(real)) is None:
        return 0
    pending = _transcript_import(vault).pending(File(real, "", stamp))
    return pending.size if pending else None


def _transcript_import(vault: Vault) -> "IncrementalImport":
    return IncrementalImport(vault, automatic_job(vault, Options(people=False)))


def automatic_job(vault: Vault, options: Options) -> ImportJob:
    return ImportJob(None, "", options, AdmissionPolicy(vault.settings, Sender.AUTOMATIC))


def import_changes(vault: Vault, job: ImportJob, task: Task, *, everything: bool = False) -> ImportReport:
    """Import the file, zip or folder that the user named. With `everything`, the file cache is ignored."""
    assert job.path is not None
    reading.check(job.options)
    real = os.path.realpath(job.path)
    if not os.path.isdir(real):
        if (stamp := stamp_of(real)) is None:
            return run_import(vault, job, task, is_small=is_small_file(job.path))
        importer = IncrementalImport(vault, job, everything=everything)
        return importer.import_files([File(real, job.name, stamp)], task)
    found, failures, links = files_under(Path(real), job.name)
    importer = IncrementalImport(vault, structs.replace(job, path=None), everything=everything)
    report = importer.import_files(found, task)
    report.single &= len(found) - importer.unrelated == 1
    report.tally.problems += [Problem(failure.where, failure.cause) for failure in failures]
    try:
        total = len(found) + len(failures)
        skipped = reading.passed_over(job.name, importer.unrelated, total, links, job.options)
    except BadInput as fault:
        if Path(real, files.MANIFEST).exists() or legacy_state(Path(real)):
            raise BadInput(f"{job.name} is a store or a backup. Take it in with `cryo merge`.") from None
        raise reading.refusal(job.name, fault) from None
    report.skipped += [Problem(one.where, one.cause) for one in skipped]
    return report


def source_files_of(vault: Vault, keys: Collection[str]) -> list[str]:
    """The files that these conversations came from, if they still exist."""
    paths = [os.fsdecode(record.path) for record in _records_without(vault, keys)]
    return sorted(valid_text(path) for path in paths if os.path.exists(path))


def forget(vault: Vault, keys: Collection[str]) -> None:
    """Erase these conversations' ids from the file cache. A purge calls this while they are still stored."""
    if records := _records_without(vault, keys):
        for record in records:
            record.omit_path |= _may_reveal_id(record, keys)
        with files.io_errors(vault.disk):
            file_cache_of(vault).overwrite(records)


def _records_without(vault: Vault, keys: Collection[str]) -> list[FileRecord]:
    """The records of the files that gave any of these conversations, with those marked as deleted."""
    coverage = FileCoverage(vault.snapshot)
    convs = coverage.convs_of_keys(keys)
    return [
        structs.replace(record, conversations=conversations)
        for record in file_cache_of(vault).records()
        if (conversations := coverage.without(record.conversations, convs)) is not None
    ]


class IncrementalImport:
    """One pass over some files, in one thread. If the job has a path, that is the only file."""

    def __init__(self, vault: Vault, job: ImportJob, *, everything: bool = False) -> None:
        self._vault = vault
        self._job = job
        self._everything = everything
        self._by_user = job.policy.sender is Sender.USER
        self._file_cache = file_cache_of(vault)
        self._fingerprints = ImporterFingerprints(vault.settings, job.options)
        self._coverage: FileCoverage | None = None
        self._damaged: Array | None = None
        # How many of the files so far are in no known format.
        self.unrelated = 0

    def pending(self, file: File, *, thorough: bool = True) -> PendingFile | None:
        """None if the file is up to date. Unless `thorough`, an unchanged stamp is taken as proof of that."""
        record = None if self._everything else self._file_cache.get(file.path)
        if record is None or record.fingerprint != self._fingerprints.of(record.importers):
            return PendingFile(file)
        if (record.partial and self._job.options.people) or (record.refused and self._by_user):
            return PendingFile(file)
        # A file that failed is read again for the user, so that they see the error again.
        if self._by_user and (record.failure or (self._job.path and not record.importers)):
            return PendingFile(file)
        if record.details_stamp != _details_stamp(file):
            return PendingFile(file)
        if record.stamp == file.stamp:
            return PendingFile(file) if thorough and self._is_missing_content(record) else None
        can_resume = record.resume is not None and (file.is_database or file.stamp.size > record.stamp.size)
        return PendingFile(file, record if can_resume and not self._is_missing_content(record) else None)

    def could_not_be_read(self, file: File) -> bool:
        """Whether it failed with an I/O error, which may go away although the file does not change."""
        record = self._file_cache.get(file.path)
        return record is not None and UNREADABLE in (record.failure or "")

    def import_files(self, found: Sequence[File], task: Task) -> ImportReport:
        """Read the pending files. The report also counts the conversations of the others, as unchanged."""
        pending: list[PendingFile] = []
        up_to_date: list[FileRecord] = []
        known = [record.conversations for file in found if (record := self._file_cache.get(file.path))]
        if self._by_user and any(known) and not self._everything:
            self._damaged = self.coverage.damaged(known)
        for file in found:
            task.check()
            if one := self.pending(file):
                pending.append(one)
            if record := one.record if one else self._file_cache.get(file.path):
                up_to_date.append(record)
                self.unrelated += not record.importers
        report = self.read(pending, task) if pending else ImportReport(Tally())
        self._count_unchanged(up_to_date, report)
        return report

    def read(self, pending: Sequence[PendingFile], task: Task) -> ImportReport:
        listed = [reading.Listed(Path(one.file.path), one.file.name, one.size, one.resume) for one in pending]
        if self._job.path:
            job = structs.replace(self._job, resume=listed[0].resume)
        else:
            job = structs.replace(self._job, files=listed)
        is_small = sum(one.size for one in pending) < INLINE_BYTES and all(
            one.record or is_small_file(Path(one.file.path)) for one in pending
        )
        details_stamps = [_details_stamp(one.file) for one in pending]
        report = run_import(self._vault, job, task, is_small=is_small)
        self.unrelated += sum(not (file.importers or file.problems) for file in report.files)
        self._coverage = self._damaged = None
        if not job.dry_run:
            read = zip(pending, details_stamps, report.files, strict=True)
            self._file_cache.put([self._record(*each, report) for each in read])
        return report

    def record_failure(self, pending: PendingFile, cause: str) -> None:
        """Record that this file crashed the import, so that it is not read again until it changes."""
        failed = FileReport(problems=[Problem(pending.file.name, cause)])
        file = pending.file
        self._file_cache.put(
            [self._record(PendingFile(file), _details_stamp(file), failed, ImportReport(Tally()))]
        )

    @property
    def coverage(self) -> FileCoverage:
        self._coverage = self._coverage or FileCoverage(self._vault.snapshot)
        return self._coverage

    def _is_missing_content(self, record: FileRecord) -> bool:
        if not record.conversations:
            return False
        if self._damaged is not None and self._damaged[self.coverage.convs_of(record.conversations)].any():
            return True
        return self.coverage.is_missing_content(record.conversations, deleted_too=self._by_user)

    def _record(
        self, pending: PendingFile, details_stamp: Stamp | None, read: FileReport, report: ImportReport
    ) -> FileRecord:
        file, before, now = pending.file, pending.record, int(time.time())
        fingerprint = self._fingerprints.of(read.importers)
        record = FileRecord(
            key_of(file.path), os.fsencode(file.path), file.stamp, fingerprint, now, read.importers
        )
        record.details_stamp = details_stamp
        convs = self.coverage.convs_of_keys(read.keys)
        if before and read.resume:
            convs = np.union1d(convs, self.coverage.convs_of(before.conversations))
            record.importers = dict.fromkeys(read.importers, len(convs))
            record.failure, record.omit_path, record.refused = (
                before.failure,
                before.omit_path,
                before.refused,
            )
        record.conversations, record.resume = self.coverage.pack(convs), read.resume
        record.single = report.single and len(convs) == 1 and "native" in read.importers
        if read.problems:
            place = read.problems[0].where.removeprefix(file.name).lstrip(",: ")
            more = f" (and {len(read.problems) - 1} more)" if len(read.problems) > 1 else ""
            record.failure = f"{place}{place and ': '}{read.problems[0].cause}{more}"
        if not self._job.options.people and read.resume is None:
            record.partial = read.passed_over or not read.importers
        outcomes = [report.outcomes[key] for key in read.keys]
        new, grown = outcomes.count(Outcome.NEW), outcomes.count(Outcome.GROWN)
        last = self._file_cache.get(file.path)
        record.last_added = (now, new, grown) if new or grown else last.last_added if last else None
        if not self._by_user and len(self.coverage.convs_of_keys(map(identity.purged_key, read.keys))):
            record.refused = True
        if deleted := [key for key in read.keys if report.outcomes[key] is Outcome.DELETED]:
            record.omit_path |= _may_reveal_id(record, deleted)
            if len(self.coverage.convs_of_keys(deleted)) < len(deleted):
                record.refused, record.resume = True, None
        return record

    def _count_unchanged(self, up_to_date: Sequence[FileRecord], report: ImportReport) -> None:
        """Add to the report the conversations that were not read, as unchanged."""
        if not (up_to_date := [record for record in up_to_date if record.importers]):
            return
        counted = np.zeros(self.coverage.catalog.size, bool)
        counted[self.coverage.convs_of_keys(report.outcomes)] = True
        for record in up_to_date:
            convs = self.coverage.alive(self.coverage.convs_of(record.conversations))
            fresh = int(np.count_nonzero(~counted[convs]))
            counted[convs] = True
            report.tally.unchanged += fresh
            for name, count in record.importers.items():
                report.importers[name] = report.importers.get(name, 0) + min(count, fresh)
            if record.single and not report.files:
                report.single, report.tally.ids = True, list(map(id_of, self.coverage.catalog.keys(convs)))


def _details_stamp(file: File) -> Stamp | None:
    """Claude Code may rewrite a subagent's details after the last row of its transcript."""
    is_subagent = os.path.basename(file.path).startswith("agent-")
    return stamp_of(file.path.removesuffix(".jsonl") + SUBAGENT_DETAILS) if is_subagent else None


def _may_reveal_id(record: FileRecord, keys: Collection[str]) -> bool:
    said = os.fsdecode(record.path) + (record.failure or "")
    return record.resume is not None or any(id_of(key) in said for key in keys)
