"""The folders that a store has been backed up to, which a purge or a redaction cannot reach."""

from pathlib import Path

from cryo_daemon.store import sidecars
from cryo_daemon.vault.core.vault import Vault

_SIDECAR = "backups.note"


def known_backups(vault: Vault) -> list[str]:
    return sidecars.read(vault.disk, _SIDECAR, list[str]) or []


def remember_backup(vault: Vault, folder: Path) -> None:
    if str(folder) not in (folders := known_backups(vault)):
        sidecars.write(vault.disk, _SIDECAR, [*folders, str(folder)])
