"""Running a plan: hits come by tier, then by score, then newest first.

A tier's candidates are the intersection of its clauses' masks, less the conversations that an earlier tier
gave. They are sorted by score and verified one by one, so a search with a limit reads little more text than
its hits have. For a masked reader, the search is repeated until no hit owes a part of its score to a secret.
"""

import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cryo_daemon.search.candidates import Candidates
from cryo_daemon.search.plan import MatchTier, QueryPlan, VectorScorer, make_plan
from cryo_daemon.search.scope import MAX_MISSES, SearchScope
from cryo_daemon.search.scoring import Scores
from cryo_daemon.store.columns import Array
from cryo_protocol.archive import Query
from cryo_protocol.errors import BadInput

MAX_QUERY_LENGTH = 32_768
# A question matches nearly everything, so without a limit it gives this many hits, and all literal matches.
QUESTION_HITS = 20
# If an exact total would take verifying more conversations than this, an upper bound is given.
_MAX_VERIFIED_FOR_TOTAL = 200
# An upper bound could reveal a secret, so a masked reader gets a lower bound, of up to this many more hits.
_MAX_COUNTED_MASKED = 10
_FIRST_SORTED = 16
_MAX_READ_WHILE_TYPING = 5


@dataclass(slots=True)
class RankedHit:
    conv: int
    tier: MatchTier
    scores: Scores | None
    score: float = 0.0


@dataclass
class Ranking:
    plan: QueryPlan
    hits: list[RankedHit]
    total: int
    total_is_exact: bool
    # A mask of the conversations that `total` counts beyond the hits that were ranked.
    rest: Array | None = None


def check_bounds(query: Query) -> None:
    if len(query.text) + sum(map(len, query.exclude)) > MAX_QUERY_LENGTH:
        raise BadInput(f"The query is too long: the limit is {MAX_QUERY_LENGTH:,} characters.")
    if query.offset < 0 or (query.limit is not None and query.limit < 0):
        raise BadInput("A search's limit and offset cannot be negative.")


def rank(
    scope: SearchScope,
    query: Query,
    score_vectors: VectorScorer = lambda: None,
    planner: Callable[[SearchScope, Query, VectorScorer], QueryPlan] = make_plan,
) -> Ranking:
    """Raises `TooMuchToRead` past the scope's `max_reads`, and `BadInput`."""
    check_bounds(query)
    end = None if query.limit is None else min(query.offset + query.limit, sys.maxsize)
    while True:
        plan = planner(scope, query, score_vectors)
        collector = _Collector(scope, plan, has_limit=end is not None, is_typing=query.as_you_type)
        hits = list(itertools.islice(collector.hits(), end))
        if not scope.mask or not scope.drop_masked_postings([hit.conv for hit in hits]):
            break
    may_be_more = end is None or len(hits) == end
    rest, is_exact = collector.count_rest() if query.count and may_be_more else (None, True)
    more = 0 if rest is None else int(np.count_nonzero(rest))
    return Ranking(plan, hits[query.offset :], len(hits) + more, is_exact, rest)


class _Collector:
    def __init__(self, scope: SearchScope, plan: QueryPlan, *, has_limit: bool, is_typing: bool) -> None:
        self._plan = plan
        self._scope = scope
        self._has_limit = has_limit
        self._is_typing = is_typing
        # `hits` stops early, and `count_rest` needs all the tiers, including those already generated.
        self._tiers, self._tiers_to_count = itertools.tee(plan.tiers())
        # A mask of the conversations that have been neither given as hits nor ruled out.
        self._remaining = scope.convs.copy()
        for clause in plan.required:
            self._remaining &= clause.convs
        for clause in plan.excluded:
            if clause.is_certain:
                self._remaining &= ~clause.convs

    def hits(self) -> Iterator[RankedHit]:
        given = 0
        for tier in self._tiers:
            is_capped = not self._has_limit and self._plan.is_question and not tier.is_literal
            if is_capped and given >= QUESTION_HITS:
                continue
            scores = tier.scores or self._plan.scores
            members = self._members(tier, scores, all_wanted=not self._has_limit and not is_capped)
            for conv, score in itertools.islice(members, QUESTION_HITS - given if is_capped else None):
                self._remaining[conv] = False
                yield RankedHit(conv, tier, scores, score if scores else 0.0)
                given += 1

    def count_rest(self) -> tuple[Array, bool]:
        """A mask of the hits that were not given, and whether it is exact rather than a bound."""
        certain = np.zeros(len(self._remaining), bool)
        uncertain: list[tuple[MatchTier, Array]] = []
        is_masked, verified = self._scope.mask is not None, 0
        for tier in (tier for tier in self._tiers_to_count if not tier.only_promotes):
            if not self._unverified_clauses(tier):
                certain |= self._candidates(tier)
            elif not is_masked:
                uncertain.append((tier, self._candidates(tier)))
            else:
                # Later tiers are the costly ones, and are not made if this one has enough.
                for _ in self._verified(tier, self._candidates(tier), certain):
                    if (verified := verified + 1) == _MAX_COUNTED_MASKED:
                        return certain, False
        possible = np.logical_or.reduce([certain, *(candidates for _, candidates in uncertain)])
        if np.count_nonzero(possible & ~certain) > _MAX_VERIFIED_FOR_TOTAL:
            return possible, False
        for tier, among in uncertain:
            list(self._verified(tier, among, certain))
        return certain, True

    def _verified(self, tier: MatchTier, candidates: Array, certain: Array) -> Iterator[int]:
        """Verify the candidates that are not in the mask `certain`, and add those that match to it."""
        for conv in map(int, np.flatnonzero(candidates & ~certain)):
            if self._verify(tier, conv):
                certain[conv] = True
                yield conv

    def _members(
        self, tier: MatchTier, scores: Scores | None, *, all_wanted: bool
    ) -> Iterator[tuple[int, float]]:
        if any(clause.is_empty for clause in tier.clauses):
            return
        candidates, unverified = self._candidates(tier), self._unverified_clauses(tier)
        for clause in unverified if all_wanted else ():
            clause.verify_all(candidates)
        may_abandon = tier.only_promotes and not all_wanted and not all(c.is_indexed for c in tier.clauses)
        misses = 0
        for conv, score in self._best_first(candidates.nonzero()[0], scores):
            missed = self._missed_while_typing(tier, conv) if may_abandon and self._is_typing else 0
            if not missed and (not unverified or self._verify(tier, conv)):
                yield conv, score
            elif may_abandon and (misses := misses + max(missed, 1)) >= MAX_MISSES:
                return

    def _missed_while_typing(self, tier: MatchTier, conv: int) -> int:
        """A long session can have hundreds of candidates. A keystroke reads a few, and each is a miss."""
        return next(
            filter(None, (clause.misses_in(conv, _MAX_READ_WHILE_TYPING) for clause in tier.clauses)), 0
        )

    def _candidates(self, tier: MatchTier) -> Array:
        candidates = self._remaining.copy()
        for clause in tier.clauses:
            candidates &= clause.convs
        return candidates

    def _unverified_clauses(self, tier: MatchTier) -> list[Candidates]:
        return [c for c in (*self._plan.required, *tier.clauses, *self._plan.excluded) if not c.is_certain]

    def _verify(self, tier: MatchTier, conv: int) -> bool:
        if not all(clause.matches(conv) for clause in tier.clauses):
            return False
        has_required = all(clause.matches(conv) for clause in self._plan.required)
        if has_required and not any(clause.matches(conv) for clause in self._plan.excluded):
            return True
        self._remaining[conv] = False  # It would fail in every later tier too.
        return False

    def _best_first(self, convs: Array, scores: Scores | None) -> Iterator[tuple[int, float]]:
        """Most searches want only the first few, so the best 16 are found, then the next 256, and so on.

        The conversations with the highest ceilings are scored first. That sets a threshold, and no
        conversation whose ceiling is below it is scored in that round.
        """
        catalog, step = self._scope.corpus.catalog, _FIRST_SORTED
        score = scores.of if scores else catalog.active_at.take
        while len(convs):
            if len(convs) > 16 * step and self._has_limit:
                ceilings = (scores.ceilings if scores else catalog.active_at).take(convs)
                likeliest = convs.compress(ceilings >= np.partition(ceilings, -4 * step)[-4 * step])
                threshold = np.partition(score(likeliest), -step)[-step]
                chosen = (ceilings >= threshold).nonzero()[0]
            else:
                chosen = np.arange(len(convs))
            keys = score(convs.take(chosen))
            if len(convs) > 16 * step and self._has_limit:
                top = (keys >= np.partition(keys, -step)[-step]).nonzero()[0]
                chosen, keys = chosen.take(top), keys.take(top)
            best = convs.take(chosen)
            order = np.lexsort((catalog.arrived.take(best), catalog.active_at.take(best), keys))[::-1]
            yield from zip(map(int, best.take(order)), map(float, keys.take(order)), strict=True)
            convs, step = np.delete(convs, chosen) if len(chosen) < len(convs) else convs[:0], step * 16
