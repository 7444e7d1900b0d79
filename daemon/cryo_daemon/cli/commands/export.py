from typing import Annotated, Literal

import typer

from cryo_daemon.cli.commands import Section
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import (
    DASHED_TEXT,
    After,
    Before,
    Excluded,
    Masked,
    Models,
    Projects,
    Roles,
    SearchMode,
    Sources,
    as_text,
    to_filters,
)
from cryo_protocol.archive import Query
from cryo_protocol.errors import BadInput, NotFound

SECTION = Section.READ
app = typer.Typer()


@app.command(context_settings=DASHED_TEXT)
def export(
    cli: Invocation,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID", help="Ids, or their starts. Default: every conversation."),
    ] = None,
    format: Annotated[
        Literal["jsonl", "markdown", "html"], typer.Option("--format", "-f", help="What to write.")
    ] = "jsonl",
    query: Annotated[
        str | None, typer.Option("--search", metavar="QUERY", help="Only what this search finds.")
    ] = None,
    mode: SearchMode = "auto",
    excluded: Excluded = None,
    after: After = None,
    before: Before = None,
    sources: Sources = None,
    models: Models = None,
    projects: Projects = None,
    roles: Roles = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    masked: Masked = False,
) -> None:
    """Write conversations out as JSON Lines, Markdown or HTML.

    JSON Lines holds everything, and cryo add reads it back.

    Examples:
        cryo export > archive.jsonl
        cryo export 6f1c2a --format markdown > chat.md
        cryo export --search nginx --after 30d --format html > nginx.html
    """
    from cryo_daemon.vault.addresses import resolve_address
    from cryo_daemon.vault.reading import exporting, listing

    if as_json and format != "jsonl":
        cli.fail(f"--json contradicts --format {format}.")
    filters = to_filters(after, before, sources, models, projects, roles)
    reader = cli.reader(masked=masked)
    if query is not None or excluded or roles:
        from cryo_daemon.vault.reading.searching import search

        asked = Query(as_text(query or ""), mode, filters, exclude=tuple(map(as_text, excluded or ())))
        chosen = [hit.session.id for hit in search(reader, asked).hits]
    else:
        chosen = listing.select(reader, filters)
    if ids:
        named = []
        for name in ids:
            try:
                named.append(resolve_address(reader, as_text(name)).id)
            except (NotFound, BadInput) as unknown:
                cli.error(str(unknown))
        passing = set(chosen)
        chosen = [name for name in dict.fromkeys(named) if name in passing]
    exporting.export(reader, chosen, cli.out.raw_json if format == "jsonl" else cli.out.raw_text, format)
