"""Installs and removes the Claude Code plug-in, together with the context meter of `status_line.py`.

Claude Code loads a plug-in in its `skills` folder with no further step. The copy there names this
installation and the store by full paths, because a hook has neither our PATH nor our environment.
"""

import json
import shutil
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cryo_daemon.machine import jsonc, paths, status_line
from cryo_daemon.machine.change_log import ChangeLog
from cryo_daemon.machine.status_line import State
from cryo_daemon.machine.textfile import TextFile
from cryo_protocol import hook_log
from cryo_protocol.errors import Refused
from cryo_protocol.version import VERSION

NAME = "cryo-vault"
_MANIFEST, _HOOKS, _MOD = ".claude-plugin/plugin.json", "hooks/hooks.json", "hooks/register.mjs"
_SKILL = "skills/squish/SKILL.md"
_FILES = (_MANIFEST, _HOOKS, _MOD, _SKILL)
_MAX_FAILURE_AGE = 7 * 24 * 3600


class PluginStatus(Struct):
    plugin: State
    status_line: State
    # The latest failure of each hook in the last week, as its Unix time and a line; the latest first.
    failures: list[tuple[int, str]]


def folder() -> Path:
    return paths.claude_code() / "skills" / NAME


def settings_path() -> Path:
    return paths.claude_code() / "settings.json"


def install(store: Path, change_log: ChangeLog) -> None:
    """Install or upgrade. If the settings cannot be edited, it raises before anything has changed."""
    settings = TextFile(settings_path())
    text = status_line.with_meter(settings, store)
    if text != settings.text:
        settings.check_writable()
    if not change_log.find("plugin", folder()):
        if folder().is_symlink():  # It may lead to a checkout, whose files must not be overwritten.
            raise Refused(f"{folder()} is a link of your own. Move it away first.")
        if not _is_ours(folder()) and any((folder() / name).exists() for name in ("SKILL.md", *_FILES)):
            raise Refused(f"{folder()} is not Cryo Vault's plug-in. Move it away first.")
    change_log.note("plugin", folder(), store)
    for name, content in _files(store).items():
        TextFile(folder() / name).save(content, 0o644)
    # The notes let an undo restore the white space of a file that was empty, or held only an empty object.
    if settings.text.strip():
        change_log.edit("statusline", settings, text, store, hollow=jsonc.inner_space(settings.text, ()))
    else:
        change_log.edit("statusline", settings, text, store, blank=settings.text)


def remove(change_log: ChangeLog) -> bool:
    """Remove every copy and restore the user's own status line. Returns False if there was nothing."""
    found = False
    for path in {folder(), *(Path(change.target) for change in change_log.changes("plugin"))}:
        if _is_ours(path):
            found = True
            try:
                path.unlink() if path.is_symlink() else _remove_files(path)
            except OSError as error:
                raise Refused(f"Cannot remove {path}: {error.strerror}") from None
        change_log.forget("plugin", path)
    for path in {settings_path(), *(Path(change.target) for change in change_log.changes("statusline"))}:
        settings = TextFile(path)
        notes = change.notes if (change := change_log.find("statusline", path)) else {}
        # A file without our command is not parsed, so it need not be valid JSON.
        text = status_line.without_meter(settings, notes) if "statusline" in settings.text else settings.text
        found |= text != settings.text
        change_log.revert("statusline", settings, text)
    return found


def status(store: Path) -> PluginStatus:
    """Changes nothing. Raises `BadInput` if Claude Code's settings cannot be read."""
    plugin: State = "absent"
    if _is_ours(folder()):
        is_same = all(TextFile(folder() / name).text == text for name, text in _files(store).items())
        plugin = "current" if is_same else "stale"
    meter = status_line.state(TextFile(settings_path()), store)
    since = time.time() - _MAX_FAILURE_AGE
    return PluginStatus(plugin, meter, [each for each in hook_log.failures(str(store)) if each[0] > since])


def _files(store: Path) -> dict[str, str]:
    source, cryo = paths.bundled("packaging/claude-code"), paths.cryo_on(store)
    files = {name: (source / name).read_text(encoding="utf-8") for name in _FILES}
    hooks = json.loads(files[_HOOKS])
    for hook in (hook for groups in hooks["hooks"].values() for group in groups for hook in group["hooks"]):
        hook |= {"command": cryo[0], "args": cryo[1:] + hook["args"]}
    return files | {
        _MANIFEST: json.dumps(json.loads(files[_MANIFEST]) | {"version": VERSION}, indent=2) + "\n",
        _HOOKS: json.dumps(hooks, indent=2) + "\n",
        _MOD: files[_MOD].replace('const CRYO = ["cryo"];', f"const CRYO = {json.dumps(cryo)};"),
    }


def _remove_files(path: Path) -> None:
    """The user's own files stay. The manifest goes last, because a retry recognises the plug-in by it."""
    for name in (_HOOKS, _MOD, _SKILL):
        (path / name).unlink(missing_ok=True)
    shutil.rmtree((path / _MANIFEST).parent)
    for emptied in sorted({path / parent for name in _FILES for parent in Path(name).parents}, reverse=True):
        with suppress(OSError):
            emptied.rmdir()


def _is_ours(path: Path) -> bool:
    try:
        return bool(json.loads((path / _MANIFEST).read_bytes())["name"] == NAME)
    except (OSError, ValueError, KeyError, TypeError):
        return False
