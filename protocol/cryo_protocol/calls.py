"""Typed questions to a store's daemon. `store` is always a path from `address.locate_store`."""

import functools
import os
import sys
import time
import weakref
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar, cast, get_args

import msgspec
from msgspec import msgpack

from cryo_protocol import link
from cryo_protocol.errors import BadInput
from cryo_protocol.frames import Call, DaemonStatus, Failure, Reply, Status, Stop

if TYPE_CHECKING:
    from cryo_protocol.requests import Request

_T = TypeVar("_T")
_ANSWER = msgpack.Decoder(Reply | Failure)
# Seconds for which a daemon waits on a socket for another call. A client counts on half of them.
LINGER = 0.1


class Caller:
    """Asks one store's daemon. Calls in quick succession share a connection. Safe from any thread."""

    def __init__(self, store: str) -> None:
        self._store = store
        # Each with the time of its last answer, and the process that it belongs to.
        self._idle: list[tuple[link.Link, float, int]] = []
        weakref.finalize(self, _close_all, self._idle)

    def __reduce__(self) -> tuple[type["Caller"], tuple[str]]:
        """A copy, as for another process, has no connection yet."""
        return Caller, (self._store,)

    def call(self, request: "Request[_T]") -> _T:
        """Ask, starting the daemon if need be. Raises what the daemon raised."""
        try:
            payload = msgpack.encode(Call(msgspec.Raw(msgpack.encode(request))))
        except (TypeError, ValueError, OverflowError) as error:
            raise BadInput(f"The request cannot be sent: {error}") from None
        link.check_size(payload)
        connection = self._reuse(payload) or link.request(self._store, payload)
        try:
            reply = _reply(connection)
        except BaseException:
            connection.close()
            raise
        self._idle.append((connection, time.monotonic(), os.getpid()))
        if sys.platform == "win32":
            self.close()
        return cast(_T, _decoder(type(request)).decode(reply))

    def close(self) -> None:
        _close_all(self._idle)

    def _reuse(self, payload: bytes) -> link.Link | None:
        while True:
            try:
                connection, answered_at, owner = self._idle.pop()
            except IndexError:
                return None
            if time.monotonic() > answered_at + LINGER / 2 or owner != os.getpid():
                connection.close()
            elif connection.offer(link.PATIENCE, payload):
                return connection


def call(store: str, request: "Request[_T]") -> _T:
    """One call, on a connection of its own."""
    with closing(Caller(store)) as caller:
        return caller.call(request)


def status(store: str) -> DaemonStatus | None:
    """None if no daemon runs. Never starts one."""
    if (connection := link.try_request(store, msgpack.encode(Status()))) is None:
        return None
    with closing(connection):
        return msgpack.decode(_reply(connection), type=DaemonStatus)


def stop(store: str) -> bool:
    """Stop the daemon and return once the store's lock is free. False if none ran."""
    if (connection := link.try_request(store, msgpack.encode(Stop()))) is None:
        return False
    with closing(connection):
        connection.receive_payload(seconds=link.PATIENCE)
    return True


def _reply(connection: link.Link) -> msgspec.Raw:
    if (payload := connection.receive_payload()) is None:
        raise connection.lost()
    frame: Reply | Failure = _ANSWER.decode(payload)
    if isinstance(frame, Failure):
        raise link.failure(frame.kind, frame.message)
    return frame.result


@functools.cache
def _decoder(request: type) -> "msgpack.Decoder[object]":
    return msgpack.Decoder(get_args(request.__orig_bases__[0])[0])  # type: ignore[attr-defined]


def _close_all(idle: list[tuple[link.Link, float, int]]) -> None:
    with suppress(IndexError):
        while True:
            idle.pop()[0].close()
