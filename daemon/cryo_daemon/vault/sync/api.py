"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.core.sync_settings import SyncSettings, sync_settings
from cryo_daemon.vault.sync.membership import create_remote, join_remote, key_of
from cryo_daemon.vault.sync.remotes import is_url
from cryo_daemon.vault.sync.run import Synced, leave, sync_now
from cryo_daemon.vault.sync.status import sync_status
