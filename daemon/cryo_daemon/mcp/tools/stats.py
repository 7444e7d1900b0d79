from collections import Counter

from msgspec import Struct

from cryo_daemon.mcp.toolbox import Call, Reply, tool
from cryo_daemon.vault.query.api import archive_stats

_MAX_SOURCES = 30


class Stats(Struct):
    """How much the archive holds, over what time (Unix seconds), and from which sources."""


@tool("Archive statistics", failure="Error getting stats")
def stats(arguments: Stats, call: Call) -> Reply:
    found = archive_stats(call.reader())
    return Reply(
        {
            "file_name": found.active_file,
            "session_count": found.session_count,
            "message_count": found.message_count,
            "total_size_bytes": found.total_bytes,
            "data_compressed_bytes": found.stored_bytes,
            "data_uncompressed_bytes": found.text_bytes,
            "min_time": found.min_time or 0,
            "max_time": found.max_time or 0,
            "sources": {
                name[:100]: n for name, n in Counter(found.sources).most_common(_MAX_SOURCES) if name
            },
        }
    )
