"""When Dream runs: on request, at the end of a session, and once memory has been left alone."""

import math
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
# Without new records Dream still runs this often, because records expire and go stale with time.
_MAX_SECONDS_BETWEEN_DREAMS = 6 * 3600.0


def end_session(vault: Vault, actor: Actor) -> dict[str, Any]:
    """Ask for a Dream. Requests that come before it has begun share one run."""
    repository = repository_of(vault)

    def ask(change: MemoryChange) -> str:
        run_id, may_admit = repository.requested_dream or (str(uuid.uuid4()), False)
        # A run that only untrusted callers asked for must not admit a fact.
        repository.requested_dream = run_id, may_admit or may(actor.tier, Operation.PROPOSE, "semantic")
        change.events.append(
            Event(iso(change.now), "session_end", actor.tier.name, "enqueued", ids=(run_id,))
        )
        return run_id

    return {"enqueued": True, "dream_run_id": repository.change(actor, ask)}


def dream_now(vault: Vault, task: Task, *, force: bool) -> consolidation.DreamReport:
    repository = repository_of(vault)
    if not force and (wait := _cooldown_left(repository)) > 0:
        raise Denied(
            f"Dream ran recently, and can run again in {wait:.0f} s.",
            "--force runs it now.",
            code="RATE_LIMIT",
        )
    return _run(vault, task, may_admit=True)


def maintain(vault: Vault, task: Task) -> float:
    """Do what is due. Returns the seconds until more will be."""
    repository = repository_of(vault)
    if _until_save(repository) <= 0:
        repository.save()
    if _until_dream(repository) <= 0:
        _run(vault, task, may_admit=repository.requested_dream is None)
    return max(0.0, min(_until_dream(repository), _until_save(repository)))


def _until_save(repository: MemoryRepository) -> float:
    since = repository.unsaved_since
    return math.inf if since is None else since + _SAVE_AFTER_SECONDS - time.monotonic()


def _cooldown_left(repository: MemoryRepository) -> float:
    last = repository.last_dream_at
    return 0 if last is None else last + repository.settings.dream_apart_seconds - time.monotonic()


def _until_dream(repository: MemoryRepository) -> float:
    if repository.requested_dream:
        return _cooldown_left(repository)
    due = repository.used_at + repository.settings.dream_idle_seconds
    if repository.last_dream_at is not None and not repository.changed_since_dream:
        due = max(due, repository.last_dream_at + _MAX_SECONDS_BETWEEN_DREAMS)
    return max(due - time.monotonic(), _cooldown_left(repository))


def _run(vault: Vault, task: Task, *, may_admit: bool) -> consolidation.DreamReport:
    repository = repository_of(vault)
    with repository.write_lock:
        run_id, is_trusted = repository.requested_dream or (str(uuid.uuid4()), False)
        may_admit |= is_trusted
        # A run that may not admit facts leaves that work for the next run.
        repository.changed_since_dream = not may_admit
        repository.requested_dream, repository.last_dream_at = None, time.monotonic()
    repository.save()
    with repository.view() as cache:
        records = list(cache.index.records.values())
    groups, masked = consolidation.topics_in(records, now()), masker(vault)
    task.check()
    report = repository.change(
        consolidation.DREAMER,
        lambda change: consolidation.dream(change, groups, run_id, masked, may_admit=may_admit),
    )
    embed.catch_up(vault, task)
    return report
