import re
from typing import Annotated, Literal

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.caller_paths import local_path
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Excluded, Masked, SearchMode, as_text
from cryo_daemon.cli.render.formatting import counted
from cryo_protocol.archive import Filters, Query
from cryo_protocol.errors import BadInput, NotFound

# By `--format`, or by the suffix of `--output`.
_FORMATS: dict[str, Literal["markdown", "html"]] = {
    "markdown": "markdown",
    "md": "markdown",
    "html": "html",
    "htm": "html",
}
# Suffixes that promise a format which is not written. Any other, such as .bak or .txt, gets JSON Lines.
_OTHER_FORMATS = re.compile(
    r"[ct]sv|pdf|rtf|epub|(doc|xls|ppt)x?|od[ts]|xml|ya?ml|toml|org|rst|tex|parquet|sqlite3?|db"
    r"|zip|t?gz|zst|xz|bz2|7z|tar|png|jpe?g|svg"
)


@with_filters()
def export(
    cli: Invocation,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="Ids, or their starts. Default: every conversation."),
    ] = None,
    format: Annotated[
        Literal["jsonl", "markdown", "md", "html"] | None,
        typer.Option(
            "--format",
            "-f",
            case_sensitive=False,
            help="What to write: by default as --output's name says, else jsonl.",
        ),
    ] = None,
    file: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write it to this file.")
    ] = None,
    query: Annotated[
        str | None, typer.Option("--search", metavar="QUERY", help="Only what this search finds.")
    ] = None,
    mode: SearchMode = "auto",
    excluded: Excluded = None,
    filters: Filters = NO_FILTERS,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    masked: Masked = False,
) -> None:
    """Write conversations out as JSON Lines, Markdown or HTML.

    JSON Lines holds everything, and cryo add reads it back.

    Examples:
        cryo export > archive.jsonl
        cryo export 6f1c2a -o chat.md
        cryo export --search nginx --after 30d --format html > nginx.html
    """
    from cryo_daemon.cli.atomic_file import replacing
    from cryo_daemon.vault.core.addresses import resolve_address
    from cryo_daemon.vault.query.api import ExportFormat, export_sessions, search_archive, select_ids

    if as_json and format not in (None, "jsonl"):
        cli.fail(f"--json contradicts --format {format}.")
    output = None if file in (None, "-") else local_path(cli.surroundings.cwd, file)
    named_format = "jsonl" if as_json else format or (output.suffix[1:].lower() if output else "")
    if _OTHER_FORMATS.fullmatch(named_format):
        raise BadInput(
            f"Cannot export as {named_format}: {file} would not hold what its name says. "
            "Name a .jsonl, .md or .html file, or choose one of those with --format."
        )
    written_as: ExportFormat = _FORMATS.get(named_format, "jsonl")
    reader = cli.reader(masked=masked)
    if query is not None or excluded or filters.roles:
        asked = Query(as_text(query or ""), mode, filters, exclude=tuple(map(as_text, excluded or ())))
        chosen = [hit.session.id for hit in search_archive(reader, asked).hits]
    else:
        chosen = select_ids(reader, filters)
    if ids:
        named = []
        for name in ids:
            try:
                named.append(resolve_address(reader, as_text(name)).id)
            except (NotFound, BadInput) as unknown:
                cli.error(str(unknown))
        passing = set(chosen)
        chosen = [name for name in dict.fromkeys(named) if name in passing]
    if output is None:
        write = cli.out.raw_json if written_as == "jsonl" else cli.out.raw_text
        export_sessions(reader, chosen, write, written_as)
    elif chosen:
        with replacing(output, cli.surroundings.store) as save:
            export_sessions(reader, chosen, save, written_as)
    if not chosen:
        if output:
            cli.error(f"Nothing to export, so {output.name} was not written.")
        elif not cli.exit_code:
            cli.err.hint("Nothing to export.")
        explain_nothing(cli, reader, filters)
    elif output:
        cli.err.hint(f"Exported {counted(len(chosen), 'conversation')} as {written_as}.")
