"""Every message of a conversation that matches a query.

A message matches if it satisfies all the clauses of some tier by itself. A clause that only the title
satisfies is taken as met. Messages are checked as they are reached, so a page costs little more than its
own text.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cryo_daemon.search.candidates import Candidates
from cryo_daemon.search.patterns import Pattern
from cryo_daemon.search.plan import MatchTier
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.snippets import with_required
from cryo_daemon.store.flags import HEAD


class MessageMatch(NamedTuple):
    number: int
    doc: int
    # What to highlight in it.
    patterns: Sequence[Pattern]


def matching_messages(
    scope: SearchScope, conv: int, tiers: Iterable[MatchTier], required: Sequence[Candidates]
) -> Iterator[MessageMatch]:
    """In the order of their numbers."""

    def satisfies(doc: int, clause: Candidates) -> bool:
        return clause.is_certain or any(map(scope.read(doc)[0].contains, clause.patterns))

    @functools.cache
    def candidates(clause: Candidates) -> set[int]:
        docs = clause.docs_in(conv)
        messages = docs[scope.corpus.roles.take(docs) != HEAD].tolist()
        only_title = len(messages) < len(docs) and not any(satisfies(doc, clause) for doc in messages)
        return set() if only_title else set(messages)

    # For each document, the clauses of each tier in which the index allows it.
    ways: dict[int, list[list[Candidates]]] = {}
    for tier in tiers:
        clauses = with_required(required, tier.clauses)
        if not all(clause.convs[conv] for clause in clauses):
            continue
        in_messages = list(filter(candidates, clauses))
        if in_messages and all(clause.matches(conv) for clause in clauses if not candidates(clause)):
            for doc in set.intersection(*map(candidates, in_messages)):
                ways.setdefault(doc, []).append(in_messages)

    for number, doc in sorted((scope.corpus.catalog.number_at(doc), doc) for doc in ways):
        scope.check()
        if met := next((way for way in ways[doc] if all(satisfies(doc, one) for one in way)), None):
            yield MessageMatch(number, doc, [pattern for clause in met for pattern in clause.patterns])
