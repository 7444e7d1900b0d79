"""Admitting a procedure by running its verifier."""

from typing import Any

from msgspec import structs

from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.memory import codec, repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.rules import verifier
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.errors import Denied, Malformed, Missing
from cryo_daemon.vault.memory.rules.payloads import canonical_json, content_ref
from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.records import Record
from cryo_daemon.vault.memory.rules.trust import Actor, Operation, gate, may


def invoke_skill(
    reader: Reader,
    actor: Actor,
    skill_id: str,
    args: dict[str, Any],
    timeout_s: float,
    output_cap_bytes: int,
    workdir: str | None,
) -> dict[str, Any]:
    """`skill_id` is a verifier's name, or a procedure's id. One run admits only the procedure that it saw."""
    gate(actor.tier, Operation.VERIFY, "procedural")
    if "command" in args:
        raise Denied(
            "A caller never supplies a command.", "Name a registered verifier.", code="COMMAND_REFUSED"
        )
    vault, repository = reader.vault, repository_of(reader.vault)
    registered = repository.settings.verifiers
    with repository.view() as cache:
        procedure = _procedure(cache.index, actor, skill_id, is_name=skill_id in registered)
    name = (procedure and procedure.skill_id) or skill_id
    if name not in registered:
        raise Missing(
            f"No verifier is registered as {name[:80]!r}.",
            "Only the user can register one, under [memory.verifiers] in config.toml.",
            code="SKILL_NOT_REGISTERED",
        )
    if not (timeout_s > 0 and output_cap_bytes > 0):
        raise Malformed("timeout_s and output_cap_bytes must be greater than 0.")
    chosen = structs.replace(
        registered[name],
        timeout_s=min(timeout_s, registered[name].timeout_s),
        output_cap_bytes=min(output_cap_bytes, registered[name].output_cap_bytes),
    )
    content_ref(canonical_json(args))  # Refuses what is too large.
    described = procedure and {
        "id": procedure.id,
        "project": procedure.project,
        "summary": procedure.summary,
        "payload": codec.payload_of(vault.snapshot, procedure.id, reader.note),
    }
    given = canonical_json({"skill_id": name, "args": args, "procedure": described})
    run = verifier.run(chosen, vault.folder, workdir, given, masker(vault), reader.task.check)

    def decide(change: MemoryChange) -> bool:
        record = procedure and change.get(procedure.id)
        change.log("skill_invoke", "passed" if run.passed else "failed", [record] if record else [])
        may_admit = run.passed and may(actor.tier, Operation.PROPOSE, "procedural")
        if not (may_admit and record and record.awaits_review):
            return False
        change.amend(record, verified_at=change.now)
        return change.promote_if_earned(record)

    return {
        "skill_id": skill_id,
        "exit_code": run.exit_code,
        "stdout": run.stdout,
        "stderr": run.stderr,
        "overflow_flag": run.overflow_flag,
        "passed": run.passed,
        "procedure_id": procedure and procedure.id,
        "admitted": repository.change(actor, decide),
    }


def _procedure(index: RecordIndex, actor: Actor, skill_id: str, *, is_name: bool) -> Record | None:
    """The procedure with this id, or the newest candidate that names this verifier, this project's first.

    A verifier may well carry out what it is shown, so it never sees what an unverified agent wrote.
    """
    procedures = [
        record
        for record in index.records.values()
        if record.layer == "procedural" and record.is_open and actor.reaches(record.project)
    ]
    if not is_name:
        named = next((record for record in procedures if record.id == skill_id), None)
        if named and named.awaits_review and not may(named.tier, Operation.PROPOSE, named.layer):
            raise Denied(f"Only the operator can admit a {named.tier.name} procedure.", code="TIER_CEILING")
        return named
    waiting = [record for record in procedures if record.skill_id == skill_id and record.awaits_review]
    return max(
        (record for record in waiting if may(record.tier, Operation.PROPOSE, record.layer)),
        key=lambda record: (record.project == actor.project, not record.verified_at, record.recorded_at),
        default=None,
    )
