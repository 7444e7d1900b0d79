"""Searching the archive."""

from collections.abc import Callable
from typing import TypeVar

from msgspec import structs

from cryo_daemon.index.part_index import StaleIndex
from cryo_daemon.recall.ranking import Ranked, rank
from cryo_daemon.recall.scope import Scope, TooMuchToRead
from cryo_daemon.recall.snippets import snippet_of
from cryo_daemon.vault.filtering import passing
from cryo_daemon.vault.reader import Reader
from cryo_protocol.archive import Filters, Hit, Query, Results
from cryo_protocol.errors import Damaged

T = TypeVar("T")

# A search that must read more messages than this goes to a worker, so that others stay quick.
_READS_IN_THE_DAEMON = 3000
_MOST_STALE_INDEXES = 100


def search(reader: Reader, query: Query) -> Results:
    try:
        return _search(reader, None, query)
    except TooMuchToRead:
        return reader.offload(_search, query)


def with_scope(reader: Reader, filters: Filters, use: Callable[[Scope], T]) -> T:
    """Run `use` on what passes the filters; again, if an index turns out to need rebuilding."""
    among = passing(reader.snapshot.catalog, reader.visible, structs.replace(filters, roles=()))
    allowance = None if reader.is_in_worker else _READS_IN_THE_DAEMON
    for _ in range(_MOST_STALE_INDEXES):
        corpus = reader.vault.indexes.corpus(reader.snapshot, reader.task)
        try:
            result = use(
                Scope(corpus, among, filters.roles, reader.masking, reader.note, reader.task.check, allowance)
            )
        except StaleIndex as stale:
            reader.vault.indexes.replace(stale.index, reader.task)
            continue
        for gap in (gap for part in corpus.index.parts if part for gap in part.gaps):
            reader.note(gap)
        return result
    raise Damaged("The index is damaged again each time that it is made. Check the disk.")


def _search(reader: Reader, host: object, query: Query) -> Results:
    def results(scope: Scope) -> Results:
        ranking = rank(scope, query)
        hits = [_hit(reader, ranked, query) for ranked in ranking.hits]
        if query.snippets:
            for hit, ranked in zip(hits, ranking.hits, strict=True):
                hit.snippet = snippet_of(scope, ranked, ranking.plan.demands)
        return Results(hits, ranking.total, ranking.total_is_exact)

    return with_scope(reader, query.filters, results)


def _hit(reader: Reader, ranked: Ranked, query: Query) -> Hit:
    scores = ranked.scores
    hit = Hit(reader.summarise(ranked.slot), scores.total.item(ranked.slot) if scores else 0.0)
    if query.explain:
        hit.signals = (
            {name: share.item(ranked.slot) for name, share in scores.signals.items()} if scores else {}
        )
    return hit
