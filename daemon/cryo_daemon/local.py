"""Runs a command in the caller's own process: one that needs no daemon, or any where none can be had.

The store is then a read-only snapshot, taken without its lock.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from cryo_daemon.cli import app
from cryo_daemon.server.origin import surroundings
from cryo_protocol.errors import BadInput, Refused
from cryo_protocol.frames import Origin

if TYPE_CHECKING:
    from cryo_daemon.vault.core.vault import Vault


def run(arguments: list[str], store: str, origin: list[object], refusal: str | None) -> int:
    """`origin` is the fields of an `Origin`. `refusal` says why there is no daemon, if one was wanted."""
    caller = LocalCaller(msgspec.convert(origin, Origin), Path(store), refusal)
    try:
        return app.run(arguments, caller)
    finally:
        caller.flush()


class LocalCaller:
    def __init__(self, origin: Origin, store: Path, refusal: str | None) -> None:
        self.surroundings = surroundings(origin, store, local=True)
        self._refusal = refusal
        self._vault: Vault | None = None
        # By number: `sys.stdout` is None if the parent had closed it.
        self._stdin = open(0, "rb", closefd=False)  # noqa: SIM115
        self._stdout = open(1, "wb", closefd=False)  # noqa: SIM115
        self._stderr = open(2, "wb", closefd=False)  # noqa: SIM115

    def write(self, data: bytes, *, error: bool = False) -> None:
        if error:
            self.flush()
            self._stderr.write(data)
            self._stderr.flush()
        else:
            self._stdout.write(data)

    def flush(self) -> None:
        self._stdout.flush()
        if sys.stdout:
            sys.stdout.flush()

    def open(self, path: str) -> BinaryIO:
        self.flush()
        if path == "-":
            if self._stdin.closed:
                self._stdin = open(0, "rb", closefd=False)  # noqa: SIM115
            return self._stdin
        try:
            return open(path, "rb")
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}") from None

    def check(self) -> None:
        """Ctrl-C reaches this process by itself."""

    def vault(self, *, write: bool = False) -> "Vault":
        if write:
            cause = f" {self._refusal.rstrip('.')}." if self._refusal else ""
            raise Refused(
                f"Only the daemon writes to the store, and this process cannot have one.{cause} "
                "Reading still works. In a sandbox, write through MCP or run this outside it."
            )
        if self._vault is None:
            from cryo_daemon.vault.write.open_vault import open_vault

            self._vault = open_vault(self.surroundings.store, read_only=True)
        return self._vault
