"""What `cryo delete` and `cryo undelete` ask and print, for conversations and for single messages."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.render.formatting import short_path
from cryo_daemon.cli.render.listings import clipped
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters

if TYPE_CHECKING:
    from cryo_daemon.vault.core.addresses import Address
    from cryo_daemon.vault.delete.api import ChosenMessage, Purged

T = TypeVar("T")

_MAX_PREVIEWED = 15


def names_messages(cli: Invocation, named: Sequence["Address"], filters: Filters) -> bool:
    """Fails if messages are named beside whole conversations or filters, which is likely to be a slip."""
    is_part = [(one.first, one.last) != (None, None) for one in named]
    if any(is_part) and not (all(is_part) and filters == Filters()):
        cli.fail("Name either messages (ID#N) or whole conversations. Filters apply only to conversations.")
    return any(is_part)


def confirm_deletion(
    cli: Invocation,
    chosen: list[T],
    write: Callable[[list[T]], None],
    what: str,
    purge: bool,
    dry_run: bool,
    yes: bool,
) -> bool:
    """List what would go, and ask. A dry run lists all of it, and never goes ahead."""
    if dry_run:
        write(chosen)
        cli.out.line(f"Would {'purge' if purge else 'delete'} {what}.")
        return False
    if not yes:
        write(chosen[:_MAX_PREVIEWED])
        if len(chosen) > _MAX_PREVIEWED:
            cli.out.line(f"... and {len(chosen) - _MAX_PREVIEWED:,} more; --dry-run lists them all.")
    warning = f"This will purge {what}. It cannot be undone." if purge else f"This will delete {what}."
    return cli.confirm(warning, yes=yes)


def delete_named(
    cli: Invocation, chosen: list["ChosenMessage"], *, purge: bool, dry_run: bool, yes: bool
) -> None:
    from cryo_daemon.vault.delete.api import delete_messages, purge_messages, quotations

    if not purge:
        chosen = [one for one in chosen if not (one.is_deleted or one.is_purged)]
    if not chosen:
        cli.out.line("Nothing to delete.")
        return
    what = counted(len(chosen), "message")
    if not confirm_deletion(cli, chosen, partial(write_messages, cli), what, purge, dry_run, yes):
        return
    if purge:
        report_purge(cli, what, purge_messages(cli.vault(write=True), chosen, cli.task))
        if quoting := quotations(cli.reader(deleted=True), chosen):
            cli.out.line("Some of the same text is still in the archive, in:")
            cli.out.lines(f"  {one_line(address)}" for address in quoting)
    else:
        delete_messages(cli.vault(write=True), chosen)
        cli.out.line(f"Deleted {what}. Until a purge, `cryo undelete` undoes this.")
    for id in dict.fromkeys(one_line(one.id) for one in chosen if one.gave_the_title):
        state = "is gone too" if purge else "still shows"
        cli.out.line(f"A title was made from it, and {state}. `cryo rename {id} TITLE` gives a new one.")


def undelete_named(cli: Invocation, chosen: list["ChosenMessage"]) -> None:
    from cryo_daemon.vault.delete.api import undelete_messages

    restored = undelete_messages(cli.vault(write=True), chosen)
    cli.out.line(f"Restored {counted(len(restored), 'message')}." if restored else "Nothing to bring back.")


def write_messages(cli: Invocation, chosen: Sequence["ChosenMessage"]) -> None:
    for one in chosen:
        label = one_line(f"{one.address} {one.role}{', a copy' * one.is_copy}: ")
        room = max(20, cli.out.width - 1 - len(label))
        cli.out.line(label + (clipped(one.preview, room) if cli.out.is_terminal else one.preview))


def report_purge(cli: Invocation, what: str, purged: "Purged") -> None:
    cli.out.line(f"Purged {what}.")
    cli.out.lines(
        f"Removed the set-aside damage {name}, which may have held a copy." for name in purged.set_aside
    )
    from cryo_daemon.vault.core import sync_notes

    cli.out.line("Copies that a purge cannot touch may remain in:")
    names = one_line(", ".join(purged.source_labels if cli.out.is_terminal else purged.importers))
    cli.out.line("  the source files that they came from", f" ({names})" if names else "")
    cli.out.lines(f"    {short_path(path) if cli.out.is_terminal else path}" for path in purged.sources)
    cli.out.lines(f"  {path}, a file of Cryo Vault 0.2" for path in purged.legacy_files)
    cli.out.lines(f"  the backup {path}, until the next `cryo backup` to it" for path in purged.backups)
    if sync_notes.is_set_up(cli.surroundings.store):
        cli.out.line("  the remote and your other machines, until they sync")
    cli.out.line("  exports, other backups, and other stores until they merge this one")
