"""Carrying out a plan: conversations by tier, then by score, reading no more text than that needs."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cryo_daemon.search.candidates import Candidates
from cryo_daemon.search.plan import MatchTier, Meaning, QueryPlan, make_plan
from cryo_daemon.search.scope import MAX_MISSES, SearchScope
from cryo_daemon.search.scoring import Scores
from cryo_daemon.store.columns import Array
from cryo_protocol.archive import Query
from cryo_protocol.errors import BadInput

MAX_QUERY_LENGTH = 32_768
QUESTION_HITS = 20
# To give an exact count, no more candidates than this are checked.
_MAX_CHECKED_TO_COUNT = 200
# For a masked reader every hit must be checked, so no more than this many further ones are counted.
_MAX_COUNTED_MASKED = 10
_FIRST_SORTED = 32


@dataclass(slots=True)
class RankedHit:
    conv: int
    tier: MatchTier
    scores: Scores | None


@dataclass
class Ranking:
    plan: QueryPlan
    hits: list[RankedHit]
    total: int
    total_is_exact: bool


def rank(scope: SearchScope, asked: Query, meaning: Meaning = lambda: None) -> Ranking:
    """Raises `TooMuchToRead` past the scope's allowance, and `BadInput`."""
    if len(asked.text) + sum(map(len, asked.exclude)) > MAX_QUERY_LENGTH:
        raise BadInput(f"The query is too long: the limit is {MAX_QUERY_LENGTH:,} characters.")
    if asked.offset < 0 or (asked.limit is not None and asked.limit < 0):
        raise BadInput("A search's limit and offset cannot be negative.")
    end = None if asked.limit is None else min(asked.offset + asked.limit, sys.maxsize)
    while True:
        walk = _Walk(scope, make_plan(scope, asked, meaning), asked)
        hits = list(itertools.islice(walk.hits(), end))
        if not scope.mask or not scope.strike_masked([hit.conv for hit in hits]):
            break
    may_be_more = end is None or len(hits) == end
    more, is_exact = walk.count_rest() if asked.count and may_be_more else (0, True)
    return Ranking(walk.plan, hits[asked.offset :], len(hits) + more, is_exact)


class _Walk:
    def __init__(self, scope: SearchScope, plan: QueryPlan, asked: Query) -> None:
        self.plan = plan
        self._scope = scope
        self._limit = asked.limit
        self._tiers = plan.tiers()
        self._reached: list[MatchTier] = []
        # By conversation number: those that are neither given out nor ruled out.
        self._open = scope.convs.copy()
        for demand in plan.required_phrases:
            self._open &= demand.holders
        for ban in plan.bans:
            if ban.is_certain:
                self._open &= ~ban.holders

    def hits(self) -> Iterator[RankedHit]:
        given = 0
        for tier in self._tiers:
            self._reached.append(tier)
            # With no limit, a question is cut short, but never by a literal match.
            is_cut = self._limit is None and self.plan.is_question and not tier.is_literal
            if is_cut and given >= QUESTION_HITS:
                continue
            scores = tier.scores or self.plan.scores
            for conv in self._members(tier, scores, all_wanted=self._limit is None and not is_cut):
                self._open[conv] = False
                yield RankedHit(conv, tier, scores)
                given += 1
                if is_cut and given >= QUESTION_HITS:
                    break

    def count_rest(self) -> tuple[int, bool]:
        """How many hits were not given out, and whether that is exact or a bound: if masked, a lower one."""
        sure = np.zeros(len(self._open), bool)
        unsure: list[tuple[MatchTier, Array]] = []
        for tier in [*self._reached, *self._tiers]:
            if not tier.only_lifts:
                if self._doubts(tier):
                    unsure.append((tier, self._candidates(tier)))
                else:
                    sure |= self._candidates(tier)
        possible = np.logical_or.reduce([sure, *(candidates for _, candidates in unsure)])
        is_masked, count = self._scope.mask is not None, int(np.count_nonzero(sure))
        if not is_masked and np.count_nonzero(possible & ~sure) > _MAX_CHECKED_TO_COUNT:
            return int(np.count_nonzero(possible)), False
        for tier, candidates in unsure:
            for conv in np.flatnonzero(candidates & ~sure).tolist():
                if self._admits(tier, conv):
                    sure[conv], count = True, count + 1
                    if is_masked and count >= _MAX_COUNTED_MASKED:
                        return count, False
        return count, True

    def _members(self, tier: MatchTier, scores: Scores | None, *, all_wanted: bool) -> Iterator[int]:
        candidates, doubts = self._candidates(tier), self._doubts(tier)
        ordered = self._best_first(candidates.nonzero()[0], scores)
        if not doubts:
            return ordered
        if all_wanted:
            for evidence in doubts:
                evidence.confirm_all(candidates)
        elif tier.only_lifts and any(not evidence.is_indexed for evidence in tier.needs):
            return self._lifted(tier, ordered)
        return (conv for conv in ordered if self._admits(tier, conv))

    def _lifted(self, tier: MatchTier, ordered: Iterator[int]) -> Iterator[int]:
        misses = 0
        for conv in ordered:
            if self._admits(tier, conv):
                yield conv
            elif (misses := misses + 1) == MAX_MISSES:
                return

    def _candidates(self, tier: MatchTier) -> Array:
        candidates = self._open.copy()
        for evidence in tier.needs:
            candidates &= evidence.holders
        return candidates

    def _doubts(self, tier: MatchTier) -> list[Candidates]:
        return [e for e in (*self.plan.required_phrases, *tier.needs, *self.plan.bans) if not e.is_certain]

    def _admits(self, tier: MatchTier, conv: int) -> bool:
        if not all(evidence.confirms(conv) for evidence in tier.needs):
            return False
        if all(e.confirms(conv) for e in self.plan.required_phrases) and not any(
            e.confirms(conv) for e in self.plan.bans
        ):
            return True
        self._open[conv] = False
        return False

    def _best_first(self, convs: Array, scores: Scores | None) -> Iterator[int]:
        """By score, then the most recent first. Sorted a few at a time: most searches want only the first."""
        catalog = self._scope.corpus.catalog
        keys, step = (scores.total if scores else catalog.active_at).take(convs), _FIRST_SORTED
        while len(convs):
            if len(convs) > 4 * step and self._limit is not None:
                is_top = keys >= np.partition(keys, -step)[-step]
            else:
                is_top = np.ones(len(convs), bool)
            top = is_top.nonzero()[0]
            best = convs.take(top)
            order = np.lexsort((catalog.arrived.take(best), catalog.active_at.take(best), keys.take(top)))
            yield from best.take(order)[::-1].tolist()
            convs, keys, step = convs[~is_top], keys[~is_top], step * 16
