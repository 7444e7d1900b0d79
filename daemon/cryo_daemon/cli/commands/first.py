import typer

from cryo_daemon.cli.commands import Section
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import (
    After,
    Before,
    Count,
    Json,
    Limit,
    Masked,
    Models,
    Pager,
    Projects,
    Sources,
    to_filters,
)
from cryo_daemon.cli.render.listings import write_listing

SECTION = Section.READ
app = typer.Typer()


@app.command()
def first(
    cli: Invocation,
    count: Count = 10,
    limit: Limit = None,
    after: After = None,
    before: Before = None,
    sources: Sources = None,
    models: Models = None,
    projects: Projects = None,
    as_json: Json = False,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """List the conversations that began first.

    Examples:
        cryo first
        cryo first 3 --after 2025-01-01
    """
    filters = to_filters(cli, after, before, sources, models, projects)
    write_listing(cli, "first", count if limit is None else limit, filters, as_json=as_json, masked=masked)
