from typing import Annotated

import msgspec
from msgspec import Struct

from cryo_daemon.mcp.empty_results import explain_no_sessions
from cryo_daemon.mcp.filter_fields import filters_of, with_filters
from cryo_daemon.mcp.paging import PAGE_BYTES, Format, Page, read_page
from cryo_daemon.mcp.toolbox import Call, Reply, about, tool
from cryo_daemon.vault.core.addresses import resolve_address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.navigate.api import size_budget
from cryo_daemon.vault.query.api import newest_sessions
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput, NotFound

# Less than this of a conversation would tell a model nothing.
_MIN_SHARE = 1500
# No more than this many fit a reply, even if they are empty.
_MAX_RECENT = 300

_Format = Annotated[
    Format, about('Prefer "text": it is shorter, and gives each message its number and time.')
]


class ReadSession(Struct):
    """Read an archived conversation, best with format "text". A long one comes in pages: while there is more,
    the result's "next" holds the arguments of the next call."""

    id: Annotated[str, about("An id, a unique prefix of one, or an address ID#N to start at message N.")]
    start: Annotated[int, about("The number of the first message to read.", ge=0, le=10**15)] | None = None
    end: Annotated[int, about("The number of the last.", ge=0, le=10**15)] | None = None
    skip: Annotated[int, about("Characters of the first message that were already read.", ge=0)] = 0
    include_hidden: Annotated[bool, about("Add tool traffic, reasoning and abandoned branches.")] = False
    format: _Format = "json"


@tool("Read a conversation", returns_archived_text=True, failure="Error reading session")
def read_session(arguments: ReadSession, call: Call) -> Reply:
    page = find_page(arguments, call.reader())
    if page.next is None:
        return Reply(page.session)
    return Reply(
        page.session, f"There is more. Call read_session with {msgspec.json.encode(page.next).decode()}."
    )


def find_page(arguments: ReadSession, reader: Reader) -> Page:
    try:
        address = resolve_address(reader, arguments.id)
    except NotFound:
        raise NotFound("Session not found") from None
    id, number = address.id, address.number
    start, end, hidden = arguments.start, arguments.end, arguments.include_hidden
    if start is None and number is not None:
        if not reader.numbers(id, hidden=True, branches=True, first=number, last=number):
            raise BadInput(f"{id} has no message {number}. Leave out #{number} to read it from the start.")
        # Whoever names a message wants to see it, hidden or not.
        hidden = hidden or not reader.numbers(id, first=number, last=number)
    if end is None and number is None:
        end = address.last
    start = address.first if start is None else start
    return read_page(
        reader, id, start=start, end=end, skip=arguments.skip, hidden=hidden, format=arguments.format
    )


@with_filters(without=("role",))
class GetRecentSessions(Struct):
    """The user's latest conversations, newest first. If they do not all fit, each is cut short, and its
    "next" holds the arguments with which read_session goes on."""

    count: Annotated[int, about("How many.", ge=0)] = 10
    offset: Annotated[int, about("Conversations to skip, for the next page.", ge=0, le=10**9)] = 0
    filters: Filters = Filters()
    format: _Format = "json"


@tool("Recent conversations", returns_archived_text=True, failure="Error getting recent sessions")
def get_recent_sessions(arguments: GetRecentSessions, call: Call) -> Reply:
    reader, offset, filters = call.reader(), arguments.offset, filters_of(arguments, call)
    summaries, total = newest_sessions(reader, offset + min(arguments.count, _MAX_RECENT), filters)
    ids = [summary.id for summary in reversed(summaries)][offset:]
    pages = _pages(reader, ids, arguments.format, share_equally=False)
    if len(pages) < len(ids) or any(page.next for page in pages):
        pages = _pages(reader, ids, arguments.format, share_equally=True)

    notes = [] if ids or not arguments.count else explain_no_sessions(reader, filters, total)
    if any(page.next for page in pages):
        notes.append('Conversations with a "next" were cut short. Pass it to read_session to go on.')
    # The total includes empty sessions, so it says what is left only if the list was cut off.
    if len(pages) < min(arguments.count, total - offset if len(ids) == _MAX_RECENT else len(ids)):
        notes.append(
            f"Only {len(pages)} fit. For the rest, repeat the call with offset={offset + len(pages)}."
        )
    if arguments.format == "text":
        return Reply("\n\n\n".join(str(page.session) for page in pages), *notes)
    return Reply([page.session for page in pages], *notes, key="sessions")


def _pages(reader: Reader, ids: list[str], format: Format, *, share_equally: bool) -> list[Page]:
    """The first pages of as many conversations as fit one reply."""
    pages: list[Page] = []
    room = PAGE_BYTES
    for id in ids:
        share = max(room // (len(ids) - len(pages)), _MIN_SHARE) if share_equally else room
        page = read_page(reader, id, format=format, budget=share)
        room -= size_budget.size(page.session) + 1
        if room < 0 and pages:
            break
        pages.append(page)
    return pages
