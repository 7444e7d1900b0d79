from collections.abc import Callable
from typing import Annotated, Literal

import typer

from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked, Pager
from cryo_daemon.cli.render.listings import write_listing
from cryo_protocol.archive import Filters

Count = Annotated[int, typer.Argument(metavar="N", min=0, help="How many to list.")]
Limit = Annotated[int | None, typer.Option("--limit", "-n", metavar="N", min=0, help="The same as N.")]


def listing_command(name: Literal["first", "last"], help: str) -> Callable[..., None]:
    """Both `cryo first` and `cryo last`. `first.py` exists because commands are found by file name."""

    def command(
        cli: Invocation,
        count: Count = 10,
        limit: Limit = None,
        filters: Filters = NO_FILTERS,
        as_json: Json = False,
        masked: Masked = False,
        pager: Pager = False,
    ) -> None:
        write_listing(cli, name, count if limit is None else limit, filters, as_json=as_json, masked=masked)

    command.__doc__ = help
    return with_filters(without=("role",))(command)


last = listing_command(
    "last",
    """List the latest conversations, newest last.

    Examples:
        cryo last
        cryo last 30 --source 'claude*' --after 7d
    """,
)
