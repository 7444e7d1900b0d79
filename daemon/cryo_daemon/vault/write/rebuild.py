"""Making conversations what their source files say they are: the one import that removes messages.

Only conversations that the files give whole are touched. One that they do not give at all, or only a
day of, keeps everything. Nothing is removed before what replaces it is durable.
"""

import itertools
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from cryo_daemon.ingest import findings, reading
from cryo_daemon.ingest.findings import Options
from cryo_daemon.store.records import Delta
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import scrub
from cryo_daemon.vault.write import incremental
from cryo_daemon.vault.write.admission import AdmissionPolicy
from cryo_daemon.vault.write.import_coordinator import is_small_file
from cryo_daemon.vault.write.import_worker import ImportJob, ImportReport
from cryo_protocol.errors import BadInput


class Surplus(Struct):
    # By key, then by identity: the numbers of the stored messages that the files do not give.
    messages: dict[str, dict[bytes, int]] = {}
    # Something could not be read, so what is surplus cannot be known.
    has_failures: bool = False


def find_surplus(reader: Reader, path: Path, name: str, options: Options) -> Surplus:
    """The reader is older than the read, so a file that is growing has given all that it holds."""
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
            scrub.scrub(vault, removals, _Without(removals), task, "Removing")
    return report, sum(map(len, removals.values()))


def _compare(reader: Reader, host: Task, path: Path, name: str, options: Options) -> Surplus:
    policy, left = AdmissionPolicy(reader.vault.settings), dict[str, dict[bytes, int]]()
    for finding in reading.read_path(path, name, options):
        match finding:
            case findings.Found(session, extends):
                try:
                    prepared = policy.identify(session)
                except BadInput:
                    return Surplus(has_failures=True)
                if prepared.key not in left:
                    stored = None if extends else reader.snapshot.conversation(prepared.key, reader.note)
                    left[prepared.key] = (
                        {known: n for n, known in stored.identities().items()} if stored else {}
                    )
                if unseen := left[prepared.key]:
                    for known in prepared.copy.identities():
                        unseen.pop(known, None)
                    left[prepared.key] = unseen or {}  # An emptied one keeps its room.
            case findings.Failed():
                return Surplus(has_failures=True)
            case findings.Progress(done, total):
                host.progress("Comparing", done, total)
    return Surplus({key: unseen for key, unseen in left.items() if unseen})


def _off_thread(snapshot: Snapshot, key: str, stale: dict[bytes, int]) -> set[int]:
    """Those that are still what the survey saw, and that the import has not put back on the thread."""
    if (stored := snapshot.conversation(key)) is None:
        return set()
    identities = stored.identities()
    return {number for number in stored.layout()[1].tolist() if stale.get(identities[number]) == number}


class _Without:
    def __init__(self, numbers: dict[str, set[int]]) -> None:
        self._numbers = numbers

    def __call__(self, delta: Delta) -> list[Delta]:
        """The numbers are not given out again, so the delta falls into the runs that are left."""
        gone, kept = self._numbers[delta.key], []
        for is_gone, run in itertools.groupby(
            enumerate(delta.entries, delta.first), lambda at: at[0] in gone
        ):
            if not is_gone:
                numbers, entries = zip(*run, strict=True)
                kept.append(Delta(delta.key, delta.head, numbers[0], list(entries)))
        return kept or [Delta(delta.key, delta.head, delta.first + len(delta.entries), [])]
