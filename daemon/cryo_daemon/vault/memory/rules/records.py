"""A memory record.

Its text, tier and provenance never change, except by redaction: an update is a new record. Its later history
is a set of timestamps, each set once or only moved forward. So two stores' copies can be merged in any order,
and the record alone tells whether it could be recalled at any given time.
"""

import math
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct, structs

from cryo_daemon.vault.memory.rules.trust import Layer, Source, Tier
from cryo_protocol.sessions import LATEST_TIME
from cryo_protocol.times import parse_bound

SECOND = 1_000_000
DAY = 86_400 * SECOND
MAX_SUMMARY_LENGTH = 16_384
MAX_NAME_LENGTH = 200
# The fields of a record that hold free text. The project is left out, because it is a key.
FREE_TEXT = ("summary", "reason", "plan_name", "tags", "project_raw", "visibility", "sensitivity", "skill_id")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Unix microseconds.
Moment = Annotated[int, Meta(ge=0, lt=(LATEST_TIME + 1) * SECOND)]
Share = Annotated[float, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
RecordId = Annotated[str, Meta(pattern=r"^[0-9a-f-]{36}\Z")]


class Provenance(Struct, frozen=True, gc=False):
    source: Source
    author_agent: Name | None = None
    task_id: Name | None = None


class Citation(Struct, frozen=True, gc=False):
    session: str
    # The message's identity in hex. Its number would mean nothing in another store.
    key: str


class Closure(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    """When a record stopped being current: `at` by the store's clock, `valid_to` in the world."""

    at: Moment
    valid_to: Moment
    superseded_by: str = ""
    merged_into: str = ""


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    id: RecordId
    layer: Layer
    summary: Annotated[str, Meta(min_length=1, max_length=MAX_SUMMARY_LENGTH)]
    tier: Tier
    provenance: Provenance
    project: Name
    recorded_at: Moment
    valid_from: Moment
    expires_at: Moment | None = None
    content_ref: str = ""
    project_raw: str | None = None
    visibility: str | None = None
    sensitivity: str | None = None
    slot: str | None = None
    tags: tuple[str, ...] = ()
    is_repair: bool = False
    skill_id: str | None = None
    plan_name: str | None = None
    novelty: Share = 0.5
    # The record of which this is an update, and why. It supersedes that one only if trusted as much.
    revises: str | None = None
    reason: str | None = None
    sources: tuple[str, ...] = ()
    # Whether Dream made it by joining the summaries of its sources.
    is_digest: bool = False
    links: tuple[str, ...] = ()
    cites: tuple[Citation, ...] = ()

    # Only the fields from here on ever change. `is_copy` relies on that order.
    admitted_at: Moment | None = None
    rejected_at: Moment | None = None
    closure: Closure | None = None
    verified_at: Moment = 0
    digested: bool = False
    protected: bool = False
    outcome: Share = 0.5
    outcome_at: Moment = 0
    accesses: Annotated[int, Meta(ge=0, lt=2**53)] = 0
    accessed_at: Moment = 0
    stale_at: Moment = 0
    # Secrets were taken out of its `FREE_TEXT`, provenance or payload. `content_ref` hashes the original.
    redacted: bool = False
    # Derived: the summary's embedding, a signed byte a dimension, and which model made it.
    vector: bytes = b""
    vector_model: str = ""

    @property
    def is_open(self) -> bool:
        return self.closure is None and self.rejected_at is None

    @property
    def awaits_review(self) -> bool:
        return self.is_open and self.admitted_at is None

    @property
    def is_quarantined(self) -> bool:
        return self.tier is Tier.T3 and self.admitted_at is None

    @property
    def is_withheld(self) -> bool:
        """Whether its words are for the operator's eyes only."""
        return self.is_quarantined or self.rejected_at is not None

    @property
    def is_stale(self) -> bool:
        return self.stale_at > self.accessed_at and not self.protected

    @property
    def validation_state(self) -> str:
        if self.layer in ("semantic", "procedural"):
            return "candidate" if self.admitted_at is None else "validated"
        return "quarantined" if self.is_quarantined else "unverified"

    @property
    def status(self) -> str:
        return "candidate" if self.awaits_review else "active" if self.is_open else "deprecated"

    def holds(self, as_of: int, known_at: int) -> bool:
        """Whether it is recallable: true at `as_of`, by what the store knew at `known_at`."""
        if self.admitted_at is None or self.admitted_at > known_at or self.rejected_at is not None:
            return False
        if self.closure and self.closure.at <= known_at and self.closure.valid_to <= as_of:
            return False
        return self.valid_from <= as_of and (self.expires_at is None or as_of < self.expires_at)

    def is_current(self, now: int) -> bool:
        """Whether it is recallable now, even if the clock that wrote it ran ahead of this one."""
        now = max(now, self.recorded_at, self.admitted_at or 0, self.closure.at if self.closure else 0)
        return self.holds(now, now)

    def is_for(self, agent_class: str | None) -> bool:
        return agent_class is None or self.visibility in (None, "all", agent_class)

    def importance(self, now: int) -> float:
        use = min(1.0, math.log1p(self.accesses) / math.log(101))
        idle = max(0, now - max(self.accessed_at, self.admitted_at or 0, self.recorded_at))
        freshness = math.pow(0.5, idle / (14 * DAY))
        return (0.5 * self.outcome + 0.3 * self.novelty + 0.2 * use) * (0.5 * freshness + 0.3 * use + 0.1)


def joined(ours: Record, theirs: Record) -> Record:
    """Our record, with the history of another copy merged in. A rejection in either copy stands."""
    if not is_copy(ours, theirs):
        # Not a copy after all, so no decision about it applies to ours.
        return ours
    rated = max(ours, theirs, key=lambda record: (record.outcome_at, record.outcome))
    return structs.replace(
        ours,
        admitted_at=min(filter(None, (ours.admitted_at, theirs.admitted_at)), default=None),
        rejected_at=min(filter(None, (ours.rejected_at, theirs.rejected_at)), default=None),
        closure=min(filter(None, (ours.closure, theirs.closure)), default=None),
        outcome=rated.outcome,
        outcome_at=rated.outcome_at,
        **{name: max(getattr(ours, name), getattr(theirs, name)) for name in _ONLY_GROW},
    )


_ONLY_GROW = ("verified_at", "digested", "protected", "accesses", "accessed_at", "stale_at")


def is_copy(one: Record, other: Record) -> bool:
    """Whether they agree in all that never changes."""
    if one.redacted or other.redacted:
        provenance = structs.replace(one.provenance, source=other.provenance.source)
        other = structs.replace(
            other, provenance=provenance, **{name: getattr(one, name) for name in FREE_TEXT}
        )
    fixed = Record.__struct_fields__.index("admitted_at")
    return structs.astuple(one)[:fixed] == structs.astuple(other)[:fixed]


def iso(moment: int) -> str:
    return (_EPOCH + timedelta(microseconds=moment)).isoformat(timespec="microseconds").replace("+00:00", "Z")


def parse_moment(given: str | float, *, end: bool) -> int:
    """As `parse_bound`, but to the microsecond, so that the times in our own replies can be given back."""
    text = str(given)
    seconds = max(0, min(parse_bound(text, end=end), LATEST_TIME))
    if fraction := re.search(r"(?::[0-9]{2}|^[0-9]{5,})[.,]([0-9]+)", text):
        return seconds * SECOND + int(fraction[1][:6].ljust(6, "0"))
    return seconds * SECOND + (SECOND - 1 if end else 0)
