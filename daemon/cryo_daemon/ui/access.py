"""The page's port, and who may use it.

A browser holds a *key*, which it sends with each request for data. It keeps the key in its local storage,
which belongs to one port. A cookie would also go to every other server on this machine, so there is none, and
no other site can make the browser send the key. A link has a *ticket*, which is exchanged for the key once.

The port and the key are kept in the store, so that open pages and bookmarks outlive the daemon. A key is
only ever used on the port that it was made for.
"""

import contextlib
import hmac
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from cryo_daemon.vault.core.per_vault import PerVault
from cryo_protocol.errors import Refused, StoreFailure

_FILE_NAME = "page-key"
_ADDRESS = "127.0.0.1"
_TICKET_SECONDS = 600


class _Saved(msgspec.Struct):
    port: int
    key: str
    homes: dict[str, bytes]


class PageAccess:
    """Safe from any thread. `on_change` is called when the port has been opened or closed."""

    def __init__(self, store: Path) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._file = store / _FILE_NAME
        self._lock = threading.RLock()
        self._socket: socket.socket | None = None
        self._saved: _Saved | None = None
        self._problem: str | None = None
        # When each expires.
        self._tickets: dict[str, float] = {}

    @property
    def homes(self) -> dict[str, Path]:
        homes = self._saved.homes if self._saved else {}
        return {importer: Path(os.fsdecode(folder)) for importer, folder in homes.items()}

    def status(self) -> dict[str, object]:
        if saved := self._saved:
            return {"url": f"http://{_ADDRESS}:{saved.port}/"}
        return {"problem": self._problem} if self._problem else {}

    def listener(self) -> socket.socket | None:
        """A copy of the listening socket, for the caller to close."""
        with self._lock:
            return self._socket.dup() if self._socket else None

    def reopen(self) -> None:
        """Listen where an earlier daemon did, unless the page was closed since."""
        with self._lock:
            if self._socket:
                return
            try:
                is_exposed = os.name == "posix" and self._file.stat().st_mode & 0o077
                saved = msgspec.json.decode(self._file.read_bytes(), type=_Saved)
            except (OSError, ValueError):
                return
            try:
                if is_exposed:
                    self._problem = (
                        f"Others could read {_FILE_NAME}. `cryo ui` opens the page with a new key."
                    )
                else:
                    self._socket, self._saved = _listen(saved.port), saved
            except (OSError, OverflowError):
                self._problem = f"Port {saved.port} is taken. `cryo ui` opens the page on another."
            if not self._socket:
                # Whoever has the port may have been sent the key, so it is never used again.
                self._file.unlink()

    def open(self, homes: dict[str, bytes]) -> str:
        """Returns a link."""
        with self._lock:
            was_open = self._socket is not None
            self.reopen()
            try:
                listening = self._socket or _listen(0)
                key = self._saved.key if self._saved else secrets.token_urlsafe(32)
                saved = _Saved(listening.getsockname()[1], key, homes)
                self._file.touch(0o600)
                self._file.chmod(0o600)
                self._file.write_bytes(msgspec.json.encode(saved))
            except OSError as error:
                raise StoreFailure(f"Cannot open the page: {error.strerror}") from None
            self._socket, self._saved, self._problem = listening, saved, None
            now, ticket = time.time(), secrets.token_urlsafe(24)
            self._tickets = {one: end for one, end in self._tickets.items() if end > now}
            self._tickets[ticket] = now + _TICKET_SECONDS
        if not was_open:
            self.on_change()
        # A browser sends no fragment to any server, or in any Referer.
        return f"http://{_ADDRESS}:{saved.port}/#ticket={ticket}"

    def close(self) -> bool:
        """Returns whether it was open."""
        with self._lock:
            was_open = self._file.exists()
            self._file.unlink(missing_ok=True)
            self.release_port()
        self.on_change()
        return was_open

    def release_port(self) -> None:
        with self._lock:
            if self._socket:
                self._socket.close()
            self._socket = self._saved = self._problem = None
            self._tickets.clear()

    def check_origin(self, path: str, headers: dict[str, str]) -> tuple[int, str] | None:
        """Refuses another site's name for this address, and requests that other pages make."""
        saved, host = self._saved, headers.get("host", "").lower()
        # The port may differ from ours, if it is forwarded through SSH.
        if saved is None or host.partition(":")[0] not in (_ADDRESS, "localhost"):
            return 421, f"The Host must be {_ADDRESS} or localhost."
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return 403, "Other sites cannot use this page."
        return None

    def admits(self, authorization: str) -> bool:
        saved = self._saved
        return saved is not None and hmac.compare_digest(
            authorization.encode(), f"Bearer {saved.key}".encode()
        )

    def redeem(self, ticket: str, client_port: int) -> str:
        """The key, for a ticket that is then spent."""
        with self._lock:
            if not self._saved or self._tickets.get(ticket, 0) < time.time():
                raise Refused("This link has been used already, or is more than ten minutes old.")
            if _is_another_user(client_port, self._saved.port):
                raise Refused("This link is for the user who ran `cryo ui`.")
            del self._tickets[ticket]
            return self._saved.key

    def proof(self, challenge: str) -> str:
        """After a lost connection, this tells a page that the server on its port knows its key."""
        return (
            hmac.new(self._saved.key.encode(), challenge.encode(), "sha256").hexdigest()
            if self._saved
            else ""
        )


def _listen(port: int) -> socket.socket:
    if sys.platform != "win32":
        return socket.create_server((_ADDRESS, port))
    listening = socket.socket()
    listening.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
    listening.bind((_ADDRESS, port))
    listening.listen()
    return listening


def _is_another_user(client_port: int, port: int) -> bool:
    """On Linux anyone can read the link in the browser's command line, but the kernel says who connected."""
    if sys.platform != "linux":
        return False
    owners = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError):
            for line in Path(table).read_text().splitlines()[1:]:
                _, local, remote, _, _, _, _, user, *_ = line.split()
                if local.endswith(f":{client_port:04X}") and remote.endswith(f":{port:04X}"):
                    owners.add(int(user))
    # Root can read the store anyway, and it relays a Windows browser's connections into WSL.
    return bool(owners - {0, os.getuid()})


page_access = PerVault(lambda vault: PageAccess(vault.folder))
