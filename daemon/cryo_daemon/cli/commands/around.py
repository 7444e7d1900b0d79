from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Hidden, Json, Masked, Pager, as_text
from cryo_daemon.cli.render.excerpts import write_excerpt
from cryo_daemon.cli.render.steps import StepsBetween


def around(
    cli: Invocation,
    address: Annotated[str, typer.Argument(metavar="ID#N", help="A conversation's id and a message number.")],
    before: Annotated[
        int | None, typer.Option("--before", "-B", metavar="N", min=0, help="Show N messages before it.")
    ] = None,
    after: Annotated[
        int | None, typer.Option("--after", "-A", metavar="N", min=0, help="Show N messages after it.")
    ] = None,
    context: Annotated[
        int, typer.Option("--context", "-C", metavar="N", min=0, help="Show N messages on each side.")
    ] = 4,
    hidden: Hidden = False,
    as_json: Json = False,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """Read a message with the ones before and after it.

    Examples:
        cryo around 6f1c2a#12
        cryo around 6f1c2a#12 --before 0 --after 10 --all
    """
    from cryo_daemon.vault.query.api import excerpt_around

    before, after = (context if side is None else side for side in (before, after))
    reader = cli.reader(masked=masked)
    excerpt = excerpt_around(reader, as_text(address), before, after, hidden=hidden)
    if as_json:
        cli.out.json(excerpt)
        return
    steps, numbers = None, [message.number or 0 for message in excerpt.messages]
    if cli.out.is_terminal and numbers and not (hidden or any(one.branch for one in excerpt.messages)):
        steps = StepsBetween(
            reader, excerpt.session.id, min(numbers), None if excerpt.at_end else max(numbers)
        )
    write_excerpt(cli, excerpt, tools=hidden, steps=steps)
