from typing import TYPE_CHECKING, Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun, Ids, Yes, as_text
from cryo_daemon.cli.render.formatting import counted
from cryo_daemon.cli.render.listings import write_titles
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput

if TYPE_CHECKING:
    from cryo_daemon.vault.delete.api import Purged


_MAX_PREVIEWED = 15


@with_filters(
    without=("role",),
    after="Only what lies wholly from this time on.",
    before="Only what lies wholly up to this time.",
)
def delete(
    cli: Invocation,
    ids: Ids = None,
    purge: Annotated[bool, typer.Option("--purge", help="Remove the bytes. It cannot be undone.")] = False,
    deleted: Annotated[
        bool, typer.Option("--deleted", help="With --purge: all that is deleted already.")
    ] = False,
    filters: Filters = NO_FILTERS,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Hide conversations, or with --purge remove them for good.

    A deleted conversation does not come back from a watched folder. Until it is purged, cryo undelete
    brings it back. Subagents' transcripts go with their conversation.

    Examples:
        cryo delete 6f1c2a
        cryo delete --source whatsapp --before 2024-12-31
        cryo delete --deleted --purge
    """
    from cryo_daemon.vault.core.addresses import Address, resolve_address
    from cryo_daemon.vault.delete.api import delete_sessions, purge_sessions, select_with_subagents

    if deleted and not purge:
        cli.fail("--deleted goes with --purge.")
    if not (ids or deleted or filters != NO_FILTERS):
        cli.fail("Name the conversations: by ID, or with --source, --before or another filter.")
    reader = cli.reader(deleted=True)
    state = True if deleted else None if purge else False
    named = [resolve_address(reader, as_text(one)) for one in ids or ()]
    if partial := next((one for one in named if one != Address(one.id)), None):
        raise BadInput(f"Only a whole conversation can be deleted. For this one, name {partial.id}")
    chosen = select_with_subagents(reader, [one.id for one in named], filters, deleted=state)
    if not chosen:
        cli.out.line("Nothing to delete.")
        explain_nothing(cli, reader, filters)
        return
    what = counted(len(chosen), "session")
    if dry_run:
        write_titles(cli.out, chosen)
        cli.out.line(f"Would {'purge' if purge else 'delete'} {what}.")
        return
    if not yes:
        write_titles(cli.out, chosen[:_MAX_PREVIEWED])
        if len(chosen) > _MAX_PREVIEWED:
            cli.out.line(f"... and {len(chosen) - _MAX_PREVIEWED:,} more; --dry-run lists them all.")
    warning = f"This will purge {what}. It cannot be undone." if purge else f"This will delete {what}."
    if not cli.confirm(warning, yes=yes):
        return
    vault, chosen_ids = cli.vault(write=True), [summary.id for summary in chosen]
    if purge:
        _report(cli, what, purge_sessions(vault, chosen_ids, cli.task))
    else:
        delete_sessions(vault, chosen_ids)
        cli.out.line(f"Deleted {what}. Until a purge, `cryo undelete` undoes this.")


def _report(cli: Invocation, what: str, purged: "Purged") -> None:
    cli.out.line(f"Purged {what}.")
    cli.out.lines(
        f"Removed the set-aside damage {name}, which may have held a copy." for name in purged.set_aside
    )
    cli.out.line("Copies that a purge cannot touch may remain in:")
    cli.out.line(f"  the source files that they came from ({', '.join(purged.importers)})")
    cli.out.lines(f"    {path}" for path in purged.sources)
    cli.out.lines(f"  {path}, a file of Cryo Vault 0.2" for path in purged.legacy_files)
    cli.out.lines(f"  the backup {path}, until the next `cryo backup` to it" for path in purged.backups)
    cli.out.line("  exports, other backups, and other stores until they merge this one")
