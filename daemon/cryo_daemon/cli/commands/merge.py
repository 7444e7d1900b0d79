from pathlib import Path
from typing import Annotated

import typer

from cryo_daemon.cli.commands import Section
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.wording import short_path, tallied

SECTION = Section.UPKEEP
app = typer.Typer()


@app.command()
def merge(
    cli: Invocation,
    store: Annotated[
        Path, typer.Argument(metavar="STORE", help="Another store, or a backup. It is only read.")
    ],
) -> None:
    """Take in another store or a backup, with its deletions and purges.

    Two stores that have each merged the other hold the same.

    Examples:
        cryo merge /mnt/stick/laptop
    """
    from cryo_daemon.vault.keeping import merging

    done = merging.merge(cli.vault(write=True), store, cli.task)
    tally = done.tally
    counts = {"new": tally.new, "grown": tally.grown, "unchanged": tally.unchanged}
    counts |= {"deleted": done.deleted, "purged": done.purged, "failed": tally.failed}
    if cli.out.is_terminal:
        cli.out.line(f"Merged {short_path(store)}: {tallied(counts)}.")
    else:
        cli.out.line(f"Merged {store}: {', '.join(f'{count} {word}' for word, count in counts.items())}.")
    for problem in tally.problems:
        cli.error(f"{problem.where}: {problem.cause}")
