"""Searching the archive: making a reader's scope, ranking in it, and building the results."""

import contextlib
import functools
from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from cryo_daemon.index.part_index import StaleIndex
from cryo_daemon.search.ranking import RankedHit, Ranking, rank
from cryo_daemon.search.scope import SearchScope, TooMuchToRead
from cryo_daemon.search.snippets import snippets_of
from cryo_daemon.search.spelling import respelled
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.store.columns import Array
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.archive import Filters, Hit, Query, Results
from cryo_protocol.errors import Damaged

T = TypeVar("T")

# A search that must read more messages than this goes to a worker, so that others stay quick.
MAX_READS_IN_DAEMON = 3000
_MAX_STALE_INDEXES = 100


def search_archive(reader: Reader, query: Query) -> Results:
    return here_or_in_worker(reader, _search, query)


def here_or_in_worker(reader: Reader, function: Callable[..., T], *arguments: object) -> T:
    """Run a search in this process, and again in a worker if it turns out to be too much work."""
    # The retry is outside any `except` block, whose traceback would keep all that was read in memory.
    with contextlib.suppress(TooMuchToRead):
        return function(reader, None, *arguments)
    return reader.offload(function, *arguments)


def with_scope(
    reader: Reader,
    filters: Filters,
    use: Callable[[SearchScope], T],
    docs: Array | None = None,
    *,
    muted: bool = False,
) -> T:
    """Run `use` on the scope of the filters, which includes boilerplate only if `muted` is set.

    If an index proves stale, it is rebuilt and `use` runs again.
    """
    among = reader.passing(structs.replace(filters, roles=()))
    max_reads = None if reader.is_in_worker else MAX_READS_IN_DAEMON
    for _ in range(_MAX_STALE_INDEXES):
        corpus = reader.vault.indexes.corpus(reader.snapshot, reader.task)
        if not muted and corpus.unmuted is not None:
            docs = corpus.unmuted if docs is None else docs & corpus.unmuted
        scope = SearchScope(
            corpus, among, filters.roles, reader.masking, reader.note, reader.task.check, max_reads, docs
        )
        try:
            result = use(scope)
        except StaleIndex as stale:
            reader.vault.indexes.replace(stale.index, reader.task)
            continue
        for damage in (damage for part in corpus.index.parts if part for damage in part.damage):
            reader.note(damage)
        return result
    raise Damaged("The index is damaged again each time that it is made. Check the disk.")


def rank_query(reader: Reader, scope: SearchScope, query: Query, notes: list[str]) -> Ranking:
    """Rank by words and, if the query calls for it, by meaning. `notes` says where meaning was lacking."""

    @functools.cache
    def score_vectors() -> VectorScores | None:
        from cryo_daemon.vault.query import semantic

        return semantic.score_query(reader, scope, query, notes)

    return rank(scope, query, score_vectors)


def _search(reader: Reader, host: object, query: Query) -> Results:
    def results(scope: SearchScope) -> Results:
        notes: list[str] = []
        ranking = rank_query(reader, scope, query, notes)
        hits = [_hit(reader, one, query) for one in ranking.hits]
        if query.snippets:
            for hit, one in zip(hits, ranking.hits, strict=True):
                hit.snippet = next(snippets_of(scope, one, ranking.plan), None)
        found = Results(hits, ranking.total, ranking.total_is_exact, notes)
        found.total_is_least = scope.mask is not None and not ranking.total_is_exact
        if query.advise and not ranking.total and ranking.plan.is_lookup:
            found.suggestion = _suggestion(scope, query)
        return found

    asks_for_everything = query.mode in ("exact", "regex") or "system" in query.filters.roles
    return with_scope(reader, query.filters, results, muted=asks_for_everything)


def _suggestion(scope: SearchScope, query: Query) -> str | None:
    def finds(text: str, exclude: tuple[str, ...] = ()) -> bool:
        return bool(rank(scope, Query(text, exclude=exclude, limit=1, count=False)).hits)

    text = respelled(scope, query.text, finds)
    return text if text and finds(text, query.exclude) else None


def _hit(reader: Reader, one: RankedHit, query: Query) -> Hit:
    scores = one.scores
    hit = Hit(reader.summarise(one.conv), scores.total.item(one.conv) if scores else 0.0)
    if query.explain:
        hit.tier = one.tier.name
        hit.signals = {name: share.item(one.conv) for name, share in scores.signals.items()} if scores else {}
    return hit
