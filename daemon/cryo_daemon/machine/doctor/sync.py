"""How the last sync went, if sync is set up. The remote is not contacted."""

import time
from collections.abc import Iterator
from pathlib import Path

from cryo_daemon.machine.doctor.findings import Finding, note, ok, problem

_DAY_SECONDS = 24 * 3600


def last_sync(folder: Path) -> Iterator[Finding]:
    from cryo_daemon.vault.core import sync_notes

    if not sync_notes.is_set_up(folder):
        return
    from cryo_daemon.vault.sync.api import sync_status
    from cryo_daemon.vault.write.open_vault import open_vault

    status = sync_status(open_vault(folder, read_only=True))
    assert status
    is_stale = time.time() - (status.synced_at or 0) > _DAY_SECONDS
    for trouble in status.troubles:
        yield (note if trouble.may_pass and not is_stale else problem)(trouble.message, "cryo sync")
    if not status.troubles:
        waiting = f"; conversations waiting to be sent: {status.unsent}" if status.unsent else ""
        message = f"{status.remote}, last synced {_age(status.synced_at)}{waiting}"
        yield note(f"{message}.", "cryo sync") if is_stale else ok(message)
    for machine in (machine for machine in status.machines if not machine.is_this):
        waiting = f"; packs waiting to be read: {machine.waiting_packs}" if machine.waiting_packs else ""
        yield ok(f"{machine.name} was last seen {_age(machine.seen_at)}{waiting}")


def _age(moment: int | None) -> str:
    if moment is None:
        return "never"
    days = int(time.time() - moment) // _DAY_SECONDS
    return "within a day" if days < 1 else "a day ago" if days == 1 else f"{days} days ago"
