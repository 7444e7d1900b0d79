from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.named_ids import named_ids
from cryo_daemon.cli.options import DryRun, Ids
from cryo_daemon.cli.render.import_report import write_problems
from cryo_daemon.text.plurals import counted
from cryo_protocol.archive import Filters


@with_filters(without=("role",))
def reread(cli: Invocation, ids: Ids = None, filters: Filters = NO_FILTERS, dry_run: DryRun = False) -> None:
    """Import the stored copies of your source files again.

    The archive keeps a copy of what you imported. This reads it with the current importers, to pick up what
    an older version missed or misread. No text is removed. It also happens automatically after an upgrade.

    Examples:
        cryo reread
        cryo reread --source claude-code --dry-run
    """
    from cryo_daemon.vault.originals.api import reread_sessions
    from cryo_daemon.vault.query.api import select_ids

    named = named_ids(cli, ids, filters) if ids else None
    chosen = select_ids(cli.reader(), filters, among=named, subagents=True)
    report = reread_sessions(cli.vault(write=not dry_run), chosen, cli.task, dry_run=dry_run)
    tally = report.tally
    read = counted(tally.new + tally.grown + tally.unchanged, "conversation")
    cli.out.line(f"Read {read} again: {tally.new} new, {tally.grown} changed, {tally.unchanged} unchanged.")
    if dry_run:
        cli.out.line("Dry run: nothing was stored.")
    write_problems(cli, report)
