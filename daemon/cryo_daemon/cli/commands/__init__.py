"""One module a command, found by its name and imported only when that command is run or listed.

`cryo NAME` is `commands/NAME.py`. It defines `SECTION`, its place in `cryo --help`, and `app`, a
`typer.Typer` with one function called NAME or, for `cryo NAME VERB`, with `help=` and one function a verb.
See `stats.py` for a small one. A function:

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
import pkgutil
from enum import Enum
from types import ModuleType
from typing import cast

import typer.main

from cryo_daemon.cli.argparser.parsing import Command, Group

ALIASES = {"import": "add", "optimize": "optimise"}


class Section(Enum):
    ADD = "Fill the archive"
    READ = "Find and read"
    UPKEEP = "Look after the archive"
    AGENTS = "Work with AI clients"
    SETUP = "Set up"


@functools.cache
def names() -> list[str]:
    return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__))


def find(name: str) -> Command | Group | None:
    name = ALIASES.get(name, name)
    return load(name) if name in names() else None


@functools.cache
def load(name: str) -> Command | Group:
    app = module_of(name).app
    for declared in app.registered_commands:
        declared.cls = Command
    group = typer.main.get_group(app)
    if list(group.commands) == [name]:
        return cast(Command, group.commands[name])
    return Group(name=name, commands=dict(group.commands), help=group.help, add_help_option=False)


def module_of(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{ALIASES.get(name, name).replace('-', '_')}")
