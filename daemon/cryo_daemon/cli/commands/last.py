import typer

from cryo_daemon.cli.commands import Section
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.listings import write_listing
from cryo_daemon.cli.options import After, Before, Count, Json, Masked, Models, Projects, Sources, to_filters

SECTION = Section.READ
app = typer.Typer()


@app.command()
def last(
    cli: Invocation,
    count: Count = 10,
    after: After = None,
    before: Before = None,
    sources: Sources = None,
    models: Models = None,
    projects: Projects = None,
    as_json: Json = False,
    masked: Masked = False,
) -> None:
    """List the latest conversations, ending with the newest.

    Examples:
        cryo last
        cryo last 30 --source 'claude*' --after 7d
    """
    from cryo_daemon.vault.reading import listing

    filters = to_filters(after, before, sources, models, projects)
    summaries, total = listing.last(cli.reader(masked=masked), count, filters)
    write_listing(cli, "last", summaries, total, as_json)
