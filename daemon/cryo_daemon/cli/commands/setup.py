from typing import Annotated, Literal

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun, Yes
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.run_plan import run_plan

# T0 is the operator's own.
Tier = Literal["T1", "T2", "T3"]
_DEFAULT_TIER = "T2"


def setup(
    cli: Invocation,
    yes: Yes = False,
    dry_run: DryRun = False,
    undo: Annotated[bool, typer.Option("--undo", help="Undo what setup did for this store.")] = False,
    clients: Annotated[
        list[str] | None,
        typer.Option("--client", metavar="NAME", help="Set up only this client. Repeatable."),
    ] = None,
    no_watch: Annotated[bool, typer.Option("--no-watch", help="Do not watch transcript folders.")] = False,
    no_service: Annotated[
        bool, typer.Option("--no-service", help="Do not start the daemon at login.")
    ] = False,
    memory: Annotated[
        bool | None,
        typer.Option("--memory/--no-memory", help="Give clients the memory tools, or take them away."),
    ] = None,
    tier: Annotated[
        Tier | None,
        typer.Option(
            metavar="T",
            case_sensitive=False,
            help="How far the clients' memories are trusted. T1 is the most. Default: T2.",
        ),
    ] = None,
    plugin: Annotated[bool, typer.Option("--plugin", help="Install the Claude Code plug-in.")] = False,
    skills: Annotated[
        bool, typer.Option("--skills", help="Install the agent skills for using the archive.")
    ] = False,
) -> None:
    """Connect your AI clients, and archive their chats from now on.

    It lets each client search the archive, and watches the folders where coding agents keep transcripts. It
    shows every change and asks first. Your other settings stay as they are, and a settings file that cannot
    be parsed is left alone.

    Examples:
        cryo setup
        cryo setup --dry-run
        cryo setup --client claude-code --plugin --memory --yes
        cryo setup --undo
    """
    from cryo_daemon.machine import setup as planning

    store, names = cli.surroundings.store, clients or ()
    if undo:
        if no_watch or no_service or skills or plugin or tier or memory is not None:
            cli.fail("--undo takes only --client, --dry-run and --yes.")
        run_plan(cli, planning.plan_undo(store, names), dry_run=dry_run, yes=yes)
        return
    if tier and memory is False:
        cli.fail("--tier is for the memory tools, which --no-memory takes away.")

    offers = planning.offers(store, names)
    offers_memory = offers.memory and memory is None and not tier
    offers_plugin = offers.plugin and not plugin
    if cli.surroundings.stdin_is_terminal and not (yes or dry_run):
        if offers_memory:
            tier = _ask_for_tier(cli)
        if offers_plugin:
            cli.out.line(
                "The Claude Code plug-in restores recent context after a conversation is compacted, "
                "and adds a context meter to your status line."
            )
            plugin = cli.agrees("Install it?")
        offers_memory = offers_plugin = False

    tools = ["--tools", "all", "--tier", tier or _DEFAULT_TIER] if memory or tier else None
    options = planning.SetupOptions(
        names, not no_watch, not no_service, skills, [] if memory is False else tools, plugin
    )
    if run_plan(cli, planning.plan(store, options), dry_run=dry_run, yes=yes):
        cli.out.line("Restart any AI client that is open. `cryo setup --undo` takes this back.")
    if offers_memory:
        cli.out.line(Styled("To let agents keep memories as well: cryo setup --memory", DIM))
    if offers_plugin:
        cli.out.line(Styled("To keep the thread when Claude Code compacts: cryo setup --plugin", DIM))


def _ask_for_tier(cli: Invocation) -> Tier | None:
    cli.out.line(
        "The memory tools let agents carry decisions and fixes from one session to the next. "
        "They take up some of each conversation's context."
    )
    if not cli.agrees("Add them?"):
        return None
    cli.out.line("  T1  trusted: may also propose facts and keep plans")
    cli.out.line("  T2  ordinary: may record what happened, but state no facts")
    cli.out.line("  T3  untrusted: what it writes waits for your review")
    tiers: dict[str, Tier] = {"1": "T1", "2": "T2", "3": "T3", "": "T2"}
    while (answer := cli.ask("Which tier? (T2): ").removeprefix("t")) not in tiers:
        cli.out.line("Type T1, T2 or T3, or press Enter for T2.")
    return tiers[answer]
