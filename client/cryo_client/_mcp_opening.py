"""The shim's own answers to an AI client's opening: `initialize` or `server/discover`, then `tools/list`.

Starting the daemon and loading the MCP SDK takes a second or two, and some clients, such as `codex exec`,
go on without our tools rather than wait. No answer depends on the store, so the daemon's are kept in
`mcp_opening.json`. `tests/mcp/test_opening.py` holds that file equal to them, and can write it again.
Anything unusual is left to the daemon.

`claude -p` also asks for the list of resources, and goes on without our tools unless it has that within two
seconds. The list does depend on the store, so the shim gives an empty one only if the daemon is late.
"""

import json
import os

from cryo_client._shim import write
from cryo_protocol.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FLAGS_WITH_A_VALUE = ("--tools", "--tier", "--project", "--sources", "--source")
_META = "io.modelcontextprotocol/"
_RESOURCES_DEADLINE_SECONDS = 1.0


class LateAnswer:
    """An answer that is written unless it is cancelled in time."""

    def __init__(self, answer: bytes) -> None:
        import threading  # Only one client needs it, and every shim would pay for the import.

        self.is_written = False
        self._timer = threading.Timer(_RESOURCES_DEADLINE_SECONDS, self._write, [answer])
        self._timer.daemon = True
        self._timer.start()

    def cancel(self) -> None:
        """When this returns, the answer has been written whole or never will be."""
        self._timer.cancel()
        self._timer.join()

    def _write(self, answer: bytes) -> None:
        self.is_written = True
        write(1, answer)


class Opening:
    def __init__(self, flags: list[str]) -> None:
        with open(os.path.join(os.path.dirname(__file__), "mcp_opening.json"), "rb") as file:
            self._recorded = json.load(file)
        self._tools = self._tools_offered(flags)
        # The lines that the daemon must be told of, by method.
        self.handshake: dict[str, bytes] = {}
        self.is_over = self._tools is None
        # A request for the resources that waits for the daemon, and the answer to give if that is late.
        self.deferred: tuple[bytes, bytes] | None = None

    def answer(self, line: bytes) -> bytes | None:
        """The answer to a line, or b"" if none is due now. None ends the opening: the daemon must answer."""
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
                self._end_unless_resources_follow(line)
                result = {"tools": self._tools}
            # From revision 2026-07-28 there is no handshake: each request names its revision.
            case {
                "method": "server/discover" | "tools/list" as method,
                "id": int() | str(),
                "params": {"_meta": dict(meta)},
            } if not self.handshake and self._is_supported(meta):
                rest = {}
                if method == "tools/list":
                    self._end_unless_resources_follow(line)
                    rest = {"tools": self._tools}
                result = self._recorded[method] | rest | {"_meta": {f"{_META}serverInfo": server}}
            case {"method": "resources/list", "id": int() | str()} if (
                not self.deferred and self._is_headless_claude(line)
            ):
                # The newer revisions' lists all say how long they may be cached.
                caching = {} if self.handshake else self._recorded["tools/list"]
                self.deferred = line, _response(message["id"], caching | {"resources": []})
                return b""
            case _:
                return None
        return _response(message["id"], result)

    def _end_unless_resources_follow(self, line: bytes) -> None:
        self.is_over = bool(self.deferred) or not self._is_headless_claude(line)

    def _is_headless_claude(self, line: bytes) -> bool:
        """In a terminal, Claude Code does not wait, and shows the resources in a menu when they come."""
        is_headless = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
        return is_headless and b'"claude-code"' in self.handshake.get("initialize", line)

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


def _response(id: object, result: object) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": id, "result": result}).encode() + b"\n"
