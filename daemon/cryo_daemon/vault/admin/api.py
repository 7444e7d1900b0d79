"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.admin.backup import back_up
from cryo_daemon.vault.admin.maintenance import DEFAULT_CHUNK_KB, optimise_store, reindex_store
from cryo_daemon.vault.admin.merge import merge_store
from cryo_daemon.vault.admin.redact import FoundSecrets, find_secrets, keys_to_redact, redact_stored
from cryo_daemon.vault.admin.repair import repair_store
from cryo_daemon.vault.admin.verify import VerifyReport, verify_store
