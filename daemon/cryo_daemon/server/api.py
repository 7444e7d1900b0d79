"""Answers `cryo_client.Client`. A request is a Struct in `cryo_protocol/requests.py` and a case here."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Union

import msgspec
from msgspec import msgpack

from cryo_daemon.ingest.findings import Options
from cryo_daemon.server import log
from cryo_daemon.server.connection import UNREADABLE, Connection, as_failure
from cryo_daemon.server.threads import in_thread
from cryo_daemon.server.vault_handle import VaultHandle
from cryo_daemon.vault.activity import api as activity
from cryo_daemon.vault.core.addresses import Address, resolve_address
from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete.api import (
    ChosenMessage,
    delete_messages,
    purge_messages,
    select_messages,
    undelete_messages,
)
from cryo_daemon.vault.marks.api import set_marks, tags_in_use
from cryo_daemon.vault.navigate.api import drill_into, overview_of
from cryo_daemon.vault.query.api import (
    archive_stats,
    code_blocks,
    excerpt_around,
    newest_sessions,
    oldest_sessions,
    search_archive,
    search_messages,
    similar_messages,
)
from cryo_daemon.vault.write.api import add_events, add_sessions, flush_log, import_path
from cryo_protocol import requests
from cryo_protocol.errors import BadInput, Damaged
from cryo_protocol.frames import Call, Frame, Reply
from cryo_protocol.sessions import Marks
from cryo_protocol.times import zone_named

if sys.platform != "win32":
    from cryo_daemon.server.keepalive import KeepAlive

_REQUESTS = msgpack.Decoder(Union[*requests.Request.__subclasses__()])
_WRITES = (
    requests.AddSessions,
    requests.AddEvents,
    requests.ImportPath,
    requests.Flush,
    requests.SetMarks,
    requests.DeleteMessages,
    requests.UndeleteMessages,
)


def _write(request: object, vault: Vault, task: Task) -> object:
    match request:
        case requests.AddSessions(sessions):
            return add_sessions(vault, sessions)
        case requests.AddEvents(events):
            return add_events(vault, events)
        case requests.ImportPath(path, source):
            file = Path(os.fsdecode(path))
            return import_path(vault, file, str(file), Options(source=source), task).tally
        case requests.Flush():
            return len(flush_log(vault))
        case requests.SetMarks(address, change):
            id = resolve_address(vault.reader(task), address).id
            set_marks(vault, [id], change)
            return vault.reader(task).summary(id).marks or Marks()
        case requests.DeleteMessages(address, purge):
            chosen = _messages_at(address, vault, task)
            if purge:
                purge_messages(vault, chosen, task)
            else:
                delete_messages(vault, chosen)
            return [one.address for one in chosen]
        case requests.UndeleteMessages(address):
            return [one.address for one in undelete_messages(vault, _messages_at(address, vault, task))]
    raise NotImplementedError


def _messages_at(address: str, vault: Vault, task: Task) -> list[ChosenMessage]:
    reader = vault.reader(task, Audience(deleted=True))
    if (named := resolve_address(reader, address)) == Address(named.id):
        raise BadInput(f"{address} is a whole conversation. A message is ID#7, and a range is ID#3-7.")
    return select_messages(reader, [named])


def _read(request: object, reader: Reader) -> object:
    match request:
        case requests.Search(query):
            return search_archive(reader, query)
        case requests.SearchMessages(query, within):
            return search_messages(reader, query, within)
        case requests.ReadSession(address, hidden, branches):
            id, first, last = resolve_address(reader, address)
            if request.first is not None or request.last is not None:
                first, last = request.first, request.last
            return reader.session(id, hidden=hidden, branches=branches, first=first, last=last)
        case requests.Around(address, before, after, hidden):
            return excerpt_around(reader, address, before, after, hidden=hidden)
        case requests.GetOverview(filters, memories, timezone):
            return overview_of(reader, filters, memories, zone_named(timezone))
        case requests.Associate(address, limit, filters):
            return similar_messages(reader, address, limit, filters)
        case requests.Drill(key, hidden):
            return drill_into(reader, key, hidden=hidden)
        case requests.ListSessions(count, newest, filters):
            return (newest_sessions if newest else oldest_sessions)(reader, count, filters)[0]
        case requests.GetCodeBlocks(address):
            return code_blocks(reader, resolve_address(reader, address))
        case requests.ListTags():
            return tags_in_use(reader)
        case requests.ListSteps(address, diffs):
            return activity.session_steps(reader, *resolve_address(reader, address), diffs=diffs)
        case requests.ListFiles(name, filters):
            session = None if name is None else resolve_address(reader, name)
            return activity.files_touched(reader, filters, within=session)
        case requests.GetFileHistory(path, filters, limit, diffs):
            return activity.file_history(reader, path, filters, limit=limit, diffs=diffs)
        case requests.ListCommands(text, filters, name, failed, limit):
            session = None if name is None else resolve_address(reader, name)
            return activity.commands_run(reader, text, filters, within=session, failed=failed, limit=limit)
        case requests.FindFixes(error, filters, limit):
            return activity.fixes_for(reader, error, filters, limit=limit)
        case requests.GetUsage(by, filters, timezone):
            return activity.usage_report(reader, by, filters, zone_named(timezone))
        case requests.ListProjects(filters):
            return activity.list_projects(reader, filters)
        case requests.GetHandover(id, budget):
            return activity.handover_of(reader, id, budget)
        case requests.GetStats():
            return archive_stats(reader)
    raise NotImplementedError


def _answer(call: Call, vault_handle: VaultHandle, task: Task) -> object:
    try:
        request = _REQUESTS.decode(call.request)
    except UNREADABLE as error:
        raise BadInput(f"The daemon cannot use this request: {error}") from None
    if (
        isinstance(request, requests.ImportPath | requests.ExportFile | requests.ExportNotes)
        and b"\0" in request.path
    ):
        raise BadInput("A path cannot hold a NUL character.")
    if isinstance(request, requests.OpenPage | requests.ClosePage):
        from cryo_daemon.ui.access import page_access

        access = page_access(vault_handle.vault(write=True))
        return access.open(request.homes) if isinstance(request, requests.OpenPage) else access.close()
    if isinstance(request, _WRITES):
        return _write(request, vault_handle.vault(write=True), task)
    if isinstance(request, requests.ExportText | requests.ExportFile | requests.ExportNotes):
        from cryo_daemon.server.api_exports import answer_export

        reader = vault_handle.vault().reader(task, Audience(masked=request.choice.share))
        result = answer_export(request, reader)
    else:
        reader = vault_handle.vault().reader(task)
        result = _read(request, reader)
    if reader.damage:
        # A program would mistake a partial result for a complete one.
        raise Damaged("\n".join(reader.damage))
    return result


async def serve(
    connection: Connection, call: Call, vault_handle: VaultHandle, is_open: Callable[[], bool]
) -> None:
    """Answer this call, and any that follow it closely for as long as the daemon `is_open`."""

    def answer(call: Call, task: Task) -> Frame:
        try:
            return Reply(msgspec.Raw(msgpack.encode(_answer(call, vault_handle, task))))
        except Exception as error:
            return as_failure(log.explain(error, "A client's request"))

    if sys.platform != "win32" and (channel := connection.duplicate_socket()):
        await in_thread(lambda: KeepAlive(connection, channel).serve(call, answer, is_open))
    else:
        await connection.send(await connection.run_job(lambda: answer(call, connection), lambda _: False))
