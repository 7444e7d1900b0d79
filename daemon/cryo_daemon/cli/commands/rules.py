from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun
from cryo_daemon.cli.run_plan import run_plan


def rules(
    cli: Invocation,
    uninstall: Annotated[bool, typer.Option("--uninstall", help="Remove the rule.")] = False,
    dry_run: DryRun = False,
    skip_claude: Annotated[
        bool, typer.Option("--skip-claude", help="Do not change ~/.claude/CLAUDE.md.")
    ] = False,
    skip_agents: Annotated[
        bool, typer.Option("--skip-agents", help="Do not change ~/.gemini/AGENTS.md.")
    ] = False,
    skip_copilot: Annotated[
        bool, typer.Option("--skip-copilot", help="Do not change ./.github/copilot-instructions.md.")
    ] = False,
) -> None:
    """Add a rule that asks assistants to archive their chats.

    The rule goes in their instruction files, such as CLAUDE.md. If a client's transcripts are already being
    archived, the rule tells it not to save them again.

    Examples:
        cryo rules --dry-run
        cryo rules --skip-copilot
        cryo rules --uninstall
    """
    from cryo_daemon.machine import rules as rule_files
    from cryo_daemon.machine import transcripts
    from cryo_daemon.machine.change_log import ChangeLog
    from cryo_daemon.machine.plan import Plan

    store, change_log, plan = cli.surroundings.store, ChangeLog(), Plan()
    skipped = {"claude": skip_claude, "agents": skip_agents, "copilot": skip_copilot}
    for name, target in rule_files.targets(cli.surroundings.cwd).items():
        if skipped[name]:
            continue
        if uninstall:
            rule_files.plan_removal(plan, target, change_log)
        else:
            rule_files.plan_writing(plan, target, transcripts.archived(store), store, change_log)
    run_plan(cli, plan, dry_run=dry_run, yes=True)
