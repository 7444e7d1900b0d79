from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from cryo_daemon.mcp.empty_results import explain_no_hits
from cryo_daemon.mcp.filter_fields import filters_of, parse_given, with_filters
from cryo_daemon.mcp.toolbox import Call, Reply, about, tool
from cryo_daemon.text.times import format_utc
from cryo_daemon.vault.navigate.api import size_budget
from cryo_daemon.vault.query.api import search_archive, search_messages, split_filters
from cryo_protocol.archive import Filters, Hit, Mode, Query, Results

# Bytes of hits in one reply. With its note, a reply stays near 6,000 characters.
_BUDGET = 5700
# Each hit costs a snippet and its masking. About 10 usually fit a reply, and 50 if they are all short.
_USUAL_HITS, _MAX_HITS = 10, 50
_MAX_LABEL_LENGTH, _MAX_TAGS = 200, 10


@with_filters()
class Search(Struct):
    """Search the user's past conversations with AI assistants, best first. Up to three words must all
    occur; a longer query is a question, ranked by relevance; "quotes" demand a phrase; OR, prefix* and
    title:word work. Each hit has a snippet, and an address that around and read_session take."""

    query: Annotated[str, about("Empty matches every conversation.")] = ""
    mode: Annotated[
        Mode, about("exact is a literal substring, regex is RE2, words and meaning use one signal.")
    ] = "auto"
    filters: Filters = Filters()
    exclude: Annotated[tuple[str, ...], about("Leave out conversations that hold any of these.")] = ()
    within: Annotated[str, about("A conversation's id: list its matching messages.")] | None = None
    messages: Annotated[bool, about("A hit for every matching message, as grep gives.")] = False
    limit: Annotated[int, about("At most this many hits; fewer if the reply is full.", ge=1)] | None = None
    offset: Annotated[int, about("Hits to skip, for the next page.", ge=0, le=10**9)] = 0


@tool(
    "Search past conversations",
    returns_archived_text=True,
    aliases={"not": "exclude", "in": "within"},
    failure="Search failed",
)
def search(arguments: Search, call: Call) -> Reply:
    filters = filters_of(arguments, call)
    reader, limit = call.reader(), min(arguments.limit or _USUAL_HITS, _MAX_HITS)
    query = Query(
        arguments.query, arguments.mode, filters, arguments.exclude, limit, arguments.offset, True, fuzzy=True
    )
    if in_text := split_filters(query.text, query.mode)[1]:
        query = replace(query, text_filters=parse_given(in_text, call))

    def find(query: Query) -> Results:
        if arguments.within or arguments.messages:
            return search_messages(reader, query, arguments.within or None)
        return search_archive(reader, query)

    results = find(query)
    size = size_budget.size([*map(shape_of, results.hits)])
    if arguments.limit is None and len(results.hits) == limit and size < _BUDGET // 2:
        limit = min(limit * _BUDGET // size + 1, _MAX_HITS)
        results = find(replace(query, limit=limit))

    hits = size_budget.first_that_fit([*map(shape_of, results.hits)], _BUDGET)
    notes, end = list(results.notes), arguments.offset + len(hits)
    if results.corrected:
        notes.append(f"Searched for: {results.corrected[:_MAX_LABEL_LENGTH]} (quotes keep a word's spelling)")
    if results.also_searched:
        notes.append(f"Also searched for: {', '.join(results.also_searched)}")
    if results.negated:
        notes.append(
            f"-{results.negated[:_MAX_LABEL_LENGTH]} was searched for. To leave a word out, use exclude."
        )
    if hits and end < results.total and (len(hits) < len(results.hits) or len(hits) == limit):
        total = results.total if results.total_is_exact else f"at least {results.total}"
        notes.append(
            f"Hits {arguments.offset + 1}-{end} of {total}. For more, repeat the call with offset={end}, "
            "or narrow the query."
        )
    if not hits:
        notes += explain_no_hits(reader, query, results.total)
    return Reply(hits, *notes, key="hits")


def shape_of(hit: Hit) -> dict[str, object]:
    """Cryo Vault 0.2's four keys, then ours."""
    session = hit.session
    shape: dict[str, object] = {
        "created_at": session.created_at,
        "id": session.id,
        "message_count": session.message_count,
        "title": session.title and session.title[:_MAX_LABEL_LENGTH],
    }
    if session.created_at is not None:
        shape["date"] = format_utc(session.created_at)[:10]
    if session.source:
        shape["source"] = session.source[:_MAX_LABEL_LENGTH]
    if session.project:
        shape["project"] = session.project[-_MAX_LABEL_LENGTH:]
    if parent := hit.parent:
        shape |= {"parent": parent.id, "parent_title": parent.title and parent.title[:_MAX_LABEL_LENGTH]}
    if marks := session.marks:
        note = (marks.note or "")[:_MAX_LABEL_LENGTH]
        own = {"starred": marks.starred, "tags": marks.tags[:_MAX_TAGS], "note": note}
        shape |= {name: value for name, value in own.items() if value}
    if hit.snippet:
        shape |= {"address": f"{session.id}#{hit.snippet.number}", "role": hit.snippet.role}
    else:
        shape["address"] = session.id
    return shape | {"snippet": hit.snippet.text if hit.snippet else ""}
