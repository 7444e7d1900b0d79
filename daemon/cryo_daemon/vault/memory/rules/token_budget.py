"""Fitting records into a model's context: the injection gate, and the budget of tokens."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cryo_daemon.text import words
from cryo_daemon.vault.memory.rules.records import Record

TOTAL_CAP = 3500
SLOT_CAPS = {
    "executive": 300, "procedural": 600, "semantic": 800, "episodic": 800, "execution": 1000, "buffer": 300,
}  # fmt: skip

_NEARLY_EQUAL_SCORE = 0.9
_SHORT_TOKENS = 128
_OUTCOME_WORDS = re.compile(r"(?i)\b(?:fix|fixed|resolved|outcome|tests pass)\b")
_MAX_WORD_LENGTH = 24


class Scored(NamedTuple):
    # The record's summary is already masked, so that its tokens are counted as the caller will see them.
    record: Record
    score: float


def tokens(text: str) -> int:
    """Words x 1.3. A long run counts as several, as does each character of an unspaced script."""
    count = sum(math.ceil(len(word) / _MAX_WORD_LENGTH) for word in text.split())
    if not text.isascii():
        count += sum(len(run.text) - 1 for run in words.runs(words.fold(text)) if run.paired)
    return math.ceil(count * 13 / 10)


def slot_of(record: Record) -> str:
    return record.slot if record.slot in SLOT_CAPS else record.layer


def compose(ranked: Sequence[Scored], now: int) -> tuple[list[Scored], dict[str, int]]:
    """The records that fit, in order, and the tokens used in each slot. The least relevant are dropped."""
    sizes = {record.id: tokens(record.summary) for record, _ in ranked}
    # A record too large for its slot is dropped first, so that it pushes no others out.
    kept = {one.record.id: one for one in ranked if sizes[one.record.id] <= SLOT_CAPS[slot_of(one.record)]}
    used: Counter[str] = Counter()
    for id, (record, _) in kept.items():
        used[slot_of(record)] += sizes[id]
    weakest = sorted(kept.values(), key=lambda one: (one.score, one.record.importance(now)))
    for by_slot in (True, False):
        for record, _ in weakest:
            slot = slot_of(record)
            is_over = used[slot] > SLOT_CAPS[slot] if by_slot else used.total() > TOTAL_CAP
            if is_over and record.id in kept:
                del kept[record.id]
                used[slot] -= sizes[record.id]
    return list(kept.values()), {slot: used[slot] for slot in SLOT_CAPS}


def injection(mode: str, *, needs_memory: bool, prior_failure: bool) -> tuple[bool, str]:
    """Whether the gate is open, and why."""
    if mode != "gated":
        return mode == "always_on", mode
    reason = "needs_memory" if needs_memory else "prior_failure" if prior_failure else "no_signal"
    return reason != "no_signal", reason


def by_usefulness(ranked: Sequence[Scored]) -> list[Scored]:
    """Among records of nearly equal score, short accounts of an outcome first."""

    def preference(one: Scored) -> tuple[bool, int]:
        size = tokens(one.record.summary)
        return not (size <= _SHORT_TOKENS and _OUTCOME_WORDS.search(one.record.summary)), size

    ordered: list[Scored] = []
    while rest := ranked[len(ordered) :]:
        ordered += sorted(
            (one for one in rest if one.score >= _NEARLY_EQUAL_SCORE * rest[0].score), key=preference
        )
    return ordered
