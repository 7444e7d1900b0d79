"""The daemon's end of `cryo-vault-mcp`. `cryo_client/_mcp.py` explains the exchange."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import trio
from msgspec import msgpack

from cryo_daemon.cli.commands.mcp import parse_flags
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_daemon.mcp.toolbox import Access
from cryo_daemon.server.commands import RemoteCaller
from cryo_daemon.server.connection import Connection, Hangup
from cryo_daemon.server.mcp_host import open_server
from cryo_protocol.frames import Frame, McpLine, McpReply, McpTaken, OpenMcp, Run

if TYPE_CHECKING:
    from cryo_daemon.server.daemon import Daemon

_LINE = msgpack.Decoder(McpLine)


async def serve(connection: Connection, request: OpenMcp, daemon: "Daemon") -> None:
    run = Run(request.arguments, request.origin)
    caller = RemoteCaller(connection, run, daemon.store, daemon.vault_handle)
    access = msgspec.convert(parse_flags([*map(os.fsdecode, request.arguments)]), Access)
    await connection.send(McpTaken(0, None))
    server = await open_server(
        daemon.vault_handle, access, caller.surroundings.cwd, caller_zone(caller.surroundings)
    )
    # Importing this earlier would make the refusal of a wrong flag wait for the SDK to load.
    from cryo_daemon.mcp.lines import Exchange, read_line

    sending = trio.StrictFIFOLock()
    offer, offered = trio.open_memory_channel[McpLine](1)

    async def send(frame: Frame) -> None:
        try:
            async with sending:
                await connection.send(frame)
        except Hangup:
            nursery.cancel_scope.cancel()
            await trio.lowlevel.checkpoint()

    async def listen() -> None:
        # This is separate from `take_lines`, so that a hang-up is seen while a line waits for its turn.
        with suppress(Hangup, msgspec.DecodeError, trio.WouldBlock):
            while True:
                offer.send_nowait(_LINE.decode(await connection.receive()))

    async def take_lines() -> None:
        async for frame in offered:
            line = read_line(frame.line)
            await exchange.until_room_for(line)
            daemon.check_store()
            if not daemon.stopping:
                acknowledge = partial(send, McpTaken(frame.serial, line.handshake))
                await exchange.submit(frame.serial, line, acknowledge)

    async def finish_when_stopping() -> None:
        await daemon.until_stopping()
        await exchange.until_idle()

    async def end_after(part: Callable[[], Awaitable[None]]) -> None:
        await part()
        nursery.cancel_scope.cancel()

    exchange = Exchange(server, lambda serial, answer: send(McpReply(serial, answer)))
    for earlier in request.handshake:
        exchange.replay(read_line(earlier))
    async with trio.open_nursery() as nursery:
        for part in (exchange.run, listen, take_lines, finish_when_stopping):
            nursery.start_soon(end_after, part)
