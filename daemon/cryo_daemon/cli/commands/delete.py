from functools import partial
from typing import Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.deleting import confirm_deletion, delete_named, names_messages, report_purge
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun, Ids, Yes, as_text
from cryo_daemon.cli.render.listings import write_titles
from cryo_daemon.text.plurals import counted
from cryo_protocol.archive import Filters


@with_filters(
    without=("role",),
    after="Only conversations with no message before this time.",
    before="Only conversations with no message after this time.",
)
def delete(
    cli: Invocation,
    ids: Ids = None,
    purge: Annotated[
        bool, typer.Option("--purge", help="Erase it from the disk. This cannot be undone.")
    ] = False,
    deleted: Annotated[
        bool, typer.Option("--deleted", help="With --purge, erase everything that you deleted earlier.")
    ] = False,
    filters: Filters = NO_FILTERS,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Delete conversations or messages, or erase them with --purge.

    Without --purge they are only hidden, and `cryo undelete` brings them back. A watched folder does not
    import them again. Deleting a conversation also deletes its subagents' transcripts.

    To delete one message, write ID#7. For a range, write ID#3-7.

    Examples:
        cryo delete 6f1c2a
        cryo delete 6f1c2a#14 --purge
        cryo delete --source whatsapp --before 2024-12-31
        cryo delete --deleted --purge
    """
    from cryo_daemon.vault.core.addresses import resolve_address
    from cryo_daemon.vault.delete.api import (
        delete_sessions,
        deleted_messages,
        purge_sessions,
        select_messages,
        select_with_subagents,
    )

    if deleted and not purge:
        cli.fail("--deleted goes with --purge.")
    if not (ids or deleted or filters != NO_FILTERS):
        cli.fail("Name the conversations: by ID, or with --source, --before or another filter.")
    reader = cli.reader(deleted=True)
    state = True if deleted else None if purge else False
    named = [resolve_address(reader, as_text(one)) for one in ids or ()]
    if names_messages(cli, named, filters):
        messages = [one for one in select_messages(reader, named) if one.is_deleted or not deleted]
        delete_named(cli, messages, purge=purge, dry_run=dry_run, yes=yes)
        return
    wanted = [one.id for one in named]
    chosen = select_with_subagents(reader, wanted, filters, deleted=state)
    if deleted:
        holders = select_with_subagents(reader, wanted, filters, deleted=False)
        if messages := deleted_messages(reader, [summary.id for summary in holders]):
            delete_named(cli, messages, purge=True, dry_run=dry_run, yes=yes)
            if not chosen:
                return
    if not chosen:
        cli.out.line("Nothing to delete.")
        explain_nothing(cli, reader, filters)
        return
    what = counted(len(chosen), cli.out.conversation_noun)
    if not confirm_deletion(cli, chosen, partial(write_titles, cli.out), what, purge, dry_run, yes):
        return
    vault, chosen_ids = cli.vault(write=True), [summary.id for summary in chosen]
    if purge:
        report_purge(cli, what, purge_sessions(vault, chosen_ids, cli.task))
    else:
        delete_sessions(vault, chosen_ids)
        cli.out.line(f"Deleted {what}. Until a purge, `cryo undelete` undoes this.")
