"""MCP over streamable HTTP, for clients that cannot start a program. Off until `config.toml` names a port.

Any local program or web page can reach a loopback port, so nothing is read of a request but its headers
until its Host, its Origin and its token have passed. No state is kept between requests, so a restart of
the daemon costs clients nothing.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import trio
from msgspec import Meta, Struct

from cryo_daemon.server.services.service import Service
from cryo_daemon.server.threads import load
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol import lite
from cryo_protocol.errors import CryoError, Refused

if TYPE_CHECKING:
    from cryo_daemon.server.http.asgi import Refusal

TOKEN_NAME = "mcp-token"
_PATH = "/mcp"
_MIN_TOKEN_LENGTH = 16


class McpHttpSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[mcp_http]` section of `config.toml`."""

    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    read_only: bool = False
    sources: tuple[str, ...] = ()
    # Web origins that may call, such as "http://localhost:6274". By default none may.
    origins: tuple[str, ...] = ()


class McpHttp(Service):
    def __init__(self, vault_handle: VaultHandle, vault: Vault) -> None:
        super().__init__(vault_handle, vault)
        self._token_file = vault.folder / TOKEN_NAME
        self._status: dict[str, object] = {}
        self._settings: McpHttpSettings | None = None
        self._as_configured = trio.CancelScope()

    def keeps_daemon(self) -> bool:
        # No HTTP client could start it again.
        return "url" in self._status

    def status(self) -> dict[str, object]:
        return self._status

    def settings_changed(self) -> None:
        try:
            if (
                "url" in self._status
                and self.vault.settings.section("mcp_http", McpHttpSettings) == self._settings
            ):
                return
        except CryoError:
            pass  # Perhaps it was meant to narrow access, so the port closes. `run` reports it.
        self._as_configured.cancel()

    async def run(self) -> None:
        while True:
            with trio.CancelScope() as self._as_configured:
                try:
                    self._status = {}
                    self._settings = self.vault.settings.section("mcp_http", McpHttpSettings)
                    if self._settings.port is None:
                        await trio.sleep_forever()
                    await self._serve(self._settings)
                except CryoError as error:
                    self._status = {"problem": str(error)}
                    await trio.sleep(10)

    async def _serve(self, settings: McpHttpSettings) -> None:
        http, host = await load("cryo_daemon.server.http.asgi"), await load("cryo_daemon.server.mcp_host")
        bodies = await load("cryo_daemon.server.http.mcp")
        _token(self._token_file)
        server = await host.open_server(
            self.vault_handle, host.Access(settings.read_only, settings.sources), None
        )
        from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=lite.MAX_MCP_LINE
        )
        assert settings.port
        try:
            listeners = await trio.open_tcp_listeners(settings.port, host="127.0.0.1")
        except OSError as error:
            raise Refused(f"Cannot listen on port {settings.port}: {error.strerror}") from None
        self._status = {
            "url": f"http://127.0.0.1:{settings.port}{_PATH}",
            "token_file": str(self._token_file),
        }
        async with manager.run():
            await http.serve(listeners, bodies.mending(manager.handle_request), self._screen)

    def _screen(self, path: str, headers: dict[str, str]) -> "Refusal | None":
        from hmac import compare_digest

        assert self._settings
        if headers.get("host", "").lower().rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
            return 421, "The Host must be 127.0.0.1 or localhost."
        if "origin" in headers and headers["origin"].lower() not in map(str.lower, self._settings.origins):
            return 403, "This Origin is not in mcp_http.origins."
        scheme, _, token = headers.get("authorization", "").partition(" ")
        try:
            # Read each time, so that replacing the file revokes the old token at once.
            if scheme.lower() != "bearer" or not compare_digest(
                token.strip().encode(), _token(self._token_file)
            ):
                return (
                    401,
                    f"Send 'Authorization: Bearer TOKEN', with the token from {TOKEN_NAME} in the store.",
                )
        except Refused:
            # The port closes once this answer is out, and `run` says why.
            self._as_configured.deadline = min(self._as_configured.deadline, trio.current_time() + 0.5)
            return 503, "The token file cannot be used. See `cryo daemon status`."
        return None if path.rstrip("/") == _PATH else (404, f"The server is at {_PATH}.")


def _token(path: Path) -> bytes:
    """Makes the file if there is none."""
    import secrets

    try:
        if not path.exists():
            path.touch(0o600)
            path.write_text(secrets.token_urlsafe(32) + "\n")
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise Refused(f"Others can read {path}. Remove it to have a new token made.")
        token = path.read_bytes().strip()
    except OSError as error:
        raise Refused(f"Cannot use {path}: {error.strerror}") from None
    if len(token) < _MIN_TOKEN_LENGTH:
        raise Refused(
            f"{path} holds fewer than {_MIN_TOKEN_LENGTH} characters. Remove it to have a token made."
        )
    return token
