"""A conversation's score: the sum of three BM25 scores, and of its nearness in meaning if that is known.

BM25 gives a term `(k1 + 1) * idf * tf / (tf + k1 * (1 - b + b * length / mean_length))`. It is computed for
the whole conversation, for the user's turns in it, and for each message, of which the best counts. The first
two are the *levels*; there, `tf` and `length` are sums over the messages, weighted by field class. The idf is
taken within the scope, so that in a search of one project the project's name does not count as rare.

The levels take one value for each conversation, and so does a *ceiling* on its best message. Messages are
scored only in the conversations that `of` is asked about, and ranking asks only about those whose ceiling can
reach the top. This is the MaxScore idea, with a bound for each conversation rather than for each block.

Meaning is added as a conversation's cosine less the mean cosine, in units of the best word score. Its weight
is the product of how sure meaning is and how unsure the words are; `add_meaning` says how each is judged. A
fixed weight helps a paraphrase, but sinks a remembered detail that no vector covers. (Memory fuses by rank:
`rank_fusion.py` says why.)
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.terms import Match, Term
from cryo_daemon.search.postings import FIELD_WEIGHTS, WEIGHT_SCALE, Postings, Runs
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array

_K1, _B = 1.2, 0.75
_MESSAGE_WEIGHTS = (FIELD_WEIGHTS / WEIGHT_SCALE).astype(np.float32)
# A ceiling is raised by this much, so that rounding never takes a score above it.
_MARGIN = 1.0001
# Scoring this many postings takes no longer than choosing among them.
_FEW_POSTINGS = 16_000
# These were chosen on the dev part of `tests/bench/half_remembered.py` and on LongMemEval. Neither factor
# reaches 0, so meaning still orders the hits that the words cannot tell apart.
_MEANING_WEIGHT = 3
_DOUBT_BY_COVERAGE = (0.3, 0.5), (1, 0.02)
_TRUST_BY_LEAD = (0.08, 0.25), (0.15, 1)
_RIVALS = 10


def _max_score(matching: int, population: int) -> float:
    """`(k1 + 1) * idf`: the score that a term approaches as its frequency grows."""
    return (_K1 + 1) * math.log(1 + (max(0, population - matching) + 0.5) / (matching + 0.5))


def _saturation(frequencies: Array, lengths: Array, inverse_mean: float | Array, scale: float = 1) -> Array:
    """BM25's fraction, computed in place in `lengths`. The frequencies are `tf * scale`."""
    lengths *= scale * _K1 * _B * inverse_mean
    lengths += scale * _K1 * (1 - _B)
    lengths += frequencies
    fractions: Array = np.divide(frequencies, lengths, out=lengths)
    return fractions


class Scores:
    """`ceilings`, `total`, `of_words` and the `signals` are indexed by conversation number.

    The last three score every message, so a search by words alone goes by `ceilings` and `of`.
    """

    def __init__(self, scope: SearchScope, terms: Sequence[Term]) -> None:
        self._corpus = scope.corpus
        self._statistics = stats = scope.corpus.statistics(scope.convs)
        self._postings = [postings for postings in map(scope.postings, terms) if len(postings.run_convs)]
        self._max_scores = [_max_score(postings.count, stats.doc_count) for postings in self._postings]
        self._absent_words = sum(
            t.match is Match.FORMS and not len(scope.postings(t).run_convs) for t in terms
        )
        self._has_few_postings = sum(len(postings.runs.docs) for postings in self._postings) < _FEW_POSTINGS
        self._meaning: Array | None = None
        size = self._corpus.catalog.size
        # This and `_of_docs` are filled in for the conversations that are marked in `_is_scored`.
        self._best_message = np.zeros(size, np.float32)
        self._is_scored = np.zeros(size, bool)

    @property
    def ceilings(self) -> Array:
        """No conversation's score is above its ceiling."""
        return self._word_ceilings if self._meaning is None and not self._has_few_postings else self.total

    def of(self, convs: Array) -> Array:
        """The scores of these conversations."""
        if self._meaning is not None:
            return self.total.take(convs)
        self._score_messages(convs)
        scores: Array = self._of_levels.take(convs) + self._best_message.take(convs)
        return scores

    def of_docs(self, conv: int, docs: Array) -> Array:
        """The scores of some documents of one conversation."""
        self._score_messages(np.array([conv]))
        return self._of_docs.take(docs)

    @functools.cached_property
    def of_words(self) -> Array:
        self._score_messages(None)
        scores: Array = self._of_levels + self._best_message
        return scores

    @functools.cached_property
    def total(self) -> Array:
        return self.of_words

    @functools.cached_property
    def signals(self) -> dict[str, Array]:
        """The parts of `total`, under the names that `--explain` prints."""
        if self.total is self._meaning:
            return {"meaning": self.total}
        whole, user = np.zeros((2, len(self.total)), np.float32)
        for postings in self._postings:
            for sums, scores in zip((whole, user), self._level_scores(postings), strict=True):
                np.add.at(sums, postings.run_convs, scores)
        signals = {"conversation": whole, "user turns": user, "best message": self._best_message}
        return signals if self._meaning is None else signals | {"meaning": self._meaning}

    def add_meaning(self, vectors: VectorScores) -> None:
        """A conversation that has no vectors yet counts as average.

        The words are sure if one message of their ten best hits covers the query: it has a large share of the
        score that all the terms could give. Meaning is sure if its best hit stands well above its tenth.
        """
        embedded = vectors.best > -1
        if not embedded.any():
            return
        cosines, best = vectors.best[embedded], int(self.of_words.argmax())
        possible = sum(self._max_scores) + self._absent_words * _max_score(0, self._statistics.doc_count)
        leaders = np.argpartition(self.of_words, -min(_RIVALS, len(self.of_words)))[-_RIVALS:]
        coverage = self._best_message.take(leaders).max() / max(possible, 1e-9)
        lead = np.ptp(np.sort(cosines)[-_RIVALS:])
        weight = float(np.interp(coverage, *_DOUBT_BY_COVERAGE) * np.interp(lead, *_TRUST_BY_LEAD))
        scale = _MEANING_WEIGHT * weight * max(self.of_words.item(best), 1)
        self._meaning = (vectors.best - cosines.mean()) * embedded * scale
        self.total = self.of_words + self._meaning

    def use_only_meaning(self, vectors: VectorScores) -> None:
        self.total = self._meaning = vectors.best.clip(0)

    @functools.cached_property
    def _of_docs(self) -> Array:
        return np.zeros(self._corpus.catalog.doc_bases[-1], np.float32)

    @functools.cached_property
    def _of_levels(self) -> Array:
        sums = np.zeros(len(self._is_scored), np.float32)
        for postings in self._postings:
            whole, user = self._level_scores(postings)
            np.add.at(sums, postings.run_convs, np.add(whole, user, out=whole))
        return sums

    @functools.cached_property
    def _word_ceilings(self) -> Array:
        ceilings = self._of_levels * _MARGIN
        for postings, max_score in zip(self._postings, self._max_scores, strict=True):
            if len(self._postings) == 1 and postings.runs.is_kept:
                fractions = postings.of_runs(self._peaks(postings.runs))
            else:
                # At best, one message has all of a conversation's occurrences of the term, and no length.
                frequencies = postings.levels[0]
                fractions = frequencies / (frequencies + WEIGHT_SCALE * _K1 * (1 - _B))
            np.add.at(ceilings, postings.run_convs, fractions * (max_score * _MARGIN))
        return ceilings

    def _peaks(self, runs: Runs) -> Array:
        """A tight bound on each run's fractions. With one common term, a loose one would skip little."""
        mean_length = self._statistics.mean_length
        if runs.peaks is None:
            fractions = self._fractions(runs.docs, runs.frequencies, runs.classes)
            runs.peaks = mean_length, np.maximum.reduceat(fractions, runs.bounds[:-1])
        # They were taken in some other scope. A fraction grows no faster than the mean length.
        taken_at, peaks = runs.peaks
        return peaks if mean_length <= taken_at else peaks * (mean_length / taken_at)

    def _fractions(self, docs: Array, frequencies: Array, classes: Array) -> Array:
        """BM25's fraction for some postings, weighted by field class."""
        lengths, inverse_mean = self._corpus.lengths.take(docs), 1 / max(self._statistics.mean_length, 1e-9)
        fractions = _saturation(frequencies.astype(np.float32), lengths.astype(np.float32), inverse_mean)
        fractions *= _MESSAGE_WEIGHTS.take(classes)
        return fractions

    def _level_scores(self, postings: Postings) -> Array:
        """One term's scores for its `run_convs`, with a row for each level."""
        stats, frequencies = self._statistics, postings.levels
        lengths = self._corpus.level_lengths.take(postings.run_convs, axis=1)
        scores = _saturation(frequencies, lengths, 1 / stats.mean_level_lengths, WEIGHT_SCALE)
        # Nonzero floats are counted faster when they are viewed as integers.
        for level, level_scores in zip(frequencies.view(np.int32), scores, strict=True):
            level_scores *= _max_score(int(np.count_nonzero(level)), stats.conversation_count)
        return scores

    def _score_messages(self, convs: Array | None) -> None:
        """None stands for all."""
        if not self._postings or (self._is_scored if convs is None else self._is_scored.take(convs)).all():
            return
        if self._has_few_postings:
            self._is_scored[:] = True
            found = [(postings.runs, postings.places) for postings in self._postings]
        else:
            wanted = np.zeros(len(self._is_scored), bool)
            wanted[slice(None) if convs is None else convs] = True
            wanted &= ~self._is_scored
            self._is_scored |= wanted
            found = [(postings.runs, postings.places_in(wanted)) for postings in self._postings]
        docs = columns.joined(runs.docs.take(at) for runs, at in found)
        frequencies = columns.joined(runs.frequencies.take(at) for runs, at in found)
        scores = self._fractions(
            docs, frequencies, columns.joined(runs.classes.take(at) for runs, at in found)
        )
        scores *= np.array(self._max_scores, np.float32).repeat([len(at) for _, at in found])
        np.add.at(self._of_docs, docs, scores)
        np.maximum.at(self._best_message, self._corpus.convs_of(docs), self._of_docs.take(docs))
