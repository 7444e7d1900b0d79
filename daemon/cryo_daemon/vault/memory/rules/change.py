"""How records are added and become recallable. A `MemoryChange` gathers what one call will write.

- Every new record passes `MemoryChange.add`, which asks the gate and gives it the lowest tier involved.
- Only `_admit` makes a record recallable, and only admission lets it displace one that was.
- No record ever closes or alters one of a higher tier.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import structs

from cryo_daemon.vault.memory.rules.audit import Event
from cryo_daemon.vault.memory.rules.errors import Denied, Malformed
from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.records import DAY, Closure, Record, iso
from cryo_daemon.vault.memory.rules.settings import MemorySettings
from cryo_daemon.vault.memory.rules.trust import Actor, GateResult, Operation, Tier, gate, may

MIN_WITNESSES = 3


class MemoryChange:
    def __init__(self, index: RecordIndex, settings: MemorySettings, actor: Actor, now: int) -> None:
        # The index shows the records as they were before this change.
        self.index = index
        self.settings = settings
        self.actor = actor
        self.now = now
        self.records: dict[str, Record] = {}
        self.payloads: dict[str, str] = {}
        self.events: list[Event] = []

    def get(self, id: str | None) -> Record | None:
        return self.records.get(id or "") or self.index.records.get(id or "")

    def latest(self, record: Record) -> Record:
        return self.records.get(record.id, record)

    def amend(self, record: Record, **fields: Any) -> None:
        self.records[record.id] = structs.replace(self.latest(record), **fields)

    def log(self, action: str, outcome: str, records: Sequence[Record], reason: str | None = None) -> None:
        project = records[0].project if len({record.project for record in records}) == 1 else None
        ids = tuple(record.id for record in records)
        self.events.append(Event(iso(self.now), action, self.actor.tier.name, outcome, project, ids, reason))

    def add(self, draft: Record, payload: str, *inputs: Tier, force: bool = False) -> tuple[Record, bool]:
        """Returns the record that now stands for the draft, and whether a duplicate was merged."""
        sources = [self.index.find(id, self.actor) for id in (*draft.sources, *filter(None, [draft.revises]))]
        inputs = (*inputs, *(source.tier for source in sources))
        verdict = gate(self.actor.tier, Operation.WRITE, draft.layer, *inputs)
        if force:
            gate(self.actor.tier, Operation.FORCE, draft.layer)
        tier = max((self.actor.tier, *inputs))
        protected = draft.protected and may(tier, Operation.PROTECT, draft.layer)
        record = structs.replace(draft, tier=tier, protected=protected)

        duplicate = self._find_duplicate(record)
        # Repeating a fact is witnessing it. A forced fact keeps its own words, which the operator has seen.
        if duplicate and (duplicate.tier <= tier or (verdict is GateResult.GATED and not force)):
            if not any(_is_retry(record, known) for known in (duplicate, *self._merged_into(duplicate))):
                self._store(structs.replace(record, closure=self._merge_closure(duplicate)), payload)
            if protected and duplicate.tier == tier:
                self.amend(duplicate, protected=True)
            record = duplicate
        else:
            links = dict.fromkeys((*record.links, *self.index.related(record)))
            self._store(structs.replace(record, links=tuple(links)), payload)
            if duplicate:  # The more trusted wording is the one that shows.
                self.amend(duplicate, closure=self._merge_closure(record))
            if (revised := self.get(record.revises)) and revised.awaits_review:
                self._supersede(revised, record)

        if self.latest(record).awaits_review:
            if force or (verdict is GateResult.YES and not record.is_quarantined):
                self._admit(record)
            elif verdict is GateResult.GATED and not draft.is_digest:
                self.promote_if_earned(record)
        return self.latest(record), duplicate is not None

    def rate(self, record: Record, outcome: float) -> None:
        verdict = gate(self.actor.tier, Operation.WRITE, record.layer)
        if self.actor.tier > record.tier or verdict is GateResult.QUARANTINED:
            raise Denied(f"{self.actor.tier.name} may not score a {record.tier.name} record.")
        self.amend(record, outcome=outcome, outcome_at=self.now)

    def witnesses(self, record: Record) -> int:
        """How many different trusted authors have said it."""
        statements: list[Record] = []
        for said in (record, *self._merged_into(record)):
            # Episodes vouch for a digest of their own words, but not for whatever else cites them.
            statements += filter(None, map(self.get, said.sources)) if said.is_digest else [said]
        trusted = [one for one in statements if may(one.tier, Operation.PROPOSE, record.layer)]
        authors = (one.provenance.author_agent or "" for one in trusted if one.rejected_at is None)
        return len({author.strip().casefold() for author in authors})

    def obstacle(self, record: Record) -> str | None:
        """What keeps a record that awaits review from being promoted without it."""
        if record.is_quarantined:
            return "is quarantined until the operator reviews it"
        if not may(record.tier, Operation.PROPOSE, record.layer):
            return f"needs the operator's review, because it is {record.tier.name}"
        if record.layer == "procedural" and not record.verified_at:
            return "needs a passing verifier, or the operator's review"
        if record.layer != "procedural" and (count := self.witnesses(record)) < MIN_WITNESSES:
            return f"has {count} of {MIN_WITNESSES} independent witnesses"
        if self.now < (self.index.began_at or self.now) + self.settings.review_days * DAY:
            return "awaits the operator's review, as all promotions do in the first days"
        return None

    def promote_if_earned(self, record: Record) -> bool:
        record = self.latest(record)
        if earned := record.awaits_review and self.obstacle(record) is None:
            gate(self.actor.tier, Operation.PROPOSE, record.layer)
            self._admit(record)
            self.log("promote", "verified" if record.layer == "procedural" else "witnessed", [record])
        return earned

    def review(self, record: Record, *, accept: bool, reason: str | None) -> Record:
        gate(self.actor.tier, Operation.REVIEW, record.layer)
        if not (record.awaits_review if accept else record.is_open):
            raise Malformed(f"The memory {record.id} is already {record.status}.")
        if accept:
            self._admit(record)
        else:
            self.amend(record, rejected_at=self.now)
        self.log("review", "accepted" if accept else "rejected", [record], reason)
        return self.latest(record)

    def _store(self, record: Record, payload: str) -> None:
        self.records[record.id], self.payloads[record.id] = record, payload

    def _admit(self, record: Record) -> None:
        self.amend(record, admitted_at=self.now)
        # Drafts may lie between it and the revision that is in force.
        earlier = map(self.latest, self.index.earlier(record))
        revised = next((revision for revision in earlier if revision.admitted_at is not None), None)
        if revised and revised.is_open:
            self._supersede(revised, record)

    def _supersede(self, old: Record, new: Record) -> None:
        if new.tier <= old.tier:
            self.amend(old, closure=Closure(self.now, max(new.valid_from, old.valid_from), new.id))

    def _merge_closure(self, survivor: Record) -> Closure:
        return Closure(self.now, self.now, merged_into=survivor.id)

    def _merged_into(self, record: Record) -> list[Record]:
        fresh = [new for new in self.records.values() if new.closure and new.closure.merged_into == record.id]
        return [*self.index.duplicates(record.id), *fresh]

    def _find_duplicate(self, record: Record) -> Record | None:
        if record.layer not in ("episodic", "semantic") or record.is_repair:
            return None
        for duplicate in map(self.latest, self.index.find_duplicates(record)):
            if (
                duplicate.is_open
                and not duplicate.is_repair
                and (duplicate.layer, duplicate.visibility) == (record.layer, record.visibility)
                # Quarantined text neither joins what is recalled nor draws anything into quarantine.
                and duplicate.is_quarantined == record.is_quarantined
                # An update merges only with a pending update of the same record, as its witness.
                and (not record.revises or (duplicate.revises == record.revises and duplicate.awaits_review))
                and duplicate.valid_from <= max(record.valid_from, self.now)
            ):
                return duplicate
        return None


def _is_retry(record: Record, known: Record) -> bool:
    """Whether the record repeats the known one exactly, as when a client retries a call."""
    return all(
        getattr(record, name) == getattr(known, name)
        for name in ("content_ref", "summary", "provenance", "tier", "sources", "cites")
    )
