import contextlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cryo_daemon.cli.caller_paths import readable_path, with_wildcards_expanded
from cryo_daemon.cli.import_options import (
    DateOrder,
    Importer,
    KnownSecrets,
    StoredSource,
    Timezone,
    known_secrets_in,
)
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun, Yes, as_text, input_name
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_daemon.cli.render.import_report import sum_reports, write_report
from cryo_daemon.cli.render.listings import clipped
from cryo_daemon.ingest.findings import Options
from cryo_daemon.store.records import id_of
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_daemon.vault.core.task import Subtask
from cryo_protocol.errors import BadInput, NotFound

if TYPE_CHECKING:
    from cryo_daemon.vault.write.api import Surplus


_MAX_NUMBERS = 6


def add(
    cli: Invocation,
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="A file, zip or folder. Default: standard input."),
    ] = None,
    stream: Annotated[
        bool, typer.Option("--stream", help="Read a live stream of session events, one per line.")
    ] = False,
    importer: Importer = None,
    source: StoredSource = None,
    project: Annotated[str | None, typer.Option(metavar="NAME", help="Import only this project.")] = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    known_secrets: KnownSecrets = None,
    no_attachments: Annotated[
        bool, typer.Option("--no-attachments", help="Keep only the names of images and files.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Read files again even if unchanged.")] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Also remove stored messages that the files no longer contain.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Add exports or transcripts to the archive (alias: import).

    The format is detected automatically. It is safe to add the same thing twice: only messages that are
    new are stored.

    Examples:
        cryo add ~/Downloads/chatgpt-export.zip
        cryo add --dry-run ~/old-chats
        echo '{"messages": [{"role": "user", "content": "Hello"}]}' | cryo add
    """
    if stream and any(
        (
            importer,
            source,
            project,
            timezone,
            date_order,
            known_secrets,
            no_attachments,
            force,
            rebuild,
            dry_run,
        )
    ):
        cli.fail("--stream takes no other option.")
    if rebuild and project:
        cli.fail("--rebuild reads every project, so it takes no --project.")
    if rebuild and (not paths or "-" in paths):
        cli.fail("--rebuild reads its input twice, so it needs a file or a folder.")
    if not paths and cli.surroundings.stdin_is_terminal and cli.err.is_terminal:
        end = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        cli.err.line(Styled(f"Reading standard input until {end}. To add a file: cryo add PATH", DIM))
    if sys.platform == "win32" and paths:
        paths = with_wildcards_expanded(cli.surroundings.cwd, paths)
    if stream:
        _add_streams(cli, paths or ["-"])
        return

    from cryo_daemon.vault.write.api import import_path, import_stream

    options = Options(
        importer=importer,
        source=source and as_text(source),
        project=project and as_text(project),
        timezone=timezone or getattr(caller_zone(cli.surroundings), "key", None),
        date_order=date_order,
        attachments=not no_attachments,
    )
    secrets = known_secrets_in(cli, known_secrets)
    vault = cli.vault(write=not dry_run)
    is_several = len(paths or ()) > 1
    # A person who adds `*.json` wants one report. A rebuild asks about each path in turn.
    is_summed = is_several and cli.out.is_terminal and not rebuild
    reports = []
    for done, given in enumerate(paths := paths or ["-"]):
        task = Subtask(cli.task, "Importing", done, len(paths)) if is_several else cli.task
        if is_several and not is_summed:
            cli.out.line(Styled(f"{given}:", DIM))
        path, name = readable_path(cli.surroundings.cwd, given), input_name(given)
        try:
            if path is None:
                with cli.caller.open(given) as data:
                    if rebuild:
                        raise BadInput(f"{name} can be read only once, and --rebuild reads its input twice.")
                    report = import_stream(
                        vault, data, name, options, task, dry_run=dry_run, known_secrets=secrets
                    )
            elif rebuild and (surplus := _surplus(cli, path, name, options)).messages and not dry_run:
                _rebuild(cli, path, name, options, surplus, secrets, yes)
                continue
            else:
                report = import_path(
                    vault,
                    path,
                    name,
                    options,
                    task,
                    force=force or rebuild,
                    dry_run=dry_run,
                    known_secrets=secrets,
                )
        except BadInput as refusal:
            cli.error(str(refusal))
            if given.startswith(("http://", "https://")):
                cli.err.hint("Links are not fetched. Ask the service for an export, and add that file.")
        else:
            if is_summed:
                reports.append(report)
            else:
                write_report(cli, report, dry_run)
        cli.caller.flush()
    if reports:
        write_report(cli, sum_reports(reports), dry_run)


def _surplus(cli: Invocation, path: Path, name: str, options: Options) -> "Surplus":
    """What a rebuild would remove, which is also shown."""
    from cryo_daemon.vault.write.api import find_surplus

    surplus = find_surplus(cli.reader(), path, name, options)
    if surplus.has_failures:
        cli.out.line("Some of it cannot be read, so nothing will be removed.")
    elif not surplus.messages:
        cli.out.line(
            "Nothing to remove: the files still have every stored message."
            if cli.out.is_terminal
            else "Nothing to remove: it still gives every stored message of its conversations."
        )
    else:
        what = counted(sum(map(len, surplus.messages.values())), "stored message")
        cli.out.line(
            f"The files no longer have {what}:" if cli.out.is_terminal else f"It no longer gives {what}:"
        )
        for key, numbers in surplus.messages.items():
            listed = " ".join(f"#{number}" for number in sorted(numbers.values())[:_MAX_NUMBERS])
            more = f" and {rest:,} more" if (rest := len(numbers) - _MAX_NUMBERS) > 0 else ""
            cli.out.line(f"  [{one_line(id_of(key))}] {listed}{more}")
            if cli.out.is_terminal:
                _write_opening(cli, id_of(key), min(numbers.values()))
    return surplus


def _write_opening(cli: Invocation, id: str, number: int) -> None:
    from cryo_daemon.vault.reading.api import message_at

    # A deleted message is in the surplus too, but cannot be read.
    with contextlib.suppress(NotFound):
        text = message_at(cli.reader(), id, number).content
        cli.out.line(Styled(clipped(f"    #{number} {text}", cli.out.width - 1), DIM))


def _rebuild(
    cli: Invocation,
    path: Path,
    name: str,
    options: Options,
    surplus: "Surplus",
    secrets: set[str],
    yes: bool,
) -> None:
    from cryo_daemon.vault.write.api import rebuild_from_sources

    if cli.confirm("This removes them for good, wherever they came from.", yes=yes):
        report, removed = rebuild_from_sources(
            cli.vault(write=True), path, name, options, surplus, cli.task, secrets
        )
        write_report(cli, report, dry_run=False)
        cli.out.line(f"Removed {counted(removed, 'message')}.")


def _add_streams(cli: Invocation, paths: Iterable[str]) -> None:
    from cryo_daemon.ingest.events import read_events
    from cryo_daemon.vault.write.api import add_events, flush_log

    vault = cli.vault(write=True)
    archived: set[str] = set()
    orphans = 0
    for given in paths:
        with cli.caller.open(given) as data:
            for events in read_events(data, input_name(given)):
                tally = add_events(vault, events)
                archived.update(tally.finalised)
                orphans += tally.orphans
    archived.update(flush_log(vault))
    if archived:
        cli.out.line(f"Archived {len(archived)} sessions.")
    if orphans:
        cli.warn(f"passed over {counted(orphans, 'message')} with no session_start before it")
