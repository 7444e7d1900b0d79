"""Undoing the changes that the change log lists."""

from collections.abc import Callable
from pathlib import Path

from cryo_daemon.machine import paths, plugin, registration, rules, service, shells, skills, transcripts
from cryo_daemon.machine.change_log import Change, ChangeLog
from cryo_daemon.machine.plan import Plan


def _undo_plugin(change: Change, change_log: ChangeLog) -> None:
    plugin.remove(change_log)


def _undo_service(change: Change, change_log: ChangeLog) -> None:
    service.uninstall(Path(change.store), change_log)
    change_log.forget(change.kind, Path(change.target))


_KINDS: dict[str, tuple[str, Callable[[Change, ChangeLog], None]]] = {
    "client": ("Remove the MCP server from", registration.undo),
    "plugin": ("Remove the Claude Code plug-in", _undo_plugin),
    "statusline": ("Remove the context meter from", _undo_plugin),
    "watch": ("Stop watching", transcripts.undo),
    "skill": ("Remove the skill", skills.undo),
    "rule": ("Remove the rule from", rules.undo),
    "service": ("Remove the service", _undo_service),
    "path": ("Remove the PATH block from", shells.undo),
}


def plan_uninstall(change_log: ChangeLog, chosen: Callable[[Change], bool]) -> Plan:
    steps = Plan()
    for kind, (words, undo) in _KINDS.items():
        for change in filter(chosen, change_log.changes(kind)):
            steps.add(f"{words} {paths.short(change.target)}", undo, change, change_log)
    return steps
