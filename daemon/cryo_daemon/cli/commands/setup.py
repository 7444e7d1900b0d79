from typing import Annotated

import typer

from cryo_daemon.cli.commands import Section
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun, Yes
from cryo_daemon.cli.plans import carry_out

SECTION = Section.SETUP
app = typer.Typer()


@app.command()
def setup(
    cli: Invocation,
    yes: Yes = False,
    dry_run: DryRun = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take back what setup has done for this store.")
    ] = False,
    clients: Annotated[
        list[str] | None, typer.Option("--client", metavar="NAME", help="Only this client. May be repeated.")
    ] = None,
    no_watch: Annotated[bool, typer.Option("--no-watch", help="Watch no transcripts.")] = False,
    no_service: Annotated[
        bool, typer.Option("--no-service", help="Do not start the daemon at login.")
    ] = False,
    skills: Annotated[
        bool, typer.Option("--skills", help="Copy our skills to agents' skill folders.")
    ] = False,
) -> None:
    """Connect your AI clients, and watch their transcripts.

    It shows what it would change, and asks. All else in a client's file stays as it is, and a file that
    cannot be parsed is left alone.

    Examples:
        cryo setup
        cryo setup --dry-run
        cryo setup --client claude-code --no-service --yes
        cryo setup --undo
    """
    from cryo_daemon.machine import setup as planning

    store = cli.surroundings.store
    if undo:
        if no_watch or no_service or skills:
            cli.fail("--undo takes only --client, --dry-run and --yes.")
        carry_out(cli, planning.plan_undo(store, clients or ()), dry_run=dry_run, yes=yes)
        return
    wishes = planning.Wishes(clients or (), not no_watch, not no_service, skills)
    if carry_out(cli, planning.plan(store, wishes), dry_run=dry_run, yes=yes):
        cli.out.line("Restart any AI client that is open. `cryo setup --undo` takes this back.")
