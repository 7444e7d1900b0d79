"""Converts between a shim's numbered lines and the SDK's messages, as leniently as Cryo Vault 0.2 did.

Each line is settled exactly once, by its answer or by an empty one. The SDK sees a line's number as the
request's id, so any id that a client likes comes back as it was, even one that it uses twice.

0.2's clients may skip the handshake, send `initialize` without params and put an id on
`notifications/initialized`. They may also count on answers coming in order, so they get one at a time.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import msgspec
import trio
from mcp import types
from mcp.server import Server
from mcp.shared.message import ServerMessageMetadata, SessionMessage

from cryo_daemon.ingest.values import parse_line
from cryo_daemon.mcp.sdk import LEGACY_REVISION
from cryo_protocol.errors import BadInput

# Requests in flight for one client. Further ones wait their turn.
MAX_IN_FLIGHT = 16

_INITIALIZED = "notifications/initialized"
# The number of a line whose answer nobody wants: a handshake that is replayed, or was never made.
_NO_REPLY = 0
_LEGACY_HANDSHAKE = {
    "protocolVersion": LEGACY_REVISION,
    "capabilities": {},
    "clientInfo": {"name": "unknown", "version": "0"},
}


class IncomingMessage(msgspec.Struct):
    id: object = None
    method: str = ""
    params: dict[str, Any] | None = None
    # Set if the line is to be refused without the SDK's seeing it.
    fault: tuple[int, str] | None = None

    @property
    def handshake(self) -> str | None:
        return self.method if self.method in ("initialize", _INITIALIZED) else None


def read_line(data: bytes) -> IncomingMessage:
    try:
        message = parse_line(data)
    except (ValueError, BadInput):
        return IncomingMessage(fault=(types.PARSE_ERROR, "Parse error"))
    if not isinstance(message, dict):
        return IncomingMessage(
            fault=(types.PARSE_ERROR, "Parse error: a line holds one JSON-RPC object, not a batch")
        )
    id, method, params = message.get("id"), message.get("method"), message.get("params")
    if method is None and ("result" in message or "error" in message):
        return IncomingMessage()  # This server asks nothing, so it has no use for an answer.
    if not method or not isinstance(method, str):
        return IncomingMessage(id, fault=(types.INVALID_REQUEST, "Invalid request: it has no method"))
    if not isinstance(params, dict | None) and params != []:
        return (
            IncomingMessage()
            if id is None
            else IncomingMessage(id, fault=(types.INVALID_PARAMS, "params must be an object"))
        )
    if method == "initialize":
        params = _LEGACY_HANDSHAKE | {key: value for key, value in (params or {}).items() if value}
        if isinstance(params["clientInfo"], dict):
            params["clientInfo"] = {"name": "unknown", "version": "0"} | params["clientInfo"]
    return IncomingMessage(id, method, params or None)


class Exchange:
    """One connection. `settle` is called with a line's number and its answer, perhaps concurrently."""

    def __init__(self, server: Server[Any], settle: Callable[[int, bytes], Awaitable[None]]) -> None:
        self._server = server
        self._settle = settle
        self._to_sdk, self._sdk_input = anyio.create_memory_object_stream[SessionMessage | Exception](
            float("inf")
        )
        self._sdk_output, self._from_sdk = anyio.create_memory_object_stream[SessionMessage]()
        self._ids: dict[int, object] = {}
        self._request_finished = trio.Event()
        self._is_open = False
        self._is_legacy = False

    async def run(self) -> None:
        """Until cancelled, which also cancels the calls in flight."""
        async with trio.open_nursery() as nursery:
            options = self._server.create_initialization_options()
            nursery.start_soon(self._server.run, self._sdk_input, self._sdk_output, options)
            # The stream is closed on the way out, or the SDK would block on its last message.
            with self._from_sdk:
                async for outgoing in self._from_sdk:
                    answer = outgoing.message.model_dump(by_alias=True, exclude_unset=True, mode="json")
                    if self._is_legacy:
                        for unknown_to_them in ("isError", "structuredContent"):
                            answer.get("result", {}).pop(unknown_to_them, None)
                    if "method" in answer:
                        await self._settle(_NO_REPLY, msgspec.json.encode(answer))
                    elif (serial := answer["id"]) in self._ids:
                        await self._finish(serial, msgspec.json.encode(answer | {"id": self._ids[serial]}))

    async def until_idle(self) -> None:
        while self._ids:
            await self._request_finished.wait()

    async def until_room_for(self, line: IncomingMessage) -> None:
        if line.id is not None or line.fault:
            while len(self._ids) >= (1 if self._is_legacy else MAX_IN_FLIGHT):
                await self._request_finished.wait()

    def replay(self, line: IncomingMessage) -> None:
        self._forward(_NO_REPLY, line)

    async def submit(
        self, serial: int, line: IncomingMessage, announce: Callable[[], Awaitable[None]]
    ) -> None:
        """`announce` is awaited once the line counts as in flight, and before any work on it."""
        self._ids[serial] = line.id
        await announce()
        envelope = {"jsonrpc": "2.0", "id": line.id}
        if line.fault:
            error = dict(zip(("code", "message"), line.fault, strict=True))
            await self._finish(serial, msgspec.json.encode(envelope | {"error": error}))
        elif not self._forward(serial, line):
            await self._finish(serial, b"" if line.id is None else msgspec.json.encode(envelope))

    def _forward(self, serial: int, line: IncomingMessage) -> bool:
        """True if the SDK will settle the line."""
        if line.id is None or line.method == _INITIALIZED:
            self._notify(line)
            return False
        if line.method == "initialize":
            self._is_legacy = (line.params or {}).get("protocolVersion") == LEGACY_REVISION
        elif not self._is_open and not _names_its_revision(line):
            self._forward(_NO_REPLY, IncomingMessage(_NO_REPLY, "initialize", _LEGACY_HANDSHAKE))
        self._is_open = True
        request = types.JSONRPCRequest(jsonrpc="2.0", id=serial, method=line.method, params=line.params)
        unanswered = ServerMessageMetadata(on_request_unanswered=lambda: self._finish(serial, b""))
        self._to_sdk.send_nowait(SessionMessage(request, unanswered))
        return True

    def _notify(self, line: IncomingMessage) -> None:
        params = line.params
        if line.method == "notifications/cancelled":
            wanted = (params or {}).get("requestId")
            if not (serials := [serial for serial, id in self._ids.items() if id == wanted is not None]):
                return
            params = {"requestId": serials[0]}
        if line.method:
            notification = types.JSONRPCNotification(jsonrpc="2.0", method=line.method, params=params)
            self._to_sdk.send_nowait(SessionMessage(notification))

    async def _finish(self, serial: int, answer: bytes) -> None:
        await self._settle(serial, answer)
        self._ids.pop(serial, None)
        self._request_finished.set()
        self._request_finished = trio.Event()


def _names_its_revision(line: IncomingMessage) -> bool:
    """From revision 2026-07-28 on there is no handshake, and every request names its revision."""
    meta = (line.params or {}).get("_meta")
    return isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta
