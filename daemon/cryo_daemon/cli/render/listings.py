"""Lists of conversations: Cryo Vault 0.2's lines for a pipe, and short cards for a terminal."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal

from cryo_daemon.cli.advice import explain_nothing, explain_undated
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import BOLD, CYAN, DIM, MATCH, YELLOW, Output, Styled
from cryo_daemon.cli.render.formatting import (
    caller_zone,
    listing_line,
    local_time,
    plain_title,
)
from cryo_daemon.cli.render.wrapping import cells
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line, printable
from cryo_daemon.text.projects import short_project
from cryo_protocol.archive import Filters, Snippet, Summary
from cryo_protocol.sessions import Marks

_PREVIEW_BYTES = 60
_SNIPPET_LINES = 2
_MIN_TITLE_WIDTH = 20
_INDENT = "  "
# Follows a snippet's label while it is wrapped. Otherwise text without spaces would leave the label alone.
_NON_BREAKING_SPACE = "\ue000"


def write_listing(
    cli: Invocation,
    end: Literal["first", "last"],
    count: int,
    filters: Filters,
    *,
    as_json: bool,
    masked: bool,
) -> None:
    from cryo_daemon.vault.query.api import newest_sessions, oldest_sessions

    out, reader = cli.out, cli.reader(masked=masked)
    summaries, total = (oldest_sessions if end == "first" else newest_sessions)(reader, count, filters)
    if as_json:
        for summary in summaries:
            out.json(summary)
        return
    if not out.is_terminal:
        out.line(f"Showing {end} {len(summaries)} of {total} sessions:\n")
        out.lines(map(_plain_entry, summaries))
        return
    zone = caller_zone(cli.surroundings)
    for summary in summaries:
        write_card(out, summary, zone, began=end == "first")
        if (preview := " ".join((summary.preview or "").split())) and not _repeats(summary.title, preview):
            out.line(clipped(_INDENT + preview, out.width - 1))
        out.line()
    part = f"The {end} {len(summaries):,} of " if len(summaries) < total else ""
    if total:
        out.hint(f"{part}{counted(total, 'conversation')}. Read one with: cryo show ID")
        if len(summaries) < min(count, total):
            out.hint("The rest have no messages to show.")
    else:
        out.line("No conversations.")
        explain_nothing(cli, reader, filters)
    explain_undated(cli, summaries, filters)


def _repeats(title: str | None, preview: str) -> bool:
    """Where a source has no titles, the first message stands in for one, cut short if it is long."""
    return preview == title or bool(title and title.endswith("…") and preview.startswith(title[:-1]))


def write_titles(out: Output, summaries: Sequence[Summary]) -> None:
    """`[ID] TITLE` for each. A terminal gets as much of the title as fits on the line."""
    lines = [listing_line(summary) for summary in summaries]
    if out.is_terminal:
        rooms = (max(out.width - 1, cells(_flat(summary.id)) + _MIN_TITLE_WIDTH) for summary in summaries)
        lines = list(map(clipped, lines, rooms))
    out.lines(lines)


def write_card(
    out: Output, summary: Summary, zone: tzinfo, *, number: int | None = None, began: bool = False
) -> None:
    """The title, then the uncut id (or the address of message `number`) and as many details as fit."""
    when = (summary.created_at if began else summary.latest_at) or summary.created_at or summary.latest_at
    day = "undated" if when is None else local_time(when, zone, "%Y-%m-%d")
    room = out.width - 1 - len(day) - 2
    marks = summary.marks or Marks()
    star = "★ " * marks.starred
    title = Styled(clipped(plain_title(summary.title).strip() or "Untitled", room - len(star)), BOLD)
    out.line(Styled(f"{day}  ", DIM), Styled(star, YELLOW), title)

    address = one_line(summary.id) + ("" if number is None else f"#{number}")
    facts = ""
    for fact in (
        summary.source,
        counted(summary.message_count, "message"),
        summary.subagents and counted(summary.subagents, "subagent"),
        short_project(summary.project),
        summary.model,
    ):
        longer = f"{facts} · {one_line(fact)}" if fact else facts
        if cells(printable(_INDENT + address + longer)) < out.width:
            facts = longer
    out.line(_INDENT, Styled(address, CYAN, whole=True), Styled(facts, DIM))
    if own := "  ".join(
        [*(f"#{tag}" for tag in marks.tags), *([f"note: {marks.note}"] if marks.note else [])]
    ):
        out.line(_INDENT, Styled(clipped(own, out.width - 1 - len(_INDENT)), YELLOW))


def write_snippet(out: Output, snippet: Snippet, *, numbered: bool = False) -> None:
    """Who said it and the words around the match, wrapped."""
    from rich.console import Console
    from rich.text import Text

    label = f"{snippet.role}{', hidden' if snippet.hidden else ''}:{_NON_BREAKING_SPACE}"
    text = Text().append(f"#{snippet.number} " * numbered, CYAN).append(label, DIM)
    position = len(snippet.text) - len(snippet.text.lstrip())
    for start, stop in [*sorted(snippet.highlights), (len(snippet.text), len(snippet.text))]:
        start = max(start, position)
        text.append(_flat(snippet.text[position:start])).append(_flat(snippet.text[start:stop]), MATCH)
        position = max(start, stop)
    # Rich only measures and cuts here: the console is never written to, and the styles stay our own.
    lines = list(text.wrap(Console(), min(out.width, 120) - len(_INDENT) - 2, overflow="fold"))
    matched = [n for n, line in enumerate(lines) if any(span.style == MATCH for span in line.spans)]
    top = max(0, matched[0] + 1 - _SNIPPET_LINES) if matched else 0
    for n, line in enumerate(lines[top : top + _SNIPPET_LINES], top):
        line.rstrip()
        pieces, position = [], 0
        for span in line.spans:
            pieces += [
                Styled(line.plain[position : span.start], ""),
                Styled(line.plain[span.start : span.end].replace(_NON_BREAKING_SPACE, " "), str(span.style)),
            ]
            position = span.end
        cut_short = n == top + _SNIPPET_LINES - 1 < len(lines) - 1
        lead = " …" if n == top > 0 else _INDENT
        out.write(lead, *pieces, line.plain[position:], "…\n" if cut_short else "\n")


def _plain_entry(summary: Summary) -> str:
    entry = f"{listing_line(summary)}\n  Messages: {summary.message_count}\n"
    if summary.preview is None:
        return entry
    encoded = summary.preview.encode()
    dots = "..." if len(encoded) > _PREVIEW_BYTES else ""
    return f"{entry}  Preview: {encoded[:_PREVIEW_BYTES].decode(errors='ignore')}{dots}\n"


def _flat(text: str) -> str:
    return printable(one_line(text).replace("\t", " "))


def clipped(text: str, room: int) -> str:
    """One line of at most `room` columns."""
    from rich.cells import set_cell_size

    text = _flat(text[: 4 * room])
    return text if cells(text) <= room else set_cell_size(text, room - 1).rstrip() + "…"
