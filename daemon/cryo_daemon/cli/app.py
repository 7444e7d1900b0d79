"""`cryo ARGUMENTS`: find the command, call it, and turn whatever happens into an exit code.

Many requests run at once, each in a thread, so nothing here touches the process's own streams, folder or
environment.
"""

import typer
from typer.core import TyperCommand, TyperGroup

from cryo_daemon.cli import commands
from cryo_daemon.cli.argparser.parsing import HELP_FLAGS, signature_of
from cryo_daemon.cli.caller import Caller
from cryo_daemon.cli.invocation import Invocation
from cryo_protocol.errors import Cancelled, CryoError
from cryo_protocol.version import VERSION

_ROOT = TyperGroup(name="cryo")
_BAD_USAGE = 2


def run(arguments: list[str], caller: Caller) -> int:
    """Returns the exit code. Raises only `Cancelled`, and bugs. The shim has already taken out `--db`."""
    cli = Invocation(_ROOT, caller)
    path: list[str] = []
    try:
        _dispatch(cli, arguments, path)
    except typer.Exit as leaving:
        cli.exit_code = leaving.exit_code or cli.exit_code
    except typer.TyperException as misuse:
        if path:
            commands.on_misuse(path[0], cli, arguments, misuse.format_message())
        cli.error(misuse.format_message())
        cli.err.line(f"Try '{' '.join(['cryo', *path])} --help'.")
        cli.exit_code = _BAD_USAGE
    except Cancelled:
        raise
    except CryoError as failure:
        cli.error(str(failure))
    cli.finish()
    if cli.err.is_terminal and path[:1] not in ([], ["watch"]):
        _warn_of_broken_watches(cli)
    return cli.exit_code


def warm_up() -> None:
    """Build the commands that are most likely to come first."""
    for name in ("search", "show"):
        if isinstance(command := commands.find(name), TyperCommand):
            signature_of(command)


def _warn_of_broken_watches(cli: Invocation) -> None:
    from cryo_daemon.vault.core import settings
    from cryo_daemon.vault.watch import watches

    if warning := watches.watch_warning(settings.Settings(cli.surroundings.store)):
        cli.warn(warning)


def _dispatch(cli: Invocation, arguments: list[str], path: list[str]) -> None:
    """Walk down to the command that is named, noting the way in `path`, and call it."""
    command: commands.Command = _ROOT
    wants_help = False
    while isinstance(command, TyperGroup) and arguments:
        word, *arguments = arguments
        if word in HELP_FLAGS or word == "help":
            wants_help = True
        elif word in ("-V", "--version") and command is _ROOT:
            cli.out.line(f"cryo {VERSION}")
            return
        else:
            command = _subcommand(cli, command, path, word)
            path.append(word)
    if isinstance(command, TyperCommand) and not wants_help:
        signature = signature_of(command)
        if (values := signature.bind(arguments, cli)) is not None:
            signature.function(cli, **values)
            return
        wants_help = True

    from cryo_daemon.cli.argparser.help import write_help, write_welcome

    if not (path or wants_help) and cli.err.is_terminal:
        write_welcome(cli.err)
    else:
        write_help(cli.out if wants_help else cli.err, path, command)
    cli.exit_code = 0 if wants_help else _BAD_USAGE


def _subcommand(cli: Invocation, group: TyperGroup, path: list[str], word: str) -> commands.Command:
    found = commands.find(word) if group is _ROOT else group.commands.get(word)
    if not isinstance(found, commands.Command):
        from cryo_daemon.cli.argparser import suggestions

        if word.startswith("-"):
            advice = suggestions.for_option(word, ["--help", "--db", *["--version"] * (group is _ROOT)])
            cli.fail(advice if advice.endswith("?") else f"{advice}. A command's options go after its name.")
        cli.fail(suggestions.for_command(path, word, commands.names() if group is _ROOT else group.commands))
    return found
