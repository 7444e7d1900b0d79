from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import Ids
from cryo_daemon.cli.render.listings import write_titles
from cryo_daemon.text.plurals import counted
from cryo_protocol.archive import Filters


def private(
    cli: Invocation,
    ids: Ids = None,
    off: Annotated[bool, typer.Option("--off", help="Let AI clients see them again.")] = False,
) -> None:
    """Hide conversations from AI clients.

    You can still search and read them yourself. Without an ID, this lists the private conversations.

    Examples:
        cryo private 6f1c2a
        cryo private 6f1c2a --off
        cryo private
    """
    from cryo_daemon.vault.delete.api import private_sessions, select_with_subagents, set_private

    reader = cli.reader()
    if not ids:
        if off:
            cli.fail("Name the conversations that AI clients may see again.")
        if marked := private_sessions(reader):
            write_titles(cli.out, marked)
        else:
            cli.out.line(f"No {cli.out.conversation_noun} is private.")
        return
    chosen = select_with_subagents(reader, named_ids(cli, ids), Filters())
    set_private(cli.vault(write=True), [summary.id for summary in chosen], not off)
    what = counted(len(chosen), cli.out.conversation_noun)
    cli.out.line(f"AI clients can {'again' if off else 'no longer'} see {what}.")
