"""The search of `cryo recall`. As in resonant-archive, hits are messages, and filters apply to each."""

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from cryo_daemon.recall.ranking import Ranked, Ranking
from cryo_daemon.recall.scope import Scope, TooMuchToRead
from cryo_daemon.recall.snippets import every_snippet
from cryo_daemon.store.columns import Array
from cryo_daemon.store.table import BRANCH, HEAD, HIDDEN, NO_TIME, ROLE_BITS
from cryo_daemon.text.anchors import anchors
from cryo_daemon.vault import chronicles, listing, searching, surveying, vectors
from cryo_daemon.vault.filtering import label_matches
from cryo_daemon.vault.reader import Reader
from cryo_protocol.archive import Filters, Mode, Query, Snippet, Summary
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import ROLES, Role

RecallMode = Literal["hybrid", "fts", "vector", "anchor"]

# An anchor ranks first in any search, so `auto` is also the nearest that a plain search has to `anchor`.
MODES: dict[str, Mode] = {"hybrid": "auto", "fts": "words", "vector": "meaning", "anchor": "auto"}
SPEAKERS: dict[str, Role] = {role: role for role in ROLES} | {
    "agent": "model",
    "assistant": "model",
    "peer": "user",
}
_MOST_ANCHORS = 8


class RecallSettings(Struct, frozen=True):
    # An agent has its own last hours in its context already.
    live_sources: tuple[str, ...] = ("chronicle", "claude-code")
    withhold_hours: Annotated[float, Meta(ge=0)] = 6.0


class Choice(Struct, frozen=True):
    """Which messages may be hits."""

    # Without roles.
    filters: Filters = Filters()
    speakers: tuple[str, ...] = ()
    hidden: bool = False
    recent: bool = False


class Line(Struct):
    session: Summary
    snippet: Snippet
    speaker: str
    created_at: int | None
    # Its conversation's rank by each signal that found it, from 1.
    ranks: dict[str, int]


class Recalled(Struct):
    lines: list[Line]
    # How many conversations hold a match in the messages that were withheld.
    withheld: int
    notes: list[str]


def search(reader: Reader, text: str, mode: RecallMode, limit: int, choice: Choice) -> Recalled:
    try:
        return _search(reader, None, text, mode, limit, choice)
    except TooMuchToRead:
        return reader.offload(_search, text, mode, limit, choice)


def check_sources(reader: Reader, wanted: tuple[str, ...]) -> None:
    known = [source for source in listing.stats(reader).sources if source] if wanted else []
    for one in wanted:
        if not any(label_matches(source, [one]) for source in known):
            raise BadInput(f"Unknown source {one!r}. The archive has: {', '.join(known[:30]) or 'none'}")


def chosen_places(reader: Reader, choice: Choice) -> tuple[Array, Array]:
    """By place: the messages that may be hits, and those that could but for being so recent."""
    catalog = reader.snapshot.catalog
    times, roles = surveying.message_times(catalog), catalog.flags & ROLE_BITS
    chosen = surveying.within(times, choice.filters)
    if choice.speakers:
        if unknown := [name for name in choice.speakers if name not in SPEAKERS]:
            raise BadInput(f"Unknown speaker {unknown[0]!r}. Choose from: {', '.join(SPEAKERS)}")
        codes = [ROLES.index(SPEAKERS[name]) for name in choice.speakers if name != "peer"]
        chosen &= np.where(_by_peers(reader), "peer" in choice.speakers, np.isin(roles, codes))
    # Whoever asks for what tools said means what is hidden.
    if not choice.hidden and not {"tool", "system", "thought"}.intersection(choice.speakers):
        chosen &= catalog.flags & (HIDDEN | BRANCH) == 0
    chosen &= roles != HEAD
    settings = reader.vault.settings.section("recall", RecallSettings)
    if choice.recent or not settings.withhold_hours or not settings.live_sources:
        return chosen, np.zeros(len(chosen), bool)
    is_live = catalog.where(lambda labels: label_matches(labels.source, settings.live_sources))
    recent = is_live[catalog.slot_of] & (times > time.time() - 3600 * settings.withhold_hours)
    return chosen & ~recent, chosen & recent


def _search(
    reader: Reader, host: object, text: str, mode: RecallMode, limit: int, choice: Choice
) -> Recalled:
    chosen, withheld = chosen_places(reader, choice)
    notes: list[str] = []
    queries = _queries(text, mode, limit)
    lines = searching.with_scope(
        reader, choice.filters, lambda scope: _lines(reader, scope, queries, notes), chosen
    )

    def count(scope: Scope) -> int:
        return searching.ranked(reader, scope, Query(queries[0].text, queries[0].mode, limit=0), []).total

    held_back = searching.with_scope(reader, choice.filters, count, withheld) if withheld.any() else 0
    if mode == "hybrid" and not notes and vectors.of(reader.vault).content is None:
        notes.append("Searched by words alone: `cryo embed` turns on search by meaning.")
    return Recalled(lines[:limit], held_back, list(dict.fromkeys(notes)))


def _queries(text: str, mode: RecallMode, limit: int) -> list[Query]:
    if mode == "anchor":
        found = [anchor.text for anchor in anchors(text)][:_MOST_ANCHORS] or [text]
        return [Query(anchor, "exact", limit=limit, count=False) for anchor in found]
    return [Query(text, MODES[mode], limit=limit, count=False, advise=True)]


def _lines(reader: Reader, scope: Scope, queries: list[Query], notes: list[str]) -> list[Line]:
    """Those that several queries find come first."""
    catalog, peers, times = (
        scope.corpus.catalog,
        _by_peers(reader),
        surveying.message_times(scope.corpus.catalog),
    )
    lines: dict[tuple[int, int], Line] = {}
    votes: Counter[tuple[int, int]] = Counter()
    for query in queries:
        ranking = searching.ranked(reader, scope, query, notes)
        for position, hit, snippet in itertools.islice(_in_turn(scope, ranking), query.limit):
            here = (
                (catalog.slot_of == hit.slot) & (catalog.numbers == snippet.number) & (catalog.flags != HEAD)
            )
            place = int(here.argmax())
            speaker = "peer" if peers[place] else "assistant" if snippet.role == "model" else snippet.role
            when = None if times[place] == NO_TIME else times.item(place)
            ranks = _ranks(ranking, hit, position)
            lines.setdefault(
                (hit.slot, snippet.number), Line(reader.summarise(hit.slot), snippet, speaker, when, ranks)
            )
            votes[hit.slot, snippet.number] += 1
    return [lines[key] for key, _ in votes.most_common()]


def _in_turn(scope: Scope, ranking: Ranking) -> Iterator[tuple[int, Ranked, Snippet]]:
    """The messages of the conversation of rank r stand at r, 3r, 5r and so on: the best gives several."""
    snippets = [every_snippet(scope, hit, ranking.plan) for hit in ranking.hits]
    queue = [(rank, rank) for rank in range(1, len(snippets) + 1)]
    while queue:
        standing, rank = heapq.heappop(queue)
        if snippet := next(snippets[rank - 1], None):
            yield rank, ranking.hits[rank - 1], snippet
            heapq.heappush(queue, (standing + 2 * rank, rank))


def _ranks(ranking: Ranking, hit: Ranked, position: int) -> dict[str, int]:
    near = ranking.plan.near
    signals = {"fts": hit.scores and hit.scores.of_words, "vector": near and near.best}
    ranks = {
        name: int(np.count_nonzero(scores > scores[hit.slot])) + 1
        for name, scores in signals.items()
        if isinstance(scores, np.ndarray) and scores[hit.slot] > 0
    }
    return ranks | ({"anchor": position} if hit.tier.name.startswith(("anchor", "text")) else {})


def _by_peers(reader: Reader) -> Array:
    """By place: said by another agent or another person."""
    catalog = reader.snapshot.catalog
    by_peers: Array = catalog.where(lambda labels: labels.people)[catalog.slot_of]
    by_peers[chronicles.peers(reader)] = True
    return by_peers
