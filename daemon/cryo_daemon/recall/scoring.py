"""How well words match: the sum of three BM25 scores.

One is over the whole conversation, one over what the user said in it, and one is its best message.
All three allow for length, so a huge conversation does not win by size. How rare a term is, is
judged within the scope: a search of one project should not count that project's name as telling.

Meaning joins in by z-scores: each signal is measured in its own standard deviations over the scope, so
that the one in which a conversation stands out more, counts for more.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cryo_daemon.index.terms import Term
from cryo_daemon.recall.scope import Scope
from cryo_daemon.store.columns import Array

if TYPE_CHECKING:
    from cryo_daemon.recall.meaning import Nearness

_K1, _B = 1.2, 0.75


def _rarity(holders: int, population: int) -> float:
    return math.log(1 + (max(0, population - holders) + 0.5) / (holders + 0.5))


def _bm25(frequencies: Array, lengths: Array, mean_length: float, rarity: float) -> Array:
    damping = lengths * (_K1 * _B / max(mean_length, 1e-9)) + _K1 * (1 - _B)
    scores: Array = frequencies * (rarity * (_K1 + 1)) / (frequencies + damping)
    return scores


class Scores:
    def __init__(self, scope: Scope, terms: Sequence[Term]) -> None:
        corpus, catalog = scope.corpus, scope.corpus.catalog
        within = scope.slots.astype(np.float32)
        conversations = max(1, int(np.count_nonzero(scope.slots)))
        messages = conversations + int(corpus.entry_counts @ within)
        whole, user, best = (np.zeros(catalog.size, np.float32) for _ in range(3))
        levels = [
            (scores, weights, lengths, float(lengths @ within) / conversations)
            for scores, weights, lengths in (
                (whole, corpus.weights, corpus.lengths),
                (user, corpus.by_user, corpus.user_lengths),
            )
        ]
        mean_message = float(corpus.message_lengths @ within) / messages

        # By place: each message's own score.
        self.of_places = np.zeros(len(corpus.weights), np.float32)
        postings = [found for found in map(scope.found, terms) if len(found.places)]
        for found in postings:
            frequencies = found.frequencies.astype(np.float32)
            for scores, weights, lengths, mean in levels:
                totals = np.bincount(found.slots, frequencies * weights.take(found.places))
                slots = np.flatnonzero(totals > 0)
                scores[slots] += _bm25(
                    totals[slots], lengths[slots], mean, _rarity(len(slots), conversations)
                )
            rarity = _rarity(len(found.places), messages)
            own = _bm25(frequencies, corpus.index.lengths.take(found.places), mean_message, rarity)
            self.of_places[found.places] += own * corpus.weights.take(found.places)
        for found in postings:
            np.maximum.at(best, found.slots, self.of_places.take(found.places))

        # By slot.
        self.signals = {"conversation": whole, "user turns": user, "best message": best}
        self.total: Array = whole + user + best
        self.of_words = self.total

    def fuse(self, near: "Nearness", within: Array) -> None:
        """Add meaning, in the units of words. A conversation that awaits its vectors counts as average."""
        embedded = near.best > -1
        if not embedded.any():
            return
        cosines = near.best[embedded]
        # Among a few conversations, a deviation can be small by chance and must not be made much of.
        scale = max(float(self.of_words[within].std()), 0.1) / max(float(cosines.std()), 0.05)
        self.signals["meaning"] = (near.best - cosines.mean()) * embedded * scale
        self.total = self.of_words + self.signals["meaning"]

    def use_only(self, near: "Nearness") -> None:
        self.total = near.best.clip(0)
        self.signals = {"meaning": self.total}
