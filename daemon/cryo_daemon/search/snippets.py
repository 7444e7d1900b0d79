"""Choosing the message that shows why a conversation is a hit, and the line to cut from it.

The hit's candidate messages are tried from the highest score down, until one contains a pattern. The line is
the window of that message that has the most different patterns in it.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.search.candidates import Candidates
from cryo_daemon.search.patterns import Pattern, Phrase, Text, TextRange
from cryo_daemon.search.plan import QueryPlan
from cryo_daemon.search.ranking import RankedHit
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.store.flags import BRANCH, HEAD, HIDDEN
from cryo_protocol.archive import Snippet
from cryo_protocol.sessions import ROLES

WIDTH = 160
_LEAD = 40
_MAX_SPANS = 16
_MAX_TEXTS_WITHOUT_MATCH = 8
_SPACES = re.compile(r"\s+")


def snippets_of(scope: SearchScope, hit: RankedHit, plan: QueryPlan) -> Iterator[Snippet]:
    """A snippet of each message that matches, best first. There is none if only the title matched.

    If the query demands phrases, a message must have one of them.
    """
    roles = scope.corpus.roles
    clauses = with_required(plan.required, hit.tier.clauses)
    patterns = [pattern for one in clauses for pattern in one.patterns]
    needed = [pattern for one in plan.required for pattern in one.patterns]
    docs = np.concatenate([one.docs_in(hit.conv) for one in plan.required or hit.tier.clauses])
    docs = docs[roles.take(docs) != HEAD]
    if hit.scores is not None:
        docs = docs[np.argsort(-hit.scores.of_docs(hit.conv, docs), kind="stable")]
    vectors = (
        (hit.tier.vector_scores or plan.vector_scores) if all(one.is_indexed for one in clauses) else None
    )
    if vectors and hit.scores and 2 * hit.scores.of_words[hit.conv] < hit.scores.total[hit.conv]:
        # Most of the score is from meaning, so the nearest messages come first.
        docs = np.concatenate([vectors.docs[np.isin(vectors.docs, docs)], docs])
    # If too many of those fail, the documents at which ranking verified the hit are sure to match.
    first_matches = (one.first_match(hit.conv) for one in clauses if not one.is_indexed)

    tried: set[int] = set()
    misses = 0
    listed = itertools.takewhile(lambda _: misses < _MAX_TEXTS_WITHOUT_MATCH, map(int, docs))
    for doc in itertools.chain(listed, first_matches):
        if doc is None or doc in tried or roles[doc] == HEAD:
            continue
        tried.add(doc)
        text, _ = scope.read(doc)
        if any(map(text.contains, needed or patterns)):
            yield snippet_at(scope, doc, text, patterns, needed=needed)
        elif vectors and doc in vectors.docs:
            yield snippet_at(scope, doc, text, [], vectors.nearest_chunk(doc)[1])
        elif not patterns:
            yield snippet_at(scope, doc, text, [])
        else:
            misses += 1


def with_required(required: Sequence[Candidates], clauses: Sequence[Candidates]) -> list[Candidates]:
    """The required phrases, and the other clauses but for those of the phrases' own words."""
    phrases = [Text(one.text) for clause in required for one in clause.patterns if isinstance(one, Phrase)]

    def is_implied(clause: Candidates) -> bool:
        return bool(clause.patterns) and any(all(map(text.contains, clause.patterns)) for text in phrases)

    return [*required, *itertools.filterfalse(is_implied, clauses)]


def every_snippet(scope: SearchScope, hit: RankedHit, plan: QueryPlan) -> Iterator[Snippet]:
    """The snippets of `snippets_of`, then those of the messages that would put the hit in other tiers."""
    others = (
        RankedHit(hit.conv, tier, tier.scores or plan.scores)
        for tier in plan.tiers()
        if all(one.convs[hit.conv] for one in tier.clauses)
    )
    given: set[int] = set()
    for way in itertools.chain([hit], others):
        for snippet in snippets_of(scope, way, plan):
            if snippet.number not in given:
                given.add(snippet.number)
                yield snippet


def snippet_at(
    scope: SearchScope,
    doc: int,
    text: Text,
    patterns: Sequence[Pattern],
    start: int = 0,
    needed: Sequence[Pattern] = (),
) -> Snippet:
    corpus = scope.corpus
    line, highlights = cut(text, patterns, start, needed)
    number, role = corpus.catalog.number_at(doc), ROLES[corpus.roles.item(doc)]
    is_hidden = corpus.catalog.flags.item(doc) & (HIDDEN | BRANCH) != 0
    return Snippet(number, role, is_hidden, line, highlights)


def cut(
    text: Text, patterns: Sequence[Pattern], default_focus: int = 0, needed: Sequence[Pattern] = ()
) -> tuple[str, list[TextRange]]:
    """The line to show, and the ranges to highlight in it. With no match, it is cut at `default_focus`.

    If some of the patterns are `needed`, the line is cut at one of those.
    """
    found = sorted(
        (*span, which) for which, pattern in enumerate(patterns) for span in text.find(pattern, _MAX_SPANS)
    )

    def variety(first: int) -> int:
        reach = found[first][0] + WIDTH - _LEAD
        return len({span[2] for span in itertools.takewhile(lambda span: span[0] < reach, found[first:])})

    places = [at for at, span in enumerate(found) if not needed or patterns[span[2]] in needed]
    focus = found[max(places, key=variety)][0] if places else default_focus
    start, end = _window(text.raw, focus)
    line, highlights, done = "…" * (start > 0), [], start
    for low, high, _ in found:
        low, high = max(low, done), min(high, end)
        if low < high:
            line += _SPACES.sub(" ", text.raw[done:low])
            match = _SPACES.sub(" ", text.raw[low:high])
            highlights.append((len(line), len(line) + len(match)))
            line, done = line + match, high
    return line + _SPACES.sub(" ", text.raw[done:end]).rstrip() + "…" * (end < len(text.raw)), highlights


def _window(raw: str, focus: int) -> TextRange:
    """About `WIDTH` characters from a little before the focus, cut at spaces where there are any."""
    start = max(0, min(focus - _LEAD, len(raw) - WIDTH))
    if start and (space := _SPACES.search(raw, start, focus)):
        start = space.end()
    end = start + WIDTH
    if end >= len(raw):
        return start, len(raw)
    space_at = raw.rfind(" ", max(focus + 1, end - 20), end)
    return start, space_at if space_at > 0 else end
