from typing import Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import Json, as_text
from cryo_protocol.activity import HANDOVER_BUDGET
from cryo_protocol.archive import Filters


@with_filters(without=("role",))
def handover(
    cli: Invocation,
    address: Annotated[
        str | None,
        typer.Argument(metavar="ID", help="A session. Default: the latest that matches the filters."),
    ] = None,
    budget: Annotated[int, typer.Option(metavar="N", help="Print at most N characters.")] = HANDOVER_BUDGET,
    filters: Filters = NO_FILTERS,
    as_json: Json = False,
) -> None:
    """Summarise a session so that another agent can continue it.

    The summary has the prompts, the changed files, the last commands and the last turns. Secrets are masked,
    and no model is called.

    Examples:
        cryo handover 6f1c2a
        cryo handover --project . --source claude-code > handover.md
    """
    from cryo_daemon.vault.activity.api import handover_of
    from cryo_daemon.vault.query.api import newest_sessions

    if address is None:
        reader = cli.reader(masked=True)
        if not (latest := newest_sessions(reader, 1, filters)[0]):
            cli.error("There is no session to hand over.")
            explain_nothing(cli, reader, filters)
            return
        address = latest[0].id
    elif not named_ids(cli, [address], filters):
        return
    found = handover_of(cli.reader(), as_text(address), budget)
    if as_json:
        cli.out.json(found)
    else:
        cli.out.write(found.text)
