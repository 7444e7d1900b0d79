"""Opening a vault whose reads include what Cryo Vault 0.2 has written in the same folder.

Every command passes through here, so the importer is loaded only once such files have changed.
"""

import threading
from pathlib import Path

from cryo_daemon.ingest.legacy.files import legacy_state
from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.vault.core.per_vault import PerVault
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault


class _Imported:
    def __init__(self, vault: Vault) -> None:
        self.lock = threading.Lock()
        # The size and time of each 0.2 file, as it was last imported.
        self.state: dict[str, tuple[int, int]] = {}


_imported = PerVault(_Imported)


def open_vault(folder: Path, disk: Disk | None = None, *, read_only: bool = False) -> Vault:
    """See `Vault.open` and `Vault.open_read_only`."""
    vault = Vault.open_read_only(folder) if read_only else Vault.open(folder, disk)
    vault.before_read = import_legacy
    return vault


def import_legacy(vault: Vault, task: Task) -> None:
    imported = _imported(vault)
    if legacy_state(vault.folder) == imported.state:
        return
    from cryo_daemon.vault.write import legacy_import

    with imported.lock:
        if (state := legacy_state(vault.folder)) != imported.state:
            if vault.is_read_only:
                vault.overlay(legacy_import.overlay_snapshot(vault, state))
            else:
                legacy_import.import_changed(vault, state, task)
            imported.state = state


def reimport_legacy(vault: Vault) -> None:
    from cryo_daemon.vault.write import legacy_import

    imported = _imported(vault)
    with imported.lock:
        files.discard(vault.disk, legacy_import.NOTE)
        imported.state = {}
