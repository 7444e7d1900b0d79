"""A search as a sequence of tiers: every hit of one tier ranks above every hit of the next.

A tier is a conjunction of clauses, each a `Candidates`. A lookup (a few words) must match all its words, and
a question (more) any of them; docs/reference/search.md outlines the tiers. They are generated as ranking
reaches them, so a search that whole words satisfy never scans the vocabulary for words inside others.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cryo_daemon.index.terms import Match, Term, any_form
from cryo_daemon.search.candidates import Candidates
from cryo_daemon.search.patterns import Exact, Pattern, Phrase, Word
from cryo_daemon.search.postings import DocSet
from cryo_daemon.search.query import Token, as_token, parse
from cryo_daemon.search.regex import Regex
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.scoring import Scores
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.search.word_forms import other_forms
from cryo_daemon.store.flags import HEAD
from cryo_daemon.text import words
from cryo_protocol.archive import Query

# It may load the model, so it is called only if the query uses meaning. None means that there are no vectors.
VectorScorer = Callable[[], VectorScores | None]

# The name of a lookup's last tier.
MEANING_ALONE = "meaning alone"
_FEW_HITS = 10
_MAX_INFLECTED = 24
# Fewer letters are inside so many words that finding those takes seconds, which a keystroke cannot wait for.
_MIN_TYPED_INSIDE = 3
# With more candidates than this, a search with a limit may give up on `get_user` for `getUser`.
_MAX_SPLIT_VERIFIED = 100


@dataclass
class MatchTier:
    name: str
    clauses: Sequence[Candidates]
    # It only promotes conversations that a later tier has too, so a search with a limit may abandon it.
    only_promotes: bool = False
    # It matches the query word for word, so all its hits are given even where a question's are capped.
    is_literal: bool = False
    # The scores that order it, and the cosines behind them, if not the plan's.
    scores: Scores | None = None
    vector_scores: VectorScores | None = None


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


def make_plan(
    scope: SearchScope, query: Query, score_vectors: VectorScorer, spellings: Mapping[Term, str] = {}
) -> QueryPlan:
    """`spellings` gives, for the term of a word that may be misspelt, another word to search for."""
    if query.mode == "exact" and query.text:
        plan = _by_scan(scope, Exact(query.text))
    elif query.mode == "regex" and query.text:
        plan = _by_scan(scope, Regex(query.text, bounded=scope.max_reads is not None))
    elif query.mode == "meaning" and query.text.strip() and (vectors := score_vectors()):
        plan = _by_meaning(scope, vectors)
    elif words.fold(query.text).strip():
        plan = _WordPlanner(scope, query, score_vectors, spellings).plan()
    else:
        docs = scope.docs_with_all([])
        messages = docs.only(scope.corpus.roles.take(docs.docs) != HEAD)
        plan = QueryPlan(lambda: iter([MatchTier("any", [Candidates(scope, [messages], [], indexed=True)])]))
    plan.excluded = _exclusions(scope, query)
    return plan


def literal_plan(scope: SearchScope, query: Query, score_vectors: VectorScorer) -> QueryPlan:
    """The conversations that hold the query word for word, operators and all."""
    phrase = Phrase(query.text, whole_words=False)
    clause = Candidates(scope, [scope.docs_with_all(phrase.terms, phrase.pairs)], [phrase], indexed=False)
    tier = MatchTier("phrase", [clause], only_promotes=True)
    return QueryPlan(lambda: iter([tier]), excluded=_exclusions(scope, query))


def _by_scan(scope: SearchScope, pattern: Exact | Regex) -> QueryPlan:
    # An expression may match the marks that masking leaves. Only what lies outside them is in the stored
    # text.
    stored = (
        pattern.literals.only(scope.mask.outside_marks)
        if scope.mask and isinstance(pattern, Regex)
        else pattern
    )
    docs = scope.docs_with_all(stored.terms, stored.pairs, reminders=True)
    # If the index leaves most of the archive to be read, a worker first tests it a whole delta at a time.
    if 2 * len(docs.docs) > len(scope.corpus.roles) and scope.max_reads is None and stored.can_prefilter:
        docs = scope.prefilter(docs, stored)
    clause = Candidates(scope, [docs], [pattern], indexed=False, in_stored=[stored])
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


class _WordPlanner:
    def __init__(
        self, scope: SearchScope, query: Query, score_vectors: VectorScorer, spellings: Mapping[Term, str]
    ) -> None:
        self._scope = scope
        self._query = query
        self._parsed = parse(query.text, as_you_type=query.as_you_type)
        self._score_vectors = score_vectors
        self._spellings = spellings
        # Tiers share one clause for a phrase, so that no conversation is verified for it twice.
        self._phrases: dict[tuple[str, tuple[Term, ...]], Candidates] = {}

    def plan(self) -> QueryPlan:
        parsed, scope = self._parsed, self._scope
        required = list(map(self._phrase, parsed.required_phrases))
        if parsed.is_lookup:
            terms = list(dict.fromkeys([*parsed.terms, *parsed.title_terms]))
            scores = Scores(scope, terms) if terms else None
            return QueryPlan(
                lambda: self._in_title(self._lookup()), scores, is_lookup=True, required=required
            )
        terms = self._widened(parsed.terms, self._may_be_foreign)
        scores = Scores(scope, list(dict.fromkeys([*terms, *parsed.title_terms])))
        uses_meaning = self._query.mode == "auto" and not self._query.as_you_type
        if vectors := self._score_vectors() if uses_meaning else None:
            scores.add_meaning(vectors)
        return QueryPlan(
            lambda: self._in_title(self._question(terms, vectors)),
            scores,
            is_question=True,
            vector_scores=vectors,
            required=required,
        )

    def _lookup(self) -> Iterator[MatchTier]:
        parsed = self._parsed
        if not parsed.literal.text:
            yield MatchTier("title", [])
            return
        literal = self._phrase(parsed.literal)
        if not parsed.required_words and not parsed.choices:
            yield from _shown_first("phrase", literal)
            return
        choices = list(map(self._choice, parsed.choices))
        as_words = [*(self._any_of(word.as_word) for word in parsed.required_words), *choices]
        if accented := [self._phrase(one).shown for one in parsed.accented]:
            yield MatchTier("phrase, as typed", [literal.shown, *accented], only_promotes=True)
            yield MatchTier(
                "words, as typed", [*(one.shown for one in as_words), *accented], only_promotes=True
            )
        yield MatchTier("phrase", [literal.shown], only_promotes=True)
        if anchors := [self._phrase(anchor) for anchor in parsed.anchors]:
            # A pasted path is most often in tool traffic, and beats its words scattered over a conversation.
            yield MatchTier("phrase, hidden", [literal], only_promotes=True)
            yield MatchTier("anchors", [one.shown for one in (*anchors, *as_words)], only_promotes=True)
            yield MatchTier("anchors, hidden", [*anchors, *as_words], only_promotes=True)
        identifiers = list(self._identifiers())
        for tier in identifiers:
            yield replace(tier, clauses=[one.shown for one in tier.clauses])
        # Two words often make a name by chance, as `user` and `name` do. Three seldom do.
        if anchors or len(parsed.required_words) > 2:
            yield from map(_hidden, identifiers)
        yield MatchTier("words", [word.shown for word in as_words])
        yield MatchTier("phrase, hidden", [literal], only_promotes=True)
        yield from map(_hidden, identifiers)
        yield MatchTier("words, hidden", as_words)
        if parsed.plain or choices:  # What is quoted must be there as whole words.
            yield from self._loose_tiers(choices)

    def _loose_tiers(self, choices: Sequence[Candidates]) -> Iterator[MatchTier]:
        """A lookup's last resorts. Each has scores of its own, because its words are not the plan's."""
        required = self._parsed.required_words
        terms = [word.as_word for word in required]
        widened = self._widened(terms, lambda *_: True)
        if widened != terms:
            clauses, scores = [*map(self._any_of, widened), *choices], Scores(self._scope, widened)
            yield MatchTier("other forms", [one.shown for one in clauses], scores=scores)
            yield MatchTier("other forms, hidden", clauses, scores=scores)
        if self._query.as_you_type and any(len(word.inside.text) < _MIN_TYPED_INSIDE for word in required):
            return
        inside = [self._any_of(term, word.inside) for term, word in zip(widened, required, strict=True)]
        inside += [self._choice(choice, inside=True) for choice in self._parsed.choices]
        scores = Scores(self._scope, list(dict.fromkeys(word.inside for word in required)))
        yield MatchTier("inside words", [word.shown for word in inside], scores=scores)
        yield MatchTier("inside words, hidden", inside, scores=scores)
        if self._query.limit is None and any(token.is_starred for token in self._parsed.plain):
            # Pasted code may end in `*` by chance, and `int*` is also in `uint*`.
            yield MatchTier(
                "inside words, hidden", [self._phrase(Phrase(self._query.text, whole_words=False))]
            )
        if self._may_use_meaning and (tier := self._meaning_tier(inside)):
            yield tier

    @property
    def _may_use_meaning(self) -> bool:
        """Whether a lookup is ordinary words. Quotes, operators and anchors all ask for the very text."""
        query, parsed = self._query, self._parsed
        is_exact = parsed.required_phrases or parsed.choices or parsed.anchors
        is_partial = query.as_you_type or any(token.is_prefix for token in parsed.plain)
        return query.fuzzy and query.mode == "auto" and not is_exact and not is_partial

    def _meaning_tier(self, by_words: Sequence[Candidates]) -> MatchTier | None:
        """What is near in meaning, if the words leave room. One word that finds anything is enough."""
        found = np.count_nonzero(np.logical_and.reduce([clause.convs for clause in by_words]))
        if found >= (_FEW_HITS if len(by_words) > 1 else 1) or not (vectors := self._score_vectors()):
            return None
        scores = Scores(self._scope, [])
        scores.use_only_meaning(vectors)
        nearest = Candidates(self._scope, [self._scope.corpus.doc_set(vectors.sure_docs)], [], indexed=True)
        return MatchTier(MEANING_ALONE, [nearest], scores=scores, vector_scores=vectors)

    def _question(self, terms: Sequence[Term], vectors: VectorScores | None) -> Iterator[MatchTier]:
        scope, parsed = self._scope, self._parsed
        literal = self._phrase(parsed.literal)
        yield MatchTier("phrase", [literal.shown], only_promotes=True, is_literal=True)
        # A pasted error line is most often in a tool's output, and is still what the user is after.
        yield MatchTier("phrase, hidden", [literal], only_promotes=True, is_literal=True)
        anchors = [self._phrase(anchor) for anchor in parsed.anchors]
        if len(anchors) > 1:
            yield MatchTier("anchors", anchors, only_promotes=True)
        for rarest in sorted(anchors, key=lambda anchor: len(anchor.doc_sets[0].docs)):
            yield MatchTier("anchor", [rarest], only_promotes=True)
        yield from self._identifiers()
        any_word = self._any_of(*terms)
        if vectors:
            either = [*any_word.shown.doc_sets, scope.corpus.doc_set(vectors.docs)]
            yield MatchTier("words or meaning", [Candidates(scope, either, any_word.patterns, indexed=True)])
        else:
            yield MatchTier("words", [any_word.shown])
        yield MatchTier("words, hidden", [any_word])
        if self._query.limit is None:
            inside = self._phrase(Phrase(self._query.text, whole_words=False))
            yield MatchTier("inside words", [inside], is_literal=True)

    def _identifiers(self) -> Iterator[MatchTier]:
        """The tiers of the query's words run together, as in `getUserMedia`, and joined by `_` or `-`."""
        scope, parsed = self._scope, self._parsed
        is_open = bool(parsed.plain) and parsed.plain[-1].is_prefix
        for parts in parsed.identifiers:
            typed = {token.text for token in parsed.plain}
            joined = Term(Match.PREFIX if is_open else Match.WHOLE, "".join(parts))
            if joined.text not in typed and len(scope.postings(joined).docs):
                yield MatchTier("identifier", [self._any_of(joined)], scores=Scores(scope, [joined]))
            # Words that were typed as one are also looked for apart, and then have no term in the plan.
            is_split = joined.text in typed
            gaps = "_- " if is_split and len(parts) > 2 else "_-"
            spellings = [Phrase(gap.join(parts), open_end=is_open) for gap in gaps]
            # The index does not tell `_` from `-`, so those two have the same candidates.
            doc_sets = [self._phrase(one).doc_sets[0] for one in spellings[::2]]
            if any(len(one.docs) for one in doc_sets):
                clause = Candidates(scope, doc_sets, spellings, indexed=False)
                scores = Scores(scope, list(map(any_form, spellings[0].terms))) if is_split else None
                may_abandon = not is_split or sum(len(one.docs) for one in doc_sets) > _MAX_SPLIT_VERIFIED
                yield MatchTier("identifier", [clause], only_promotes=may_abandon, scores=scores)

    def _in_title(self, tiers: Iterator[MatchTier]) -> Iterator[MatchTier]:
        """The tiers, each with a further clause for each use of `title:`."""
        titles = list(map(self._choice, self._parsed.in_title))
        return (replace(tier, clauses=[*tier.clauses, *titles]) for tier in tiers) if titles else tiers

    def _widened(self, terms: Sequence[Term], is_wanted: Callable[[Term, str], bool]) -> list[Term]:
        """The terms with their other spellings, and those that are wanted with their foreign forms."""
        parsed = self._parsed
        widened = {
            term: term._replace(also=(*term.also, any_form(Term(Match.WHOLE, word))))
            for term, word in self._spellings.items()
        }
        wanted = ((term, word) for term, word in parsed.inflected.items() if is_wanted(term, word))
        for term, word in itertools.islice(wanted, _MAX_INFLECTED):
            forms = other_forms(self._scope, term, word, self._query.text, parsed.languages)
            widened[term] = widened.get(term, term).with_words(forms)
        return [widened.get(term, term) for term in terms]

    def _may_be_foreign(self, term: Term, word: str) -> bool:
        """A test that costs an English question nothing."""
        return bool(self._parsed.languages) or not word.isascii() or not len(self._scope.postings(term).docs)

    def _choice(self, tokens: Sequence[Token], *, inside: bool = False) -> Candidates:
        """Any of the tokens that `OR` joins."""
        matchers = [_matcher(token) for token in tokens]
        unquoted = [token for token in tokens if inside and not token.is_quoted and not token.is_starred]
        phrases = [Phrase(token.text, whole_words=False) for token in unquoted]
        matchers += [(phrase.terms, phrase, phrase.is_one_term) for phrase in phrases]
        terms, patterns, indexed = zip(*matchers, strict=True)
        doc_sets = [
            self._titles_with(own) if token.is_title else self._scope.docs_with_all(own)
            for own, token in zip(terms, [*tokens, *unquoted], strict=True)
        ]
        return Candidates(self._scope, doc_sets, patterns, indexed=all(indexed))

    def _titles_with(self, terms: Sequence[Term]) -> DocSet:
        docs = self._scope.docs_with_all(terms, any_role=True)
        return docs.only(self._scope.corpus.roles.take(docs.docs) == HEAD)

    def _phrase(self, wanted: Phrase) -> Candidates:
        if (key := (wanted.text, tuple(wanted.terms))) not in self._phrases:
            docs = self._scope.docs_with_all(wanted.terms, wanted.pairs)
            self._phrases[key] = Candidates(self._scope, [docs], [wanted], indexed=wanted.is_one_term)
        return self._phrases[key]

    def _any_of(self, *terms: Term) -> Candidates:
        terms = tuple(dict.fromkeys(terms))
        postings = list(map(self._scope.postings, terms))
        return Candidates(self._scope, postings, list(map(Word, terms)), indexed=True)


def _hidden(tier: MatchTier) -> MatchTier:
    return replace(tier, name=f"{tier.name}, hidden")


def _matcher(token: Token) -> tuple[Sequence[Term], Pattern, bool]:
    """A token's terms, its pattern, and whether the terms alone decide. A single word matches in any form."""
    phrase = token.phrase
    if phrase.is_one_term and not token.is_quoted:
        return token.terms, Word(token.terms[0]), True
    return phrase.terms, phrase, phrase.is_one_term


def _exclusions(scope: SearchScope, query: Query) -> list[Candidates]:
    return [_exclusion(scope, text) for text in query.exclude if words.fold(text).strip()]


def _exclusion(scope: SearchScope, text: str) -> Candidates:
    """A single word is excluded in all its forms, and anything longer as a phrase, whoever said it."""
    terms, pattern, is_indexed = _matcher(as_token(text))
    return Candidates(scope, [scope.docs_with_all(terms, any_role=True)], [pattern], indexed=is_indexed)
