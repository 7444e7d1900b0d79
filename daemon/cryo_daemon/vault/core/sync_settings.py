"""The `[sync]` section of the settings."""

from msgspec import Struct

from cryo_daemon.vault.core.settings import Settings

_EXCLUSIONS = ("exclude_sources", "exclude_projects", "exclude_private")


class SyncSettings(Struct, frozen=True):
    # Whether the daemon syncs by itself.
    automatic: bool = True
    exclude_sources: tuple[str, ...] = ()
    exclude_projects: tuple[str, ...] = ()
    exclude_private: bool = False


def sync_settings(settings: Settings) -> SyncSettings:
    """A store that was restored from a backup also keeps back what the old one did.

    Raises `BadSettings` also if an exclusion stands in another section, where it would keep nothing back.
    """
    settings.refuse_outside("sync", _EXCLUSIONS)
    own, inherited = settings.section("sync", SyncSettings), settings.backed_up.section("sync", SyncSettings)
    return SyncSettings(
        own.automatic,
        tuple(dict.fromkeys(inherited.exclude_sources + own.exclude_sources)),
        tuple(dict.fromkeys(inherited.exclude_projects + own.exclude_projects)),
        settings.tables().get("sync", {}).get("exclude_private", inherited.exclude_private),
    )
