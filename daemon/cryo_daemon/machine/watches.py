"""Adding and removing watches in `config.toml`."""

import os
import threading
from pathlib import Path

import msgspec

from cryo_daemon.machine import toml_tables
from cryo_daemon.machine.textfile import TextFile
from cryo_daemon.machine.toml_tables import Table
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.watch.watches import Watch, folder_problem, watches
from cryo_protocol.errors import BadInput, NotFound, Refused

_EDITING = threading.Lock()


def add(settings: Settings, watch: Watch) -> None:
    """Watch the folder, in place of any watch on it."""
    folder = watch.folder(settings)
    if cause := folder_problem(folder, watch):
        raise BadInput(f"Cannot watch {folder}: {cause}.")
    if folder.resolve().is_relative_to(settings.path.parent.resolve()):
        raise BadInput(f"Cannot watch {folder}: that is the store itself.")
    try:
        entry = msgspec.json.decode(msgspec.json.encode(watch))
    except UnicodeEncodeError:
        raise BadInput(f"Cannot watch {watch.path}: its name or a pattern is not valid UTF-8.") from None
    with _EDITING:
        file, same, others = _read(settings, folder)
        if msgspec.convert(same, list[Watch]) != [watch]:
            _save(file, [*others, entry])


def remove(settings: Settings, folder: Path) -> None:
    """Stop watching the folder. What came from it stays in the archive."""
    with _EDITING:
        file, same, others = _read(settings, folder)
        if not same:
            raise NotFound(f"{folder} is not watched. `cryo watch list` shows what is.")
        _save(file, others)


def _read(settings: Settings, folder: Path) -> tuple[TextFile, list[Table], list[Table]]:
    """The file, its entries for `folder`, and its other entries."""
    watches(settings)  # Raises if the settings have a mistake.
    file, real = TextFile(settings.path), os.path.realpath(folder)
    entries = toml_tables.parse(file.text).get("watch", {}).get("folders", [])
    same = [entry for entry in entries if os.path.realpath(Watch(entry["path"]).folder(settings)) == real]
    return file, same, [entry for entry in entries if entry not in same]


def _save(file: TextFile, entries: list[Table]) -> None:
    try:
        text = toml_tables.put(file.text, ("watch", "folders"), entries or None)
    except ValueError:
        advice = "write each watch there as a [[watch.folders]] table"
        raise Refused(f"Cannot edit {file.path} safely: {advice}.") from None
    file.save(text)
