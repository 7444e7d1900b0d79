from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.marking import change_marks
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import Id, as_text
from cryo_daemon.cli.render.listings import write_titles
from cryo_protocol.archive import MarkChange


def rename(
    cli: Invocation,
    id: Id,
    words: Annotated[list[str] | None, typer.Argument(metavar="TITLE", help="The new title.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Go back to the original title.")] = False,
) -> None:
    """Give a conversation a title of your own.

    Examples:
        cryo rename 6f1c2a "Glaze tests, spring"
        cryo rename 6f1c2a --off
    """
    title = as_text(" ".join(words or ())).strip()
    if bool(title) == off:
        cli.fail("Give either a title or --off.")
    [chosen] = named_ids(cli, [id])
    change_marks(cli, [chosen], MarkChange(title=title))
    write_titles(cli.out, [cli.reader().summary(chosen)])
