from typing import TYPE_CHECKING, Annotated

import typer

from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.import_options import KnownSecrets, known_secrets_in
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun, Yes, as_text
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Filters
from cryo_protocol.errors import Damaged

if TYPE_CHECKING:
    from cryo_daemon.vault.admin.api import FoundSecrets


_MAX_PLACES_ON_A_TERMINAL = 12


@with_filters(without=("after", "before", "model", "role"))
def redact(
    cli: Invocation,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="Default: every conversation and memory.")
    ] = None,
    known_secrets: KnownSecrets = None,
    filters: Filters = NO_FILTERS,
    dry_run: DryRun = False,
    yes: Yes = False,
) -> None:
    """Remove keys and passwords from stored conversations.

    It shows what it found, and asks first. Each secret is replaced on disk by [redacted:KIND]. This cannot
    be undone, not even by importing the conversation again.

    Examples:
        cryo redact --dry-run
        cryo redact --known-secrets ~/project/.env
    """
    from cryo_daemon.store.records import MEMORY
    from cryo_daemon.vault.admin.api import find_secrets, keys_to_redact, redact_stored

    secrets = known_secrets_in(cli, known_secrets)
    reader = cli.reader(deleted=True)
    keys = keys_to_redact(reader, list(map(as_text, ids or ())), filters)
    found = find_secrets(reader, keys, secrets)
    if reader.damage:
        raise Damaged("Nothing was redacted, because some of it cannot be read.")
    if not found.places:
        memories = sum(key.startswith(MEMORY) for key in keys)
        cli.out.line(f"Found no secrets in {counted(len(keys) - memories, 'conversation')}.")
        if memories:
            cli.out.line(f"Found none in {counted(memories, 'memory', 'memories')}.")
        return
    what = f"{counted(found.kinds.total(), 'secret')} in {counted(len(found.patches), 'conversation')}"
    if found.memories:
        what += f" and {counted(len(found.memories), 'memory', 'memories')}"
    _preview(cli, found, what)
    if dry_run:
        cli.out.line("Dry run: nothing was changed.")
    elif cli.confirm("This replaces them in the archive, and cannot be undone.", yes=yes):
        redacted = redact_stored(cli.vault(write=True), found, cli.task)
        cli.out.line(f"Redacted {what}.")
        cli.out.lines(
            f"Removed the set-aside damage {name}, which may have held them." for name in redacted.set_aside
        )
        cli.out.line("They remain in the source files, in exports and in any Cryo Vault 0.2 files.")
        cli.out.lines(
            f"The backup {path} has them until the next `cryo backup` to it." for path in redacted.backups
        )


def _preview(cli: Invocation, found: "FoundSecrets", what: str) -> None:
    cli.out.line(f"Found {what}:")
    cli.out.lines(f"  {count:7,}  {kind}" for kind, count in found.kinds.most_common())
    shown = found.places[:_MAX_PLACES_ON_A_TERMINAL] if cli.out.is_terminal else found.places
    for place in shown:
        unnumbered = (
            " (memory)" if place.is_memory else " (original)" if place.is_original else " (title or metadata)"
        )
        address = one_line(place.id) + (unnumbered if place.number is None else f"#{place.number}")
        excerpt = one_line(place.excerpt)
        if cli.out.is_terminal:
            excerpt = excerpt[-max(30, cli.out.width - len(address) - 3) :]
        cli.out.line(address, "  ", Styled(excerpt, DIM))
    if rest := len(found.places) - len(shown):
        cli.out.line(Styled(f"and {rest:,} more. To list them all: cryo redact --dry-run | more", DIM))
