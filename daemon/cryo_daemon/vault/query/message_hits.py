"""A search whose hits are messages, as grep's are lines: in one conversation, or in the whole archive."""

import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Iterator

import numpy as np
from msgspec import structs

from cryo_daemon.search.matching_messages import MessageMatch, matching_messages
from cryo_daemon.search.plan import MatchTier, QueryPlan
from cryo_daemon.search.ranking import RankedHit, Ranking
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.snippets import snippet_at, snippets_of, with_required
from cryo_daemon.vault.core.addresses import Address, resolve_address
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.search import corrected, here_or_in_worker, rank_query, with_query_scope
from cryo_protocol.archive import Hit, Query, Results, Snippet
from cryo_protocol.errors import BadInput

_GROWTH = 4


def search_messages(reader: Reader, query: Query, within: str | None = None) -> Results:
    """A hit for each matching message: the best conversation first, and its messages in order.

    `within` is an id, a prefix or `ID#N-M`. The limit and the offset count messages. The total is exact
    within one conversation. Otherwise it is a lower bound if there are more hits than were asked for.
    """
    if query.offset < 0 or (query.limit or 0) < 0:
        raise BadInput("A search's limit and offset cannot be negative.")
    if query.mode == "auto":
        # Every message is near in meaning to some degree, so there would be no end to the matches.
        query = structs.replace(query, mode="words")
    address = None if within is None else resolve_address(reader, within)
    return here_or_in_worker(reader, _search, query, address)


def _search(reader: Reader, host: object, query: Query, within: Address | None) -> Results:
    id, first, last = within or (None, None, None)
    numbers = range(first or 0, sys.maxsize if last is None else last + 1)
    end = sys.maxsize if query.limit is None else min(query.offset + query.limit, sys.maxsize)
    summarise = functools.cache(reader.summarise)

    def results(scope: SearchScope) -> Results:
        found = Results([], 0)
        # A word is no typo merely because this conversation lacks it, so the whole scope judges spelling.
        asked, spellings = corrected(reader, scope, query, found)
        advice = list(found.notes)
        if id is not None:
            only = np.arange(len(scope.convs)) == reader.conv(id)
            scope = dataclasses.replace(scope, convs=scope.convs & only)

        def rank(limit: int | None) -> Ranking:
            found.notes[:] = advice
            page = structs.replace(asked, limit=limit, offset=0, count=False)
            return rank_query(reader, scope, page, found.notes, spellings)

        for hit, plan, tiers in _conversations(rank, None if query.limit is None else query.limit + 1):
            for match in _matches(scope, hit, plan, tiers):
                if match.number not in numbers:
                    continue
                found.total += 1
                if query.offset < found.total <= end:
                    found.hits.append(Hit(summarise(hit.conv), hit.score, _snippet(scope, match)))
                elif found.total > end and (id is None or not query.count):
                    found.total_is_exact, found.total_is_least = False, True
                    return found
        return found

    return with_query_scope(reader, query, results)


def _conversations(
    rank: Callable[[int | None], Ranking], limit: int | None
) -> Iterator[tuple[RankedHit, QueryPlan, list[MatchTier]]]:
    """The hits, best first, each with its plan and that plan's tiers. More are ranked as they are needed."""
    given: set[int] = set()
    while True:
        ranking = rank(limit)
        tiers = list(ranking.plan.tiers()) if ranking.hits else []
        for hit in ranking.hits:
            if hit.conv not in given:
                given.add(hit.conv)
                yield hit, ranking.plan, tiers
        if limit is None or len(ranking.hits) < limit:
            return
        limit *= _GROWTH


def _matches(
    scope: SearchScope, hit: RankedHit, plan: QueryPlan, tiers: list[MatchTier]
) -> Iterator[MessageMatch | Snippet]:
    """If the query's words never meet in one message, the messages that make it a hit together are given."""
    if plan.vector_scores:
        # A hit by meaning has no words to look for. Its snippets are cut where its meaning is nearest.
        return iter(sorted(snippets_of(scope, hit, plan), key=lambda snippet: snippet.number))
    matches = matching_messages(scope, hit.conv, [hit.tier, *tiers], plan.required)
    if first := next(matches, None):
        return itertools.chain([first], matches)
    each_alone = [MatchTier(hit.tier.name, [one]) for one in with_required(plan.required, hit.tier.clauses)]
    return matching_messages(scope, hit.conv, each_alone, [])


def _snippet(scope: SearchScope, match: MessageMatch | Snippet) -> Snippet:
    if isinstance(match, Snippet):
        return match
    return snippet_at(scope, match.doc, scope.read(match.doc)[0], match.patterns)
