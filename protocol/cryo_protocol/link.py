"""A client's blocking connection to a store's daemon, which is started if need be."""

import sys

from cryo_protocol import lite
from cryo_protocol.version import PROTOCOL, VERSION

if sys.platform == "win32":
    from cryo_protocol import windows as transport
else:
    from cryo_protocol import unix as transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["PATIENCE", "Link", "check_size", "failure", "request", "transport", "try_request"]

# Seconds to wait for a welcome: enough for a daemon to recover a large store, or to finish and hand over.
PATIENCE = 60.0
_ATTEMPTS = 8


def failure(kind: str, message: str) -> Exception:
    """An instance of the class that `errors.py` calls `kind`. That is imported only when things go wrong."""
    from cryo_protocol import errors

    error: Exception = getattr(errors, kind, errors.CryoError)(message)
    return error


class Link:
    def __init__(self, channel: transport.Channel) -> None:
        self.channel = channel
        self._unread = bytearray()

    def send(self, *payloads: bytes) -> None:
        """If the daemon has gone, the next `receive` says so, after whatever it had sent before."""
        try:  # noqa: SIM105
            transport.send(self.channel, b"".join(map(lite.framed, payloads)))
        except ConnectionError:
            pass

    def offer(self, patience: float, *payloads: bytes) -> bool:
        """Whether the daemon welcomes a request. If not, it has not begun, and the link is closed."""
        welcome = None
        try:
            self.channel.settimeout(patience)
            self.send(*payloads)
            welcome = self.receive_payload()
            self.channel.settimeout(None)
        except TimeoutError:
            process = transport.peer(self.channel)[1]
            message = f"The daemon (process {process}) has not answered in {patience:g} s."
            raise failure("DaemonFailure", message) from None
        finally:
            if welcome is None:
                self.close()
        return welcome is not None

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def receive_payload(self, limit: int = 1 << 32) -> bytes | None:
        """The next frame, undecoded. None if the other side has hung up, or sent more than `limit`."""
        unread = self._unread
        while len(unread) < (end := 4 + int.from_bytes(unread[:4])):
            try:
                data = self.channel.recv(1 << 16)
            except ConnectionError:
                return None
            if not data or len(unread) > 4 + limit:
                return None
            unread += data
        payload = bytes(memoryview(unread)[4:end])
        del unread[:end]
        return payload

    def receive(self) -> "list[Any]":
        """The next frame, as a list. A `Failure`, or the lack of a frame, is raised."""
        return self.understand(self.receive_payload())

    def understand(self, payload: bytes | None) -> "list[Any]":
        if payload is None:
            raise self.lost()
        frame: list[Any] = lite.decode(payload)
        if frame[0] == lite.FAILURE:
            raise failure(frame[1], frame[2])
        return frame

    def lost(self) -> Exception:
        return failure(
            "DaemonFailure", "The daemon went away before it had answered. Try again: that starts a new one."
        )

    def close(self) -> None:
        self.channel.close()


def check_size(payload: bytes) -> None:
    if len(payload) > lite.MAX_FRAME:
        raise failure("BadInput", f"A request may hold at most {lite.MAX_FRAME >> 20} MB.")


def request(store: str, payload: bytes, patience: float = PATIENCE) -> Link:
    """Hand a request to the store's daemon, starting one if none runs.

    Raises `Refused` if this process may not have a daemon, as in a sandbox, and `DaemonFailure` or the
    daemon's own error if one cannot be started. In all those cases the request has not begun.
    """
    for _ in range(_ATTEMPTS):
        if link := try_request(store, payload, patience):
            return link
        from cryo_protocol import launch

        launch.start(store, patience)
    raise failure("DaemonFailure", "The daemon keeps stopping. `cryo daemon run` shows why.")


def try_request(store: str, payload: bytes, patience: float = PATIENCE) -> Link | None:
    """Like `request`, but None if no daemon runs, or the one that ran has now exited."""
    check_size(payload)
    try:
        channel = transport.connect(store)
    except OSError as error:
        raise failure("Refused", f"Cannot reach the daemon's socket: {error.strerror or error}") from None
    if channel is None:
        return None
    link = Link(channel)
    return link if link.offer(patience, lite.encode([lite.HELLO, PROTOCOL, VERSION]), payload) else None
