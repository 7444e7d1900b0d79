"""The shim's own answers to an AI client's opening: `initialize` or `server/discover`, then `tools/list`.

Starting the daemon and loading the MCP SDK takes a second or two, and some clients, such as `codex exec`,
go on without our tools rather than wait. No answer depends on the store, so the daemon's are kept in
`mcp_opening.json`. `tests/mcp/test_opening.py` holds that file equal to them, and can write it again.
Anything unusual is left to the daemon.
"""

import json
import os

from cryo_protocol.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FLAGS_WITH_A_VALUE = ("--tools", "--tier", "--project", "--sources", "--source")
_META = "io.modelcontextprotocol/"


class Opening:
    def __init__(self, flags: list[str]) -> None:
        with open(os.path.join(os.path.dirname(__file__), "mcp_opening.json"), "rb") as file:
            self._recorded = json.load(file)
        self._tools = self._tools_offered(flags)
        # The lines that the daemon must be told of, by method.
        self.handshake: dict[str, bytes] = {}
        self.is_over = self._tools is None

    def answer(self, line: bytes) -> bytes | None:
        """The answer to a line, which is empty for a notification. None if only the daemon can answer it."""
        try:
            message = json.loads(line.decode())
        except (ValueError, RecursionError):
            return None
        result: object
        server = self._recorded["initialize"]["serverInfo"] | {"version": VERSION}
        match message:
            case {"method": "initialize", "id": int() | str(), "params": {"protocolVersion": revision}} if (
                not self.handshake and revision in self._recorded["revisions"]
            ):
                self.handshake["initialize"] = line
                result = self._recorded["initialize"] | {"protocolVersion": revision, "serverInfo": server}
            case {"method": "notifications/initialized"} if self.handshake and "id" not in message:
                self.handshake["notifications/initialized"] = line
                return b""
            case {"method": "tools/list", "id": int() | str()} if self.handshake:
                self.is_over = True
                result = {"tools": self._tools}
            # From revision 2026-07-28 there is no handshake: each request names its revision.
            case {
                "method": "server/discover" | "tools/list" as method,
                "id": int() | str(),
                "params": {"_meta": dict(meta)},
            } if not self.handshake and self._is_supported(meta):
                self.is_over = method == "tools/list"
                rest = {"tools": self._tools} if self.is_over else {}
                result = self._recorded[method] | rest | {"_meta": {f"{_META}serverInfo": server}}
            case _:
                return None
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode() + b"\n"

    def _is_supported(self, meta: "dict[str, Any]") -> bool:
        is_known = (
            meta.get(f"{_META}protocolVersion") in self._recorded["server/discover"]["supportedVersions"]
        )
        return is_known and isinstance(meta.get(f"{_META}clientCapabilities"), dict)

    def _tools_offered(self, flags: list[str]) -> "list[Any] | None":
        """None if the flags are not plainly valid."""
        given, words = {}, iter(flags)
        for word in words:
            given[word] = next(words, "") if word in _FLAGS_WITH_A_VALUE else ""
            if word != "--read-only" and not given[word].strip(", "):
                return None
        if given.get("--tier", "T2") not in ("T0", "T1", "T2", "T3"):
            return None
        sets = self._recorded["tools"]
        tools = (sets | {"all": sets["archive"] + sets["memory"]}).get(given.get("--tools", "archive"))
        if tools and "--read-only" in given:
            return [tool for tool in tools if tool["annotations"]["readOnlyHint"]]
        return tools or None
