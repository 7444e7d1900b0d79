"""Importing a file, a folder or a stream on request."""

from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from cryo_daemon.ingest.findings import Options
from cryo_daemon.vault.core.audience import OWNER, Audience
from cryo_daemon.vault.core.indexes import INLINE_BYTES
from cryo_daemon.vault.core.task import UNATTENDED, Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write import incremental
from cryo_daemon.vault.write.admission import AdmissionPolicy, Sender
from cryo_daemon.vault.write.import_coordinator import ARCHIVE_MAGIC, is_small_file, run_import
from cryo_daemon.vault.write.import_worker import ImportJob, ImportReport


def import_path(
    vault: Vault,
    path: Path,
    name: str,
    options: Options,
    task: Task = UNATTENDED,
    *,
    force: bool = False,
    dry_run: bool = False,
    client: Audience | None = None,
    known_secrets: Collection[str] = (),
) -> ImportReport:
    """Import a file, zip or folder. `name` is the path as it was typed. `client` is set if an AI asks."""
    job = ImportJob(path, name, options, _policy(vault, client, known_secrets, force), dry_run)
    if client:  # The file cache describes only the user's own imports.
        return run_import(vault, job, task, is_small=is_small_file(path))
    return incremental.import_changes(vault, job, task, everything=force or bool(known_secrets))


def import_stream(
    vault: Vault,
    stream: BinaryIO,
    name: str,
    options: Options,
    task: Task = UNATTENDED,
    *,
    dry_run: bool = False,
    client: Audience | None = None,
    known_secrets: Collection[str] = (),
) -> ImportReport:
    job = ImportJob(None, name, options, _policy(vault, client, known_secrets), dry_run)
    unread = stream.read(INLINE_BYTES)
    is_small = len(unread) < INLINE_BYTES and not unread.startswith(ARCHIVE_MAGIC)
    has_more = len(unread) == INLINE_BYTES

    def read(size: int) -> bytes:
        nonlocal unread
        data, unread = unread[:size], unread[size:]
        return data or (stream.read(size) if has_more else b"")

    return run_import(vault, job, task, is_small=is_small, read=read)


def _policy(
    vault: Vault, client: Audience | None, known_secrets: Collection[str], force: bool = False
) -> AdmissionPolicy:
    sender = Sender.AI_CLIENT if client else Sender.USER
    return AdmissionPolicy(
        vault.settings, sender, force=force, known_secrets=known_secrets, client=client or OWNER
    )
