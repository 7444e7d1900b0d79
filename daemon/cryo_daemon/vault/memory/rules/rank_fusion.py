"""Reciprocal rank fusion of three rankings: by words, by meaning, and by links from the best of those.

Search of the archive adds z-scores instead. That would not do here: links give an order but no score, and a
project may have too few records for a standard deviation.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from cryo_daemon.vault.memory.rules.record_index import RecordIndex
from cryo_daemon.vault.memory.rules.records import Record
from cryo_daemon.vault.memory.rules.token_budget import Scored

_RANK_OFFSET = 60
_SEEDS, _HOPS, _DECAY, _FAN_OUT = 5, 2, 0.5, 10
# Near the top of the ranking, this costs a stale record about ten places.
_STALE_FACTOR = 0.85


def fuse(arms: Mapping[str, Sequence[Record]], weights: Mapping[str, float]) -> list[Scored]:
    scores: defaultdict[str, float] = defaultdict(float)
    records = {}
    for name, ranked in arms.items():
        for rank, record in enumerate(ranked, 1):
            scores[record.id] += weights[name] / (_RANK_OFFSET + rank)
            records[record.id] = record
    fused = [
        Scored(record, round(scores[id] * (_STALE_FACTOR if record.is_stale else 1), 6))
        for id, record in records.items()
    ]
    return sorted(fused, key=lambda one: (-one.score, one.record.id))


def by_links(index: RecordIndex, best: Sequence[Scored], admits: Callable[[Record], bool]) -> list[Record]:
    """The best hits and their neighbours, by the strength that spreads to each. Empty if there are no links.

    The hits are ranked too. If only neighbours scored, the second hit would overtake the first merely by
    being linked to it. A walk never passes through a record that the caller may not see.
    """
    seeds = {one.record.id: 1 / rank for rank, one in enumerate(best[:_SEEDS], 1)}
    strengths, frontier = dict(seeds), seeds
    for _ in range(_HOPS):
        reached: dict[str, float] = {}
        for id, strength in frontier.items():
            for neighbour in index.neighbours(index.records[id], _FAN_OUT):
                if admits(neighbour):
                    reached[neighbour.id] = max(reached.get(neighbour.id, 0), strength * _DECAY)
        if not reached and frontier is seeds:
            return []
        frontier = {id: strength for id, strength in reached.items() if id not in strengths}
        strengths |= frontier
    return [index.records[id] for id in sorted(strengths, key=lambda id: -strengths[id])]
