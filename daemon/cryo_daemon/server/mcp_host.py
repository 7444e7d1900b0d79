"""Builds an MCP server whose tools run in threads, on the daemon's vault. The first call loads the SDK."""

from collections.abc import Callable
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cryo_daemon.mcp.toolbox import Access, Call
from cryo_daemon.server import log
from cryo_daemon.server.threads import cancellable, in_thread
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.task import Task

if TYPE_CHECKING:
    from mcp.server import Server

_T = TypeVar("_T")


async def open_server(
    vault_handle: VaultHandle, access: Access, cwd: Path | None, zone: tzinfo
) -> "Server[Any]":
    async def work(job: Callable[[Call], _T]) -> _T:
        def run(task: Task) -> _T:
            return job(Call(lambda write: vault_handle.vault(write=write), access, cwd, task, zone))

        try:
            return await cancellable(run)
        except Exception as error:
            raise log.explain(error, "An MCP call") from None

    def build() -> "Server[Any]":
        from cryo_daemon.mcp import sdk, tools

        return sdk.build_server(tools.offered(access), work)

    return await in_thread(build)
