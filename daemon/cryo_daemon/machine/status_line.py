"""The context meter in Claude Code's status line, which a plug-in cannot set: it is in `settings.json`."""

import shlex
from pathlib import Path
from typing import Any, Literal

from cryo_daemon.machine import jsonc, paths
from cryo_daemon.machine.textfile import TextFile
from cryo_protocol.errors import BadInput

# "stale" means installed by us, but for another version, installation or store.
State = Literal["absent", "stale", "current"]

_COMMAND = ("statusLine", "command")


def state(settings: TextFile, store: Path) -> State:
    command = _status_command(settings)
    if (own := _own_command(command)) == command:
        return "absent"
    return "current" if command == _meter_command(store, own) else "stale"


def with_meter(settings: TextFile, store: Path) -> str:
    before = _status_command(settings)
    command = _meter_command(store, _own_command(before))
    with settings.parsing():
        if before:
            return settings.text if command == before else jsonc.put(settings.text, _COMMAND, command)
        line = _status_line(settings) | {"type": "command", "command": command}
        return jsonc.put(settings.text if settings.text.strip() else "{}\n", _COMMAND[:1], line)


def without_meter(settings: TextFile, notes: dict[str, str]) -> str:
    command = _status_command(settings)
    if (own := _own_command(command)) == command:
        return settings.text
    with settings.parsing():
        if own:
            return jsonc.put(settings.text, _COMMAND, own)
        text = jsonc.remove(settings.text, _COMMAND[:1], notes.get("hollow", ""))
    return notes["blank"] if "blank" in notes and text.strip() == "{}" else text


def _status_line(settings: TextFile) -> dict[str, Any]:
    with settings.parsing():
        line = jsonc.parse(settings.text if settings.text.strip() else "{}").get("statusLine") or {}
    if not isinstance(line, dict) or not isinstance(line.get("command", ""), str):
        raise BadInput(f"{settings.path}: statusLine is not an object with a command.")
    return line


def _status_command(settings: TextFile) -> str:
    return str(_status_line(settings).get("command", ""))


def _meter_command(store: Path, own: str) -> str:
    """The user's own command is kept inside ours, so that an undo needs no record of it."""
    return shlex.join([*paths.cryo_on(store), "statusline", *(["--after", own] if own else [])])


def _own_command(command: str) -> str:
    try:
        words = shlex.split(command)
    except ValueError:
        return command
    match words:
        case [*start, "statusline"] if _starts_cryo(start):
            return ""
        case [*start, "statusline", "--after", own] if _starts_cryo(start):
            return own
    return command


def _starts_cryo(words: list[str]) -> bool:
    match words[:-2] if words[-2:-1] == ["--db"] else words:
        case [program]:
            return Path(program).stem == "cryo"
        case [_, *arguments]:
            return arguments == paths.without_launcher("cryo")[1:]
    return False
