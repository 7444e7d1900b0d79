"""What an import did: Cryo Vault 0.2's lines for a pipe, and a few for a terminal."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import DIM, Styled
from cryo_daemon.cli.render.formatting import cut_short, short_path, size, tallied
from cryo_daemon.cli.render.wrapping import series
from cryo_daemon.text.plurals import counted
from cryo_protocol.archive import Problem, Tally

if TYPE_CHECKING:
    from cryo_daemon.vault.write.api import ImportReport

_MAX_PROBLEMS_ON_A_TERMINAL = 10
_MAX_SKIPPED_ONE_BY_ONE = 3


def write_report(cli: Invocation, report: "ImportReport", dry_run: bool) -> None:
    tally = report.tally
    kept = tally.new + tally.grown + tally.unchanged
    (_write_for_terminal if cli.out.is_terminal else _write_for_pipe)(cli, report, kept, dry_run)
    if tally.secrets_removed or tally.results_removed:
        # Scripts read the lines of a piped standard output, so those stay as they are.
        (cli.out if cli.out.is_terminal else cli.err).line(
            f"{'Would redact' if dry_run else 'Redacted'} {counted(tally.secrets_removed, 'secret')} "
            f"and {counted(tally.results_removed, 'whole tool result')}."
        )
    if tally.attachments or tally.attachments_left_out:
        left_out = f" Named and left out: {tally.attachments_left_out:,}." * bool(tally.attachments_left_out)
        (cli.out if cli.out.is_terminal else cli.err).line(
            f"{'Would keep' if dry_run else 'Kept'} {counted(tally.attachments, 'new attachment')} "
            f"({size(tally.attachment_bytes)}).{left_out}"
        )
    write_problems(cli, report)


def write_problems(cli: Invocation, report: "ImportReport") -> None:
    skipped = report.skipped
    if cli.err.is_terminal and len(skipped) > _MAX_SKIPPED_ONE_BY_ONE:
        skipped = _merge_by_cause(skipped)
    for line in _problem_lines(cli, skipped):
        cli.err.line(Styled(f"Skipped: {line}", DIM), hang=2)
    for line in _problem_lines(cli, report.tally.problems):
        cli.error(line)


def sum_reports(reports: list["ImportReport"]) -> "ImportReport":
    from cryo_daemon.vault.write.api import ImportReport

    tallies = [report.tally for report in reports]
    counters = [name for name in Tally.__struct_fields__ if name not in ("problems", "ids")]
    sums: dict[str, Any] = {name: sum(getattr(tally, name) for tally in tallies) for name in counters}
    total = Tally(**sums, problems=[problem for tally in tallies for problem in tally.problems])
    importers = sum((Counter(report.importers) for report in reports), Counter[str]())
    return ImportReport(total, importers, skipped=[one for report in reports for one in report.skipped])


def _write_for_terminal(cli: Invocation, report: "ImportReport", kept: int, dry_run: bool) -> None:
    tally, store = report.tally, short_path(cli.surroundings.store_as_given)
    if report.single and kept and not dry_run:
        cli.out.line(f"Conversation saved to {store}")
        if tally.ids:
            cli.out.hint(f"Its id is {tally.ids[0]}")
        return
    formats = +Counter(report.importers)
    named = [f"{name} {count:,}" for name, count in formats.most_common()] if len(formats) > 1 else [*formats]
    read = f"Read {counted(kept + tally.failed, 'conversation')}"
    cli.out.line(read, ": " if named else "", *series(named, ","), ".", hang=2)
    # A file that fails as a whole is a problem, but no failed conversation.
    counts = {"new": tally.new, "grown": tally.grown, "unchanged": tally.unchanged}
    counts["failed"] = max(tally.failed, len(tally.problems))
    outcome = tallied(counts)
    cli.out.line(f"Dry run: {outcome}. Nothing was stored." if dry_run else f"In {store}: {outcome}.")


def _write_for_pipe(cli: Invocation, report: "ImportReport", kept: int, dry_run: bool) -> None:
    tally, store = report.tally, cli.surroundings.store_as_given
    if report.single and kept and not dry_run:
        cli.out.line(f"Session saved to {store}")
    elif dry_run:
        formats = f" ({', '.join(report.importers)})" if report.importers else ""
        cli.out.line(
            f"Dry run: found {counted(kept + tally.failed, 'conversation')}{formats}. Nothing was stored."
        )
    elif report.importers.keys() == {"chatgpt"}:
        cli.out.line(f"Detected ChatGPT export format. Importing {kept + tally.failed} conversations...")
        cli.out.line(f"Imported {kept} ChatGPT conversations to {store}")
    elif not report.single:
        if report.importers.keys() - {"native"}:
            cli.out.lines(
                f"Detected {name}: {counted(n, 'conversation')}" for name, n in report.importers.items()
            )
        cli.out.line(f"Importing {kept + tally.failed} sessions...")
        cli.out.line(f"Imported {kept} sessions to {store}")
    if dry_run or not report.single:
        cli.out.line(
            f"{tally.new} new, {tally.grown} grown, {tally.unchanged} unchanged, {tally.failed} failed."
        )


def _merge_by_cause(skipped: list[Problem]) -> list[Problem]:
    """Sums causes of the form `WHAT: COUNT` over the files that share them. Others stay as they are."""
    alike: dict[str, list[Problem]] = {}
    for one in skipped:
        what, _, count = one.cause.rpartition(": ")
        alike.setdefault(what if count.isdecimal() else f"{one.where}: {one.cause}", []).append(one)
    return [
        Problem(
            f"in {len(group):,} files", f"{what}: {sum(int(one.cause[len(what) + 2 :]) for one in group):,}"
        )
        if len(group) > 1 and group[0].cause.startswith(what)
        else group[0]
        for what, group in alike.items()
    ]


def _problem_lines(cli: Invocation, problems: list[Problem]) -> list[str]:
    lines = [f"{problem.where}: {problem.cause}" for problem in problems]
    if cli.err.is_terminal:
        lines = cut_short(lines, _MAX_PROBLEMS_ON_A_TERMINAL, "To list them all, run it again with 2>FILE")
    return lines
