"""How near in meaning each conversation of a scope is to a query.

There is no approximate index: every chunk in the scope is scored, so a filter never starves the result. A
conversation's score is the cosine of its nearest chunk.
"""

import functools

import numpy as np

from cryo_daemon.search import binary_quantization
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.search.vector_mapping import VectorMapping
from cryo_daemon.store.columns import Array

# Every text is somewhat near every other. Below this cosine, meaning alone makes no hit.
_MIN_COSINE = 0.15
_MAX_CONVERSATIONS = 200
# A lookup takes only a few conversations by meaning: near in themselves, and not far behind the nearest.
_MAX_SURE, _MIN_SURE_COSINE, _MAX_SURE_GAP = 5, 0.35, 0.15


class VectorScores:
    def __init__(self, scope: SearchScope, mapping: VectorMapping, centre: bytes, query: Array) -> None:
        rows, docs, convs = mapping.searchable
        if not (kept := scope.admits(scope.corpus.doc_set(docs))).all():
            rows, docs, convs = rows[kept], docs[kept], convs[kept]
        self._rows, self._docs, self._starts = rows, docs, mapping.rows.starts
        bits = mapping.rows.bits
        # Copying the wanted vectors out pays only if they are fewer than half.
        if 2 * len(rows) < bits.shape[1]:
            self._cosines = binary_quantization.cosines(query, centre, bits.take(rows, axis=1))
        else:
            self._cosines = binary_quantization.cosines(query, centre, bits).take(rows)

        # Each conversation's score, or -1 if it has no vector.
        self.best = np.full(scope.corpus.catalog.size, -1, np.float32)
        np.maximum.at(self.best, convs, self._cosines)

    @functools.cached_property
    def docs(self) -> Array:
        """The documents that match by meaning, nearest first: all as near as the 200th conversation is."""
        return self._nearest(_MIN_COSINE, _MAX_CONVERSATIONS)

    @property
    def sure_docs(self) -> Array:
        """Those of them that are near enough to stand beside hits that have all of a query's words."""
        return self._nearest(max(_MIN_SURE_COSINE, self.best.max(initial=0) - _MAX_SURE_GAP), _MAX_SURE)

    def _nearest(self, min_cosine: float, conversations: int) -> Array:
        threshold = np.sort(self.best[self.best >= min_cosine])[-conversations:].min(initial=np.inf)
        near = np.flatnonzero(self._cosines >= threshold)
        nearest_first = self._docs[near[np.argsort(-self._cosines[near], kind="stable")]]
        docs: Array = nearest_first[np.sort(np.unique(nearest_first, return_index=True)[1])]
        return docs

    def nearest_chunk(self, doc: int) -> tuple[float, int]:
        """The cosine of the nearest chunk of one of `docs`, and the offset at which that chunk starts."""
        rows = np.flatnonzero(self._docs == doc)
        row = rows[self._cosines[rows].argmax()]
        return self._cosines.item(row), self._starts.item(self._rows[row])
