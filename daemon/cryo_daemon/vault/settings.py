"""`config.toml` in the store's folder. Each feature declares its own section as a Struct with defaults."""

import threading
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cryo_protocol.errors import BadInput

CONFIG_NAME = "config.toml"

S = TypeVar("S", bound=msgspec.Struct)


class BadSettings(BadInput):
    """The fault lies in the file, and not in the request that needed it."""


class Settings:
    def __init__(self, folder: Path) -> None:
        self.path = folder / CONFIG_NAME
        self._lock = threading.Lock()
        self._stamp: tuple[int, int, int] | None = None
        self._tables: dict[str, Any] = {}
        self._sections: dict[tuple[str, type], Any] = {}

    def section(self, name: str, shape: type[S]) -> S:
        """The same object until the file changes. Raises `BadSettings`, naming the key."""
        with self._lock:
            self._refresh()
            if (name, shape) not in self._sections:
                self._sections[name, shape] = self._convert(name, shape)
            section: S = self._sections[name, shape]
            return section

    def tables(self) -> dict[str, Any]:
        """The file as it was parsed, unchecked."""
        with self._lock:
            self._refresh()
            return self._tables

    def _refresh(self) -> None:
        try:
            status = self.path.stat()
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns)
        except OSError:
            stamp = None
        if stamp != self._stamp:
            self._tables = self._parse() if stamp else {}
            self._stamp, self._sections = stamp, {}

    def _parse(self) -> dict[str, Any]:
        import json
        import tomllib

        try:
            content = self.path.read_bytes()
            return tomllib.loads(content.decode(json.detect_encoding(content)))
        except (OSError, ValueError) as error:
            raise BadSettings(f"Cannot read {self.path}: {error}") from None

    def _convert(self, name: str, shape: type[S]) -> S:
        table = self._tables.get(name, {})
        known = shape.__struct_encode_fields__
        if isinstance(table, dict) and (unknown := [key for key in table if key not in known]):
            raise BadSettings(
                f"{self.path}: there is no setting {name}.{unknown[0]}; [{name}] takes {', '.join(known)}"
            )
        try:
            return msgspec.convert(table, shape)
        except msgspec.ValidationError as error:
            cause, _, place = str(error).partition(" - at `$")
            raise BadSettings(
                f"{self.path}: the setting {name}{place.rstrip('`')} is wrong: {cause}"
            ) from None
