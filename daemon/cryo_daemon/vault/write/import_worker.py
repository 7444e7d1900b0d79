"""The half of an import that reads the input and gathers it into batches. It usually runs in a worker."""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

from msgspec import Struct, structs

from cryo_daemon.ingest import findings, limits, reading
from cryo_daemon.ingest.findings import Finding, Options
from cryo_daemon.ingest.source import stream_of
from cryo_daemon.store import recovery
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.originals.records import OfferedOriginal
from cryo_daemon.store.records import Entry, id_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.store import LOG_BYTES
from cryo_daemon.vault.core.tool_call_lookback import Lookback
from cryo_daemon.vault.rewrite.redaction_patches import RedactionPatches
from cryo_daemon.vault.write import admission
from cryo_daemon.vault.write.admission import AdmissionPolicy, Outcome, Prepared, PreparedSession, Sender
from cryo_daemon.vault.write.batch_publisher import BatchPublisher, PublishingHost
from cryo_daemon.vault.write.originals import OriginalKeeper, OriginalSettings, max_attachment_bytes
from cryo_daemon.vault.write.rereading import Aligner, has_unstable_ids
from cryo_protocol.archive import Problem, Tally
from cryo_protocol.errors import BadInput

# Batches start small, so that the indexer has work soon, and double, so that segments are few. Near the end
# they shrink again, because the user must wait while the last one is indexed.
_MIN_BATCH_BYTES, _MAX_BATCH_BYTES = 4 << 20, 24 << 20


class FileReport(Struct):
    """What one file gave."""

    # In the order in which they are stored, because looking them up in any other is much slower.
    keys: dict[str, None] = {}
    # How many conversations each importer read. Empty if the file is in no known format.
    importers: dict[str, int] = {}
    problems: list[Problem] = []
    passed_over: bool = False
    # A checkpoint names the project as it was, so a file with a secret there is always read from its start.
    has_secret_project: bool = False
    # For a growing file: where the next read may start.
    resume: bytes | None = None


class ImportReport(Struct):
    tally: Tally
    # How many conversations each importer read.
    importers: dict[str, int] = {}
    # The input was one native session object.
    single: bool = False
    # What was passed over, and harmless.
    skipped: list[Problem] = []
    # One for each file that was read, in order.
    files: list[FileReport] = []
    # By conversation key.
    outcomes: dict[str, Outcome] = {}
    # The keys of the conversations that an importer read from their start.
    read_whole: set[str] = set()


class ImportJob(Struct):
    """The input is the first that is set of `read_findings`, `files` and `path`, or else a stream."""

    path: Path | None
    name: str
    options: Options
    policy: AdmissionPolicy
    dry_run: bool = False
    resume: bytes | None = None
    files: list[reading.Listed] | None = None
    # For input that no importer reads, such as another store. It must be picklable.
    read_findings: Callable[[], Iterator[Finding]] | None = None
    # Whether nobody waits for it, so that its workers run at the lowest priority.
    background: bool = False

    @property
    def original_settings(self) -> OriginalSettings:
        settings = self.policy.originals
        return settings if self.options.attachments else structs.replace(settings, attachments=False)


class Coordinator(PublishingHost, Protocol):
    """The calls that a worker makes to the daemon. See `import_coordinator.py`."""

    def read(self, size: int) -> bytes: ...
    def progress(self, done: int, total: int | None) -> None: ...
    def acknowledged(self) -> recovery.Extent: ...
    def add_patches(self, patches: RedactionPatches) -> None: ...


def run_in_worker(host: Coordinator, disk: Disk, job: ImportJob) -> ImportReport:
    return store_findings(host, disk, job, recovery.follower(disk, host.acknowledged), read(host, job))


def read(host: Coordinator, job: ImportJob) -> Iterator[Finding]:
    if job.read_findings is not None:
        return job.read_findings()
    options = structs.replace(job.options, max_attachment=max_attachment_bytes(job.original_settings))
    if job.files is not None:
        return reading.read_files(job.files, options)
    if job.path is not None:
        return reading.read_path(job.path, job.name, options, job.resume)
    return reading.read_stream(stream_of(iter(lambda: host.read(1 << 20), b"")), job.name, options)


def store_findings(
    host: Coordinator, disk: Disk, job: ImportJob, current: Callable[[], Snapshot], found: Iterable[Finding]
) -> ImportReport:
    file, opened = FileReport(), findings.Opened(job.name, "native")
    report = ImportReport(Tally(), files=[file] if job.files is None else [])
    batches = _BatchWriter(host, disk, job, current)
    job.policy.lookback = Lookback(batches.snapshot)
    seen: dict[str, None] = {}
    only_additions = True
    is_clients_file = job.path is not None and job.policy.sender is Sender.AI_CLIENT
    for finding in found:
        match finding:
            case findings.Found(session, extends):
                try:
                    if is_clients_file and not (session.importer or session.messages):
                        # Otherwise a client could read any JSON file, as the metadata of a session.
                        raise BadInput("it has no messages")
                    prepared = job.policy.prepare(session, extends=extends)
                except BadInput as error:
                    where = f"{opened.name}, session {session.id[:80]}"
                    _fail(report, file, findings.Failed(where, str(error)))
                    batches.takes_attachments = False
                    continue
                for counted, keys in ((report.importers, seen), (file.importers, file.keys)):
                    counted[opened.importer] = counted.get(opened.importer, 0) + (prepared.key not in keys)
                    keys[prepared.key] = None
                only_additions &= extends
                file.has_secret_project |= prepared.copy.session.project != session.project
                if session.importer and not extends:
                    report.read_whole.add(prepared.key)
                prepared.count_into(report.tally)
                batches.add(prepared, finding)
            case findings.Attached():
                batches.attach(finding)
            case OfferedOriginal():
                batches.add_original(finding)
            case findings.Entered():
                report.files.append(file := FileReport())
            case findings.Opened():
                opened, report.single = finding, finding.single
                report.importers.setdefault(opened.importer, 0)
                file.importers.setdefault(opened.importer, 0)
            case findings.Failed():
                _fail(report, file, finding)
            case findings.Skipped(where, cause):
                report.skipped.append(Problem(where, cause))
                file.passed_over = True
            case findings.Progress(done, total):
                batches.note_progress(done, total)
                host.progress(done, total)
            case findings.Checkpoint(_, resume):
                file.resume = None if file.has_secret_project else resume
    # As in Cryo Vault 0.2, one session goes to the log and a list that the user adds goes to a segment.
    if report.single or only_additions or job.policy.sender is not Sender.USER:
        batches.flush()
    else:
        batches.flush_to_segment()
    if job.policy.patches and not job.dry_run:
        host.add_patches(job.policy.patches)
    report.outcomes = batches.outcomes
    batches.count_attachments(report.tally)
    if report.single:
        report.tally.ids = [id_of(key) for key in batches.outcomes]
    admission.count_outcomes(batches.outcomes, report.tally, job.policy.sender)
    return report


def _fail(report: ImportReport, file: FileReport, failure: findings.Failed) -> None:
    report.tally.failed += failure.conversation
    report.tally.problems.append(Problem(failure.where, failure.cause))
    file.problems.append(report.tally.problems[-1])


class _BatchWriter:
    def __init__(
        self, host: Coordinator, disk: Disk, job: ImportJob, current: Callable[[], Snapshot]
    ) -> None:
        self._job = job
        self._current = current
        self._publisher = BatchPublisher(host, disk, job.policy, current, dry_run=job.dry_run)
        self.outcomes = self._publisher.outcomes
        self._has_more_parts = False
        self._batch: list[Prepared] = []
        self._batch_bytes = self._done_bytes = 0
        # A batch ends once it is larger than what the rest of the input is likely to give.
        self._max_bytes: float = _MAX_BATCH_BYTES
        # Asking for a snapshot is a call to the daemon, so it is done once for each batch.
        self._before_batch = functools.cache(current)
        self._aligner = Aligner(self._before_batch)
        # By key, the importer version of the copy that waits in the batch.
        self._versions: dict[str, int] = {}
        self._keeper = OriginalKeeper(job.original_settings, self._before_batch)
        # Whether the last session was accepted, and so its attachments are too.
        self.takes_attachments = False
        # By hash, the key and size of each attachment that the store did not have.
        self._new_blobs: dict[bytes, tuple[str, int]] = {}

    def add(self, prepared: PreparedSession, found: findings.Found) -> None:
        session = prepared.copy.session
        waiting = None if found.extends else self._versions.get(prepared.key)
        if waiting and (waiting != session.importer_version or has_unstable_ids(session.importer)):
            self.flush()  # A copy can be aligned only with what is stored.
        elif prepared.key in self._publisher.unfinished_keys:
            self._await_handed_over()
        self._versions[prepared.key], self._has_more_parts = session.importer_version, found.more
        prepared.part = self._aligner.align(prepared.key, prepared.copy, found)
        self._batch.append(prepared)
        entries = prepared.copy.entries
        self._batch_bytes += sum(map(len, map(Entry.text, entries))) + limits.BESIDE_TEXT * (len(entries) + 1)
        # What an AI client sends must never become a file that `cryo restore` writes.
        self.takes_attachments = bool(found.originals) and self._job.policy.sender is not Sender.AI_CLIENT
        if self.takes_attachments:
            redactor = self._job.policy.redactor() if prepared.redacted else None
            self.add_original(self._keeper.offer(prepared.key, prepared.copy, found, redactor))
        else:
            self._flush_if_full()

    def attach(self, attached: findings.Attached) -> None:
        if self.takes_attachments:
            self.add_original(self._keeper.offer_attachment(attached))

    def add_original(self, offered: OfferedOriginal) -> None:
        for blob in offered.blobs:
            if not self._before_batch().originals.has_blob(blob.hash):
                self._new_blobs[blob.hash] = offered.key, len(blob.data)
        self._batch.append(offered)
        # They are not indexed, so they count for less than text does.
        held = [chunk.size for chunk in offered.chunks] + [len(blob.data) for blob in offered.blobs]
        self._batch_bytes += sum(held) // 4
        self._flush_if_full()

    def note_progress(self, done: int, total: int | None) -> None:
        if total and done and self._done_bytes:
            to_come = (self._done_bytes + self._batch_bytes) * (total - done) / done
            self._max_bytes = min(_MAX_BATCH_BYTES, max(_MIN_BATCH_BYTES, to_come))

    def count_attachments(self, tally: Tally) -> None:
        refused = (Outcome.REFUSED, Outcome.DELETED)
        sizes = [size for key, size in self._new_blobs.values() if self.outcomes.get(key) not in refused]
        tally.attachments, tally.attachment_bytes = len(sizes), sum(sizes)
        tally.attachments_left_out = self._keeper.attachments_left_out

    def snapshot(self) -> Snapshot:
        """A snapshot in which all the earlier batches are stored."""
        self._await_handed_over()
        return self._current()

    def flush(self) -> None:
        """Store all that has been added, through the log if it is little."""
        is_small = self._batch and self._batch_bytes < LOG_BYTES and not self._job.dry_run
        (self._publisher.commit if is_small else self._publisher.publish)(self._end_batch())

    def flush_to_segment(self) -> None:
        self._publisher.publish(self._end_batch())

    def _flush_if_full(self) -> None:
        room = min(self._max_bytes, _MIN_BATCH_BYTES + self._done_bytes)
        if self._batch_bytes > room:
            # A further part of the same conversation would have to wait for it, and a huge message is
            # better not copied.
            may_hand_over = not self._has_more_parts and self._batch_bytes < 2 * _MAX_BATCH_BYTES
            self._publisher.publish(self._end_batch(), may_hand_over=may_hand_over)
        elif self._batch_bytes > _MAX_BATCH_BYTES / 2:  # Two large batches would take too much memory.
            self._await_handed_over()

    def _end_batch(self) -> list[Prepared]:
        batch, self._batch = self._batch, []
        self._done_bytes += self._batch_bytes
        self._batch_bytes, self._versions = 0, {}
        self._before_batch.cache_clear()
        return batch

    def _await_handed_over(self) -> None:
        if self._publisher.unfinished_keys:
            self._publisher.finish()
            self._before_batch.cache_clear()
