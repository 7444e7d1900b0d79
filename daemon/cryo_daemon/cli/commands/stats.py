import typer

from cryo_daemon.cli.commands import Section
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked
from cryo_daemon.cli.output import BOLD, Span
from cryo_daemon.cli.wording import size
from cryo_daemon.text.printable import one_line
from cryo_daemon.text.times import format_utc

SECTION = Section.READ
app = typer.Typer()

_MOST_SOURCES_ON_A_TERMINAL = 15


@app.command()
def stats(cli: Invocation, as_json: Json = False, masked: Masked = False) -> None:
    """Count what the archive holds, and the room it takes.

    Examples:
        cryo stats
        cryo stats --json
    """
    from cryo_daemon.vault.reading import listing

    found = listing.stats(cli.reader(masked=masked))
    if as_json:
        cli.out.json(found)
        return
    rows = {
        "Active File:": found.active_file,
        "Total Sessions:": found.session_count,
        "Total Messages:": found.message_count,
        "Disk Usage:": f"{found.stored_bytes / 2**20:.2f} MB",
    }
    if found.min_time is not None and found.max_time is not None:
        rows["Time Range:"] = f"{format_utc(found.min_time)} to {format_utc(found.max_time)}"
    rows["Text Size:"] = size(found.text_bytes)
    rows["Stored Size:"] = size(found.stored_bytes)
    if found.text_bytes > found.stored_bytes > 0:
        rows["Stored Size:"] = (
            f"{size(found.stored_bytes)} ({found.stored_bytes / found.text_bytes:.0%} of the text)"
        )
    rows["Index Size:"] = size(found.index_bytes)
    cli.out.line(Span("Database Statistics", BOLD), "\n===================")
    cli.out.lines(f"{label:18}{value}" for label, value in rows.items())
    if found.sources:
        _write_sources(cli, found.sources)


def _write_sources(cli: Invocation, sources: dict[str, int]) -> None:
    ranked = sorted(sources.items(), key=lambda source: (-source[1], source[0]))
    if cli.out.is_terminal and (rest := ranked[_MOST_SOURCES_ON_A_TERMINAL:]) and len(rest) > 1:
        ranked[-len(rest) :] = [(f"({len(rest)} other sources)", sum(count for _, count in rest))]
    digits = len(str(max(count for _, count in ranked)))
    cli.out.line("\n", Span("Sessions by Source", BOLD))
    cli.out.lines(f"  {count:{digits}}  {one_line(name) or '(none)'}" for name, count in ranked)
