"""Which tools a client is offered. Every `Tool` in a listed module belongs to that set."""

import importlib

from cryo_daemon.mcp.toolbox import Access, Tool

_SETS = {
    "archive": [
        "add_log",
        "search",
        "read",
        "stats",
        "navigate",
        "activity",
        "archive_aliases",
        "save_handover",
        "organise",
    ],
    "memory": ["memory"],
}
_SETS["all"] = _SETS["archive"] + _SETS["memory"]


def offered(access: Access) -> dict[str, Tool]:
    modules = [importlib.import_module(f"{__name__}.{name}") for name in _SETS[access.tools]]
    tools = [value for module in modules for value in vars(module).values() if isinstance(value, Tool)]
    return {tool.name: tool for tool in tools if not (tool.writes and access.read_only)}
