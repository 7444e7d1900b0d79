"""Showing and carrying out a plan of changes to the machine."""

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import BOLD, DIM, GREEN, RED, Styled
from cryo_daemon.machine.plan import Plan


def run_plan(cli: Invocation, plan: Plan, *, dry_run: bool, yes: bool) -> bool:
    """True if the steps were run. An obstacle or a failed step makes the command exit 1."""
    for note in plan.notes:
        cli.out.line(Styled(note, DIM))
    for obstacle in plan.obstacles:
        cli.error(obstacle)
    if not plan.steps:
        cli.out.line("Nothing to do.")
        return False
    if dry_run or not yes:
        cli.out.line(Styled("This would:" if dry_run else "This will:", BOLD))
        cli.out.lines((f"  {step.description}" for step in plan.steps), hang=4)
        if dry_run or not cli.confirm(yes=False):
            return False
    for step in plan.steps:
        cli.caller.flush()
        failure = step.run()
        cli.out.line(Styled("✗", RED) if failure else Styled("✓", GREEN), " ", step.description, hang=2)
        if failure:
            cli.error(failure)
    return True
