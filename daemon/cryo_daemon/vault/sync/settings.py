"""The `[sync]` section of the settings, and what it keeps from leaving this machine."""

import numpy as np
from msgspec import Struct

from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.vault.core.filter_masks import filter_mask, with_subagents
from cryo_daemon.vault.core.settings import Settings
from cryo_protocol.archive import Filters


class SyncSettings(Struct, frozen=True):
    # Whether the daemon syncs by itself.
    automatic: bool = True
    exclude_sources: tuple[str, ...] = ()
    exclude_projects: tuple[str, ...] = ()
    exclude_private: bool = False

    def excluded(self, catalog: Catalog) -> Array:
        """A mask by conversation number. A project's memories stay with it."""
        chosen = np.zeros(catalog.size, bool)
        if self.exclude_sources:
            chosen |= filter_mask(catalog, catalog.exists, Filters(sources=self.exclude_sources))
        if self.exclude_projects:
            chosen |= filter_mask(catalog, catalog.exists, Filters(projects=self.exclude_projects))
        if self.exclude_private:
            chosen |= catalog.where(lambda labels: labels.private)
        return with_subagents(catalog, chosen)


def sync_settings(settings: Settings) -> SyncSettings:
    return settings.section("sync", SyncSettings)
