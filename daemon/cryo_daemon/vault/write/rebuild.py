"""Making conversations match their source files exactly. This is the only import that removes messages.

Only a conversation that the files give in full is changed. One that they give a part of, such as a single
day, keeps everything. Nothing is removed until its replacement is durable.
"""

from array import array
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

from msgspec import Struct

from cryo_daemon.ingest import findings, reading
from cryo_daemon.ingest.findings import Options
from cryo_daemon.store.originals.records import Chunk, Row
from cryo_daemon.store.records import Delta
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.known_backups import remember_removed
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import scrub, tombstones
from cryo_daemon.vault.write import incremental
from cryo_daemon.vault.write.admission import AdmissionPolicy
from cryo_daemon.vault.write.import_coordinator import is_small_file
from cryo_daemon.vault.write.import_worker import ImportJob, ImportReport
from cryo_daemon.vault.write.originals import series_of
from cryo_daemon.vault.write.rereading import Aligner
from cryo_protocol.errors import BadInput


class Surplus(Struct):
    # By key, then by identity: the numbers of the stored messages that the files do not give.
    messages: dict[str, dict[bytes, int]] = {}
    # For the same keys: the series and checksum of each row of an original that its file no longer has.
    rows: dict[str, set[tuple[int, int]]] = {}
    # Something could not be read, so what is surplus cannot be known.
    has_failures: bool = False


def find_surplus(reader: Reader, path: Path, name: str, options: Options) -> Surplus:
    """The snapshot predates the read, so lines that a growing file gains meanwhile are never surplus."""
    if is_small_file(path):
        return _compare(reader, reader.task, path, name, options)
    return reader.offload(_compare, path, name, options, host=reader.task)


def rebuild_from_sources(
    vault: Vault,
    path: Path,
    name: str,
    options: Options,
    surplus: Surplus,
    task: Task,
    known_secrets: Collection[str] = (),
) -> tuple[ImportReport, int]:
    """Import everything again, and remove the surplus. Also returns how many messages that was."""
    policy = AdmissionPolicy(vault.settings, force=True, known_secrets=known_secrets)
    policy.prefer_incoming = set(surplus.messages)
    report = incremental.import_changes(vault, ImportJob(path, name, options, policy), task, everything=True)
    if report.tally.problems:
        return report, 0
    with vault.rewrites.foreground(task):
        removals = {key: _off_thread(vault.snapshot, key, stale) for key, stale in surplus.messages.items()}
        if removals := {key: numbers for key, numbers in removals.items() if numbers}:
            gone = [(key, known) for key, numbered in removals.items() for known in numbered.values()]
            remember_removed(vault, (tombstones.fingerprint(*pair) for pair in gone))
            scrub.scrub(
                vault,
                removals,
                partial(_without, removals),
                partial(_without_rows, removals, surplus.rows),
                task,
                "Removing",
            )
    return report, sum(map(len, removals.values()))


def _compare(reader: Reader, host: Task, path: Path, name: str, options: Options) -> Surplus:
    policy, left = AdmissionPolicy(reader.vault.settings), dict[str, dict[bytes, int]]()
    aligner = Aligner(lambda: reader.snapshot)
    # By key, then by series: the checksums of the files' rows.
    given: defaultdict[str, dict[int, array[int]]] = defaultdict(dict)
    for finding in reading.read_path(path, name, options):
        match finding:
            case findings.Found(session, extends):
                try:
                    prepared = policy.prepare(session, extends=extends)
                except BadInput:
                    return Surplus(has_failures=True)
                aligner.align(prepared.key, prepared.copy, finding)
                for original in finding.originals:
                    series = series_of(prepared.key, original)
                    given[prepared.key].setdefault(series, array("I")).extend(original.checksums)
                if prepared.key not in left:
                    stored = None if extends else reader.snapshot.conversation(prepared.key, reader.note)
                    left[prepared.key] = (
                        {known: n for n, known in stored.identities().items()} if stored else {}
                    )
                if unseen := left[prepared.key]:
                    for known in prepared.copy.identities():
                        unseen.pop(known, None)
                    left[prepared.key] = unseen or {}  # An emptied dict would keep its memory.
            case findings.Failed():
                return Surplus(has_failures=True)
            case findings.Progress(done, total):
                host.progress("Comparing", done, total)
    messages = {key: unseen for key, unseen in left.items() if unseen}
    return Surplus(messages, {key: _stale_rows(reader, key, given[key]) for key in messages})


def _stale_rows(reader: Reader, key: str, given: Mapping[int, "array[int]"]) -> set[tuple[int, int]]:
    stale: set[tuple[int, int]] = set()
    for located in reader.snapshot.originals.of_conversation(key):
        if located.summary.series in given and (chunk := located.read(reader.note)):
            stale.update((chunk.series, row.checksum) for row in chunk.rows)
    return stale.difference((series, one) for series, checksums in given.items() for one in checksums)


def _off_thread(snapshot: Snapshot, key: str, stale: dict[bytes, int]) -> dict[int, bytes]:
    """The identities, by number, of the surplus messages that are still off the thread after the import."""
    if (stored := snapshot.conversation(key)) is None:
        return {}
    off_thread, identities = set(stored.layout(removed=True)[1].tolist()), stored.identities()
    return {n: known for known, n in stale.items() if n in off_thread and identities[n] == known}


def _without_rows(
    removals: dict[str, dict[int, bytes]], stale: dict[str, set[tuple[int, int]]], chunk: Chunk
) -> list[Chunk]:
    def stays(row: Row) -> bool:
        is_stale = (chunk.series, row.checksum) in stale[chunk.key]
        return not is_stale and removals[chunk.key].keys().isdisjoint(row.numbers)

    return chunk.revised(lambda _, row: row if stays(row) else None)


def _without(removals: dict[str, dict[int, bytes]], delta: Delta) -> list[Delta]:
    return scrub.without_entries(delta, removals[delta.key].__contains__)
