import itertools
from typing import Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked, Pager, as_text
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_daemon.cli.render.steps import write_session_line, write_step
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters


@with_filters(without=("role",))
def commands(
    cli: Invocation,
    text: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="Only commands that contain this.")
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only failed or refused commands.")] = False,
    session: Annotated[
        str | None,
        typer.Option("--session", metavar="ID", help="Only this session, or ID#3-7 for part of it."),
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many to list.")] = 20,
    filters: Filters = NO_FILTERS,
    as_json: Json = False,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """List the shell commands that agents ran, newest last.

    Examples:
        cryo commands 'git rebase'
        cryo commands --failed --project . --after today
    """
    from cryo_daemon.vault.activity.api import commands_run
    from cryo_daemon.vault.core.addresses import resolve_address
    from cryo_daemon.vault.query.api import id_in_query

    out, reader = cli.out, cli.reader(masked=masked)
    within = None if session is None else resolve_address(reader, as_text(session))
    wanted = as_text(" ".join(text or ()))
    steps = commands_run(reader, wanted, filters, within=within, failed=failed, limit=limit)
    if as_json:
        for step in steps:
            out.json(step)
    elif not steps:
        cli.err.line("No commands.")
        if id_in_query(reader, wanted):
            cli.err.hint(f"For that session's commands: `cryo commands --session {one_line(wanted)}`")
        explain_nothing(cli, reader, filters)
    elif not out.is_terminal:
        for step in steps:
            write_step(out, step, None, lead=f"{one_line(step.address)}\t")
    else:
        zone = caller_zone(cli.surroundings)
        for id, group in itertools.groupby(steps, lambda step: step.session_id):
            own = list(group)
            write_session_line(out, id, reader.summarise(reader.conv(id)).title, own[0].created_at, zone)
            for step in own:
                write_step(out, step, None, lead=f"  #{step.number} ")
            out.line()
        out.hint("To see a whole command and its output: cryo around ID#N --all -B 0")
