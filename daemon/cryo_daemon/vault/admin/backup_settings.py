"""The copy of `config.toml` that a backup holds, and that a restored store takes from it.

The copy has a name of its own, and only its `[privacy]` section and the exclusions of `[sync]` are ever in
force. With the rest, a look into a backup would start watching folders and writing to it.
"""

import msgspec

from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.vault.core.privacy import Privacy, privacy
from cryo_daemon.vault.core.settings import BACKUP_CONFIG_NAME, CONFIG_NAME, BadSettings, Settings
from cryo_daemon.vault.core.sync_settings import SyncSettings, sync_settings
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import Refused


def save(settings: Settings, target: Disk) -> None:
    """A store without settings leaves an earlier copy in place, since it may be the only one."""
    text = settings.text()
    if inherited := settings.backed_up.tables():
        import tomlkit

        tables = inherited if text is None else settings.tables()
        in_force = {"privacy": privacy(settings), "sync": sync_settings(settings)}
        text = tomlkit.dumps(tables | msgspec.to_builtins(in_force))
    if text is not None:
        with files.io_errors(target):
            files.replace(target, BACKUP_CONFIG_NAME, [text.encode()])


def refuse_to_replace(settings: Settings, target: Disk) -> None:
    """For a folder that this store has not been backed up to before."""
    if CONFIG_NAME in target.names():
        raise Refused(
            f"{target.folder} has a {CONFIG_NAME} of its own, so it seems to be a store in use. "
            "Name another folder, or replace that store with --force."
        )
    if BACKUP_CONFIG_NAME in target.names() and (missing := missing_from(settings, Settings(target.folder))):
        raise Refused(
            f"{target.folder / BACKUP_CONFIG_NAME} has {', '.join(missing)}, which this store lacks. "
            f"Copy what you need to {CONFIG_NAME}, or drop it with --force."
        )


def can_restore(vault: Vault, other: Settings) -> bool:
    """Only an empty store inherits the privacy settings of the store that it merges, and only once."""
    if vault.snapshot.catalog.size or vault.settings.backed_up.text() is not None:
        return False
    try:
        return privacy(other) != Privacy() or sync_settings(other) != SyncSettings()
    except BadSettings:  # `missing_from` reports it.
        return False


def missing_from(settings: Settings, other: Settings) -> list[str]:
    """The settings by which the other store keeps back more than this one does."""
    ours = privacy(settings)
    try:
        theirs = privacy(other)
    except BadSettings:
        return ["privacy settings that cannot be read"]
    return [
        *(f"privacy.known_secrets {path}" for path in theirs.known_secrets if path not in ours.known_secrets),
        *(f"privacy.redact.{name}" for name, on in theirs.redact.items() if on and not ours.redact.get(name)),
    ]
