import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cryo_daemon.cli.advice import explain_nothing, report_failure
from cryo_daemon.cli.caller_paths import local_path
from cryo_daemon.cli.filter_options import NO_FILTERS, filters_in_text, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Excluded, Masked, SearchMode, as_text
from cryo_daemon.cli.render.formatting import cut_short, short_path, tallied
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters, Query
from cryo_protocol.errors import BadInput
from cryo_protocol.exports import ExportChoice, Format, NoteTally

if TYPE_CHECKING:
    from cryo_daemon.vault.core.addresses import Address
    from cryo_daemon.vault.core.reader import Reader

_MAX_EDITED_SHOWN = 10


@with_filters()
def export(
    cli: Invocation,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="Conversation ids. Default: every conversation."),
    ] = None,
    format: Annotated[
        Literal["jsonl", "markdown", "md", "html", "csv", "rows"] | None,
        typer.Option(
            "--format",
            "-f",
            metavar="FORMAT",
            case_sensitive=False,
            help="The format. Default: by the extension of --output, or jsonl.",
        ),
    ] = None,
    destination: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Write to this file. A folder (DIR/) gets one Markdown note per conversation.",
        ),
    ] = None,
    share: Annotated[
        bool,
        typer.Option(
            "--share", help="Mask secrets, and leave out hidden messages and any outside the range."
        ),
    ] = False,
    query: Annotated[
        str | None, typer.Option("--search", metavar="QUERY", help="Only what this search finds.")
    ] = None,
    mode: SearchMode = "auto",
    excluded: Excluded = None,
    filters: Filters = NO_FILTERS,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    masked: Masked = False,
) -> None:
    """Export conversations as JSON Lines, Markdown, HTML or CSV.

    The jsonl format has one whole conversation per line, and `cryo add` can read it back. The csv format has
    one row per message, and rows is the same table as JSON Lines. Use --share for a file that you will give
    to someone else.

    Examples:
        cryo export > archive.jsonl
        cryo export 6f1c2a -o chat.md
        cryo export 6f1c2a#55-63 --share -o fix.html
        cryo export --format md -o ~/Obsidian/Chats/
        cryo export --search nginx --after 30d --format html > nginx.html
    """
    from cryo_daemon.cli.atomic_file import replacing
    from cryo_daemon.vault.query.api import choose_for_export, export_format, export_sessions, file_opening

    if as_json and format not in (None, "jsonl"):
        cli.fail(f"--json contradicts --format {format}.")
    output = None if destination in (None, "-") else local_path(cli.surroundings.cwd, destination)
    asked = "jsonl" if as_json else format
    is_folder = output is not None and _names_a_folder(destination or "", output, asked)
    written_as = "markdown" if is_folder else export_format(asked, output, share=share)
    reader = cli.reader(masked=masked or share)
    text = as_text(query or "")
    search = Query(
        text,
        mode,
        exclude=tuple(map(as_text, excluded or ())),
        text_filters=filters_in_text(cli, text, mode),
    )
    choice = ExportChoice(
        tuple(map(as_text, ids)) if ids else None,
        filters,
        search if query is not None or excluded else None,
        share,
    )
    chosen = choose_for_export(reader, choice, lambda fault: report_failure(cli, fault))
    if output is None:
        write = cli.out.raw_json if written_as in ("jsonl", "rows") else cli.out.raw_text
        export_sessions(reader, chosen, write, written_as, share=share)
    elif chosen and is_folder:
        from cryo_daemon.vault.obsidian.api import export_notes

        _report_notes(cli, output, export_notes(reader, chosen, output, share=share))
    elif chosen:
        with replacing(output, cli.surroundings.store) as save:
            save(file_opening(written_as))
            export_sessions(reader, chosen, save, written_as, share=share)
        cli.err.hint(f"Exported {counted(len({one.id for one in chosen}), 'conversation')} as {written_as}.")
    if not chosen:
        if output:
            cli.error(f"Nothing to export, so {output.name} was not written.")
        elif not cli.exit_code:
            cli.err.hint("Nothing to export.")
        explain_nothing(cli, reader, filters)
    elif cli.err.is_terminal and not share:
        _tell_what_else(cli, reader, chosen, written_as)


def _names_a_folder(given: str, output: Path, format: str | None) -> bool:
    has_slash = given.endswith(("/", os.sep))
    if format is None:
        if not has_slash and os.path.isdir(output):
            raise BadInput(f"{given} is a folder. Name a file in it, or add a / to get Markdown notes there.")
        return has_slash
    if format in ("markdown", "md"):
        return has_slash or os.path.isdir(output)
    if has_slash:
        raise BadInput(f"{given} names a folder, and only Markdown goes into one. For {format}, name a file.")
    return False


def _report_notes(cli: Invocation, folder: Path, tally: NoteTally) -> None:
    shown = short_path if cli.out.is_terminal else str
    counts = {"new": tally.new, "updated": tally.updated, "unchanged": tally.unchanged}
    counts["edited by you"] = len(tally.edited)
    saved = f" Saved {counted(tally.attachments, 'attachment')}." if tally.attachments else ""
    cli.out.line(f"Notes in {one_line(shown(folder))}: {tallied(counts)}.{saved}")
    edited = [f"Out of date, and left as you edited it: {one_line(shown(path))}" for path in tally.edited]
    advice = "Pipe the output to see them all."
    cli.out.lines(cut_short(edited, _MAX_EDITED_SHOWN, advice) if cli.out.is_terminal else edited, hang=2)
    for problem in tally.problems:
        cli.error(f"Cannot write {one_line(problem.where)}: {problem.cause}.")


def _tell_what_else(cli: Invocation, reader: "Reader", chosen: list["Address"], format: Format) -> None:
    from cryo_daemon.vault.query.api import count_unshown

    extras = []
    if any(address.first or address.last for address in chosen):
        extras.append("the messages outside the range")
    if format != "markdown" and (unshown := count_unshown(reader, chosen)):
        extras.append(f"{counted(unshown, 'hidden message')} (instructions, tool traffic, other branches)")
    if extras:
        secrets = "" if reader.masking else " Secrets are not masked."
        held = " and ".join(extras)
        cli.err.hint(f"The export also holds {held}.{secrets} To leave these out, add --share.")
