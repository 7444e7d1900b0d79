"""Reads a new connection's request, and hands it to the front end that serves it.

A request starts only after its welcome has been sent. A daemon that is stopping sends none and holds the
connection until it exits: the client then knows both that it may try again and that the store is free.
The one exception is a session's last hook, which is safe to repeat and is run even if its client has gone.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
import trio
from msgspec import msgpack

from cryo_daemon.server import commands, log
from cryo_daemon.server.connection import UNREADABLE, Connection, Hangup, as_failure
from cryo_daemon.server.threads import load
from cryo_protocol.errors import BadInput, DaemonFailure
from cryo_protocol.frames import Call, Hello, Opening, OpenMcp, Reply, Run, Status, Stop, Welcome
from cryo_protocol.version import PROTOCOL, VERSION, is_newer

if TYPE_CHECKING:
    from cryo_daemon.server.daemon import Daemon

_MAX_HELLO_BYTES = 1024
_REQUEST_TIMEOUT = 30.0
# Seconds for which running requests may go on when a newer version wants the store.
_HAND_OVER_GRACE = 30.0

_HELLO, _OPENING = msgpack.Decoder(Hello), msgpack.Decoder(Opening)


async def serve(daemon: "Daemon", connection: Connection) -> None:
    """Never raises: whatever goes wrong here ends this connection alone."""
    with suppress(Hangup):
        try:
            await _dispatch(daemon, connection)
        except Hangup:
            raise
        except Exception as error:
            await connection.send(as_failure(log.explain(error, "A connection")))


async def _dispatch(daemon: "Daemon", connection: Connection) -> None:
    hello, request = await _read_request(connection)
    daemon.check_store()
    if isinstance(request, Status):
        await connection.send(Welcome(PROTOCOL, VERSION), Reply(msgspec.Raw(msgpack.encode(daemon.status()))))
        return
    if isinstance(request, Stop):
        daemon.stop("it was asked to")
        with suppress(Hangup):
            await connection.send(Welcome(PROTOCOL, VERSION))
    elif hello.protocol > PROTOCOL or is_newer(hello.version, VERSION):
        daemon.stop("a newer version has come", _HAND_OVER_GRACE)
    if daemon.stopping:
        await trio.sleep_forever()

    with daemon.serving(connection):
        try:
            await connection.send(Welcome(PROTOCOL, VERSION))
        except Hangup:
            if not (isinstance(request, Run) and commands.outlives_caller(request)):
                raise
        if hello.protocol != PROTOCOL:
            raise DaemonFailure(
                f"The daemon is version {VERSION}, too new for this client. Upgrade the client."
            )
        if len(daemon.clients) > daemon.settings.max_clients:
            raise DaemonFailure(
                f"The daemon already has {daemon.settings.max_clients} clients (see daemon.max_clients)."
            )
        if isinstance(request, Run):
            await commands.serve(connection, request, daemon.store, daemon.vault_handle)
        elif isinstance(request, Call):
            api = await load("cryo_daemon.server.api")
            await api.serve(connection, request, daemon.vault_handle, lambda: daemon.is_open)
        elif isinstance(request, OpenMcp):
            mcp_stdio = await load("cryo_daemon.server.mcp_stdio")
            await mcp_stdio.serve(connection, request, daemon)
        else:
            raise BadInput("The daemon does not know this request.")


async def _read_request(connection: Connection) -> tuple[Hello, Opening | None]:
    with trio.move_on_after(_REQUEST_TIMEOUT):
        try:
            hello = _HELLO.decode(await connection.receive(_MAX_HELLO_BYTES))
        except UNREADABLE:
            raise Hangup from None
        try:
            return hello, _OPENING.decode(await connection.receive())
        except UNREADABLE:
            # It may come from another version, which the hello will show.
            return hello, None
    raise Hangup
