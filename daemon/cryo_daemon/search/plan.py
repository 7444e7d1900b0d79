"""A search as a list of tiers: every hit of one tier ranks above every hit of the next.

Tiers are made only as they are reached, so a search that is satisfied by whole words never scans
the vocabulary for words inside others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cryo_daemon.index.terms import Term
from cryo_daemon.search import query
from cryo_daemon.search.candidates import Candidates
from cryo_daemon.search.patterns import Exact, Phrase, Word
from cryo_daemon.search.regex import Regex
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.scoring import Scores
from cryo_daemon.store.table import HEAD
from cryo_daemon.text import words
from cryo_protocol.archive import Query

if TYPE_CHECKING:
    from cryo_daemon.search.vector_scores import VectorScores

# Called only for a query that meaning has a part in. None if there is none to be had.
Meaning = Callable[[], "VectorScores | None"]


@dataclass
class MatchTier:
    name: str
    # A conversation is in the tier if all of these confirm it.
    needs: Sequence[Candidates]
    # It only lifts conversations that a later tier holds too, so a limited search may skimp on it.
    only_lifts: bool = False
    # Its hits are all given even where a question's other hits are cut short.
    is_literal: bool = False
    # What orders it, if not the plan's scores.
    scores: Scores | None = None


@dataclass
class QueryPlan:
    tiers: Callable[[], Iterator[MatchTier]]
    # None where nothing but recency tells hits apart.
    scores: Scores | None = None
    is_question: bool = False
    is_lookup: bool = False
    vector_scores: "VectorScores | None" = None
    required_phrases: list[Candidates] = field(default_factory=list)
    bans: list[Candidates] = field(default_factory=list)


def make_plan(scope: SearchScope, asked: Query, meaning: Meaning) -> QueryPlan:
    if asked.mode == "exact" and asked.text:
        plan = _scan(scope, Exact(asked.text))
    elif asked.mode == "regex" and asked.text:
        plan = _scan(scope, Regex(asked.text, bounded=scope.allowance is not None))
    elif asked.mode == "meaning" and asked.text.strip() and (near := meaning()):
        plan = _by_meaning(scope, near)
    elif words.fold(asked.text).strip():
        plan = _ranked(scope, asked, meaning)
    else:
        found = scope.candidates([])
        messages = found.only(scope.corpus.roles.take(found.docs) != HEAD)
        everything = Candidates(scope, [messages], [], indexed=True)
        everything.is_certain = True
        plan = QueryPlan(lambda: iter([MatchTier("any", [everything])]))
    plan.bans = [_ban(scope, text) for text in asked.exclude if words.fold(text).strip()]
    return plan


def _scan(scope: SearchScope, pattern: Exact | Regex) -> QueryPlan:
    # An expression may be after the marks that masking leaves, which are not in the index.
    docs = scope.candidates([] if scope.mask and isinstance(pattern, Regex) else pattern.terms)
    # With little for the index to go by, most of the text is read. A worker may do that in one pass.
    if 2 * len(docs.docs) > len(scope.corpus.roles) and scope.allowance is None and pattern.can_screen:
        docs = scope.screened(docs, pattern)
    found = Candidates(scope, [docs], [pattern], indexed=False)
    return QueryPlan(lambda: _shown_first("text", found))


def _by_meaning(scope: SearchScope, near: "VectorScores") -> QueryPlan:
    found = Candidates(scope, [scope.corpus.at(near.docs)], [], indexed=True)
    found.is_certain = True  # Vectors are made of masked text.
    scores = Scores(scope, [])
    scores.use_only(near)
    return QueryPlan(
        lambda: iter([MatchTier("meaning", [found])]), scores, is_question=True, vector_scores=near
    )


def _shown_first(name: str, evidence: Candidates) -> Iterator[MatchTier]:
    yield MatchTier(name, [evidence.shown])
    yield MatchTier(f"{name}, hidden", [evidence])


def _ranked(scope: SearchScope, asked: Query, meaning: Meaning) -> QueryPlan:
    request = query.parse(asked.text)
    near = meaning() if asked.mode == "auto" and not request.is_lookup else None
    phrases: dict[tuple[str, tuple[Term, ...]], Candidates] = {}

    def phrase(wanted: Phrase) -> Candidates:
        key = (wanted.text, tuple(wanted.terms))
        if key not in phrases:
            phrases[key] = Candidates(
                scope, [scope.candidates(wanted.terms)], [wanted], indexed=wanted.is_one_term
            )
        return phrases[key]

    def any_of(*terms: Term) -> Candidates:
        terms = tuple(dict.fromkeys(terms))
        return Candidates(scope, list(map(scope.found, terms)), list(map(Word, terms)), indexed=True)

    def lookup() -> Iterator[MatchTier]:
        literal = phrase(request.literal)
        if not request.wishes:
            yield from _shown_first("phrase", literal)
            return
        as_words = [any_of(wish.as_word) for wish in request.wishes]
        yield MatchTier("phrase", [literal.shown], only_lifts=True)
        if anchors := [phrase(anchor) for anchor in request.anchors]:
            # A pasted path is most often in tool traffic, and beats its words strewn over a conversation.
            yield MatchTier("phrase, hidden", [literal], only_lifts=True)
            yield MatchTier("anchors", [one.shown for one in (*anchors, *as_words)], only_lifts=True)
            yield MatchTier("anchors, hidden", [*anchors, *as_words], only_lifts=True)
        yield MatchTier("words", [word.shown for word in as_words])
        yield MatchTier("phrase, hidden", [literal], only_lifts=True)
        yield MatchTier("words, hidden", as_words)
        inside = [any_of(wish.as_word, wish.inside) for wish in request.wishes]
        own = Scores(scope, list(dict.fromkeys(wish.inside for wish in request.wishes)))
        yield MatchTier("inside words", [word.shown for word in inside], scores=own)
        yield MatchTier("inside words, hidden", inside, scores=own)

    def question() -> Iterator[MatchTier]:
        literal = phrase(request.literal)
        yield MatchTier("phrase", [literal.shown], only_lifts=True, is_literal=True)
        # A pasted error line is most often in a tool's output, and is still what the user is after.
        yield MatchTier("phrase, hidden", [literal], only_lifts=True, is_literal=True)
        anchors = [phrase(anchor) for anchor in request.anchors]
        if len(anchors) > 1:
            yield MatchTier("anchors", anchors, only_lifts=True)
        for anchor in sorted(anchors, key=lambda evidence: evidence.doc_count):
            yield MatchTier("anchor", [anchor], only_lifts=True)
        some = any_of(*request.terms)
        if near:
            either = [*some.shown.found, scope.corpus.at(near.docs)]
            yield MatchTier("words or meaning", [Candidates(scope, either, some.patterns, indexed=True)])
        else:
            yield MatchTier("words", [some.shown])
        yield MatchTier("words, hidden", [some])
        if asked.limit is None:
            yield MatchTier("inside words", [phrase(Phrase(asked.text, whole_words=False))], is_literal=True)

    scores = Scores(scope, request.terms) if request.terms else None
    if scores and near:
        scores.fuse(near, scope.convs)
    return QueryPlan(
        lookup if request.is_lookup else question,
        scores,
        is_question=not request.is_lookup,
        is_lookup=request.is_lookup,
        vector_scores=near,
        required_phrases=[phrase(demand) for demand in request.required_phrases],
    )


def _ban(scope: SearchScope, text: str) -> Candidates:
    """One word is banned in all its forms; anything longer, as a phrase."""
    request = query.parse(text)
    if request.literal.is_one_term and not request.required_phrases:
        return Candidates(
            scope, [scope.candidates(request.terms, any_role=True)], [Word(request.terms[0])], indexed=True
        )
    docs = scope.candidates(request.literal.terms, any_role=True)
    return Candidates(scope, [docs], [request.literal], indexed=False)
