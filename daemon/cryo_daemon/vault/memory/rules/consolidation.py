"""Dream: tidying memory without a language model. It proposes, expires and ranks down. It erases nothing."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from cryo_daemon.vault.memory.rules import clustering, payloads
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.record_index import age_order
from cryo_daemon.vault.memory.rules.records import Closure, Provenance, Record
from cryo_daemon.vault.memory.rules.trust import Actor, Operation, Tier, may

# No person has read what Dream writes, so it is trusted as an agent and not as the operator.
DREAMER = Actor(Tier.T1)

_MAX_DIGEST_LENGTH = 512
_MAX_EPISODES = 500
_STALE_BELOW = {"episodic": 0.15, "semantic": 0.10, "procedural": 0.05, "execution": 0.20}


class DreamReport(Struct):
    """The ids of the records that one run touched."""

    run_id: str
    proposed: list[str] = []
    admitted: list[str] = []
    expired: list[str] = []
    stale: list[str] = []


def topics_in(records: Iterable[Record], now: int) -> list[list[Record]]:
    """Group the latest undigested episodes. Untrusted ones can neither enter a fact nor block one."""
    by_scope: defaultdict[tuple[str, str | None], list[Record]] = defaultdict(list)
    for record in sorted(records, key=age_order):
        if _is_digestible(record, now):
            by_scope[record.project, record.visibility].append(record)
    latest = [records[-_MAX_EPISODES:] for records in by_scope.values()]
    return [
        [episodes[at] for at in group]
        for episodes in latest
        for group in clustering.group([episode.summary for episode in episodes])
    ]


def dream(
    change: MemoryChange,
    groups: Sequence[Sequence[Record]],
    run_id: str,
    masked: Callable[[str], str],
    *,
    may_admit: bool,
) -> DreamReport:
    report, now = DreamReport(run_id), change.now
    for group in groups:
        # The groups were made outside the lock, so their members may have changed since.
        members = [*filter(None, (change.get(one.id) for one in group))]
        if len(members) == len(group) and all(_is_digestible(member, now) for member in members):
            report.proposed.append(_propose(change, members, masked).id)

    records = sorted((change.index.records | change.records).values(), key=age_order)
    current = [record for record in records if record.is_current(now)]
    last_checkpoints = {*{(r.project, r.plan_name): r.id for r in current if r.layer == "execution"}.values()}
    for record in records:
        if record.awaits_review and may_admit and change.promote_if_earned(record):
            report.admitted.append(record.id)
        elif record.is_open and record.expires_at is not None and record.expires_at <= now:
            change.amend(record, closure=Closure(now, record.expires_at))
            report.expired.append(record.id)
    for record in current:
        is_fading = record.importance(now) < _STALE_BELOW[record.layer]
        if is_fading and not (record.is_stale or record.protected or record.id in last_checkpoints):
            change.amend(record, stale_at=now)
            report.stale.append(record.id)

    for outcome in ("proposed", "expired", "stale"):
        if ids := getattr(report, outcome):
            change.log("dream", outcome, [*filter(None, map(change.get, ids))])
    return report


def _is_digestible(record: Record, now: int) -> bool:
    return (
        record.layer == "episodic"
        and record.is_open
        and record.is_current(now)
        and may(record.tier, Operation.PROPOSE, "semantic")
        and not (record.digested or record.is_repair)
    )


def _propose(change: MemoryChange, members: Sequence[Record], masked: Callable[[str], str]) -> Record:
    # Masked first: joined to other words or cut, a secret may be one that no rule knows any more.
    summary, *others = (masked(member.summary) for member in members)
    for other in others:
        # A summary is added whole or not at all, because a part of it may say something else.
        if len(longer := f"{summary}; {other}") <= _MAX_DIGEST_LENGTH:
            summary = longer
    if len(summary) > _MAX_DIGEST_LENGTH:
        summary = summary[:_MAX_DIGEST_LENGTH].rsplit(maxsplit=1)[0] + "…"
    sources = tuple(member.id for member in members)
    payload = payloads.canonical_json({"summary": summary, "source_ids": sources})
    digest = Record(
        id=str(uuid.uuid4()),
        layer="semantic",
        summary=summary,
        tier=DREAMER.tier,
        provenance=Provenance("verified_agent", "dream"),
        project=members[0].project,
        visibility=members[0].visibility,
        sensitivity=next((m.sensitivity for m in members if m.sensitivity not in (None, "none")), None),
        recorded_at=change.now,
        valid_from=change.now,
        content_ref=payloads.content_ref(payload),
        sources=sources,
        is_digest=True,
    )
    for member in members:
        change.amend(member, digested=True)
    return change.add(digest, payload)[0]
