"""`config.toml` in the store's folder. Each feature declares its own section as a Struct with defaults."""

import functools
import json
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cryo_protocol.errors import BadInput

CONFIG_NAME = "config.toml"
# In a backup or a restored store, the settings of the store that it came from.
BACKUP_CONFIG_NAME = "config.backup.toml"
_MAX_DEPTH = 32

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)


class BadSettings(BadInput):
    """The settings file is wrong, as opposed to the request that needed it."""


class Settings:
    def __init__(self, folder: Path, name: str = CONFIG_NAME) -> None:
        self.path = folder / name
        self._lock = threading.Lock()
        self._stamp: tuple[int, int, int] | None = None
        self._tables: dict[str, Any] = {}
        self._sections: dict[tuple[str, type], Any] = {}

    @functools.cached_property
    def backed_up(self) -> "Settings":
        return Settings(self.path.parent, BACKUP_CONFIG_NAME)

    def section(self, name: str, shape: type[S]) -> S:
        """The same object until the file changes. Raises `BadSettings`, naming the key."""
        with self._lock:
            self._refresh()
            if (name, shape) not in self._sections:
                self._sections[name, shape] = self._convert(name, shape)
            section: S = self._sections[name, shape]
            return section

    def refuse_outside(self, section: str, keys: Collection[str]) -> None:
        """Raises `BadSettings` if one of these keys stands anywhere but in its section."""
        others = {name: table for name, table in self.tables().items() if name != section}
        for path in _paths(others):
            if path[-1].lower().replace("-", "_") in keys:
                raise BadSettings(
                    f"{self.path}: there is no setting {'.'.join(path)}; "
                    f"{path[-1].lower()} belongs under [{section}]"
                )

    def tables(self) -> dict[str, Any]:
        """The file as it was parsed, unchecked, with the sections' names in lower case."""
        with self._lock:
            self._refresh()
            return self._tables

    def text(self) -> str | None:
        """None if there is no file. Raises `BadSettings` if it cannot be read."""
        content = self._if_present(self.path.read_bytes)
        try:
            return None if content is None else content.decode(json.detect_encoding(content))
        except ValueError as error:
            raise BadSettings(f"Cannot read {self.path}: {error}") from None

    def _if_present(self, read: Callable[[], T]) -> T | None:
        """None only if the file is surely absent, because the defaults may mask less than it does."""
        try:
            return read()
        except OSError as error:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise BadSettings(f"Cannot read {self.path}: {error.strerror}") from None
            if self.path.is_symlink():
                target = self.path.readlink()
                raise BadSettings(
                    f"Cannot read {self.path}: it links to {target}, which is not there"
                ) from None
            return None

    def _refresh(self) -> None:
        status = self._if_present(self.path.stat)
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns) if status else None
        if stamp != self._stamp:
            self._tables = self._parse() if stamp else {}
            self._stamp, self._sections = stamp, {}

    def _parse(self) -> dict[str, Any]:
        import tomllib

        try:
            tables = tomllib.loads(self.text() or "")
            _check_depth(tables, _MAX_DEPTH)
        except RecursionError:
            raise BadSettings(f"Cannot read {self.path}: it is nested more than {_MAX_DEPTH} deep") from None
        except ValueError as error:
            raise BadSettings(f"Cannot read {self.path}: {error}") from None
        folded: dict[str, Any] = {}
        for name, table in tables.items():
            if name.lower() in folded:
                raise BadSettings(f"{self.path}: [{name.lower()}] appears twice, in different letter case")
            folded[name.lower()] = table
        return folded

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


def _paths(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (*path, key)
            yield from _paths(inner, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _paths(item, path)


def _check_depth(value: object, allowed: int) -> None:
    """The parser does not recurse for a dotted key, but whatever walks its tables later would."""
    if allowed < 0:
        raise RecursionError
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(inner, allowed - 1)
