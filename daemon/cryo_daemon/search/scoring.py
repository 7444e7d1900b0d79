"""How well words match: the sum of three BM25 scores.

One is over the whole conversation, one over what the user said in it, and one is its best message.
All three allow for length, so a huge conversation does not win by size. How rare a term is, is
judged within the scope: a search of one project should not count that project's name as telling.

Meaning joins in by z-scores: each signal is measured in its own standard deviations over the scope, so
that the one in which a conversation stands out more, counts for more.
"""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cryo_daemon.index.terms import Term
from cryo_daemon.search.corpus import BY_USER, FIFTHS, LENGTH_SHIFT, STANDING_BITS, DocSet, Sizes
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.store.columns import Array

if TYPE_CHECKING:
    from cryo_daemon.search.vector_scores import VectorScores

_K1, _B = 1.2, 0.75
_WEIGHTS = (FIFTHS / 5).astype(np.float32)
# By standing: fifths in the whole, and in the user's turns, side by side so that one sum adds both.
_BOTH_LEVELS = (
    np.array([FIFTHS, FIFTHS * (np.arange(4) == BY_USER)], np.uint32).T.copy().view(np.int64).ravel()
)


def _ceiling(holders: int, population: int) -> float:
    """What a term would score if it were said without end: more, the rarer it is."""
    return (_K1 + 1) * math.log(1 + (max(0, population - holders) + 0.5) / (holders + 0.5))


def _saturated(frequencies: Array, lengths: Array, per_length: float, unit: float = 1) -> Array:
    """BM25's share of the ceiling, written over `lengths`. One occurrence counts as `unit`."""
    lengths *= unit * _K1 * _B * per_length
    lengths += unit * _K1 * (1 - _B)
    lengths += frequencies
    shares: Array = np.divide(frequencies, lengths, out=lengths)
    return shares


def _of_messages(found: DocSet, standings: Array, sizes: Sizes) -> Array:
    lengths = (found.facts >> LENGTH_SHIFT).astype(np.float32)
    scores = _saturated(found.frequencies.astype(np.float32), lengths, 1 / max(sizes.mean_message, 1e-9))
    scores *= (_WEIGHTS * _ceiling(len(scores), sizes.messages)).take(standings)
    return scores


def _of_conversations(
    found: DocSet, standings: Array, sizes: Sizes, scattered: Array | None
) -> tuple[Array, Array]:
    """Conversation numbers, and their scores by level. One may repeat, with no score."""
    # Within a part, a conversation's documents are neighbours.
    is_last = np.ones(len(found.convs), bool)
    np.not_equal(found.convs[1:], found.convs[:-1], out=is_last[:-1])
    lasts = is_last.nonzero()[0]
    convs = found.convs.take(lasts)
    fifths = _BOTH_LEVELS.take(standings)
    fifths *= found.frequencies
    sums = fifths.cumsum(out=fifths).take(lasts)
    sums[1:] -= sums[:-1]
    if scattered is not None:
        _gather(convs, sums, scattered.take(convs).nonzero()[0])

    levels = sums.view(np.uint32).reshape(-1, 2).T.astype(np.float32, order="C")
    scores = _saturated(levels, sizes.relative.take(convs, axis=1), 1, unit=5)
    for level, own in zip(levels.view(np.int32), scores, strict=True):
        own *= _ceiling(int(np.count_nonzero(level)), sizes.conversations)
    return convs, scores


def _gather(convs: Array, sums: Array, among: Array) -> None:
    """Of those `among`, move all the sums of each conversation number to one of them."""
    if len(among) > 1:
        _, firsts, groups = np.unique(convs[among], return_index=True, return_inverse=True)
        moved = sums[among]
        sums[among] = 0
        np.add.at(sums, among[firsts][groups], moved)


class Scores:
    def __init__(self, scope: SearchScope, terms: Sequence[Term]) -> None:
        catalog, sizes = scope.corpus.catalog, scope.corpus.sizes(scope.convs)
        self._docs = catalog.doc_bases[-1]
        self._messages: list[tuple[DocSet, Array]] = []
        self._conversations: list[tuple[Array, Array]] = []
        for found in map(scope.found, terms):
            if len(found.docs):
                standings = (found.facts & STANDING_BITS).astype(np.intp)
                self._messages.append((found, _of_messages(found, standings, sizes)))
                self._conversations.append(_of_conversations(found, standings, sizes, catalog.scattered))

        self._best = np.zeros(catalog.size, np.float32)
        for found, own in self._messages:
            in_all = own if len(self._messages) == 1 else self.of_docs.take(found.docs)
            np.maximum.at(self._best, found.convs, in_all)
        # By conversation number.
        self.of_words = self._best.copy()
        for convs, (whole, user) in self._conversations:
            np.add.at(self.of_words, convs, whole + user)
        self.total: Array = self.of_words
        self._meaning: Array | None = None

    @functools.cached_property
    def of_docs(self) -> Array:
        """By document: each message's own score."""
        scores = np.zeros(self._docs, np.float32)
        for found, own in self._messages:
            np.add.at(scores, found.docs, own)
        return scores

    @functools.cached_property
    def signals(self) -> dict[str, Array]:
        """By conversation number: what the total is made of."""
        if self.total is self._meaning:
            return {"meaning": self.total}
        whole, user = np.zeros((2, len(self.total)), np.float32)
        for convs, levels in self._conversations:
            np.add.at(whole, convs, levels[0])
            np.add.at(user, convs, levels[1])
        signals = {"conversation": whole, "user turns": user, "best message": self._best}
        return signals if self._meaning is None else signals | {"meaning": self._meaning}

    def fuse(self, near: "VectorScores", within: Array) -> None:
        """Add meaning, in the units of words. A conversation that awaits its vectors counts as average."""
        embedded = near.best > -1
        if not embedded.any():
            return
        cosines = near.best[embedded]
        # Among a few conversations, a deviation can be small by chance and must not be made much of.
        scale = max(float(self.of_words[within].std()), 0.1) / max(float(cosines.std()), 0.05)
        self._meaning = (near.best - cosines.mean()) * embedded * scale
        self.total = self.of_words + self._meaning

    def use_only(self, near: "VectorScores") -> None:
        self.total = self._meaning = near.best.clip(0)
