"""When Dream runs: on request, at the end of a session, and once memory has been left alone."""

import time
import uuid
from typing import Any

from cryo_daemon.store.tree import now
from cryo_daemon.vault.core.task import Task
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.memory import embed, repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.repository import MemoryRepository
from cryo_daemon.vault.memory.rules import consolidation
from cryo_daemon.vault.memory.rules.audit import Event
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.errors import Denied
from cryo_daemon.vault.memory.rules.records import iso
from cryo_daemon.vault.memory.rules.trust import Actor, Operation, may

_SAVE_AFTER_SECONDS = 60.0
# With no new record, only the passing of time gives it work.
_MAX_WAKING_SECONDS = 6 * 3600.0


def end_session(vault: Vault, actor: Actor) -> dict[str, Any]:
    """Requests that come before the run has begun share it."""
    repository = repository_of(vault)

    def ask(change: MemoryChange) -> str:
        run_id, may_admit = repository.dream_wanted or (str(uuid.uuid4()), False)
        # What an untrusted caller sets off must not end in a fact.
        repository.dream_wanted = run_id, may_admit or may(actor.tier, Operation.PROPOSE, "semantic")
        change.events.append(
            Event(iso(change.now), "session_end", actor.tier.name, "enqueued", ids=(run_id,))
        )
        return run_id

    return {"enqueued": True, "dream_run_id": repository.change(actor, ask)}


def dream_now(vault: Vault, task: Task, *, force: bool) -> consolidation.DreamReport:
    repository = repository_of(vault)
    if not force and (wait := _rest_left(repository)) > 0:
        raise Denied(
            f"Dream ran lately, and rests for {wait:.0f} s more.", "--force runs it now.", code="RATE_LIMIT"
        )
    return _run(vault, task, may_admit=True)


def maintain(vault: Vault, task: Task) -> float:
    """Do what is due. Returns the seconds until more will be."""
    repository = repository_of(vault)
    if (
        repository.unsaved_since is not None
        and time.monotonic() >= repository.unsaved_since + _SAVE_AFTER_SECONDS
    ):
        repository.save()
    if _until_dream(repository) <= 0:
        _run(vault, task, may_admit=repository.dream_wanted is None)
    waits = [_until_dream(repository)]
    if repository.unsaved_since is not None:
        waits.append(repository.unsaved_since + _SAVE_AFTER_SECONDS - time.monotonic())
    return max(0.0, min(waits))


def _rest_left(repository: MemoryRepository) -> float:
    return (
        0
        if repository.dreamt_at is None
        else repository.dreamt_at + repository.settings.dream_apart_seconds - time.monotonic()
    )


def _until_dream(repository: MemoryRepository) -> float:
    if repository.dream_wanted:
        return _rest_left(repository)
    due = repository.used_at + repository.settings.dream_idle_seconds
    if repository.dreamt_at is not None and not repository.changed_since_dream:
        due = max(due, repository.dreamt_at + _MAX_WAKING_SECONDS)
    return max(due - time.monotonic(), _rest_left(repository))


def _run(vault: Vault, task: Task, *, may_admit: bool) -> consolidation.DreamReport:
    repository = repository_of(vault)
    with repository.turn:
        run_id, is_trusted = repository.dream_wanted or (str(uuid.uuid4()), False)
        may_admit |= is_trusted
        # A run that may not admit leaves that to the next.
        repository.dream_wanted, repository.dreamt_at, repository.changed_since_dream = (
            None,
            time.monotonic(),
            not may_admit,
        )
    repository.save()
    with repository.view() as cache:
        records = list(cache.index.records.values())
    groups, masked = consolidation.topics_in(records, now()), masker(vault)
    task.check()
    dreamt = repository.change(
        consolidation.DREAMER,
        lambda change: consolidation.dream(change, groups, run_id, masked, may_admit=may_admit),
    )
    embed.catch_up(vault, task)
    return dreamt
