from typing import Annotated

import typer

from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked, as_text
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.hits import plain_hit, write_hit
from cryo_protocol.archive import Filters


@with_filters()
def associate(
    cli: Invocation,
    address: Annotated[str, typer.Argument(metavar="ID#N", help="A message. Without #N, the first one.")],
    limit: Annotated[
        int, typer.Option("--limit", "--k", "-n", metavar="N", min=0, help="List at most N.")
    ] = 8,
    filters: Filters = NO_FILTERS,
    as_json: Json = False,
    masked: Masked = False,
) -> None:
    """Find similar messages in other conversations.

    Messages are compared by meaning, so run `cryo embed` once first.

    Examples:
        cryo associate 6f1c2a#12
        cryo associate 6f1c2a --before 1y
    """
    from cryo_daemon.vault.query.api import similar_messages

    results = similar_messages(cli.reader(masked=masked), as_text(address), limit, filters)
    for hit in results.hits:
        if as_json:
            cli.out.json(hit)
        elif cli.out.is_terminal:
            write_hit(cli, hit, f"cosine {hit.score:.2f}")
        else:
            cli.out.line(plain_hit(hit, f"cosine {hit.score:.2f}"))
    if not results.hits and not as_json:
        cli.out.line("No matches found.")
    for note in results.notes:
        cli.err.line(Styled(note, DIM))
