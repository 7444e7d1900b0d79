"""Searching the archive: making a reader's scope, ranking in it, and building the results."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import TypeVar

from msgspec import structs

from cryo_daemon.index.part_index import StaleIndex
from cryo_daemon.index.terms import Term
from cryo_daemon.search import spelling
from cryo_daemon.search.plan import MEANING_ALONE, QueryPlan, make_plan
from cryo_daemon.search.query import negated_word, parse
from cryo_daemon.search.ranking import RankedHit, Ranking, check_bounds, rank
from cryo_daemon.search.scope import SearchScope, TooMuchToRead
from cryo_daemon.search.snippets import snippets_of
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.store.columns import Array
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query import operators, subagents
from cryo_protocol.archive import Filters, Hit, Query, Results
from cryo_protocol.errors import Damaged

T = TypeVar("T")

# A search that must read more messages than this goes to a worker, so that others stay quick.
MAX_READS_IN_DAEMON = 3000
_MAX_STALE_INDEXES = 100
_BY_WORDS = ("auto", "words")
_SUBAGENT_SNIPPETS = 2


def search_archive(reader: Reader, query: Query) -> Results:
    return here_or_in_worker(reader, _search, query)


def hits_mask(reader: Reader, query: Query) -> Array:
    """By conversation number: the hits that the query's total counts."""
    return here_or_in_worker(reader, _hits_mask, query)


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


def rank_query(
    reader: Reader, scope: SearchScope, query: Query, notes: list[str], spellings: Mapping[Term, str] = {}
) -> Ranking:
    """Rank by words and, if the query calls for it, by meaning. `notes` says where meaning was lacking."""
    return _ranker(reader, scope, query, notes, spellings)(query.limit, query.offset)


def _ranker(
    reader: Reader, scope: SearchScope, query: Query, notes: list[str], spellings: Mapping[Term, str]
) -> Callable[[int | None, int], Ranking]:
    """A function from a limit and an offset to the query's ranking. Its calls share the work on meaning."""
    narrowed, bare = operators.narrow(reader, scope, query)

    @functools.cache
    def score_vectors() -> VectorScores | None:
        from cryo_daemon.vault.query import semantic

        return semantic.score_query(reader, narrowed, bare, notes)

    planner = functools.partial(make_plan, spellings=spellings)
    has_fields = bare.text != query.text or (query.mode in _BY_WORDS and "title:" in query.text.lower())

    def page(limit: int | None, offset: int) -> Ranking:
        if not has_fields:
            return rank(scope, structs.replace(query, limit=limit, offset=offset), score_vectors, planner)
        return operators.literal_first(
            scope,
            structs.replace(query, limit=limit, offset=offset),
            lambda end: rank(narrowed, structs.replace(bare, limit=end, offset=0), score_vectors, planner),
        )

    return page


def _search(reader: Reader, host: object, query: Query) -> Results:
    def results(scope: SearchScope) -> Results:
        found = Results([], 0)
        asked, spellings = corrected(reader, scope, query, found)
        page = _ranker(reader, scope, asked, found.notes, spellings)
        if query.fold_subagents:
            ranking, families = subagents.fold(reader, page, query.limit, query.offset)
        else:
            ranking = page(query.limit, query.offset)
            families = {hit.conv: [hit] for hit in ranking.hits}
        found.hits = [_hit(reader, scope, query, ranking.plan, *family) for family in families.items()]
        found.total, found.total_is_exact = ranking.total, ranking.total_is_exact
        found.total_is_least = scope.mask is not None and not ranking.total_is_exact
        if by_meaning := sum(family[0].tier.name == MEANING_ALONE for family in families.values()):
            which = "The last hit was" if by_meaning == 1 else f"The last {by_meaning} hits were"
            found.notes.append(f"{which} found by meaning, and may not have these words.")
        if query.advise and not query.fuzzy and not ranking.total and ranking.plan.is_lookup:
            found.suggestion = _corrections(reader, scope, query)[0]
        if query.mode in _BY_WORDS and not any(hit.tier.name.startswith("phrase") for hit in ranking.hits):
            found.negated = negated_word(query.text)
        return found

    return with_query_scope(reader, query, results)


def with_query_scope(reader: Reader, query: Query, use: Callable[[SearchScope], T]) -> T:
    check_bounds(query)
    roles = [*query.filters.roles, *operators.split_filters(query.text, query.mode)[1].get("role", ())]
    return with_scope(reader, query.filters, use, muted=query.mode in ("exact", "regex") or "system" in roles)


def corrected(
    reader: Reader, scope: SearchScope, query: Query, found: Results
) -> tuple[Query, dict[Term, str]]:
    """The query to run, and further spellings of its words. What was corrected is noted in `found`."""
    if not query.fuzzy or query.mode not in _BY_WORDS:
        return query, {}
    found.notes += operators.advice(query.text, query.mode)
    found.corrected, spellings = _corrections(reader, scope, query)
    found.also_searched = list(spellings.values())
    return structs.replace(query, text=found.corrected or query.text), spellings


def _hits_mask(reader: Reader, host: object, query: Query) -> Array:
    def mask(scope: SearchScope) -> Array:
        rest = _ranker(reader, scope, structs.replace(query, count=True), [], {})(0, 0).rest
        assert rest is not None
        return rest

    return with_query_scope(reader, query, mask)


def _corrections(reader: Reader, scope: SearchScope, query: Query) -> tuple[str | None, dict[Term, str]]:
    """The text to search for instead, if any, and further spellings of its words."""
    narrowed, bare = operators.narrow(reader, scope, query)
    parsed = parse(bare.text, as_you_type=query.as_you_type)

    def count(text: str, limit: int, among: SearchScope = narrowed) -> int:
        return len(rank(among, Query(text, "words", limit=limit, count=False)).hits)

    def is_elsewhere(word: str) -> bool:
        is_filtered = narrowed is not scope or query.filters != Filters()
        return is_filtered and bool(with_scope(reader, Filters(), functools.partial(count, word, 1)))

    def finds(text: str) -> bool:
        probe = structs.replace(query, text=text, mode="words", limit=1, offset=0, count=False)
        return bool(rank_query(reader, scope, probe, []).hits)

    text = spelling.replaced(query.text, spelling.unknown_words(narrowed, parsed, count, is_elsewhere))
    # A question finds something with any one word. A lookup is changed only from no hits to some, unless
    # `OR` lets it do without the misspelt word.
    is_better = text != query.text and (
        not parsed.is_lookup or ((bool(parsed.choices) or not finds(query.text)) and finds(text))
    )
    return text if is_better else None, spelling.commoner_spellings(narrowed, parsed, count)


def _hit(
    reader: Reader, scope: SearchScope, query: Query, plan: QueryPlan, conv: int, family: list[RankedHit]
) -> Hit:
    """`family` has the hits that are given under the conversation, best first. It need not be one of them."""

    def describe(one: RankedHit, *, with_snippet: bool = True) -> Hit:
        scores = one.scores
        hit = Hit(reader.summarise(one.conv), one.score)
        if query.snippets and with_snippet:
            hit.snippet = next(snippets_of(scope, one, plan), None)
        if query.explain:
            hit.tier = one.tier.name
            hit.signals = (
                {name: part.item(one.conv) for name, part in scores.signals.items()} if scores else {}
            )
        return hit

    own = next((one for one in family if one.conv == conv), None)
    hit = describe(own) if own else describe(family[0], with_snippet=False)
    if not own:
        hit.session = reader.summarise(conv)
    folded = [one for one in family if one is not own]
    hit.subagents = [describe(one, with_snippet=n < _SUBAGENT_SNIPPETS) for n, one in enumerate(folded)]
    if (parent := subagents.root_of(reader, conv)) != conv:
        hit.parent = reader.summarise(parent)
    return hit
