"""Choosing the message that shows why a conversation is a hit, and the line to cut from it."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from cryo_daemon.recall.evidence import Evidence
from cryo_daemon.recall.patterns import Pattern, Span, Text, holds
from cryo_daemon.recall.ranking import Ranked
from cryo_daemon.recall.scope import Scope
from cryo_daemon.store.table import HEAD
from cryo_protocol.archive import Snippet
from cryo_protocol.sessions import ROLES

WIDTH = 160
_LEAD = 40
_MOST_SPANS = 50
_MOST_TRIED = 8
_SPACES = re.compile(r"\s+")


def snippet_of(scope: Scope, hit: Ranked, demands: Sequence[Evidence]) -> Snippet | None:
    """None if only the title matched."""
    corpus = scope.corpus
    evidence = [*demands, *hit.tier.needs]
    patterns = [pattern for one in evidence for pattern in one.patterns]
    places = np.concatenate([one.places_in(hit.slot) for one in demands or hit.tier.needs])
    if hit.scores is not None:
        places = places[np.argsort(-hit.scores.of_places.take(places), kind="stable")]
    # Where a pattern had to be looked for, the place at which it was found is sure to show it.
    witnesses = [one.witness(hit.slot) for one in evidence if not one.is_indexed]
    tried = [*places[corpus.roles.take(places) != HEAD][:_MOST_TRIED].tolist(), *witnesses]
    for place in dict.fromkeys(tried):
        if place is None or corpus.roles[place] == HEAD:
            continue
        text, _ = scope.read(place)
        if not patterns or any(holds(text, pattern) for pattern in patterns):
            line, highlights = cut(text, patterns)
            number, role = corpus.catalog.numbers.item(place), ROLES[corpus.roles.item(place)]
            return Snippet(number, role, not corpus.shown[place], line, highlights)
    return None


def cut(text: Text, patterns: Sequence[Pattern]) -> tuple[str, list[Span]]:
    """The stretch with the most different patterns in it, as one line, and where they are in that."""
    found = sorted(
        (*span, which)
        for which, pattern in enumerate(patterns)
        for span in text.unfold(
            itertools.islice(pattern.spans(text.under(pattern.fold)), _MOST_SPANS), pattern.fold
        )
    )

    def variety(first: int) -> int:
        reach = found[first][0] + WIDTH - _LEAD
        return len(
            {which for _, _, which in itertools.takewhile(lambda span: span[0] < reach, found[first:])}
        )

    focus = found[max(range(len(found)), key=variety)][0] if found else 0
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


def _window(raw: str, focus: int) -> Span:
    """About `WIDTH` characters from a little before the focus, cut at spaces where there are any."""
    start = max(0, min(focus - _LEAD, len(raw) - WIDTH))
    if start and (space := _SPACES.search(raw, start, focus)):
        start = space.end()
    end = start + WIDTH
    if end >= len(raw):
        return start, len(raw)
    space_at = raw.rfind(" ", max(focus + 1, end - 20), end)
    return start, space_at if space_at > 0 else end
