from typing import Annotated

import typer
from msgspec import structs

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked
from cryo_daemon.cli.output import BOLD, DIM, GREEN, Styled
from cryo_daemon.cli.render.tables import aligned, bar, tab_separated
from cryo_daemon.cli.render.wrapping import cells
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_daemon.text.projects import distinct_names
from cryo_protocol.activity import Grouping, Usage, UsageRow
from cryo_protocol.archive import Filters

_ROWS_ON_A_TERMINAL = 31
_MAX_WIDTH, _MIN_BAR_WIDTH = 120, 6
_SHORT_ID = 8
_PERIODS = ("day", "week", "month")


@with_filters(without=("role",))
def usage(
    cli: Invocation,
    by: Annotated[
        Grouping, typer.Option(metavar="GROUP", case_sensitive=False, help="How to group the rows.")
    ] = "day",
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", metavar="N", min=1, help="Only the N latest or largest rows."),
    ] = None,
    filters: Filters = NO_FILTERS,
    as_json: Json = False,
    masked: Masked = False,
) -> None:
    """Count the tokens that agents used, and estimate the cost.

    The cost is at the vendors' list prices, which is not what a subscription charges.

    Examples:
        cryo usage --after 'this month'
        cryo usage --by model --project .
    """
    from cryo_daemon.vault.activity.api import usage_report

    reader = cli.reader(masked=masked)
    found = usage_report(reader, by, filters, cli.day_zone)
    limit = limit or (_ROWS_ON_A_TERMINAL if cli.out.is_terminal and not as_json else len(found.rows))
    rows = found.rows[-limit:] if by in _PERIODS else found.rows[:limit]
    if as_json:
        for row in rows:
            fields = structs.asdict(row)
            if by != "session":
                del fields["title"]
            cli.out.json({by: fields.pop("group"), **fields})
    elif not cli.out.is_terminal:
        names = UsageRow.__struct_fields__[1:7]
        cli.out.lines(map(tab_separated, ([by, *names], *(structs.astuple(row)[:7] for row in rows))))
    elif rows:
        _write_chart(cli, found, rows)
    else:
        cli.out.line("No token counts.")
        cli.out.hint(
            "Only coding agents' transcripts have them. For older imports, try `cryo reread`."
            if filters == NO_FILTERS
            else "Only coding agents' transcripts have them, and none with counts passes the filters."
        )
        explain_nothing(cli, reader, filters)


def _write_chart(cli: Invocation, found: Usage, rows: list[UsageRow]) -> None:
    out, width = cli.out, min(cli.out.width, _MAX_WIDTH) - 1
    names = distinct_names(row.group for row in rows) if found.by == "project" else {}
    labels = [names.get(row.group or "") or _label(found.by, row) for row in rows]
    table = [
        [found.by.title(), "Replies", "Input", "Output", "Cached", "Est. cost"],
        *([label, *_figures(row)] for label, row in zip(labels, rows, strict=True)),
        ["Total", *_figures(found.total)],
    ]
    heading, *lines, total = aligned(table, width - _MIN_BAR_WIDTH - 2)
    most, room = max(row.total_tokens for row in rows), width - cells(heading) - 2
    out.write(Styled(heading + "  Tokens" * (room >= len("Tokens")), DIM), "\n")
    for line, row in zip(lines, rows, strict=True):
        out.write(line, "  ", Styled(bar(row.total_tokens, most, max(room, 1)), GREEN), "\n")
    out.write(Styled(total, BOLD), "\n")
    if rest := len(found.rows) - len(rows):
        out.hint(f"The total includes {counted(rest, 'more row')}: raise --limit to see them.")
    out.hint("Costs are estimates at list prices. Cached is reads and writes together.")
    if found.unpriced_models:
        out.hint(f"No price is known for: {one_line(', '.join(found.unpriced_models))}")


def _label(by: Grouping, row: UsageRow) -> str:
    if row.group is None:
        return "(undated)" if by in _PERIODS else "(none)"
    if by == "session":
        # Only an id that starts with a random number is told apart by its start.
        is_random = row.group[_SHORT_ID : _SHORT_ID + 1] == "-" and row.group[14:15] == "4"
        return f"{row.group[:_SHORT_ID] if is_random else row.group} {row.title or ''}"
    return row.group


def _figures(row: UsageRow) -> list[str]:
    tokens = (row.input_tokens, row.output_tokens, row.cache_read_tokens + row.cache_write_tokens)
    cost = (
        "-"
        if row.estimated_cost_usd is None
        else f"${row.estimated_cost_usd:,.2f}{'+' * bool(row.unpriced_replies)}"
    )
    return [f"{row.replies:,}", *map(_abbreviated, tokens), cost]


def _abbreviated(count: int) -> str:
    for unit, scale in (("B", 10**9), ("M", 10**6), ("k", 10**3)):
        if count >= scale * 0.99995:
            return f"{count / scale:.1f}{unit}"
    return str(count)
