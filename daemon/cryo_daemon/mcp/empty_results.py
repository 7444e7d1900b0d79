"""Notes that tell a model why it got nothing, and what to try."""

from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.api import explain_labels, matches_unfiltered
from cryo_protocol.archive import Filters, Query

_EMPTY = "The archive has no conversation that this client may read. The user can run `cryo add PATH`."


def explain_no_sessions(reader: Reader, filters: Filters, total: int) -> list[str]:
    """`total` is how many there are before `offset` and the limit."""
    if total:
        return [f"There are {total} in all, and none is on this page."]
    if not reader.visible.any():
        return [_EMPTY]
    return [*explain_labels(reader, filters).values()] or ["No conversation passes the filters."]


def explain_no_hits(reader: Reader, query: Query, total: int) -> list[str]:
    for filters in filter(None, (query.filters, query.text_filters)):
        if total or not reader.passing(filters).any():
            return explain_no_sessions(reader, filters, total)
    if matches_unfiltered(reader, query):
        return ["The query matches only conversations that the other arguments leave out."]
    return [
        "Nothing matches. Try fewer or other words, or ask a whole question, in which any word may match."
    ]
