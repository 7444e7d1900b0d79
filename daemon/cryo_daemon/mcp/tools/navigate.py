from typing import Annotated

from msgspec import Struct

from cryo_daemon.mcp.filter_fields import day_zone_of, filters_of, with_filters
from cryo_daemon.mcp.toolbox import Call, Reply, about, tool
from cryo_daemon.mcp.tools.search import shape_of
from cryo_daemon.vault.navigate.api import drill_into, overview_of, size_budget
from cryo_daemon.vault.query.api import excerpt_around, similar_messages
from cryo_protocol.archive import Filters
from cryo_protocol.recall import Memories

_CUT = 'Messages with "cut" lack that many characters. read_session gives any ID#N whole.'
_FROM_RESONANT_ARCHIVE = {
    "date_from": "after",
    "date_to": "before",
    "sources": "source",
    "contexts": "project",
}

Address = Annotated[str, about("A message's address, ID#N, as search gives it.")]
Hidden = Annotated[bool, about("Add tool traffic and reasoning.")]


class Around(Struct):
    """Read one archived message with its neighbours, word for word: what led to a search hit, and what
    followed."""

    address: Address
    before: Annotated[int, about("Messages before it.", ge=0, le=30)] = 4
    after: Annotated[int, about("Messages after it.", ge=0, le=30)] = 4
    include_hidden: Hidden = False


@tool(
    "Read around a message",
    returns_archived_text=True,
    aliases={"id": "address", "message_id": "address", "hidden": "include_hidden"},
)
def around(arguments: Around, call: Call) -> Reply:
    hidden = arguments.include_hidden
    excerpt = excerpt_around(
        call.reader(), arguments.address, arguments.before, arguments.after, hidden=hidden
    )
    shape = size_budget.of_excerpt(excerpt, hidden)
    return Reply(shape, *[_CUT] * size_budget.is_cut(shape))


@with_filters(without=("model", "role", "edited", "file", "machine"))
class Overview(Struct):
    """What happened between two dates: counts of messages, the busiest conversations, and memories."""

    filters: Filters = Filters()
    memories: Memories = "include"


@tool("Overview of a period", returns_archived_text=True, aliases=_FROM_RESONANT_ARCHIVE)
def overview(arguments: Overview, call: Call) -> Reply:
    filters, zone = filters_of(arguments, call), day_zone_of(arguments, call)
    return Reply(size_budget.of_overview(overview_of(call.reader(), filters, arguments.memories, zone)))


@with_filters(without=("model", "role", "edited", "file", "machine"))
class Associate(Struct):
    """Messages of other conversations that are near in meaning to this one."""

    address: Address
    limit: Annotated[int, about("At most this many.", ge=1, le=20)] = 8
    filters: Filters = Filters()


@tool(
    "Find related messages",
    returns_archived_text=True,
    aliases={"id": "address", "message_id": "address", "k": "limit", **_FROM_RESONANT_ARCHIVE},
)
def associate(arguments: Associate, call: Call) -> Reply:
    found = similar_messages(call.reader(), arguments.address, arguments.limit, filters_of(arguments, call))
    hits = size_budget.first_that_fit([shape_of(hit) | {"cosine": round(hit.score, 2)} for hit in found.hits])
    notes = [f"Only {len(hits)} fit."] if len(hits) < len(found.hits) else []
    return Reply(hits, *found.notes, *notes, key="hits")


class Drill(Struct):
    """Read the archived messages that a memory came from."""

    key: Annotated[str, about("A memory's key, such as #3 from overview, or an id from recall.")]
    include_hidden: Hidden = False


@tool("Read the messages behind a memory", returns_archived_text=True, aliases={"hidden": "include_hidden"})
def drill(arguments: Drill, call: Call) -> Reply:
    hidden = arguments.include_hidden
    shape = size_budget.of_drilled(drill_into(call.reader(), arguments.key, hidden=hidden), hidden)
    return Reply(shape, *[_CUT] * any(map(size_budget.is_cut, shape["excerpts"])))
