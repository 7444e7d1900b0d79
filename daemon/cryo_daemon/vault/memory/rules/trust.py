"""Who may do what. `_MATRIX` alone decides whether a tier may do an operation in a layer.

A greater tier is less trusted, so whatever derives from several inputs takes their `max`.
"""

import threading
import time
from collections import deque
from enum import IntEnum, StrEnum
from typing import Literal, get_args

from msgspec import Struct

from cryo_daemon.vault.memory.rules.errors import Denied

Layer = Literal["episodic", "semantic", "procedural", "execution"]
LAYERS: tuple[Layer, ...] = get_args(Layer)
Source = Literal["human", "verified_agent", "unverified_agent", "environment"]
# Each tier's own source. It may also claim those of the tiers below it.
_SOURCES: tuple[Source, ...] = get_args(Source)


class Tier(IntEnum):
    T0 = 0  # The operator.
    T1 = 1  # A trusted agent.
    T2 = 2  # An unverified agent.
    T3 = 3  # Tool output.


class Operation(StrEnum):
    WRITE = "write"
    PROPOSE = "propose"
    FORCE = "force"
    FORGET = "forget"
    REVIEW = "review"
    READ = "read"
    IMPORT = "import"
    PROTECT = "protect"
    VERIFY = "verify"
    HAND_OVER = "hand over"


class GateResult(StrEnum):
    YES = "yes"
    NO = "no"
    QUARANTINED = "quarantined"
    GATED = "gated"
    CANDIDATE = "candidate"


def _row(verdicts: str, *layers: Layer) -> dict[Layer, tuple[GateResult, ...]]:
    return dict.fromkeys(layers or LAYERS, tuple(map(GateResult, verdicts.split())))


_NOBODY = _row("no no no no", "execution")
# The verdicts are for T0, T1, T2 and T3.
_MATRIX = {
    Operation.WRITE: _row("yes yes yes quarantined", "episodic")
    | _row("gated gated no no", "semantic")
    | _row("candidate candidate candidate no", "procedural")
    | _row("yes yes no no", "execution"),
    Operation.PROPOSE: _row("yes yes no no") | _NOBODY,
    Operation.FORCE: _row("yes no no no") | _NOBODY,
    Operation.FORGET: _row("yes no no no"),
    Operation.REVIEW: _row("yes no no no"),
    Operation.READ: _row("yes yes yes yes"),
    Operation.IMPORT: _row("yes no no no"),
    Operation.PROTECT: _row("yes yes no no"),
    Operation.VERIFY: _row("yes yes yes no"),
    Operation.HAND_OVER: _row("yes yes yes no"),
}


def may(tier: Tier, operation: Operation, layer: Layer) -> bool:
    return _MATRIX[operation][layer][tier] is not GateResult.NO


def gate(tier: Tier, operation: Operation, layer: Layer, *inputs: Tier) -> GateResult:
    """The verdict for the least trusted of the caller and the inputs. Raises `Denied` for a no."""
    if not may(tier, operation, layer):
        allowed = ", ".join(other.name for other in Tier if may(other, operation, layer))
        raise Denied(
            f"{tier.name} may not {operation} in the {layer} layer.",
            f"That is for {allowed}. The user sets a client's tier, with --tier." if allowed else "",
        )
    lowest = max((tier, *inputs))
    if not may(lowest, operation, layer):
        raise Denied(
            f"This derives from a {lowest.name} record, which is too low for the {layer} layer.",
            code="TIER_CEILING",
        )
    return _MATRIX[operation][layer][lowest]


def source_for(tier: Tier, claimed: str | None) -> Source:
    return next((source for source in _SOURCES[tier:] if source == claimed), _SOURCES[tier])


class RateLimiter:
    """Limits one client's calls in any minute."""

    def __init__(self) -> None:
        self._times: deque[float] = deque()
        self._lock = threading.Lock()

    def count(self, limit: int) -> None:
        with self._lock:
            moment = time.monotonic()
            while self._times and self._times[0] <= moment - 60:
                self._times.popleft()
            if len(self._times) >= limit:
                wait = int(self._times[-limit] + 61 - moment)
                raise Denied(
                    f"More than {limit} calls in a minute.", f"Try again in {wait} s.", code="RATE_LIMIT"
                )
            self._times.append(moment)


class Actor(Struct, frozen=True):
    """Who is calling. It comes from how a process was started, never from what it sends."""

    tier: Tier
    # The project of a call that names none. If `pinned`, the caller can reach no other.
    project: str = "default"
    pinned: bool = False

    def project_for(self, named: str | None) -> str:
        return self.project if self.pinned or not named or named.isspace() else named.strip()

    def reaches(self, project: str) -> bool:
        return not self.pinned or project == self.project


OPERATOR = Actor(Tier.T0)
