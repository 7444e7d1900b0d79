"""Archive exports and transcripts as they appear in a folder.

Examples:
    cryo watch add ~/Downloads
    cryo watch add --agents
    cryo watch list
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from cryo_daemon.cli.caller_paths import caller_path
from cryo_daemon.cli.import_options import DateOrder, Importer, StoredSource, Timezone
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, as_text
from cryo_daemon.cli.output import BOLD, DIM, RED, YELLOW, Styled
from cryo_daemon.cli.render.formatting import caller_zone, local_time, short_path
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.errors import CryoError

if TYPE_CHECKING:
    from cryo_daemon.vault.watch.api import WatchStatus


_MAX_FAILURES_ON_A_TERMINAL = 10


def add(
    cli: Invocation,
    folders: Annotated[list[str] | None, typer.Argument(metavar="DIR", help="A folder to watch.")] = None,
    agents: Annotated[
        bool, typer.Option("--agents", help="Watch the coding agents' folders on this machine.")
    ] = False,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Skip names or paths that match this. Repeatable."),
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Read only files that match this. Repeatable.")
    ] = None,
    people: Annotated[
        bool, typer.Option("--people", help="Also archive chats between people, such as WhatsApp's.")
    ] = False,
    poll: Annotated[
        bool, typer.Option("--poll", help="Check for changes at intervals. A network drive needs this.")
    ] = False,
    importer: Importer = None,
    source: StoredSource = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
) -> None:
    """Watch a folder, and archive what it holds now.

    Only AI conversations are archived, and your files are never changed. Adding a folder again replaces its
    options. If you press Ctrl-C, the import continues in the background.

    Examples:
        cryo watch add ~/Downloads --exclude 'datasets'
        cryo watch add --agents
    """
    if not folders and not agents:
        cli.fail("Name a folder, or pass --agents.")

    from cryo_daemon.ingest import reading, registry
    from cryo_daemon.machine import service, watches
    from cryo_daemon.machine.agents import present
    from cryo_daemon.vault.watch.api import read_now
    from cryo_daemon.vault.watch.watches import Watch

    asked = Watch("", tuple(exclude or ()), tuple(include or ()), people, poll, importer)
    asked = replace(asked, source=source and as_text(source), timezone=timezone, date_order=date_order)
    reading.check(asked.options)
    if importer and registry.importer_named(importer).kind == "people":
        asked = replace(asked, people=True)
    wanted = [replace(asked, path=folder) for folder in _absolute(cli, folders or [])]
    for _, _, found in present() if agents else ():
        patterns = {"exclude": found.exclude + asked.exclude, "include": asked.include or found.include}
        wanted.append(replace(asked, path=found.path, **patterns))
    if not wanted:
        cli.out.line("Found no coding agent's folder on this machine. Name one: cryo watch add DIR")
        return

    vault, added = cli.vault(write=True), []
    for watch in {os.path.realpath(watch.path): watch for watch in wanted}.values():
        try:
            watches.add(vault.settings, watch)
        except CryoError as refusal:
            cli.error(str(refusal))
        else:
            added.append(watch.folder(vault.settings))
    for folder in added:
        cli.out.line("Watching ", Styled(_shown(cli, folder), BOLD))
        cli.caller.flush()
        status = read_now(vault, folder, cli.task)
        cli.out.line(f"  Found {_conversations(status)}.")
        _write_formats(cli, status)
        _write_failures(cli, status)
        cli.exit_code |= status.problem is not None
    if added and not service.is_installed(cli.surroundings.store):
        cli.out.line(Styled("After a reboot, watching resumes with the next cryo command.", DIM))
        cli.out.line(Styled("To have it start at login: cryo daemon install", DIM))


def list_(cli: Invocation, as_json: Json = False) -> None:
    """List the watched folders, with their imports and failures.

    Examples:
        cryo watch list
    """
    from cryo_daemon.vault.watch.api import watch_statuses

    statuses, zone = watch_statuses(cli.vault()), caller_zone(cli.surroundings)
    if not statuses and not as_json:
        cli.out.line("No folder is watched. Try: cryo watch add ~/Downloads")
    for status in statuses:
        if as_json:
            cli.out.json(status)
            continue
        cli.out.line(Styled(one_line(_shown(cli, status.folder)), BOLD))
        if labels := _option_labels(status):
            cli.out.line("  Options: ", Styled("; ".join(labels), DIM), hang=11)
        cli.out.line(f"  Brought: {_conversations(status)}")
        _write_formats(cli, status)
        for index, one in enumerate(status.latest):
            counts = ", ".join(f"{n:,} {word}" for n, word in ((one.new, "new"), (one.grown, "grown")) if n)
            label, name = "" if index else "Latest:", one_line(os.path.basename(one.file))
            cli.out.line(f"  {label:9}{local_time(one.at, zone)}  {counts}  ", Styled(name, DIM), hang=11)
        _write_failures(cli, status)


def remove(
    cli: Invocation, folders: Annotated[list[str], typer.Argument(metavar="DIR", help="A watched folder.")]
) -> None:
    """Stop watching a folder. What came from it stays in the archive.

    Examples:
        cryo watch remove ~/Downloads
    """
    from cryo_daemon.machine import watches
    from cryo_daemon.vault.watch.api import watched_folders

    vault = cli.vault(write=cli.surroundings.store.exists())
    for folder in _absolute(cli, folders):
        watches.remove(vault.settings, Path(folder))
        watched_folders(vault)  # Nothing more is read from it once this returns.
        cli.out.line(f"No longer watching {_shown(cli, folder)}")


def _shown(cli: Invocation, folder: Path | str) -> str:
    return short_path(folder) if cli.out.is_terminal else str(folder)


def _absolute(cli: Invocation, folders: list[str]) -> list[str]:
    return [os.path.abspath(caller_path(cli.surroundings.cwd, folder)) for folder in folders]


def _conversations(status: "WatchStatus") -> str:
    if not (counts := status.conversations):
        return "no conversations yet"
    return counted(sum(counts.values()), "conversation") + (
        f" ({next(iter(counts))})" if len(counts) == 1 else ""
    )


def _write_formats(cli: Invocation, status: "WatchStatus") -> None:
    if len(status.conversations) > 1:
        cli.out.lines(f"  {count:12,}  {name}" for name, count in status.conversations.items())


def _option_labels(status: "WatchStatus") -> list[str]:
    watch = status.watch
    named = {"only": ", ".join(watch.include), "not": ", ".join(watch.exclude), "importer": watch.importer}
    named |= {"source": watch.source, "zone": watch.timezone, "dates": watch.date_order}
    flags = {"people's chats too": watch.people, "polled": status.polled, "may be absent": watch.optional}
    return [f"{name} {value}" for name, value in named.items() if value] + [
        n for n, on in flags.items() if on
    ]


def _write_failures(cli: Invocation, status: "WatchStatus") -> None:
    if status.problem:
        cli.out.line("  ", Styled("Broken:", f"{BOLD};{RED}"), "  ", one_line(status.problem), hang=11)
    shown = status.failed[:_MAX_FAILURES_ON_A_TERMINAL] if cli.out.is_terminal else status.failed
    for problem in shown:
        cli.out.line(
            "  ", Styled("Failed:", YELLOW), "  ", one_line(f"{problem.where}: {problem.cause}"), hang=11
        )
    if rest := len(status.failed) - len(shown):
        cli.out.line(Styled(f"  and {rest:,} more. To list them all: cryo watch list | more", DIM))
