"""Committing, updating, handoffs and plans. Each operation returns the reply of its MCP tool."""

from typing import Any

from msgspec import structs

from cryo_daemon.store.tree import now
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.memory import citations, codec, embed, repository_of
from cryo_daemon.vault.memory.masking import masker
from cryo_daemon.vault.memory.rules import fix_spans, handoffs, payloads, token_budget
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.errors import Malformed
from cryo_daemon.vault.memory.rules.near_duplicates import wording_of
from cryo_daemon.vault.memory.rules.payloads import (
    ClaimedProvenance,
    MemoryScope,
    Payload,
    canonical_json,
    checked_argument,
)
from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.records import DAY, Record, iso
from cryo_daemon.vault.memory.rules.trust import Actor, Layer, Operation, Tier, gate

Reply = dict[str, Any]

_MIN_WORDS = 3
_PLAN_CHARACTERS = 1000


def commit_memory(
    reader: Reader,
    actor: Actor,
    layer: Layer,
    given: dict[str, Any],
    claim: ClaimedProvenance,
    *,
    force: bool = False,
) -> Reply:
    """`reader` is the caller's view of the archive: it can cite only what that shows."""
    gate(actor.tier, Operation.WRITE, layer)
    payload, repository = checked_argument(given, Payload, "payload"), repository_of(reader.vault)
    try:
        draft = payloads.draft(actor, layer, payload, claim, repository.settings, now())
    except fix_spans.Rejected as rejection:
        return _rejected(reader, actor, "commit", layer, rejection)
    reply = _add(reader, actor, "commit", draft, payload, canonical_json(given), force=force)
    if claim.source not in (None, draft.provenance.source):
        source = draft.provenance.source
        reply["provenance_coercion"] = {"field": "source", "from": claim.source, "to": source}
    return reply


def update_memory(
    reader: Reader, actor: Actor, id: str, patch: dict[str, Any], reason: str, claim: ClaimedProvenance
) -> Reply:
    repository = repository_of(reader.vault)
    if fixed := [name for name in patch if name in payloads.FIXED_FIELDS]:
        raise Malformed(f"A patch cannot change {', '.join(fixed)}.")
    if not patch or not reason.strip():
        raise Malformed("An update needs a patch that is not empty, and a reason.")
    payload = checked_argument(patch, Payload, "patch")
    with repository.view() as cache:
        old = cache.index.find(id, actor)
    gate(actor.tier, Operation.WRITE, old.layer)
    details = {"layer": old.layer, "patch_keys": sorted(patch), "reason": reason}

    if patch.keys() == {"outcome_success_score"} and (outcome := payload.outcome_success_score) is not None:

        def rate(change: MemoryChange) -> None:
            change.rate(_current(change.index, old.id, actor), outcome)
            change.log("update", "scored", [old])

        repository.change(actor, rate)
        return {"status": "updated", "id": old.id, "supersedes": None, **details}

    try:
        draft = payloads.revision(actor, old, payload, claim, reason, repository.settings, now())
    except fix_spans.Rejected as rejection:
        return _rejected(reader, actor, "update", old.layer, rejection)
    text = canonical_json(
        payloads.keys_of(codec.payload_of(reader.vault.snapshot, old.id, reader.note)) | patch
    )
    reply = _add(reader, actor, "update", draft, payload, text)
    if "reason" in reply:
        reply["pending_reason"] = reply["reason"]
    return reply | details | ({"status": "updated"} if reply["supersedes"] else {})


def ingest_handoff(
    reader: Reader,
    actor: Actor,
    given: object,
    content: object,
    encoding: handoffs.Encoding,
    scope: MemoryScope,
) -> Reply:
    repository = repository_of(reader.vault)
    envelope, text, value = handoffs.open_envelope(given, content, encoding)
    sender = structs.replace(actor, tier=max(actor.tier, envelope.claimed_tier(repository.settings)))
    payload = Payload(envelope.summary(masker(reader.vault)), scope)
    # Whatever its tier, a handoff comes from an agent, so it cannot claim a human source.
    claim = ClaimedProvenance("verified_agent", envelope.sender.eidolon, envelope.thread_id)
    draft = payloads.draft(sender, "episodic", payload, claim, repository.settings, now())
    reply = _add(reader, actor, "ingest", draft, payload, text, sender.tier)
    reply |= {
        "status": "ingested",
        "source_eidolon": envelope.sender.eidolon,
        "artifact_kind": envelope.artifact.kind,
        "envelope_version": envelope.envelope_version,
        "commit_status": reply["status"],
    }
    offers_repair = repository.settings.fix_span_enabled and repository.settings.fix_span_extractor_enabled
    if offers_repair and isinstance(value, dict):
        with repository.view() as cache:
            proposal = fix_spans.proposal(
                cache.index, value.get("fix_span_candidate"), draft.project, sender.tier, now()
            )
        if proposal:
            # A handoff that merged into a more trusted one has a record of its own too.
            own = draft.id if draft.id in cache.index.records else reply["id"]
            reply["fix_span_proposal"] = proposal | {"handoff_id": own}
    return reply


def checkpoint_plan(reader: Reader, actor: Actor, state: dict[str, Any]) -> Reply:
    return _plan(reader, actor, "plan_checkpoint", state, checked_argument(state, Payload, "state"), None)


def replan(reader: Reader, actor: Actor, diff: dict[str, Any]) -> Reply:
    gate(actor.tier, Operation.WRITE, "execution")
    payload, old = checked_argument(diff, Payload, "diff"), None
    if id := checked_argument(diff.get("supersedes_id"), str | None, "diff.supersedes_id"):  # type: ignore[arg-type]
        with repository_of(reader.vault).view() as cache:
            old = cache.index.find(id, actor)
        if old.layer != "execution":
            raise Malformed(f"supersedes_id names a record of the {old.layer} layer, not a checkpoint.")
    return _plan(reader, actor, "plan_replan", diff, payload, old)


def _plan(
    reader: Reader, actor: Actor, action: str, given: dict[str, Any], payload: Payload, old: Record | None
) -> Reply:
    gate(actor.tier, Operation.WRITE, "execution")
    settings = repository_of(reader.vault).settings
    if not (payload.summary or "").strip():
        facts, masked = ({"plan_name": old.plan_name} if old else {}) | given, masker(reader.vault)
        summary = "; ".join(
            f"{name}: {masked(value) if isinstance(value, str) else canonical_json(value)}"
            for name, value in facts.items()
            if value is not None and name not in ("scope", "summary", "supersedes_id", "cites")
        )
        # Masked before it is cut, because half a secret is not recognised.
        summary = masked(summary)[:_PLAN_CHARACTERS]
        payload = structs.replace(payload, summary=f"Plan checkpoint. {summary}")
    try:
        if old:
            draft = payloads.revision(actor, old, payload, ClaimedProvenance(), "replanned", settings, now())
        else:
            draft = payloads.draft(actor, "execution", payload, ClaimedProvenance(), settings, now())
    except fix_spans.Rejected as rejection:
        return _rejected(reader, actor, action, "execution", rejection)
    return _add(
        reader, actor, action, structs.replace(draft, expires_at=None), payload, canonical_json(given)
    )


def _add(
    reader: Reader,
    actor: Actor,
    action: str,
    draft: Record,
    payload: Payload,
    text: str,
    *inputs: Tier,
    force: bool = False,
) -> Reply:
    needs_expiry = draft.layer == "execution" and draft.expires_at is None
    draft = structs.replace(
        draft,
        content_ref=payloads.content_ref(text),
        cites=draft.cites if payload.cites is None else citations.cite(reader, payload.cites),
        expires_at=draft.recorded_at + DAY if needs_expiry else draft.expires_at,
    )
    [draft] = embed.with_vectors(reader.vault, [draft])

    def decide(change: MemoryChange) -> Reply:
        if draft.revises:
            _current(change.index, draft.revises, actor)
        pinned = structs.replace(actor, project=draft.project, pinned=True)
        sources, links = (_full_ids(change.index, ids, pinned) for ids in (draft.sources, draft.links))
        resolved = structs.replace(draft, sources=sources, links=links)
        record, is_merged = change.add(resolved, text, *inputs, force=force)
        reply = _reply(change, draft, record, is_merged)
        change.log(action, "forced" if force else reply["status"], list(change.records.values()) or [record])
        # The call's own event goes before those of any promotions that it caused.
        change.events.insert(0, change.events.pop())
        return reply

    return repository_of(reader.vault).change(actor, decide) | _advisories(draft)


def _full_ids(index: RecordIndex, ids: tuple[str, ...], actor: Actor) -> tuple[str, ...]:
    return tuple(dict.fromkeys(index.find(id, actor).id for id in ids))


def _current(index: RecordIndex, id: str, actor: Actor) -> Record:
    record = index.find(id, actor)
    if not record.is_open:
        later = record.closure and (record.closure.superseded_by or record.closure.merged_into)
        raise Malformed(
            f"The memory {id} is no longer current.",
            f"{later} took its place." if later else "",
            code="NOT_CURRENT",
        )
    return record


def _reply(change: MemoryChange, draft: Record, record: Record, is_merged: bool) -> Reply:
    is_pending = record.awaits_review and record.layer == "semantic"
    reply: Reply = {
        "status": "pending" if is_pending else "merged" if is_merged else "committed",
        "id": record.id,
        "layer": record.layer,
        "trust_tier": record.tier.name,
        "validation_state": record.validation_state,
        "importance": round(record.importance(change.now), 4),
        "content_ref": draft.content_ref,
    }
    if is_pending:
        reply["promotion_id"] = record.id
    if record.awaits_review:
        reply["reason"] = change.obstacle(record)
    if record.expires_at:
        reply["expires_at"] = iso(record.expires_at)
    if old := change.get(draft.revises):
        reply["supersedes"] = old.id if old.closure else None
        if record.tier > old.tier:
            reply["conflicts_with"] = old.id
    return reply


def _advisories(draft: Record) -> Reply:
    notes: Reply = {}
    if draft.project_raw:
        notes["scope_normalized"] = {"from": draft.project_raw, "to": draft.project}
    if len(wording_of(draft.summary).stems) < _MIN_WORDS:
        notes["summary_quality"] = "poor: only the summary is searched, so say what happened in words"
    size, cap = token_budget.tokens(draft.summary), token_budget.SLOT_CAPS[token_budget.slot_of(draft)]
    if size > cap:
        notes["summary_size"] = f"{size} tokens is over this slot's {cap}, so recall will never return it"
    return notes


def _rejected(
    reader: Reader, actor: Actor, action: str, layer: Layer, rejection: fix_spans.Rejected
) -> Reply:
    repository_of(reader.vault).note(actor, action, rejection.reason)
    return {"status": "rejected", "layer": layer, "reason": rejection.reason, "message": str(rejection)}
