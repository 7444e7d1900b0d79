"""A project's short name."""

import re
from collections import Counter
from collections.abc import Iterable


def path_parts(path: str) -> list[str]:
    """The path may be from any system."""
    return re.split(r"[/\\]", path.rstrip("/\\"))


def project_name(project: str | None) -> str:
    """The last part of a project's path. The project filter accepts it too."""
    return path_parts(project or "")[-1]


def distinct_names(paths: Iterable[str | None]) -> dict[str, str]:
    """For each path, the fewest of its last parts that tell it from the others. A number alone is no name."""
    parts = {path: tuple(path_parts(path)) for path in paths if path}
    endings = Counter(own[start:] for own in parts.values() for start in range(len(own)))

    def shortest(own: tuple[str, ...]) -> tuple[str, ...]:
        candidates = (own[at:] for at in reversed(range(len(own))) if not own[at].isdigit())
        return next((ending for ending in candidates if endings[ending] == 1), own)

    return {path: "/".join(shortest(own)) for path, own in parts.items()}


def short_project(path: str | None) -> str:
    """The project's last folder, with the one above it if the last is only a number."""
    return distinct_names([path])[path] if path else ""
