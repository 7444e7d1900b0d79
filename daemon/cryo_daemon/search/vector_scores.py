"""How near in meaning to a query the conversations of a scope are."""

import functools

import numpy as np

from cryo_daemon.search import binary_quantization
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.vector_mapping import VectorMapping
from cryo_daemon.store.columns import Array

# Every text is somewhat near every other. Below this cosine, meaning alone makes no hit.
_MIN_COSINE = 0.15
_MAX_BY_MEANING = 200


class VectorScores:
    def __init__(self, scope: SearchScope, placed: VectorMapping, centre: bytes, query: Array) -> None:
        """Only vectors within the scope are scored, so a filter never starves the result."""
        rows, docs, convs = placed.usable
        if not (kept := scope.admits(scope.corpus.at(docs))).all():
            rows, docs, convs = rows[kept], docs[kept], convs[kept]
        self._rows, self._docs, self._starts = rows, docs, placed.rows.starts
        bits = placed.rows.bits
        if 2 * len(rows) < bits.shape[1]:
            self._cosines = binary_quantization.cosines(query, centre, bits.take(rows, axis=1))
        else:
            self._cosines = binary_quantization.cosines(query, centre, bits).take(rows)

        # By conversation number: the cosine of its nearest chunk, or -1 if it has no vector.
        self.best = np.full(scope.corpus.catalog.size, -1, np.float32)
        np.maximum.at(self.best, convs, self._cosines)

    @functools.cached_property
    def docs(self) -> Array:
        """Those that are hits by their meaning alone, nearest first."""
        best = self.best[self.best >= _MIN_COSINE]
        if not len(best):
            return np.arange(0)
        last = np.sort(best)[-_MAX_BY_MEANING:][0]
        near = np.flatnonzero(self._cosines >= last)
        nearest_first = self._docs[near[np.argsort(-self._cosines[near], kind="stable")]]
        docs: Array = nearest_first[np.sort(np.unique(nearest_first, return_index=True)[1])]
        return docs

    def nearest_in(self, doc: int) -> tuple[float, int]:
        """The cosine of a message's nearest chunk, and where that starts; -1 and 0 if it has none."""
        rows = np.flatnonzero(self._docs == doc)
        if not len(rows):
            return -1.0, 0
        row = rows[self._cosines[rows].argmax()]
        return self._cosines.item(row), self._starts.item(self._rows[row])
