"""The copy of `config.toml` in a backup. Without it, a restored store would show what the old one masked.

The copy has a name of its own, and only its `[privacy]` section is ever in force. With the rest, a look
into a backup would start watching folders and writing to it.
"""

import json

from msgspec import structs

from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.vault.core.privacy import Privacy, privacy, privacy_source
from cryo_daemon.vault.core.settings import BACKUP_CONFIG_NAME, CONFIG_NAME, BadSettings
from cryo_daemon.vault.core.vault import Vault


def save(vault: Vault, backup: Disk) -> None:
    """A store without settings leaves an earlier copy in place, since it may be the only one."""
    text = vault.settings.text()
    if privacy_source(vault.settings) is not vault.settings:
        text = f"{text or ''}\n{_as_toml(privacy(vault.settings))}"
    if text is not None:
        files.replace(backup, BACKUP_CONFIG_NAME, [text.encode()])


def can_restore(vault: Vault, other: Vault) -> bool:
    """Only a new store without settings takes the privacy settings of the store that it merges."""
    if vault.snapshot.catalog.size or vault.settings.text() is not None:
        return False
    try:
        return privacy(other.settings) != Privacy()
    except BadSettings:  # `missing_here` reports it.
        return False


def restore(vault: Vault, other: Vault) -> None:
    with files.io_errors(vault.disk):
        files.replace(vault.disk, CONFIG_NAME, [_as_toml(privacy(other.settings)).encode()])


def missing_here(vault: Vault, other: Vault) -> list[str]:
    """The settings by which the other store keeps back more than this one does."""
    ours = privacy(vault.settings)
    try:
        theirs = privacy(other.settings)
    except BadSettings:
        return ["privacy settings that cannot be read"]
    return [
        *(f"privacy.known_secrets {path}" for path in theirs.known_secrets if path not in ours.known_secrets),
        *(f"privacy.redact.{name}" for name, on in theirs.redact.items() if on and not ours.redact.get(name)),
    ]


def _as_toml(settings: Privacy) -> str:
    # For strings, booleans, and arrays and tables of those, JSON differs from TOML only in its colon.
    values = structs.asdict(settings).items()
    lines = [f"{name} = {json.dumps(v, ensure_ascii=False, separators=(', ', ' = '))}" for name, v in values]
    return "\n".join(["[privacy]", *lines, ""])
