"""The MCP server over streamable HTTP. It keeps no state between requests, so clients survive a restart."""

import contextlib
import re
from datetime import timedelta
from pathlib import Path

import msgspec
import trio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message, Receive, Scope, Send

from cryo_daemon.cli.system_zone import SystemZone
from cryo_daemon.ingest.values import parse_line
from cryo_daemon.mcp.toolbox import Access
from cryo_daemon.server.http import asgi, auth
from cryo_daemon.server.mcp_host import open_server
from cryo_daemon.server.settings import McpHttpSettings
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_protocol import lite
from cryo_protocol.errors import BadInput, Refused

_PATH = "/mcp"
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


async def serve(
    vault_handle: VaultHandle, settings: McpHttpSettings, token_file: Path, status: dict[str, object]
) -> None:
    """Fills in `status` once the port is open. Returns if the token file becomes unusable."""
    assert settings.port
    auth.read_token(token_file)
    access = Access(settings.read_only, settings.sources)
    server = await open_server(vault_handle, access, None, SystemZone(timedelta()))
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=lite.MAX_MCP_LINE
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await manager.handle_request(scope, lambda: _read_body(receive), send)

    def check(path: str, headers: dict[str, str]) -> asgi.Refusal | None:
        try:
            refusal = auth.check_headers(headers, settings.origins, token_file)
        except Refused:
            # Leave time for this answer to be sent before the port closes.
            listening.deadline = min(listening.deadline, trio.current_time() + 0.5)
            return 503, "The token file cannot be used. See `cryo daemon status`."
        return refusal or (None if path.rstrip("/") == _PATH else (404, f"The server is at {_PATH}."))

    try:
        listeners = await trio.open_tcp_listeners(settings.port, host="127.0.0.1")
    except OSError as error:
        raise Refused(f"Cannot listen on port {settings.port}: {error.strerror}") from None
    status.update(url=f"http://127.0.0.1:{settings.port}{_PATH}", token_file=str(token_file))
    with trio.CancelScope() as listening:
        async with manager.run():
            await asgi.serve(listeners, app, check)


async def _read_body(receive: Receive) -> Message:
    """The body in one message. One that is too long or not JSON is left for the SDK to refuse."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message["body"]
        if len(body) > lite.MAX_MCP_LINE:
            return {**message, "body": bytes(body)}
        if not message["more_body"]:
            return {**message, "body": _repair_surrogates(bytes(body))}
    return message


def _repair_surrogates(body: bytes) -> bytes:
    """The SDK refuses half a surrogate pair. Repair it, as is done for a line over stdio."""
    if _SURROGATE.search(body):
        with contextlib.suppress(ValueError, BadInput):
            return msgspec.json.encode(parse_line(body))
    return body
