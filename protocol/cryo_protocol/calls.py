"""Typed questions to a store's daemon. `store` is always a path from `address.locate_store`."""

from contextlib import closing
from typing import TYPE_CHECKING, TypeVar, cast, get_args

import msgspec
from msgspec import msgpack

from cryo_protocol import link
from cryo_protocol.errors import BadInput, DaemonFailure
from cryo_protocol.frames import Call, DaemonStatus, Failure, Reply, Status, Stop

if TYPE_CHECKING:
    from cryo_protocol.requests import Request

_T = TypeVar("_T")
_ANSWER = msgpack.Decoder(Reply | Failure)


def call(store: str, request: "Request[_T]") -> _T:
    """Ask, starting the daemon if need be. Raises what the daemon raised."""
    try:
        payload = msgpack.encode(Call(msgspec.Raw(msgpack.encode(request))))
    except (TypeError, ValueError, OverflowError) as error:
        raise BadInput(f"The request cannot be sent: {error}") from None
    (answer_type,) = get_args(request.__orig_bases__[0])  # type: ignore[attr-defined]
    with closing(link.request(store, payload)) as connection:
        return cast(_T, msgpack.decode(_reply(connection), type=answer_type))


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
        connection.channel.settimeout(link.PATIENCE)
        try:
            connection.receive_payload()
        except TimeoutError:
            raise DaemonFailure(f"The daemon is still stopping after {link.PATIENCE:g} s.") from None
    return True


def _reply(connection: link.Link) -> msgspec.Raw:
    if (payload := connection.receive_payload()) is None:
        raise connection.lost()
    frame: Reply | Failure = _ANSWER.decode(payload)
    if isinstance(frame, Failure):
        raise link.failure(frame.kind, frame.message)
    return frame.result
