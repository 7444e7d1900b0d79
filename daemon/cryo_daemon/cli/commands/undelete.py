from typing import Annotated

import typer

from cryo_daemon.cli.deleting import names_messages, undelete_named, write_messages
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Ids, as_text
from cryo_daemon.cli.render.listings import write_titles
from cryo_daemon.text.plurals import counted
from cryo_protocol.archive import Filters

_MAX_ON_A_TERMINAL = 20


@with_filters(without=("after", "before", "role"))
def undelete(
    cli: Invocation,
    ids: Ids = None,
    everything: Annotated[bool, typer.Option("--all", help="Bring back everything that is deleted.")] = False,
    filters: Filters = NO_FILTERS,
) -> None:
    """Bring back deleted conversations or messages.

    With no arguments, it lists what can be brought back.

    Examples:
        cryo undelete
        cryo undelete 6f1c2a
        cryo undelete 6f1c2a#14
        cryo undelete --source whatsapp
    """
    from cryo_daemon.vault.core.addresses import resolve_address
    from cryo_daemon.vault.delete.api import (
        deleted_messages,
        select_messages,
        select_with_subagents,
        undelete_sessions,
    )

    reader = cli.reader(deleted=True)
    named = [resolve_address(reader, as_text(one)) for one in ids or ()]
    wanted = [one.id for one in named]
    chosen = select_with_subagents(reader, wanted, filters, deleted=True)
    # The address of a message in a deleted conversation stands for that conversation.
    is_deleted = {summary.id for summary in chosen}.issuperset(wanted)
    if not is_deleted and names_messages(cli, named, filters):
        undelete_named(cli, select_messages(reader, named))
        return
    holders = select_with_subagents(reader, wanted, filters, deleted=False)
    messages = deleted_messages(reader, [summary.id for summary in holders])
    if not (chosen or messages):
        cli.out.line("Nothing to bring back.")
    elif everything or (chosen and (ids or filters != NO_FILTERS)):
        if chosen:
            undelete_sessions(cli.vault(write=True), [summary.id for summary in chosen])
            cli.out.line(f"Restored {counted(len(chosen), cli.out.conversation_noun)}.")
        if everything and messages:
            undelete_named(cli, messages)
    else:
        write_messages(cli, messages)
        shown = chosen[-_MAX_ON_A_TERMINAL:] if cli.out.is_terminal else chosen
        write_titles(cli.out, shown)
        if rest := len(chosen) - len(shown):
            cli.out.hint(f"and {rest:,} older. To list them all: `cryo undelete | more`")
        cli.out.hint("These are deleted. Name the ones to bring back, or pass --source or --all.")
