"""The process that typed a command, as the command sees it: through a socket, or directly."""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from msgspec import Struct

if TYPE_CHECKING:
    from cryo_daemon.vault.core.vault import Vault


class Surroundings(Struct, frozen=True, kw_only=True):
    cwd: Path
    # The store's absolute path, and its path as the user gave it, for output lines.
    store: Path
    store_as_given: str
    stdin_is_terminal: bool
    stdout_is_terminal: bool
    stderr_is_terminal: bool
    columns: int
    # Seconds east of UTC, for when `environ["TZ"]` names no zone.
    utc_offset: int
    # Only TZ, TERM, COLORTERM, NO_COLOR, FORCE_COLOR and CRYO_* are passed on.
    environ: dict[str, str]
    # True if the command runs in the caller's own process rather than in the daemon.
    local: bool

    @property
    def in_pager(self) -> bool:
        """Whether the shim has put a pager before the terminal."""
        return "CRYO_IN_PAGER" in self.environ

    @property
    def width(self) -> int:
        """The columns that output is laid out for."""
        return max(self.columns or 80, 20)


class Caller(Protocol):
    """Every method may block, and raises `Cancelled` once the caller has gone."""

    @property
    def surroundings(self) -> Surroundings: ...

    def write(self, data: bytes, *, error: bool = False) -> None:
        """Write to standard output, or standard error. Order is kept; the bytes may wait for `flush`."""

    def flush(self) -> None: ...

    def open(self, path: str) -> BinaryIO:
        """A file as the caller would read it, or for "-" standard input: buffered, not seekable.

        Flushes first. Raises `BadInput` if the caller cannot open it.
        """

    def check(self) -> None:
        """Raise `Cancelled` if the caller has gone or pressed Ctrl-C."""

    def vault(self, *, write: bool = False) -> "Vault":
        """The vault. Only `write` creates a missing store; without a daemon it raises `Refused`."""
