"""What the steps of one sync share."""

from dataclasses import dataclass

from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.sync.packs import Key
from cryo_daemon.vault.sync.remotes import Remote
from cryo_daemon.vault.sync.state import State, SyncFolder


@dataclass
class Link:
    vault: Vault
    folder: SyncFolder
    remote: Remote
    key: Key
    state: State
    task: Task
    # Whether nobody waits for it, so that its workers run at the lowest priority.
    is_background: bool
