"""A client's blocking connection to a store's daemon, which is started if need be.

No wait is unbounded, yet no request has a time limit, since an import may be silent for an hour. Instead, a
client that has heard nothing for `PROBE_INTERVAL` asks for the daemon's status on a second connection. Every
version answers that from its event loop, however busy its threads are. If the answer comes, the client
goes on waiting; if not, it raises `Unresponsive`. Time spent on the client's own input or output never
counts.
"""

import sys
import time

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

# Seconds to wait for a new daemon to open a large store, or for a stopping one to finish and hand over.
PATIENCE = 60.0
# Seconds of silence after which a client checks that the daemon is alive.
PROBE_INTERVAL = 5.0
# Seconds in which a live daemon accepts a connection, reads a piece of a frame, or reports its status.
RESPONSE_TIMEOUT = 15.0
# A live daemon binds a deleted socket again within two seconds, so few probes in a row can miss it.
_MAX_MISSED_PROBES = 4
_SEND_BYTES = 1 << 20
_ATTEMPTS = 8


def failure(kind: str, message: str) -> Exception:
    """An instance of the class that `errors.py` calls `kind`. That is imported only when things go wrong."""
    from cryo_protocol import errors

    error: Exception = getattr(errors, kind, errors.CryoError)(message)
    return error


def _unresponsive(process: int, seconds: float) -> Exception:
    """`process` is 0 if it is not known, as when the daemon is outside the caller's container."""
    if not process:
        remedy = "End the `cryo_daemon` process of this store"
    elif sys.platform == "win32":
        remedy = f"End it with `taskkill /F /PID {process}`"
    else:
        remedy = f"If it is suspended, run `kill -CONT {process}`. Otherwise end it with `kill -9 {process}`"
    daemon = f"The daemon (process {process})" if process else "The daemon"
    return failure(
        "Unresponsive",
        f"{daemon} has not answered in {seconds:g} s. {remedy}: "
        "nothing that was saved is lost, and the next command starts a new one.",
    )


def _hello() -> bytes:
    return lite.encode([lite.HELLO, PROTOCOL, VERSION])


class Link:
    """Without a `store` to probe, `receive` raises `TimeoutError` at the channel's own timeout."""

    def __init__(self, channel: transport.Channel, store: str | None = None) -> None:
        self.channel = channel
        self._store = store
        self._unread = bytearray()
        self._quiet_since = time.monotonic()
        self._missed_probes = 0

    def send(self, *payloads: bytes) -> None:
        """If the daemon has gone, the next `receive` says so, after whatever it had sent before."""
        data = b"".join(map(lite.framed, payloads))
        self.channel.settimeout(RESPONSE_TIMEOUT)
        try:
            # The timeout covers a whole call, so a large frame goes in pieces.
            for start in range(0, len(data), _SEND_BYTES):
                transport.send(self.channel, data[start : start + _SEND_BYTES])
        except ConnectionError:
            pass
        except TimeoutError:
            raise self._give_up(RESPONSE_TIMEOUT) from None
        self.channel.settimeout(PROBE_INTERVAL)
        self._quiet_since = time.monotonic()

    def offer(self, patience: float, *payloads: bytes) -> bool:
        """Whether the daemon welcomes a request. If not, it has not begun, and the link is closed."""
        welcome = None
        try:
            self.send(*payloads)
            welcome = self.receive_payload(seconds=patience)
        finally:
            if welcome is None:
                self.close()
        return welcome is not None

    def check_daemon(self) -> None:
        """Call this while waiting. After a silence it probes the daemon, and may raise `Unresponsive`."""
        if time.monotonic() - self._quiet_since >= PROBE_INTERVAL:
            self._probe()

    def _give_up(self, seconds: float) -> Exception:
        """Close the link, which cancels its request, and return the error to raise."""
        error = _unresponsive(self._process(), seconds)
        self.close()
        return error

    def _probe(self) -> None:
        assert self._store is not None
        try:
            self._missed_probes = 0 if self._daemon_answers(self._store) else self._missed_probes + 1
        except TimeoutError:
            raise self._give_up(PROBE_INTERVAL + RESPONSE_TIMEOUT) from None
        if self._missed_probes >= _MAX_MISSED_PROBES:
            raise self._give_up(PROBE_INTERVAL * _MAX_MISSED_PROBES)
        self._quiet_since = time.monotonic()

    def _daemon_answers(self, store: str) -> bool:
        """False if this link's daemon is not at the store's address. `TimeoutError` if it is, but silent."""
        probe = None
        try:
            if (channel := transport.connect(store, RESPONSE_TIMEOUT)) is None:
                return False
            probe = Link(channel)
            if probe._process() != self._process():
                return False
            channel.settimeout(RESPONSE_TIMEOUT)
            transport.send(channel, lite.framed(_hello()) + lite.framed(lite.encode([lite.STATUS])))
            return probe.receive_payload() is not None
        except TimeoutError:
            raise
        except OSError:
            return False
        finally:
            if probe:
                probe.close()

    def _process(self) -> int:
        try:
            return transport.peer(self.channel)[1]
        except OSError:
            return 0

    @property
    def has_unread(self) -> bool:
        return bool(self._unread)

    def receive_payload(self, limit: int = 1 << 32, seconds: float | None = None) -> bytes | None:
        """The next frame, undecoded. None if the other side has hung up, or sent more than `limit`.

        Raises `Unresponsive` if the daemon fails a probe, or after `seconds` even if it passes them.
        """
        unread, started = self._unread, time.monotonic()
        while len(unread) < (end := 4 + int.from_bytes(unread[:4])):
            try:
                data = self.channel.recv(1 << 16)
            except ConnectionError:
                return None
            except TimeoutError:
                if self._store is None:
                    raise
                data = None
            if data is None:
                if seconds is not None and time.monotonic() - started >= seconds:
                    raise self._give_up(seconds)
                self._probe()
                continue
            self._quiet_since, self._missed_probes = time.monotonic(), 0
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
        channel = transport.connect(store, RESPONSE_TIMEOUT)
    except TimeoutError:
        raise _unresponsive(0, RESPONSE_TIMEOUT) from None
    except OSError as error:
        raise failure("Refused", f"Cannot reach the daemon's socket: {error.strerror or error}") from None
    if channel is None:
        return None
    link = Link(channel, store)
    return link if link.offer(patience, _hello(), payload) else None
