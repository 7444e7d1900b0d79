from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.marking import change_marks
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import Ids
from cryo_daemon.cli.render.listings import write_titles
from cryo_daemon.text.plurals import counted
from cryo_protocol.archive import MarkChange


def star(
    cli: Invocation,
    ids: Ids = None,
    off: Annotated[bool, typer.Option("--off", help="Remove the star.")] = False,
) -> None:
    """Star conversations, or list those that are starred.

    Examples:
        cryo star 6f1c2a
        cryo star 6f1c2a --off
        cryo search kiln --starred
    """
    from cryo_daemon.vault.marks.api import marked_sessions

    if ids:
        chosen = named_ids(cli, ids)
        change_marks(cli, chosen, MarkChange(starred=not off))
        cli.out.line(f"{'Unstarred' if off else 'Starred'} {counted(len(chosen), 'conversation')}.")
    elif off:
        cli.fail("Name the conversations that should lose their star.")
    elif starred := [one for one in marked_sessions(cli.reader()) if one.marks and one.marks.starred]:
        write_titles(cli.out, starred)
    else:
        cli.out.line("No conversation is starred.")
