"""A conversation's score: the sum of three BM25 scores, and of its nearness in meaning if that is known.

BM25 gives a term `(k1 + 1) * idf * tf / (tf + k1 * (1 - b + b * length / mean_length))`. It is computed for
the whole conversation, for the user's turns in it, and for each message, of which the best counts. The first
two are the *levels*; there, `tf` and `length` are sums over the messages, weighted by field class. The idf is
taken within the scope, so that in a search of one project the project's name does not count as rare.

Meaning is added by z-scores: cosines are rescaled to the standard deviation of the word scores, so the signal
in which a conversation stands out more counts for more. (Memory fuses by rank: `rank_fusion.py` says why.)
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.terms import Term
from cryo_daemon.search.corpus import BY_USER, CLASS_BITS, FIELD_WEIGHTS, LENGTH_SHIFT, WEIGHT_SCALE, DocSet
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.vector_scores import VectorScores
from cryo_daemon.store.columns import Array

_K1, _B = 1.2, 0.75
_MESSAGE_WEIGHTS = (FIELD_WEIGHTS / WEIGHT_SCALE).astype(np.float32)
# Each field class's weights at the two levels, as two uint32 in one int64, so that one sum adds up both.
_USER_WEIGHTS = FIELD_WEIGHTS * (np.arange(4) == BY_USER)
_LEVEL_WEIGHTS = np.column_stack([FIELD_WEIGHTS, _USER_WEIGHTS]).astype(np.uint32).view(np.int64).ravel()


def _max_score(matching: int, population: int) -> float:
    """`(k1 + 1) * idf`: the score that a term approaches as its frequency grows."""
    return (_K1 + 1) * math.log(1 + (max(0, population - matching) + 0.5) / (matching + 0.5))


def _saturation(frequencies: Array, lengths: Array, inverse_mean: float, scale: float = 1) -> Array:
    """BM25's fraction, computed in place in `lengths`. The frequencies are `tf * scale`."""
    lengths *= scale * _K1 * _B * inverse_mean
    lengths += scale * _K1 * (1 - _B)
    lengths += frequencies
    fractions: Array = np.divide(frequencies, lengths, out=lengths)
    return fractions


def _message_scores(scope: SearchScope, postings: DocSet, classes: Array) -> Array:
    """One term's score in each document of its postings."""
    stats = scope.corpus.statistics(scope.convs)
    lengths = (postings.norms >> LENGTH_SHIFT).astype(np.float32)
    scores = _saturation(postings.frequencies.astype(np.float32), lengths, 1 / max(stats.mean_length, 1e-9))
    scores *= (_MESSAGE_WEIGHTS * _max_score(len(scores), stats.doc_count)).take(classes)
    return scores


def _level_scores(scope: SearchScope, postings: DocSet, classes: Array) -> tuple[Array, Array]:
    """Conversation numbers, and one term's scores for them: a row for each level. A repeated number has 0."""
    # Within a part, a conversation's postings form one run. The weighted frequencies of a run add up to the
    # cumulative sum at its last posting, less that at the last posting of the run before.
    is_last = np.ones(len(postings.convs), bool)
    np.not_equal(postings.convs[1:], postings.convs[:-1], out=is_last[:-1])
    lasts = is_last.nonzero()[0]
    convs = postings.convs.take(lasts)
    weighted = _LEVEL_WEIGHTS.take(classes)
    weighted *= postings.frequencies
    sums = weighted.cumsum(out=weighted).take(lasts)
    sums[1:] -= sums[:-1]
    # A conversation that lies in several parts has several runs. Their sums are all moved to the first.
    scattered = scope.corpus.catalog.scattered
    if scattered is not None and len(runs := scattered.take(convs).nonzero()[0]) > 1:
        _, firsts, groups = np.unique(convs[runs], return_index=True, return_inverse=True)
        moved, sums[runs] = sums[runs], 0
        np.add.at(sums, runs[firsts][groups], moved)

    stats = scope.corpus.statistics(scope.convs)
    frequencies = sums.view(np.uint32).reshape(-1, 2).T.astype(np.float32, order="C")
    scores = _saturation(frequencies, stats.relative_lengths.take(convs, axis=1), 1, WEIGHT_SCALE)
    # Nonzero floats are counted faster when they are viewed as integers.
    for level, level_scores in zip(frequencies.view(np.int32), scores, strict=True):
        level_scores *= _max_score(int(np.count_nonzero(level)), stats.conversation_count)
    return convs, scores


class Scores:
    """`total`, `of_words` and the `signals` are indexed by conversation number, and `of_docs` by document."""

    def __init__(self, scope: SearchScope, terms: Sequence[Term]) -> None:
        self._catalog = scope.corpus.catalog
        self._messages: list[tuple[DocSet, Array]] = []
        self._levels: list[tuple[Array, Array]] = []
        for postings in map(scope.postings, terms):
            if len(postings.docs):
                classes = (postings.norms & CLASS_BITS).astype(np.intp)
                self._messages.append((postings, _message_scores(scope, postings, classes)))
                self._levels.append(_level_scores(scope, postings, classes))

        self._best_message = np.zeros(self._catalog.size, np.float32)
        for postings, of_term in self._messages:
            of_all_terms = of_term if len(self._messages) == 1 else self.of_docs.take(postings.docs)
            np.maximum.at(self._best_message, postings.convs, of_all_terms)
        self.of_words = self._best_message.copy()
        for convs, (whole, user) in self._levels:
            np.add.at(self.of_words, convs, whole + user)
        self.total: Array = self.of_words
        self._meaning: Array | None = None

    @functools.cached_property
    def of_docs(self) -> Array:
        scores = np.zeros(self._catalog.doc_bases[-1], np.float32)
        for postings, of_term in self._messages:
            np.add.at(scores, postings.docs, of_term)
        return scores

    @functools.cached_property
    def signals(self) -> dict[str, Array]:
        """The parts of `total`, under the names that `--explain` prints."""
        if self.total is self._meaning:
            return {"meaning": self.total}
        whole, user = np.zeros((2, len(self.total)), np.float32)
        for convs, levels in self._levels:
            np.add.at(whole, convs, levels[0])
            np.add.at(user, convs, levels[1])
        signals = {"conversation": whole, "user turns": user, "best message": self._best_message}
        return signals if self._meaning is None else signals | {"meaning": self._meaning}

    def add_meaning(self, vectors: VectorScores, in_scope: Array) -> None:
        """A conversation that has no vectors yet counts as average."""
        embedded = vectors.best > -1
        if not embedded.any():
            return
        cosines = vectors.best[embedded]
        # Among a few conversations a deviation can be tiny by chance, so each has a floor.
        scale = max(float(self.of_words[in_scope].std()), 0.1) / max(float(cosines.std()), 0.05)
        self._meaning = (vectors.best - cosines.mean()) * embedded * scale
        self.total = self.of_words + self._meaning

    def use_only_meaning(self, vectors: VectorScores) -> None:
        self.total = self._meaning = vectors.best.clip(0)
