"""Lists of conversations: the latest, a search's hits, and the deleted."""

import re

from msgspec import structs

from cryo_daemon.ui.visit import View, Visit
from cryo_daemon.vault.core.filter_arguments import parse_filters
from cryo_daemon.vault.delete.api import deleted_messages, select_with_subagents
from cryo_daemon.vault.query.api import (
    explain_labels,
    facets_of,
    id_in_query,
    latest_sessions,
    search_archive,
    select_ids,
    split_filters,
)
from cryo_protocol.archive import Filters, Hit, Query, Results

# A screenful, so that a keystroke pays for little that is not seen.
_FIRST_ROWS = 10
_MORE_ROWS = 30
# One letter begins words in nearly every conversation, so a word counts from its second letter.
_FIRST_LETTER = re.compile(r"(?<!\S)[A-Za-z\u0370-\u06ff]\Z")


def query_of(visit: Visit) -> Query:
    # `whole` is set once Enter has said that the text is complete.
    is_whole = bool(visit.text("whole"))
    text = visit.text("q") if is_whole else _FIRST_LETTER.sub("", visit.text("q"))
    named = parse_filters(split_filters(text)[1], zone=visit.zone, written_zone=visit.zone)
    return Query(text, filters=visit.filters(), as_you_type=not is_whole, text_filters=named)


def search(visit: Visit) -> View:
    reader, query, (start, count) = visit.reader(), query_of(visit), _rows_wanted(visit)
    if query.text.strip():
        wanted = structs.replace(
            query,
            limit=count,
            offset=start,
            snippets=True,
            fold_subagents=True,
            fuzzy=not visit.text("literal"),
        )
        results = search_archive(reader, wanted)
    else:
        sessions, total = latest_sessions(reader, count, start, query.filters)
        results = Results([Hit(session, 0) for session in sessions], total)
        if not total and query.filters == Filters():
            return View("add", is_empty=True)
    view = _listing(visit, "search", results, start, count)
    if not results.hits:
        view.data["named"] = id_in_query(reader, query.text)
        view.data["unknown_labels"] = [*explain_labels(reader, query.text_filters or query.filters).values()]
        view.data["is_filtered_out"] = bool(
            query.text_filters and not reader.passing(query.text_filters).any()
        )
    return view


def deleted(visit: Visit) -> View:
    reader = visit.reader(deleted=True)
    sessions = select_with_subagents(reader, [], Filters(), deleted=True)[::-1]
    start, count = _rows_wanted(visit)
    results = Results([Hit(session, 0) for session in sessions[start : start + count]], len(sessions))
    view = _listing(visit, "deleted", results, start, count)
    if view.template == "deleted":
        view.data["messages"] = messages = deleted_messages(reader, select_ids(visit.reader()))
        view.data["conversations"] = {one.id: reader.summary(one.id) for one in messages}
    return view


def facets(visit: Visit) -> View:
    return View("facets", facets=facets_of(visit.reader(), query_of(visit), visit.zone))


def _rows_wanted(visit: Visit) -> tuple[int, int]:
    if (end := visit.number("earlier")) is not None:
        return max(0, end - _MORE_ROWS), min(end, _MORE_ROWS)
    if (start := visit.number("later")) is not None:
        return start, _MORE_ROWS
    at = visit.number("at")
    return (max(0, at - _FIRST_ROWS), _MORE_ROWS) if at else (0, _FIRST_ROWS)


def _listing(visit: Visit, template: str, results: Results, start: int, count: int) -> View:
    side = next((side for side in ("earlier", "later") if visit.text(side)), None)
    end = start + count
    return View(
        "rows" if side else template,
        results=results,
        searched=results.corrected or query_of(visit).text,
        start=start,
        earlier=start if start and side != "later" else None,
        later=end if len(results.hits) == count and end < results.total and side != "earlier" else None,
    )
