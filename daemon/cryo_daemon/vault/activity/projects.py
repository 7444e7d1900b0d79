"""The projects that conversations belong to, and the one that a folder is in."""

import os
import re
from pathlib import Path

import numpy as np
from msgspec import structs

from cryo_daemon.store.table import NO_TIME
from cryo_daemon.text.projects import project_name
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.listing import NO_FILTERS, labels_in_use
from cryo_protocol.activity import Project
from cryo_protocol.archive import Filters

# `.` or `..`, alone or at the start of a path.
_FROM_HERE = re.compile(r"\.\.?(?:[/\\]|$)")


def list_projects(reader: Reader, filters: Filters = NO_FILTERS) -> list[Project]:
    """The one that was last active comes first."""
    catalog, convs = reader.snapshot.catalog, np.flatnonzero(reader.passing(filters))
    label_of, size = catalog.label_of[convs], len(catalog.labels)
    sessions = np.bincount(label_of, minlength=size)
    messages = np.bincount(label_of, catalog.shown_counts[convs], size)
    latest = np.full(size, NO_TIME, np.int64)
    np.maximum.at(latest, label_of, catalog.latest_at[convs])
    projects: dict[str, Project] = {}
    for at in np.flatnonzero(sessions).tolist():
        if (labels := catalog.labels[at]).project:
            path = reader.masking.text(labels.project) if reader.masking else labels.project
            project = projects.setdefault(path, Project(path, project_name(path), 0, 0, None, []))
            project.session_count += sessions.item(at) if labels.parent is None else 0
            project.message_count += int(messages[at])
            project.sources = sorted({*project.sources, *filter(None, [labels.source])})
            if latest[at] != NO_TIME:
                project.latest_at = max(project.latest_at or 0, latest.item(at))
    return sorted(projects.values(), key=lambda project: (-(project.latest_at or 0), project.path))


def with_paths_from(folder: Path, filters: Filters, reader: Reader) -> Filters:
    """The filters, with each project or file that starts with `.` or `..` taken from the caller's folder."""
    projects = [
        found
        for one in filters.projects
        for found in (
            _projects_at(reader, Path(os.path.normpath(folder / one))) if _FROM_HERE.match(one) else [one]
        )
    ]
    edited, files = (
        tuple(path_from(folder, one) for one in given) for given in (filters.edited, filters.files)
    )
    return structs.replace(filters, projects=tuple(projects), edited=edited, files=files)


def path_from(folder: Path, path: str) -> str:
    if not _FROM_HERE.match(path):
        return path
    full = os.path.normpath(folder / path)
    return os.path.join(full, "") if path.endswith(("/", "\\")) or os.path.isdir(full) else full


def _projects_at(reader: Reader, folder: Path) -> list[str]:
    """The repository around the folder with all that is inside it, or else the nearest project above it.

    The home folder and those above it count only if the caller is in that very folder.
    """
    too_wide = {Path.home(), *Path.home().parents}
    around = [folder, *(parent for parent in folder.parents if parent not in too_wide)]
    if root := next((one for one in around if one not in too_wide and os.path.exists(one / ".git")), None):
        return [str(root), str(root / "*")]
    known = {os.path.normcase(project.rstrip("/\\")) for project in labels_in_use(reader, "project")}
    return [str(next((one for one in around if os.path.normcase(one) in known), folder))]
