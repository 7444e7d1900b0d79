from datetime import date, timedelta
from typing import Annotated

import typer

from cryo_daemon.cli.advice import explain_nothing
from cryo_daemon.cli.filter_options import NO_FILTERS, with_filters
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked
from cryo_daemon.cli.output import BOLD, CYAN, DIM, GREEN, Styled
from cryo_daemon.cli.render.formatting import caller_zone, listing_line
from cryo_daemon.cli.render.listings import clipped, write_card
from cryo_daemon.cli.render.tables import bar
from cryo_daemon.cli.render.wrapping import series
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_daemon.text.projects import distinct_names
from cryo_protocol.archive import Filters
from cryo_protocol.recall import Memories, Overview

_MAX_BARS = 31
_LABELS_ON_A_TERMINAL = 6
_BUSIEST_ON_A_TERMINAL = 5


@with_filters(without=("role",))
def overview(
    cli: Invocation,
    filters: Filters = NO_FILTERS,
    memories: Annotated[
        Memories,
        typer.Option(
            metavar="WHICH", case_sensitive=False, help="Whether to list the memories that sessions wrote."
        ),
    ] = "include",
    as_json: Json = False,
    masked: Masked = False,
) -> None:
    """Summarise a period by day, source and project.

    Examples:
        cryo overview --after 7d
        cryo overview --after 2025-03 --before 2025-03 --source claude-code
    """
    from cryo_daemon.vault.navigate.api import overview_of

    reader = cli.reader(masked=masked)
    found = overview_of(reader, filters, memories, cli.day_zone)
    if as_json:
        cli.out.json(found)
        return
    if memories != "only":
        _write_counts(cli, found)
        if not found.message_count:
            explain_nothing(cli, reader, filters)
    if found.memories:
        cli.out.line(Styled("Memories:" if memories == "only" else "\nMemories:", BOLD))
    elif memories == "only":
        cli.out.line(Styled("Memories:", BOLD), " none")
        cli.out.hint("What agents keep with the memory tools is in `cryo memory list`.")
    for memory in found.memories:
        text = " ".join(memory.text.split())
        if cli.out.is_terminal:
            text = clipped(text, max(cli.out.width - len(memory.key) - 4, 10))
        cli.out.line("  ", Styled(one_line(memory.key), CYAN), " ", text)


def _write_counts(cli: Invocation, found: Overview) -> None:
    out, days = cli.out, list(found.days)
    period = f", from {days[0]} to {days[-1]}" if days else ""
    total = f"{counted(found.message_count, 'message')} in {counted(found.session_count, 'conversation')}"
    out.line(Styled(total, BOLD), period)
    for heading, counts in (("Sources", found.sources), ("Roles", found.roles), ("Projects", found.projects)):
        listed = list(counts.items())[: _LABELS_ON_A_TERMINAL if out.is_terminal else None]
        short = distinct_names(counts) if counts is found.projects and out.is_terminal else {}
        parts = [f"{one_line(short.get(name, name) or '(none)')} {count:,}" for name, count in listed]
        if rest := len(counts) - len(listed):
            parts.append(f"and {rest:,} more")
        if parts:
            out.line(f"{heading}: ", *series(parts, ","), hang=2)
    if out.is_terminal and days:
        _write_chart(cli, found.days)
    if found.busiest:
        out.line(Styled("\nBusiest:", BOLD))
    for busy in found.busiest[: _BUSIEST_ON_A_TERMINAL if out.is_terminal else None]:
        if out.is_terminal:
            busy.session.message_count = busy.message_count
            write_card(out, busy.session, caller_zone(cli.surroundings), number=busy.first)
        else:
            out.line(listing_line(busy.session), f"\n  Messages: {busy.message_count}")


def _write_chart(cli: Invocation, days: dict[str, int]) -> None:
    from cryo_daemon.vault.navigate.api import periods

    # Days without messages get rows too, but only as far back as a chart by years could show.
    first, last = date.fromisoformat(min(days)), date.fromisoformat(max(days))
    span = range(min((last - first).days, 366 * _MAX_BARS), -1, -1)
    counts = periods({str(last - timedelta(back)): 0 for back in span} | days, _MAX_BARS)
    most = max(counts.values())
    cells = max(4, min(cli.out.width, 100) - len(f"{max(counts)}  {most:,}") - 4)
    cli.out.line()
    for label, count in counts.items():
        drawn = Styled(bar(count, most, cells), GREEN)
        cli.out.line("  ", Styled(label, DIM), " ", drawn, f" {count:,}" if count else "")
