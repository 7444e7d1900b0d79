"""One module a command, found by its name and imported only when that command is run or listed.

`cryo NAME` is the function NAME in `commands/NAME.py`, and is listed in `SECTIONS`. A group's module has a
function for each of its `_VERBS` instead, and its docstring is the group's help. See `flush.py` for a small
command. A function:

- takes `cli: Invocation`, through which goes all that it reads and writes;
- takes parameters of type str, int, bool, Literal or Enum (with `case_sensitive=False`), or lists of those.
  `options.py` has the shared ones. Typer's `Path`, `prompt` and `envvar` would act on the daemon's own
  process, so take a path as str and give it to `caller_paths.py`;
- imports the vault inside its body, so that `cryo --help` loads none of it;
- has a docstring of one summary line, any paragraphs, then `Examples:` and indented command lines;
- fails by raising a `CryoError` (exit 1) or, for bad usage, by `cli.fail(message)` (exit 2).

A module may also define `on_misuse(cli, arguments, message)`, which is called on bad usage.
"""

import functools
import importlib
import inspect
from types import ModuleType
from typing import Any, cast

import typer.main

from cryo_daemon.cli.argparser.parsing import Command, Group

# The commands, in the order and under the headings of `cryo --help`.
SECTIONS = {
    "Start here": "setup add search show last ui resume export backup doctor",
    "Bring in more": "watch sync merge importers reread",
    "Find and read": "pick around associate overview first attachments stats",
    "See what coding agents did": "projects files commands fixes usage handover restore",
    "Organise": "star tag rename note",
    "Hide and remove": "private redact delete undelete",
    "Work with AI clients": "memory drill rules mcp",
    "Maintain the archive": "daemon embed models verify repair reindex optimise flush",
    "For other programs": "completion labels hook statusline recall",
}
_VERBS = {
    "daemon": "start run stop status install uninstall",
    "memory": "list show add review forget dream audit graph export import",
    "models": "fetch",
    "sync": "now init join status key compact forget leave",
    "watch": "add list remove",
}
# What a group does when it is named alone.
_DEFAULT_VERBS = {"sync": "now"}
ALIASES = {"import": "add", "optimize": "optimise"}
# In these commands, an argument such as `-rf` is text, not an unknown option.
_DASHED_TEXT = {
    "around", "associate", "attachments", "delete", "export", "memory add", "memory list", "private",
    "note", "pick", "rename", "star", "tag",
    "commands", "files", "fixes", "handover",
    "reread", "restore", "resume", "search", "show", "undelete",
}  # fmt: skip


@functools.cache
def names() -> list[str]:
    return sorted(name for listed in SECTIONS.values() for name in listed.split())


def find(name: str) -> Command | Group | None:
    name = ALIASES.get(name, name)
    return load(name) if name in names() else None


@functools.cache
def load(name: str) -> Command | Group:
    if name not in _VERBS:
        return _command(name)
    verbs: dict[str, Any] = {verb: _command(name, verb) for verb in _VERBS[name].split()}
    group = Group(name=name, commands=verbs, help=inspect.getdoc(module_of(name)), add_help_option=False)
    group.default_verb = _DEFAULT_VERBS.get(name)
    return group


def _command(*path: str) -> Command:
    module, name, app = module_of(path[0]), path[-1], typer.Typer()
    # The functions for `list` and `import` end in an underscore.
    function = getattr(module, name, None) or getattr(module, f"{name}_")
    settings = {"ignore_unknown_options": True} if " ".join(path) in _DASHED_TEXT else None
    app.command(name, cls=Command, context_settings=settings, add_help_option=False)(function)
    return cast(Command, typer.main.get_group(app).commands[name])


def module_of(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{ALIASES.get(name, name)}")
