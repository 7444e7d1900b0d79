import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked, Pager, as_text
from cryo_daemon.cli.output import DIM, GREEN, YELLOW, Styled
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_daemon.cli.render.listings import clipped
from cryo_daemon.cli.render.steps import write_diff, write_session_line, write_step
from cryo_daemon.cli.render.tables import tab_separated
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.activity import FileHistory, TouchedFile
from cryo_protocol.archive import Filters
from cryo_protocol.errors import NotFound

if TYPE_CHECKING:
    from cryo_daemon.vault.core.addresses import Address
    from cryo_daemon.vault.core.reader import Reader

_ON_A_TERMINAL = 40
_EVERYTHING = 1 << 31


@with_filters(without=("role",))
def files(
    cli: Invocation,
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="ID|PATH", help="A session's id, or a file's path. The end of a path is enough."
        ),
    ] = None,
    diffs: Annotated[bool, typer.Option("--diff", help="Show what each edit of PATH changed.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            metavar="N",
            min=0,
            help="List at most N. Default: 40 on a terminal, all in a pipe.",
        ),
    ] = None,
    filters: Filters = NO_FILTERS,
    as_json: Json = False,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """List the files a session touched, or the edits to one file.

    With no argument, it lists the files of every session that matches the filters. With ID#7 or ID#3-7,
    it lists only the files that those messages touched.

    Examples:
        cryo files 6f1c2a
        cryo files src/main.py --diff
        cryo files --project . --after yesterday
    """
    from cryo_daemon.vault.activity.api import file_history, files_touched, path_from

    reader, text = cli.reader(masked=masked), as_text(target or "")
    if limit is None:
        limit = _ON_A_TERMINAL if cli.out.is_terminal and not as_json else _EVERYTHING
    session = _session_named(reader, text)
    if diffs and (session or not text):
        cli.fail("--diff needs a file's path. For a session's diffs, use `cryo show ID --all`.")
    if text and session is None:
        history = file_history(
            reader, path_from(cli.surroundings.cwd, text), filters, limit=limit, diffs=diffs
        )
        listed: list[object] = list(history.edits)
        total, nothing = history.total, f"No session has that id, and none edited {one_line(text)}."
        if not as_json:
            _write_history(cli, history)
    else:
        touched = files_touched(reader, filters, within=session)
        listed, total, nothing = list(touched[:limit]), len(touched), "No files were read or edited."
        if not as_json:
            project = reader.summarise(reader.conv(session.id)).project if session else None
            _write_files(cli, touched[:limit], project)
    if as_json:
        for one in listed:
            cli.out.json(one)
    elif not total:
        cli.err.line(nothing)
        explain_nothing(cli, reader, filters)
    elif total > len(listed):
        cli.out.hint(f"These are {len(listed):,} of {total:,}. For more, raise --limit.")


def _session_named(reader: "Reader", text: str) -> "Address | None":
    from cryo_daemon.vault.core.addresses import resolve_address

    with contextlib.suppress(NotFound):
        return resolve_address(reader, text) if text else None
    return None


def _write_files(cli: Invocation, touched: list[TouchedFile], project: str | None) -> None:
    from cryo_daemon.vault.activity.api import line_counts, within_project

    for file in touched:
        verb = "Edit" if file.edits else "Read"
        if not cli.out.is_terminal:
            cli.out.line(tab_separated([verb.lower(), file.path, file.address]))
            continue
        counts = [counted(file.edits, "edit")] * bool(file.edits) + [counted(file.reads, "read")] * bool(
            file.reads
        )
        counts += [counted(file.sessions, "session")] * (file.sessions > 1)
        lines, tally = line_counts(file.added, file.removed), f"  {', '.join(counts)}"
        path = one_line(within_project(file.path, project))
        room = max(cli.out.width - len(verb + lines + tally) - 3, 20)
        shown = path if len(path) <= room else f"…{path[1 - room :]}"
        cli.out.write(
            Styled(verb, YELLOW), f" {shown}", Styled(lines and f" {lines}", GREEN), Styled(tally, DIM), "\n"
        )


def _write_history(cli: Invocation, history: FileHistory) -> None:
    out, zone, last = cli.out, caller_zone(cli.surroundings), None
    for edit in history.edits:
        step, session = edit.step, edit.session
        prompt = " ".join(edit.prompt.text.split()) if edit.prompt else ""
        if not out.is_terminal:
            write_step(out, step, None, lead=f"{one_line(step.address)}\t", tail=prompt and f"> {prompt}")
        else:
            is_new_session = last is None or last.session.id != session.id
            if is_new_session:
                out.write("\n" * bool(last))
                write_session_line(out, session.id, session.title, step.created_at, zone)
            if edit.prompt and (is_new_session or (last and last.prompt != edit.prompt)):
                lead = f"  #{edit.prompt.number} "
                out.write(Styled(lead, DIM), clipped(f"> {prompt}", max(out.width - len(lead) - 1, 20)), "\n")
            write_step(out, step, session.project, lead=f"  #{step.number} ")
        write_diff(out, step.diff)
        last = edit
