"""What the settings keep from leaving this machine."""

import functools
import os
from collections.abc import Collection, Sequence

import numpy as np
from msgspec import structs

from cryo_daemon.store import identity
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.originals.records import name_hash
from cryo_daemon.store.records import MEMORY, conversation_key
from cryo_daemon.text.projects import path_parts
from cryo_daemon.vault.core.filter_masks import label_matches, with_subagents
from cryo_daemon.vault.core.sync_settings import SyncSettings


def excluded(catalog: Catalog, settings: SyncSettings, kept: Collection[int] = ()) -> Array:
    """A mask by conversation number. Subagents and forks repeat a conversation's text, so they stay too.

    `kept` are the hashes of further keys, which stay for as long as any source or project is excluded.
    """
    chosen = catalog.where(
        lambda labels: (
            (settings.exclude_private and labels.private)
            or label_matches(labels.source or None, settings.exclude_sources)
        )
    )
    if settings.exclude_projects:
        chosen |= _in_projects(catalog, settings.exclude_projects)
    if kept and (settings.exclude_sources or settings.exclude_projects):
        convs = np.flatnonzero(catalog.exists)
        chosen[convs] |= np.array([name_hash(key) in kept for key in catalog.keys(convs)], bool)
    if settings.exclude_private:  # Whether a purged conversation was private can no longer be told.
        chosen |= catalog.where(
            lambda labels: any(_is_purged(catalog, id) for id in (labels.parent, labels.forked_from) if id)
        )
    return with_subagents(catalog, chosen, forks=True)


def by_origin(catalog: Catalog, settings: SyncSettings) -> set[int]:
    """The hashes of the keys that their source or project excludes."""
    chosen = excluded(catalog, structs.replace(settings, exclude_private=False))
    return set(map(name_hash, catalog.keys(chosen)))


def _is_purged(catalog: Catalog, id: str) -> bool:
    key = conversation_key(id)
    return catalog.find(key) is None and catalog.find(identity.purged_key(key)) is not None


def _in_projects(catalog: Catalog, projects: Sequence[str]) -> Array:
    """A project takes in the folders below it. A memory's project is only the name of a folder."""
    patterns = ["/".join(path_parts(os.path.expanduser(project))) for project in projects]

    @functools.cache
    def excluded_parts(project: str | None) -> list[str]:
        """The end of the path, from the first folder that a pattern names."""
        parts = path_parts(project) if project else []
        for end, name in enumerate(parts):
            # A pattern such as `clients/acme` may begin at any folder.
            if name and any(label_matches("/".join(parts[at : end + 1]), patterns) for at in range(end + 1)):
                return parts[end:]
        return []

    chosen = catalog.where(lambda labels: bool(excluded_parts(labels.project)))
    used = {catalog.describe(conv)[2].project for conv in np.flatnonzero(chosen).tolist()}
    names = [name for project in used for name in excluded_parts(project)]
    names += [name for pattern in patterns if (name := path_parts(pattern)[-1]) != "*"]
    return chosen | catalog.where(
        lambda labels: labels.space == MEMORY and label_matches(labels.project, names)
    )
