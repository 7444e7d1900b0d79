"""Answers `cryo_client.Client`. A request is a Struct in `cryo_protocol/requests.py` and a handler here."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, Union

import msgspec
from msgspec import msgpack

from cryo_daemon.ingest.findings import Options
from cryo_daemon.server import log
from cryo_daemon.server.connection import Connection, as_failure
from cryo_daemon.server.threads import in_thread
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.core.addresses import resolve_address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.navigate.api import drill_into, overview_of
from cryo_daemon.vault.query.api import (
    archive_stats,
    excerpt_around,
    newest_sessions,
    oldest_sessions,
    search_archive,
)
from cryo_daemon.vault.write.api import add_events, add_sessions, flush_log, import_path
from cryo_protocol import requests
from cryo_protocol.archive import Results, Stats, StreamTally, Summary, Tally
from cryo_protocol.errors import BadInput, Damaged
from cryo_protocol.frames import Call, Frame, Reply
from cryo_protocol.recall import Drilled, Excerpt, Overview
from cryo_protocol.sessions import Session

if sys.platform != "win32":
    from cryo_daemon.server.keepalive import KeepAlive


class Context:
    """What a handler works with."""

    def __init__(self, vault_handle: VaultHandle, task: Task) -> None:
        self._vault_handle = vault_handle
        self.task = task
        self._readers: list[Reader] = []

    def reader(self) -> Reader:
        reader = self._vault_handle.vault().reader(self.task)
        self._readers.append(reader)
        return reader

    @property
    def damage(self) -> list[str]:
        return [finding for reader in self._readers for finding in reader.damage]

    def writable(self) -> Vault:
        return self._vault_handle.vault(write=True)


_Handler = TypeVar("_Handler", bound=Callable[[Any, Context], object])
_HANDLERS: dict[type, Callable[[Any, Context], object]] = {}


def _handler(function: _Handler) -> _Handler:
    _HANDLERS[function.__annotations__["request"]] = function
    return function


@_handler
def _add_sessions(request: requests.AddSessions, context: Context) -> Tally:
    return add_sessions(context.writable(), request.sessions)


@_handler
def _add_events(request: requests.AddEvents, context: Context) -> StreamTally:
    return add_events(context.writable(), request.events)


@_handler
def _import_path(request: requests.ImportPath, context: Context) -> Tally:
    if b"\0" in request.path:
        raise BadInput("A path cannot hold a NUL character.")
    path, options = Path(os.fsdecode(request.path)), Options(source=request.source)
    return import_path(context.writable(), path, str(path), options, context.task).tally


@_handler
def _flush(request: requests.Flush, context: Context) -> int:
    return len(flush_log(context.writable()))


@_handler
def _search(request: requests.Search, context: Context) -> Results:
    return search_archive(context.reader(), request.query)


@_handler
def _read_session(request: requests.ReadSession, context: Context) -> Session:
    reader = context.reader()
    id, first, last = resolve_address(reader, request.id)
    if request.first is not None or request.last is not None:
        first, last = request.first, request.last
    return reader.session(id, hidden=request.hidden, branches=request.branches, first=first, last=last)


@_handler
def _around(request: requests.Around, context: Context) -> Excerpt:
    return excerpt_around(
        context.reader(), request.address, request.before, request.after, hidden=request.hidden
    )


@_handler
def _get_overview(request: requests.GetOverview, context: Context) -> Overview:
    return overview_of(context.reader(), request.filters, request.memories)


@_handler
def _associate(request: requests.Associate, context: Context) -> Results:
    from cryo_daemon.vault.query.api import similar_messages

    return similar_messages(context.reader(), request.address, request.limit, request.filters)


@_handler
def _drill(request: requests.Drill, context: Context) -> Drilled:
    return drill_into(context.reader(), request.key, hidden=request.hidden)


@_handler
def _list_sessions(request: requests.ListSessions, context: Context) -> list[Summary]:
    choose = newest_sessions if request.newest else oldest_sessions
    return choose(context.reader(), request.count, request.filters)[0]


@_handler
def _get_stats(request: requests.GetStats, context: Context) -> Stats:
    return archive_stats(context.reader())


_REQUESTS = msgpack.Decoder(Union[*_HANDLERS])


def _answer(call: Call, context: Context) -> object:
    try:
        request = _REQUESTS.decode(call.request)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"The daemon cannot use this request: {error}") from None
    result = _HANDLERS[type(request)](request, context)
    if context.damage:
        # A program would take a part for the whole.
        raise Damaged("\n".join(context.damage))
    return result


async def serve(
    connection: Connection, call: Call, vault_handle: VaultHandle, is_open: Callable[[], bool]
) -> None:
    """This call, and any that follow it at once while the daemon `is_open`."""

    def answer(call: Call, task: Task) -> Frame:
        try:
            return Reply(msgspec.Raw(msgpack.encode(_answer(call, Context(vault_handle, task)))))
        except Exception as error:
            return as_failure(log.explain(error, "A client's request"))

    if sys.platform != "win32" and (channel := connection.lend()):
        await in_thread(lambda: KeepAlive(connection, channel).serve(call, answer, is_open))
    else:
        await connection.send(await connection.attend(lambda: answer(call, connection), hear=lambda _: False))
