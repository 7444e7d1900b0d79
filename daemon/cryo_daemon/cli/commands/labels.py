from typing import Annotated, Literal

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Masked


def labels(
    cli: Invocation,
    kind: Annotated[
        Literal["project", "source", "model", "tag"],
        typer.Argument(metavar="FILTER", case_sensitive=False, help="Which filter."),
    ],
    masked: Masked = False,
) -> None:
    """List the values of a filter, for tab completion.

    Examples:
        cryo labels source
    """
    from cryo_daemon.vault.marks.api import tags_in_use
    from cryo_daemon.vault.query.api import filter_values

    reader = cli.reader(masked=masked)
    values = tags_in_use(reader) if kind == "tag" else filter_values(reader, kind)
    # A shell puts these on its command line, where a control character would act.
    cli.out.lines(value for value in values if value.isprintable())
