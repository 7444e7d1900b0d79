"""The search of `cryo recall`. As in resonant-archive, its hits are messages."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from cryo_daemon.search import query
from cryo_daemon.search.ranking import RankedHit, Ranking
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.snippets import every_snippet
from cryo_daemon.store.flags import HEAD
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.text.anchors import anchors
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.embeddings import vector_file
from cryo_daemon.vault.navigate import overview
from cryo_daemon.vault.query import search, semantic
from cryo_daemon.vault.recall_compat.message_filters import MessageFilter, by_peers, chosen_docs
from cryo_protocol.archive import Mode, Query, Snippet, Summary
from cryo_protocol.errors import Refused

RecallMode = Literal["hybrid", "fts", "vector", "anchor"]

# An anchor ranks first in any search, so `auto` is also the nearest that a plain search has to `anchor`.
RECALL_MODES: dict[str, Mode] = {"hybrid": "auto", "fts": "words", "vector": "meaning", "anchor": "auto"}
_MAX_ANCHORS = 8


class MessageHit(Struct):
    session: Summary
    snippet: Snippet
    speaker: str
    created_at: int | None
    # Its conversation's rank by each signal that found it, from 1.
    ranks: dict[str, int] = {}
    # Set only by `associated_messages`.
    cosine: float | None = None


class MessageResults(Struct):
    hits: list[MessageHit]
    # How many conversations hold a match in the messages that were withheld.
    withheld: int
    notes: list[str]


def search_messages(
    reader: Reader, text: str, mode: RecallMode, limit: int, message_filter: MessageFilter
) -> MessageResults:
    return search.here_or_in_worker(reader, _search, text, mode, limit, message_filter)


def associated_messages(
    reader: Reader, address: str, count: int, message_filter: MessageFilter
) -> MessageResults:
    found = semantic.similar_messages(
        reader, address, count, message_filter.filters, chosen_docs(reader, message_filter)[0]
    )
    describe = _describer(reader)
    hits = [
        structs.replace(describe(reader.conv(hit.session.id), hit.snippet), cosine=round(hit.score, 2))
        for hit in found.hits
        if hit.snippet
    ]
    return MessageResults(hits, 0, found.notes)


def _search(
    reader: Reader, host: object, text: str, mode: RecallMode, limit: int, message_filter: MessageFilter
) -> MessageResults:
    chosen, withheld = chosen_docs(reader, message_filter)
    notes: list[str] = []
    queries = _queries(text, mode, limit)
    has_vectors = vector_file.vector_file_of(reader.vault).content is not None

    def find(scope: SearchScope) -> list[MessageHit]:
        hits = _find_hits(reader, scope, queries, notes)
        request = query.parse(text)
        # Hybrid promises search by meaning, which a lookup skips. Such hits fill the room that is left.
        skips_meaning = request.is_lookup and not request.required_phrases
        if mode == "hybrid" and has_vectors and skips_meaning and len(hits) < limit:
            try:
                for key, match in _find_hits(reader, scope, _queries(text, "vector", limit), notes).items():
                    hits.setdefault(key, match)
            except Refused as refusal:
                notes.append(f"Searched by words alone. {refusal}")
        return list(hits.values())

    muted = "system" in message_filter.speakers
    hits = search.with_scope(reader, message_filter.filters, find, chosen, muted=muted)

    def count(scope: SearchScope) -> int:
        return search.rank_query(reader, scope, Query(queries[0].text, queries[0].mode, limit=0), []).total

    held_back = search.with_scope(reader, message_filter.filters, count, withheld) if withheld.any() else 0
    if mode == "hybrid" and not notes and not has_vectors:
        notes.append("Searched by words alone: `cryo embed` turns on search by meaning.")
    return MessageResults(hits[:limit], held_back, list(dict.fromkeys(notes)))


def _queries(text: str, mode: RecallMode, limit: int) -> list[Query]:
    if mode == "anchor":
        found = [anchor.text for anchor in anchors(text)][:_MAX_ANCHORS] or [text]
        return [Query(anchor, "exact", limit=limit, count=False) for anchor in found]
    return [Query(text, RECALL_MODES[mode], limit=limit, count=False, advise=True)]


def _find_hits(
    reader: Reader, scope: SearchScope, queries: list[Query], notes: list[str]
) -> dict[tuple[int, int], MessageHit]:
    """Hits by conversation number and message number. Those that several queries find come first."""
    describe = _describer(reader)
    hits: dict[tuple[int, int], MessageHit] = {}
    votes: Counter[tuple[int, int]] = Counter()
    for one in queries:
        ranking = search.rank_query(reader, scope, one, notes)
        for position, hit, snippet in itertools.islice(_interleave(scope, ranking), one.limit):
            match = describe(hit.conv, snippet)
            match.ranks = _ranks(ranking, hit, position)
            hits.setdefault((hit.conv, snippet.number), match)
            votes[hit.conv, snippet.number] += 1
    return {key: hits[key] for key, _ in votes.most_common()}


def _describer(reader: Reader) -> Callable[[int, Snippet], MessageHit]:
    catalog = reader.snapshot.catalog
    peers, times = by_peers(reader), overview.message_times(catalog)

    def describe(conv: int, snippet: Snippet) -> MessageHit:
        own = np.flatnonzero(catalog.conv_of == conv)
        doc = own[(catalog.numbers[own] == snippet.number) & (catalog.flags[own] != HEAD)].item(0)
        when = None if times[doc] == NO_TIME else times.item(doc)
        return MessageHit(reader.summarise(conv), snippet, "peer" if peers[doc] else snippet.role, when)

    return describe


def _interleave(scope: SearchScope, ranking: Ranking) -> Iterator[tuple[int, RankedHit, Snippet]]:
    """Interleaves messages. Those of the conversation of rank r get the priorities r, 3r, 5r and so on."""
    snippets = [every_snippet(scope, hit, ranking.plan) for hit in ranking.hits]
    queue = [(rank, rank) for rank in range(1, len(snippets) + 1)]
    while queue:
        priority, rank = heapq.heappop(queue)
        if snippet := next(snippets[rank - 1], None):
            yield rank, ranking.hits[rank - 1], snippet
            heapq.heappush(queue, (priority + 2 * rank, rank))


def _ranks(ranking: Ranking, hit: RankedHit, position: int) -> dict[str, int]:
    near = ranking.plan.vector_scores
    signals = {"fts": hit.scores and hit.scores.of_words, "vector": near and near.best}
    ranks = {
        name: int(np.count_nonzero(scores > scores[hit.conv])) + 1
        for name, scores in signals.items()
        if isinstance(scores, np.ndarray) and scores[hit.conv] > 0
    }
    return ranks | ({"anchor": position} if hit.tier.name.startswith(("anchor", "text")) else {})
