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
def last(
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
    """List the latest conversations, ending with the newest.

    Examples:
        cryo last
        cryo last 30 --source 'claude*' --after 7d
    """
    filters = to_filters(cli, after, before, sources, models, projects)
    write_listing(cli, "last", count if limit is None else limit, filters, as_json=as_json, masked=masked)
