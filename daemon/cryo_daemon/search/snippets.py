"""Choosing the message that shows why a conversation is a hit, and the line to cut from it."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from cryo_daemon.search.patterns import Pattern, Text, TextRange, holds
from cryo_daemon.search.plan import QueryPlan
from cryo_daemon.search.ranking import RankedHit
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.scoring import Scores
from cryo_daemon.store.table import BRANCH, HEAD, HIDDEN
from cryo_protocol.archive import Snippet
from cryo_protocol.sessions import ROLES

WIDTH = 160
_LEAD = 40
_MAX_SPANS = 16
_MAX_MISSES = 8
_SPACES = re.compile(r"\s+")


def snippets_of(scope: SearchScope, hit: RankedHit, plan: QueryPlan) -> Iterator[Snippet]:
    """Of the messages that match, best first. There is none if only the title did."""
    roles = scope.corpus.roles
    evidence = [*plan.required_phrases, *hit.tier.needs]
    patterns = [pattern for one in evidence for pattern in one.patterns]
    docs = np.concatenate([one.docs_in(hit.conv) for one in plan.required_phrases or hit.tier.needs])
    docs = docs[roles.take(docs) != HEAD]
    if hit.scores is not None:
        docs = docs[np.argsort(-hit.scores.of_docs.take(docs), kind="stable")]
    near = plan.vector_scores if all(one.is_indexed for one in evidence) else None
    if near and hit.scores and _is_mostly_meaning(hit.scores, hit.conv):
        docs = np.concatenate([near.docs[np.isin(near.docs, docs)], docs])
    # Where a pattern had to be looked for, the document at which it was found is sure to show it.
    witnesses = (one.witness(hit.conv) for one in evidence if not one.is_indexed)

    tried: set[int] = set()
    misses = 0
    listed = itertools.takewhile(lambda _: misses < _MAX_MISSES, map(int, docs))
    for doc in itertools.chain(listed, witnesses):
        if doc is None or doc in tried or roles[doc] == HEAD:
            continue
        tried.add(doc)
        text, _ = scope.read(doc)
        if any(holds(text, pattern) for pattern in patterns):
            yield snippet_at(scope, doc, text, patterns)
        elif near and doc in near.docs:
            yield snippet_at(scope, doc, text, [], near.nearest_in(doc)[1])
        elif not patterns:
            yield snippet_at(scope, doc, text, [])
        else:
            misses += 1


def every_snippet(scope: SearchScope, hit: RankedHit, plan: QueryPlan) -> Iterator[Snippet]:
    """As `snippets_of`, then of the messages by which it would be in lower tiers."""
    others = (
        RankedHit(hit.conv, tier, tier.scores or plan.scores)
        for tier in plan.tiers()
        if all(one.holders[hit.conv] for one in tier.needs)
    )
    given: set[int] = set()
    for way in itertools.chain([hit], others):
        for snippet in snippets_of(scope, way, plan):
            if snippet.number not in given:
                given.add(snippet.number)
                yield snippet


def snippet_at(
    scope: SearchScope, doc: int, text: Text, patterns: Sequence[Pattern], start: int = 0
) -> Snippet:
    corpus = scope.corpus
    line, highlights = cut(text, patterns, start)
    number, role = corpus.catalog.number_at(doc), ROLES[corpus.roles.item(doc)]
    is_hidden = corpus.catalog.flags.item(doc) & (HIDDEN | BRANCH) != 0
    return Snippet(number, role, is_hidden, line, highlights)


def _is_mostly_meaning(scores: Scores, conv: int) -> bool:
    return bool(2 * scores.of_words[conv] < scores.total[conv])


def cut(text: Text, patterns: Sequence[Pattern], otherwise: int = 0) -> tuple[str, list[TextRange]]:
    """The stretch with the most different patterns, else that at `otherwise`, and where they are in it."""
    found = sorted(
        (*span, which)
        for which, pattern in enumerate(patterns)
        for span in text.unfold(
            itertools.islice(pattern.spans(text.under(pattern.fold)), _MAX_SPANS), pattern.fold
        )
    )

    def variety(first: int) -> int:
        reach = found[first][0] + WIDTH - _LEAD
        return len(
            {which for _, _, which in itertools.takewhile(lambda span: span[0] < reach, found[first:])}
        )

    focus = found[max(range(len(found)), key=variety)][0] if found else otherwise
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
