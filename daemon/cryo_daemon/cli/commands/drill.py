from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Hidden, Json, Masked, Pager, as_text
from cryo_daemon.cli.output import BOLD, DIM, Styled
from cryo_daemon.cli.render.excerpts import write_excerpt
from cryo_daemon.text.printable import one_line


def drill(
    cli: Invocation,
    key: Annotated[str, typer.Argument(metavar="KEY", help="A memory's number or id.")],
    hidden: Hidden = False,
    as_json: Json = False,
    masked: Masked = False,
    pager: Pager = False,
) -> None:
    """Read the messages that a memory was made from.

    `cryo overview` numbers the memories that sessions wrote. `cryo memory list` gives the ids of the others.

    Examples:
        cryo drill 3
        cryo drill '#3' --all
    """
    from cryo_daemon.vault.navigate.api import drill_into

    drilled = drill_into(cli.reader(masked=masked), as_text(key), hidden=hidden)
    if as_json:
        cli.out.json(drilled)
        return
    cli.out.line(Styled(f"Memory {one_line(drilled.memory.key)}", BOLD), "\n", drilled.memory.text, "\n")
    for excerpt in drilled.excerpts:
        write_excerpt(cli, excerpt, tools=hidden)
    if not drilled.excerpts:
        cli.out.line(Styled("The archive holds no messages behind it.", DIM))
