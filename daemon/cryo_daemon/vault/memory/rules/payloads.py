"""Turning what a caller sends into the draft of a record. Nothing here confers trust: see `change.py`."""

import uuid
from hashlib import sha256
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from cryo_daemon.vault.memory.rules import fix_spans
from cryo_daemon.vault.memory.rules.errors import Malformed
from cryo_daemon.vault.memory.rules.records import (
    MAX_SUMMARY_LENGTH,
    Name,
    Provenance,
    Record,
    Share,
    parse_moment,
)
from cryo_daemon.vault.memory.rules.settings import MemorySettings
from cryo_daemon.vault.memory.rules.trust import Actor, Layer, source_for

T = TypeVar("T")

MAX_PAYLOAD_BYTES = 1 << 20
_Names = Annotated[tuple[Name, ...], Meta(max_length=64)]
_ProjectName = Annotated[str, Meta(max_length=200, description="Default: this repository's name.")]
_SourceName = Annotated[str, Meta(description="human, verified_agent, unverified_agent or environment")]
_DECISION = "[DECISION]"

FIXED_FIELDS = ("id", "layer", "trust_tier", "validation_state", "provenance", "protected", "status")


class MemoryScope(Struct, frozen=True):
    project: _ProjectName | None = None
    agent_class_visibility: Name | None = None
    sensitivity_tag: Name | None = None
    slot: Literal["executive", "buffer"] | None = None


class ClaimedProvenance(Struct, frozen=True):
    source: _SourceName | None = None
    author_agent: Name | None = None
    task_id: Name | None = None


class Payload(Struct, frozen=True):
    """The keys that have a meaning here. Any others are only stored."""

    summary: str | None = None
    scope: MemoryScope | None = None
    tags: _Names | None = None
    protected: bool | None = None
    kind: Any = None
    fix_span: Any = None
    skill_id: Name | None = None
    plan_name: Name | None = None
    outcome_success_score: Share | None = None
    novelty: Share | None = None
    t_valid_from: str | float | None = None
    # Other memories: those that it derives from, and those that it only goes with.
    source_ids: _Names | None = None
    handoff_id: Name | None = None
    links: _Names | None = None
    # Archived messages, as `ID#N` or `ID#N-M`.
    cites: Annotated[tuple[str, ...], Meta(max_length=64)] | None = None


def checked_argument(given: object, shape: type[T], name: str, code: str | None = None) -> T:
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        raise Malformed(f"{name}{place.rstrip('`')[:80]}: {cause[:200]}.", code=code) from None


def canonical_json(value: object) -> str:
    try:
        return msgspec.json.encode(value, order="sorted").decode()
    except RecursionError:
        raise Malformed("The payload is nested too deeply.") from None


def keys_of(payload: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(payload, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {"payload": payload}  # A handoff's payload may be any text.


def content_ref(payload: str) -> str:
    data = payload.encode()
    if len(data) > MAX_PAYLOAD_BYTES:
        raise Malformed(f"The payload has {len(data):,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}.")
    return sha256(data).hexdigest()


def draft(
    actor: Actor, layer: Layer, payload: Payload, claim: ClaimedProvenance, settings: MemorySettings, now: int
) -> Record:
    named = (payload.scope or MemoryScope()).project
    project = actor.project_for(named)
    record = Record(
        id=str(uuid.uuid4()),
        layer=layer,
        summary="",
        tier=actor.tier,
        provenance=Provenance(source_for(actor.tier, claim.source), claim.author_agent, claim.task_id),
        project=project,
        project_raw=named if named and named != project else None,
        recorded_at=now,
        valid_from=now,
        protected=bool(payload.protected),
        is_repair=payload.kind == fix_spans.KIND,
    )
    return _apply_payload(record, payload, settings)


def revision(
    actor: Actor,
    old: Record,
    patch: Payload,
    claim: ClaimedProvenance,
    reason: str,
    settings: MemorySettings,
    now: int,
) -> Record:
    if patch.scope and actor.project_for(patch.scope.project or old.project) != old.project:
        raise Malformed("An update cannot move a memory to another project.")
    if old.is_repair and patch.summary is not None:
        raise Malformed("A repair record's summary follows from its fix_span.", "Patch that instead.")
    kept = (
        "layer", "summary", "project", "expires_at", "visibility", "sensitivity", "slot", "tags", "is_repair",
        "skill_id", "plan_name", "novelty", "sources", "cites", "protected", "outcome", "accesses",
    )  # fmt: skip
    record = Record(
        **{name: getattr(old, name) for name in kept},
        id=str(uuid.uuid4()),
        tier=actor.tier,
        provenance=Provenance(
            source_for(max(actor.tier, old.tier), claim.source),
            claim.author_agent,
            claim.task_id or old.provenance.task_id,
        ),
        recorded_at=now,
        valid_from=now,
        revises=old.id,
        reason=reason,
    )
    return _apply_payload(record, patch, settings)


def _apply_payload(record: Record, payload: Payload, settings: MemorySettings) -> Record:
    """The record with the fields that the payload sets. Raises `fix_spans.Rejected`."""
    summary = record.summary if payload.summary is None else payload.summary.strip()
    if record.is_repair or payload.fix_span is not None:
        if not settings.fix_span_enabled:
            raise fix_spans.Rejected("fix_span_disabled", "the operator has not set memory.fix_span_enabled")
        if not record.is_repair:
            raise fix_spans.Rejected("malformed", 'fix_span goes with "kind": "fix_span"')
        if payload.fix_span is not None or not record.revises:
            summary = fix_spans.summary_of(payload.fix_span)
    if not summary:
        raise Malformed("The summary is missing or blank.", "It is the only text that is ever recalled.")
    if len(summary) > MAX_SUMMARY_LENGTH:
        raise Malformed(
            f"The summary is over {MAX_SUMMARY_LENGTH:,} characters.", "Put details in other keys."
        )

    scope, since = payload.scope or MemoryScope(), payload.t_valid_from
    given: dict[str, Any] = {
        "summary": summary,
        "visibility": scope.agent_class_visibility,
        "sensitivity": scope.sensitivity_tag,
        "slot": scope.slot,
        "tags": payload.tags,
        "skill_id": payload.skill_id,
        "plan_name": payload.plan_name,
        "outcome": payload.outcome_success_score,
        "novelty": payload.novelty,
        "valid_from": None if since is None else parse_moment(since, end=False),
        "links": payload.links,
        "sources": (*record.sources, *(payload.source_ids or ()), *filter(None, [payload.handoff_id])),
    }
    record = structs.replace(record, **{name: value for name, value in given.items() if value is not None})
    claims_protection = record.provenance.source == "human" or _DECISION in (*record.tags, summary[:10])
    return structs.replace(record, protected=record.protected or claims_protection)
