"""What a store remembers about its backups. Losing any of it can only make a backup refuse more."""

from collections.abc import Iterable
from pathlib import Path

from cryo_daemon.store import sidecars
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.core.vault import Vault

_FOLDERS, _STAMPS, _REMOVED = "backups.note", "backup-stamps.note", "removed.note"


def known_backups(vault: Vault) -> list[str]:
    """The folders that the store has been backed up to, which a purge or a redaction cannot reach."""
    return sidecars.read(vault.disk, _FOLDERS, list[str]) or []


def remember_backup(vault: Vault, folder: Path, copied: Snapshot) -> None:
    if str(folder) not in (folders := known_backups(vault)):
        sidecars.write(vault.disk, _FOLDERS, [*folders, str(folder)])
    sidecars.write(vault.disk, _STAMPS, _copied_stamps(vault) | {str(folder): file_stamps(copied)})


def is_untouched(vault: Vault, folder: Path, backup: Snapshot) -> bool:
    """Whether the backup holds nothing but what this store last copied there."""
    return not backup.memtable.count and file_stamps(backup) == _copied_stamps(vault).get(str(folder))


def file_stamps(snapshot: Snapshot) -> set[bytes]:
    return {one.origin.stamp for one in snapshot.stamped_files}


def removed_messages(vault: Vault) -> set[bytes]:
    """The fingerprints of the messages that rebuilds removed. A backup must tell those from lost ones."""
    return sidecars.read(vault.disk, _REMOVED, set[bytes]) or set()


def remember_removed(vault: Vault, fingerprints: Iterable[bytes]) -> None:
    sidecars.write(vault.disk, _REMOVED, removed_messages(vault).union(fingerprints))


def _copied_stamps(vault: Vault) -> dict[str, set[bytes]]:
    return sidecars.read(vault.disk, _STAMPS, dict[str, set[bytes]]) or {}
