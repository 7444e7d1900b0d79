"""Opens and closes the HTTP port as `config.toml` asks. It is for MCP clients that cannot start a program."""

from contextlib import suppress

import trio

from cryo_daemon.server.services.service import Service
from cryo_daemon.server.settings import McpHttpSettings
from cryo_daemon.server.threads import load
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import CryoError

TOKEN_NAME = "mcp-token"
_RETRY_SECONDS = 10


class McpHttp(Service):
    def __init__(self, vault_handle: VaultHandle, vault: Vault) -> None:
        super().__init__(vault_handle, vault)
        self._status: dict[str, object] = {}
        self._settings = McpHttpSettings()
        self._restart = trio.CancelScope()

    def keeps_daemon(self) -> bool:
        # An HTTP client could not start the daemon again.
        return "url" in self._status

    def status(self) -> dict[str, object]:
        return self._status

    def settings_changed(self) -> None:
        # Settings with a mistake may have been meant to narrow access, so they close the port too.
        with suppress(CryoError):
            if "url" in self._status and self._read_settings() == self._settings:
                return
        self._restart.cancel()

    async def run(self) -> None:
        while True:
            with trio.CancelScope() as self._restart:
                try:
                    self._status = {}
                    self._settings = self._read_settings()
                    if self._settings.port is None:
                        await trio.sleep_forever()
                    mcp = await load("cryo_daemon.server.http.mcp")
                    token_file = self.vault.folder / TOKEN_NAME
                    await mcp.serve(self.vault_handle, self._settings, token_file, self._status)
                except CryoError as error:
                    self._status = {"problem": str(error)}
                    await trio.sleep(_RETRY_SECONDS)

    def _read_settings(self) -> McpHttpSettings:
        return self.vault.settings.section("mcp_http", McpHttpSettings)
