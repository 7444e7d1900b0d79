"""A search as a sequence of tiers: every hit of one tier ranks above every hit of the next.

A tier is a conjunction of clauses, each a `Candidates`. A lookup (a few words) must match all its words, and
a question (more) any of them; docs/search.md lists the tiers of each. Tiers are generated as ranking reaches
them, so a search that whole words satisfy never scans the vocabulary for words inside others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from cryo_daemon.index.terms import Term
from cryo_daemon.search.candidates import Candidates
from cryo_daemon.search.patterns import Exact, Phrase, Word
from cryo_daemon.search.query import parse
from cryo_daemon.search.regex import Regex
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.scoring import Scores
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.store.flags import HEAD
from cryo_daemon.text import words
from cryo_protocol.archive import Query

# It may load the model, so it is called only if the query uses meaning. None means that there are no vectors.
VectorScorer = Callable[[], VectorScores | None]


@dataclass
class MatchTier:
    name: str
    clauses: Sequence[Candidates]
    # It only promotes conversations that a later tier has too, so a search with a limit may abandon it.
    only_promotes: bool = False
    # It matches the query word for word, so all its hits are given even where a question's are capped.
    is_literal: bool = False
    # The scores that order it, if not the plan's.
    scores: Scores | None = None


@dataclass
class QueryPlan:
    tiers: Callable[[], Iterator[MatchTier]]
    # Without scores, a tier is ordered by recency.
    scores: Scores | None = None
    is_question: bool = False
    is_lookup: bool = False
    vector_scores: VectorScores | None = None
    # A hit of any tier must match all of `required` and none of `excluded`.
    required: Sequence[Candidates] = ()
    excluded: Sequence[Candidates] = ()


def make_plan(scope: SearchScope, query: Query, score_vectors: VectorScorer) -> QueryPlan:
    if query.mode == "exact" and query.text:
        plan = _by_scan(scope, Exact(query.text))
    elif query.mode == "regex" and query.text:
        plan = _by_scan(scope, Regex(query.text, bounded=scope.max_reads is not None))
    elif query.mode == "meaning" and query.text.strip() and (vectors := score_vectors()):
        plan = _by_meaning(scope, vectors)
    elif words.fold(query.text).strip():
        plan = _by_words(scope, query, score_vectors)
    else:
        docs = scope.docs_with_all([])
        messages = docs.only(scope.corpus.roles.take(docs.docs) != HEAD)
        plan = QueryPlan(lambda: iter([MatchTier("any", [Candidates(scope, [messages], [], indexed=True)])]))
    plan.excluded = [_exclusion(scope, text) for text in query.exclude if words.fold(text).strip()]
    return plan


def _by_scan(scope: SearchScope, pattern: Exact | Regex) -> QueryPlan:
    # An expression may match the marks that masking leaves, which are not in the index.
    terms = [] if scope.mask and isinstance(pattern, Regex) else pattern.terms
    docs = scope.docs_with_all(terms, reminders=True)
    # If the index leaves most of the archive to be read, a worker first tests it a whole delta at a time.
    if 2 * len(docs.docs) > len(scope.corpus.roles) and scope.max_reads is None and pattern.can_prefilter:
        docs = scope.prefilter(docs, pattern)
    clause = Candidates(scope, [docs], [pattern], indexed=False)
    return QueryPlan(lambda: _shown_first("text", clause))


def _by_meaning(scope: SearchScope, vectors: VectorScores) -> QueryPlan:
    # Vectors are made from masked text, so there is nothing to verify.
    tier = MatchTier("meaning", [Candidates(scope, [scope.corpus.doc_set(vectors.docs)], [], indexed=True)])
    scores = Scores(scope, [])
    scores.use_only_meaning(vectors)
    return QueryPlan(lambda: iter([tier]), scores, is_question=True, vector_scores=vectors)


def _shown_first(name: str, clause: Candidates) -> Iterator[MatchTier]:
    yield MatchTier(name, [clause.shown])
    yield MatchTier(f"{name}, hidden", [clause])


def _by_words(scope: SearchScope, query: Query, score_vectors: VectorScorer) -> QueryPlan:
    parsed = parse(query.text)
    vectors = score_vectors() if query.mode == "auto" and not parsed.is_lookup else None
    # Tiers share one clause for a phrase, so that no conversation is verified for it twice.
    clauses: dict[tuple[str, tuple[Term, ...]], Candidates] = {}

    def phrase(wanted: Phrase) -> Candidates:
        if (key := (wanted.text, tuple(wanted.terms))) not in clauses:
            docs = scope.docs_with_all(wanted.terms)
            clauses[key] = Candidates(scope, [docs], [wanted], indexed=wanted.is_one_term)
        return clauses[key]

    def any_of(*terms: Term) -> Candidates:
        terms = tuple(dict.fromkeys(terms))
        return Candidates(scope, list(map(scope.postings, terms)), list(map(Word, terms)), indexed=True)

    def lookup() -> Iterator[MatchTier]:
        literal = phrase(parsed.literal)
        if not parsed.required_terms:
            yield from _shown_first("phrase", literal)
            return
        as_words = [any_of(term.as_word) for term in parsed.required_terms]
        yield MatchTier("phrase", [literal.shown], only_promotes=True)
        if anchors := [phrase(anchor) for anchor in parsed.anchors]:
            # A pasted path is most often in tool traffic, and beats its words scattered over a conversation.
            yield MatchTier("phrase, hidden", [literal], only_promotes=True)
            yield MatchTier("anchors", [one.shown for one in (*anchors, *as_words)], only_promotes=True)
            yield MatchTier("anchors, hidden", [*anchors, *as_words], only_promotes=True)
        yield MatchTier("words", [word.shown for word in as_words])
        yield MatchTier("phrase, hidden", [literal], only_promotes=True)
        yield MatchTier("words, hidden", as_words)
        inside = [any_of(term.as_word, term.inside) for term in parsed.required_terms]
        inside_scores = Scores(scope, list(dict.fromkeys(term.inside for term in parsed.required_terms)))
        yield MatchTier("inside words", [word.shown for word in inside], scores=inside_scores)
        yield MatchTier("inside words, hidden", inside, scores=inside_scores)

    def question() -> Iterator[MatchTier]:
        literal = phrase(parsed.literal)
        yield MatchTier("phrase", [literal.shown], only_promotes=True, is_literal=True)
        # A pasted error line is most often in a tool's output, and is still what the user is after.
        yield MatchTier("phrase, hidden", [literal], only_promotes=True, is_literal=True)
        anchors = [phrase(anchor) for anchor in parsed.anchors]
        if len(anchors) > 1:
            yield MatchTier("anchors", anchors, only_promotes=True)
        for rarest in sorted(anchors, key=lambda anchor: len(anchor.doc_sets[0].docs)):
            yield MatchTier("anchor", [rarest], only_promotes=True)
        any_word = any_of(*parsed.terms)
        if vectors:
            either = [*any_word.shown.doc_sets, scope.corpus.doc_set(vectors.docs)]
            yield MatchTier("words or meaning", [Candidates(scope, either, any_word.patterns, indexed=True)])
        else:
            yield MatchTier("words", [any_word.shown])
        yield MatchTier("words, hidden", [any_word])
        if query.limit is None:
            yield MatchTier("inside words", [phrase(Phrase(query.text, whole_words=False))], is_literal=True)

    scores = Scores(scope, parsed.terms) if parsed.terms else None
    if scores and vectors:
        scores.add_meaning(vectors, scope.convs)
    required = list(map(phrase, parsed.required_phrases))
    if parsed.is_lookup:
        return QueryPlan(lookup, scores, is_lookup=True, required=required)
    return QueryPlan(question, scores, is_question=True, vector_scores=vectors, required=required)


def _exclusion(scope: SearchScope, text: str) -> Candidates:
    """A single word is excluded in all its forms, and anything longer as a phrase, whoever said it."""
    parsed = parse(text)
    is_word = parsed.literal.is_one_term and not parsed.required_phrases
    docs = scope.docs_with_all(parsed.terms if is_word else parsed.literal.terms, any_role=True)
    return Candidates(scope, [docs], [Word(parsed.terms[0]) if is_word else parsed.literal], indexed=is_word)
