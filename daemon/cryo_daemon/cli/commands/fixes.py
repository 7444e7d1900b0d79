import codecs
import itertools
import json
from collections import deque
from datetime import tzinfo
from typing import Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked, Pager, as_text
from cryo_daemon.cli.output import DIM, GREEN, RED, Output, Styled
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_daemon.cli.render.steps import write_session_line, write_step
from cryo_daemon.text.plurals import counted
from cryo_protocol.activity import Fix
from cryo_protocol.archive import Filters

# Of a long log, only the end is kept.
_KEPT_BYTES = 1 << 16


@with_filters(without=("role",))
def fixes(
    cli: Invocation,
    error: Annotated[
        list[str] | None, typer.Argument(metavar="ERROR", help="The error message. Default: standard input.")
    ] = None,
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="How many to show.")] = 3,
    filters: Filters = NO_FILTERS,
    as_json: Json = False,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """Show how agents dealt with an error when they met it before.

    It finds the error in past sessions, and lists the commands and edits that followed. Line numbers, memory
    addresses and durations in the error need not match.

    Examples:
        cryo fixes 'undefined: paths.EntireDir'
        make 2>&1 | cryo fixes
    """
    from cryo_daemon.vault.activity.api import fixes_for

    text = as_text(" ".join(error)) if error and error != ["-"] else _pasted(cli)
    reader = cli.reader(masked=masked)
    found = fixes_for(reader, text, filters, limit=limit)
    for fix in found:
        if as_json:
            cli.out.json(fix)
        else:
            _write(cli.out, fix, caller_zone(cli.surroundings))
    if not found and not as_json:
        cli.err.line("That error is not in any command's output, or in any prompt.")
        cli.err.hint("Try a shorter part of it, without the paths of this machine.")
        explain_nothing(cli, reader, filters)


def _pasted(cli: Invocation) -> str:
    if cli.surroundings.stdin_is_terminal:
        cli.err.line("Paste the error, then press Ctrl-D.")
    with cli.caller.open("-") as stream:
        start = stream.read(4)
        chunks = itertools.chain([start], iter(lambda: stream.read(_KEPT_BYTES), b""))
        return "".join(deque(codecs.iterdecode(chunks, json.detect_encoding(start), "replace"), 2))


def _write(out: Output, fix: Fix, zone: tzinfo) -> None:
    session = fix.session
    write_session_line(out, session.id, session.title, fix.created_at, zone)
    if fix.cause:
        write_step(out, fix.cause, session.project, lead=f"  #{fix.cause.number} ")
    for turn, style in ((fix.error, RED), (fix.remark, "")):
        if turn:
            who = "" if turn.role == "tool" else f"{turn.role}: "
            out.line(
                Styled(f"  #{turn.number} {who}", DIM), Styled(" ".join(turn.text.split()), style), hang=4
            )
    for step in fix.steps:
        if fix.steps_left_out and step is fix.steps[-1]:
            out.line(Styled(f"  [{counted(fix.steps_left_out, 'more step')}]", DIM))
        write_step(out, step, session.project, lead=f"  #{step.number} ")
    if fix.resolved:
        out.line(Styled("  The command then ran without the error.", GREEN))
    elif not fix.steps:
        out.line(Styled("  Nothing was run or edited after it.", DIM))
    out.line()
