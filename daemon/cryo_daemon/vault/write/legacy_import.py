"""Importing a Cryo Vault 0.2 store that shares the folder. Its files are only ever read.

A sidecar records each file's size and time at its last import. A file that differs is read again in full,
which does no harm, because an import adds only what is new.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from cryo_daemon.ingest import findings
from cryo_daemon.ingest.legacy.reader import Torn, read_legacy
from cryo_daemon.store import sidecars
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction, TreeCache
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write.admission import AdmissionPolicy, Sender
from cryo_daemon.vault.write.import_coordinator import run_import
from cryo_daemon.vault.write.import_worker import ImportJob
from cryo_protocol.errors import BadInput, StoreFailure

NOTE = "legacy.note"
# Its files are compressed, so they hold several times their size.
_INLINE_BYTES = 128 << 10

State = dict[str, tuple[int, int]]


class _ImportedFiles(Struct):
    files: State = {}
    # By file: the damaged records that were skipped.
    torn: dict[str, list[str]] = {}


def import_changed(vault: Vault, state: State, task: Task) -> None:
    imported = _read_sidecar(vault)
    unreadable = []
    for name in _changed(imported, state):
        try:
            vault.disk.open(name)
        except OSError as error:
            # It is not recorded as imported, since granting permission changes neither its size nor time.
            unreadable.append(f"Cannot read {vault.folder / name}: {error.strerror}")
            continue
        policy = AdmissionPolicy(vault.settings, Sender.AUTOMATIC)
        read = partial(_findings, vault.folder, name)
        job = ImportJob(None, name, findings.Options(), policy, read_findings=read)
        report = run_import(vault, job, task, is_small=state[name][0] < _INLINE_BYTES)
        torn = [f"{problem.where}: {problem.cause}" for problem in report.tally.problems]
        vault.notices += [f"Stepped over {one}" for one in torn if one not in imported.torn.get(name, ())]
        imported.files[name], imported.torn[name] = state[name], torn
        sidecars.write(vault.disk, NOTE, imported)
    if unreadable:
        raise StoreFailure(unreadable[0])


def overlay_snapshot(vault: Vault, state: State) -> Snapshot:
    """For a read-only vault: its snapshot plus, in memory, the 0.2 files that are not imported yet."""
    policy, batch = AdmissionPolicy(vault.settings, Sender.AUTOMATIC), []
    for found in read_legacy(vault.folder, _changed(_read_sidecar(vault), state)):
        if isinstance(found, Torn):
            vault.notices.append(f"Stepped over {found.where}: {found.cause}")
            continue
        try:
            batch.append(policy.prepare(found))
        except BadInput as error:
            vault.notices.append(f"Stepped over session {found.id[:80]}: {error}")
    transaction = Transaction(vault.snapshot, TreeCache())
    transaction.apply(lambda transaction: policy.store_all(transaction, batch))
    return transaction.snapshot


def torn_records(vault: Vault) -> list[str]:
    return [one for torn in _read_sidecar(vault).torn.values() for one in torn]


def _read_sidecar(vault: Vault) -> _ImportedFiles:
    return sidecars.read(vault.disk, NOTE, _ImportedFiles) or _ImportedFiles()


def _changed(imported: _ImportedFiles, state: State) -> list[str]:
    return [name for name, facts in state.items() if imported.files.get(name) != facts]


def _findings(folder: Path, name: str) -> Iterator[findings.Finding]:
    for count, found in enumerate(read_legacy(folder, [name])):
        if count % 500 == 0:
            yield findings.Progress(count, None)
        if isinstance(found, Torn):
            yield findings.Failed(found.where, found.cause, False)
        else:
            yield findings.Found(found)
