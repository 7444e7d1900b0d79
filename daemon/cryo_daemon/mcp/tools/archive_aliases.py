"""resonant-archive's names for two tools, with its arguments. They work, but are not listed."""

from typing import Literal

from msgspec import convert, structs

from cryo_daemon.mcp.toolbox import Call, Reply, tool
from cryo_daemon.mcp.tools import search, stats
from cryo_daemon.vault.recall_compat.api import RECALL_MODES, SPEAKERS, RecallMode
from cryo_protocol.archive import Mode

_Speaker = Literal["user", "agent", "assistant", "peer", "system", "tool"]


class ArchiveSearch(search.Search):
    """Another name for search."""

    mode: Mode | RecallMode = "auto"  # type: ignore[assignment]
    speakers: tuple[_Speaker, ...] = ()
    # Nothing is withheld here, and what is hidden ranks last.
    hidden: bool = False
    include_recent: bool = False


@tool(
    "Search past conversations",
    aliases={
        "sources": "source",
        "contexts": "project",
        "date_from": "after",
        "date_to": "before",
        **search.search.aliases,
    },
    failure=search.search.failure,
    listed=False,
)
def archive_search(arguments: ArchiveSearch, call: Call) -> Reply:
    ours = structs.asdict(arguments)
    ours["mode"] = RECALL_MODES.get(arguments.mode, arguments.mode)
    ours["role"] += tuple(SPEAKERS[name] for name in arguments.speakers)
    return search.search.function(convert(ours, search.Search), call)


archive_stats = structs.replace(stats.stats, name="archive_stats", listed=False)
