"""`cryo ARGUMENTS`: find the command, call it, and turn whatever happens into an exit code.

Many requests run at once, each in a thread, so nothing here touches the process's own streams, folder or
environment.
"""

from typing import Any

import typer

from cryo_daemon.cli import commands
from cryo_daemon.cli.advice import report_failure
from cryo_daemon.cli.argparser.parsing import Command, Group, HelpWanted
from cryo_daemon.cli.caller import Caller
from cryo_daemon.cli.invocation import Invocation
from cryo_protocol.errors import Cancelled, CryoError

_BAD_USAGE = 2


class _Root(Group):
    """`cryo` itself, which imports a command only when it is named."""

    def list_commands(self, ctx: Any) -> list[str]:
        return commands.names()

    def get_command(self, ctx: Any, cmd_name: str) -> Command | Group | None:
        return commands.find(cmd_name)


_ROOT = _Root(name="cryo", add_help_option=False)


def run(arguments: list[str], caller: Caller) -> int:
    """Returns the exit code. Raises only `Cancelled`, and bugs. The shim has already taken out `--db`."""
    cli = Invocation(_ROOT, caller)
    try:
        _ROOT.invoke(_ROOT.make_context("cryo", arguments, obj=cli))
    except HelpWanted as wanted:
        from cryo_daemon.cli.argparser.help import write_help, write_welcome

        if not arguments and cli.err.is_terminal:
            write_welcome(cli.err)
        else:
            write_help(cli.out if wanted.is_explicit else cli.err, cli.path, wanted.command)
        cli.exit_code = 0 if wanted.is_explicit else _BAD_USAGE
    except typer.Exit as stop:
        cli.exit_code = stop.exit_code or cli.exit_code
    except typer.TyperException as misuse:
        if cli.path and (on_misuse := getattr(commands.module_of(cli.path[0]), "on_misuse", None)):
            on_misuse(cli, arguments, misuse.format_message())
        cli.error(misuse.format_message())
        cli.err.line(f"Try '{' '.join(['cryo', *cli.path])} --help'.")
        cli.exit_code = _BAD_USAGE
    except Cancelled:
        raise
    except CryoError as failure:
        report_failure(cli, failure)
    cli.finish()
    if cli.err.is_terminal and cli.path[:1] not in ([], ["watch"]):
        _warn_of_broken_watches(cli)
    return cli.exit_code


def warm_up() -> None:
    """Have typer build the commands that are most likely to come first."""
    for name in ("search", "show"):
        commands.load(name)


def _warn_of_broken_watches(cli: Invocation) -> None:
    from cryo_daemon.vault.core import settings
    from cryo_daemon.vault.watch import watches

    if warning := watches.watch_warning(settings.Settings(cli.surroundings.store)):
        cli.warn(warning)
