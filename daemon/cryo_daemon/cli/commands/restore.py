import os
import shlex
from typing import Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing, report_failure
from cryo_daemon.cli.caller_paths import local_path
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import Ids, Json, ProjectDir
from cryo_daemon.cli.render.written_files import write_outcomes
from cryo_daemon.text.plurals import counted
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput, NotFound

_OTHER_COMMANDS = "For a backup or a deletion, use `cryo merge BACKUP` or `cryo undelete`."


@with_filters(without=("role",))
def restore(
    cli: Invocation,
    ids: Ids = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Restore everything that matches the filters.")
    ] = False,
    to: Annotated[str | None, typer.Option(metavar="DIR", help="Write into this folder instead.")] = None,
    project_dir: ProjectDir = None,
    filters: Filters = NO_FILTERS,
    as_json: Json = False,
) -> None:
    """Put back a transcript that a coding agent has deleted.

    The transcript is written where the agent looks for it, with its subagents' transcripts and related files.
    Redacted secrets stay redacted, and no file is ever overwritten.

    With --to, it also works for conversations that came from an export or a database, and writes their
    original JSON.

    Examples:
        cryo restore 6f1c2a
        cryo restore 6f1c2a --project-dir ~/src/kiln
        cryo restore --all --source chatgpt-export --to ~/originals
    """
    from cryo_daemon.machine.agents import homes
    from cryo_daemon.vault.originals.api import Destination, restore_sessions
    from cryo_daemon.vault.query.api import select_ids

    if bool(ids) == everything:
        cli.fail(f"Name the conversations whose files to put back, or pass --all. {_OTHER_COMMANDS}")
    cwd, reader = cli.surroundings.cwd, cli.reader()
    folder = None if to is None else local_path(cwd, to)
    if folder and folder.resolve().is_relative_to(cli.surroundings.store.resolve()):
        raise BadInput(f"Cannot write to {folder}: it is inside the store.")
    project = project_dir and os.path.realpath(local_path(cwd, project_dir))
    try:
        named = named_ids(cli, ids or (), filters)
    except NotFound as unknown:
        if not cli.err.is_terminal:
            raise NotFound(f"{unknown}. {_OTHER_COMMANDS}") from None
        report_failure(cli, unknown)
        cli.err.hint(_OTHER_COMMANDS)
        return
    if ids and not named:
        return
    chosen = select_ids(reader, filters, among=named or None, subagents=True)
    results = restore_sessions(
        reader, chosen, Destination(homes(), folder, project), only_possible=everything
    )
    counts = write_outcomes(cli, results, as_json=as_json)
    if not counts:
        cli.err.line(
            "Nothing to restore."
            + " Only coding agents' transcripts can be put back. For others, use --to DIR." * (not folder)
        )
        explain_nothing(cli, reader, filters)
    elif counts["written"] and not as_json:
        moved = f" --project-dir {shlex.quote(project)}" if project else ""
        then = (
            f" `cryo resume {named[0]}{moved}` prints the command that reopens it."
            if len(named) == 1 and not folder
            else ""
        )
        cli.err.hint(f"Restored {counted(counts['written'], 'file')}.{then}")
    elif counts.keys() == {"present"} and not as_json:
        cli.err.hint("Nothing was missing, so nothing was written.")
