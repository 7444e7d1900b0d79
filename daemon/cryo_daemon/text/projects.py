"""A project's short name."""


def project_name(project: str | None) -> str:
    """The last part of a project's path, from any system. The project filter accepts it too."""
    return (project or "").replace("\\", "/").rstrip("/").rpartition("/")[2]
