"""Filling the archive, its state, and what agents remember."""

from typing import BinaryIO

from cryo_daemon.ingest.findings import Options
from cryo_daemon.ui.visit import View, Visit
from cryo_daemon.vault.query.api import archive_stats
from cryo_protocol.version import VERSION

_MEMORIES = 100


def add(visit: Visit) -> View:
    return View("add", is_empty=False)


def upload(visit: Visit, content: BinaryIO) -> View:
    from cryo_daemon.vault.write.api import import_stream

    name = visit.text("name") or "upload"
    report = import_stream(visit.vault, content, name, Options(), visit.task)
    return View("report", name=name, tally=report.tally, importers=report.importers, skipped=report.skipped)


def status(visit: Visit) -> View:
    from cryo_daemon.vault.sync.api import sync_status
    from cryo_daemon.vault.watch.api import watch_statuses

    return View(
        "status",
        stats=archive_stats(visit.reader()),
        watches=watch_statuses(visit.vault),
        sync=sync_status(visit.vault),
        store=str(visit.vault.folder),
        version=VERSION,
    )


def memories(visit: Visit) -> View:
    from cryo_daemon.vault.memory.api import LAYERS, SECOND, list_memories, state_of

    records = list_memories(visit.reader(), None, LAYERS, False)[::-1]
    records.sort(key=lambda record: not record.awaits_review)
    start = visit.number("start") or 0
    shown = [
        {
            "id": record.id,
            "summary": record.summary,
            "layer": record.layer,
            "project": record.project,
            "tier": record.tier,
            "state": state_of(record),
            "waits": record.awaits_review,
            "recorded_at": record.recorded_at // SECOND,
        }
        for record in records[start : start + _MEMORIES]
    ]
    later = start + _MEMORIES if start + _MEMORIES < len(records) else None
    return View("memories", memories=shown, later=later)


def memory(visit: Visit) -> View:
    from cryo_daemon.vault.memory.api import history_of

    history = history_of(visit.reader(), visit.text("id"))
    return View("memory", payload=history.payload, addresses=history.addresses, obstacle=history.obstacle)
