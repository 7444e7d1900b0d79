from typing import TYPE_CHECKING, Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, as_text
from cryo_daemon.cli.output import CYAN, GREEN, RED, YELLOW, Styled
from cryo_daemon.text.plurals import counted

if TYPE_CHECKING:
    from cryo_daemon.machine.doctor.findings import Finding


_MARKS = {"ok": Styled("✓", GREEN), "note": Styled("!", YELLOW), "problem": Styled("✗", RED)}


def doctor(
    cli: Invocation,
    fix: Annotated[
        bool, typer.Option("--fix", help="Fix the problems that can be fixed automatically.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check for problems, and say how to fix them.

    It looks at the installation, permissions, settings, daemon, store, index, model, watches, service and AI
    clients. The exit code is 1 if a problem remains.

    Examples:
        cryo doctor
        cryo doctor --fix
    """
    from cryo_daemon.machine.doctor import examine

    if fix:
        _apply_fixes(cli)
    findings = []
    for finding in examine(cli.surroundings.store):
        findings.append(finding)
        if as_json:
            shown = {key: getattr(finding, key) for key in ("area", "level", "message", "fix")}
            cli.out.json(
                {key: value and as_text(value) for key, value in shown.items()}
                | {"automatic": bool(finding.auto_fix)}
            )
        else:
            _show(cli, finding)
    problems = sum(finding.level == "problem" for finding in findings)
    if not as_json:
        fixable = sum(bool(finding.auto_fix) for finding in findings)
        offer = (
            f" `cryo doctor --fix` can make {counted(fixable, 'fix', 'fixes')}."
            if fixable and not fix
            else ""
        )
        verdict = counted(problems, "problem") if problems else "No problems"
        if cli.out.is_terminal and (warnings := sum(finding.level == "note" for finding in findings)):
            verdict += f", {'and' if problems else 'but'} {counted(warnings, 'warning')}"
        cli.out.line(f"\n{verdict}.{offer}")
    cli.exit_code = int(bool(problems or cli.exit_code))


def _apply_fixes(cli: Invocation) -> None:
    from cryo_daemon.machine.doctor import examine
    from cryo_daemon.machine.plan import PlanStep

    # `examine` is lazy, so each area is examined after the fixes to the one before it.
    for finding in examine(cli.surroundings.store):
        if finding.auto_fix:
            cli.err.line(f"Fixing: {finding.area}: {finding.message}")
            if failure := PlanStep(finding.message, finding.auto_fix).run():
                cli.error(failure)


def _show(cli: Invocation, finding: "Finding") -> None:
    cli.out.line(_MARKS[finding.level], f" {finding.area:12} {finding.message}", hang=15)
    if finding.fix:
        is_command = not finding.fix.endswith(".")
        cli.out.line(" " * 15, Styled("Fix:", CYAN), " ", Styled(finding.fix, whole=is_command))
    cli.caller.flush()
