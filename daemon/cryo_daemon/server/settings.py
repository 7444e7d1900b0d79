"""The `[daemon]` section of `config.toml`, and noticing that the file has changed."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    # How long an on-demand daemon outlives its last client and job. 0 is for ever.
    idle_seconds: Annotated[float, Meta(ge=0)] = 1800.0
    max_clients: Annotated[int, Meta(ge=1)] = 512


class SettingsFile:
    def __init__(self, store: Path) -> None:
        self._path = store / "config.toml"
        self._seen = self._stamp()

    def has_changed(self) -> bool:
        """Since this was last asked."""
        before, self._seen = self._seen, self._stamp()
        return before != self._seen

    def _stamp(self) -> tuple[int, int, int] | None:
        try:
            found = self._path.stat()
        except OSError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size
