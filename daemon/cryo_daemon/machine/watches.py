"""Adding and removing watches in `config.toml`."""

import os
import re
import threading
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from cryo_daemon.machine import textfile
from cryo_daemon.machine.textfile import TextFile
from cryo_daemon.vault.core.settings import Settings
from cryo_daemon.vault.watch.watches import Watch, folder_problem, watches
from cryo_protocol.errors import BadInput, NotFound, Refused

_HEADER = "[[watch.folders]]"
_ENTRY = re.compile(r"^[ \t]*\[\[[ \t]*watch[ \t]*\.[ \t]*folders[ \t]*\]\].*\n?", re.MULTILINE)
_NEXT_TABLE = re.compile(r"^[ \t]*\[", re.MULTILINE)
_EDITING = threading.Lock()


def add(settings: Settings, watch: Watch) -> None:
    """Watch the folder, in place of any watch on it."""
    folder = watch.folder(settings)
    if cause := folder_problem(folder):
        raise BadInput(f"Cannot watch {folder}: {cause}.")
    if folder.resolve().is_relative_to(settings.path.parent.resolve()):
        raise BadInput(f"Cannot watch {folder}: that is the store itself.")
    _edit(settings, folder, watch)


def remove(settings: Settings, folder: Path) -> None:
    """What came from it stays in the archive."""
    if not _edit(settings, folder, None):
        raise NotFound(f"{folder} is not watched. `cryo watch list` shows what is.")


def _edit(settings: Settings, folder: Path, watch: Watch | None) -> bool:
    """Changes the lines of that folder's entry and no others. Returns whether it had one."""
    with _EDITING:
        watches(settings)  # Says what is wrong with a file that cannot be used.
        file = TextFile(settings.path)
        before = _entries(expected := tomllib.loads(text := file.text))
        same = [_is_for(entry, folder, settings) for entry in before]
        if watch and same.count(True) == 1 and msgspec.convert(before[same.index(True)], Watch) == watch:
            return True
        spans = [_span(text, header) for header in _ENTRY.finditer(text)]
        for is_same, span in reversed(list(zip(same, spans, strict=False))):
            text = textfile.cut(text, *span) if is_same else text
        after = [entry for entry, is_same in zip(before, same, strict=True) if not is_same]
        if watch:
            text = textfile.append(text, entry := _lines(watch))
            after += _entries(tomllib.loads(entry))
        try:
            is_exact = _entries(result := tomllib.loads(text)) == after and result == expected
        except tomllib.TOMLDecodeError:
            is_exact = False
        if not is_exact:
            raise Refused(f"Cannot edit {settings.path} safely: write each watch there as a {_HEADER} table.")
        if watch or any(same):
            file.save(text)
        return any(same)


def _entries(tables: dict[str, Any]) -> list[dict[str, Any]]:
    """Takes them out of the tables."""
    section = tables.setdefault("watch", {})
    entries: list[dict[str, Any]] = section.pop("folders", [])
    return entries


def _is_for(entry: dict[str, Any], folder: Path, settings: Settings) -> bool:
    return os.path.realpath(Watch(entry["path"]).folder(settings)) == os.path.realpath(folder)


def _span(text: str, header: re.Match[str]) -> tuple[int, int]:
    """An entry's lines, less the comments and blank lines that lead up to whatever follows."""
    following = _NEXT_TABLE.search(text, header.end())
    lines = text[header.end() : following.start() if following else len(text)].splitlines(keepends=True)
    while lines and lines[-1].strip()[:1] in ("", "#"):
        lines.pop()
    return header.start(), header.end() + sum(map(len, lines))


def _lines(watch: Watch) -> str:
    try:
        # JSON's strings, arrays and booleans are TOML's too, but for this one character.
        values = {
            key: msgspec.json.encode(value).decode() for key, value in msgspec.to_builtins(watch).items()
        }
    except UnicodeEncodeError:
        raise BadInput(f"Cannot watch {watch.path}: its name or a pattern is not valid UTF-8.") from None
    return "".join([f"{_HEADER}\n", *(f"{key} = {value}\n" for key, value in values.items())]).replace(
        "\x7f", r"\u007f"
    )
