"""The indexes of all of a snapshot's parts, as one.

Each part numbers its documents from 0. Adding the part's base gives the catalog's numbers, and since the
bases rise, the concatenated results are in order.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.pairs import Pair
from cryo_daemon.index.part_index import PartIndex
from cryo_daemon.index.terms import Term
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array

_NONE = np.zeros(0, np.uint32)


class Index:
    def __init__(self, catalog: Catalog, parts: Sequence[PartIndex | None]) -> None:
        """None stands for a part that a running import has yet to index: nothing is found in it."""
        self.catalog = catalog
        self.parts = parts
        self._based = [(part, base) for part, base in zip(parts, catalog.doc_bases, strict=False) if part]

    def postings(self, term: Term) -> tuple[Array, Array]:
        """The documents that hold the term, in order, and how often each does."""
        found = [part.postings(term) for part, _ in self._based]
        frequencies = _concatenate([frequencies for _, frequencies in found], np.uint8)
        return self._joined([docs for docs, _ in found]), frequencies

    def intersect(
        self,
        terms: Sequence[Term],
        pairs: Sequence[Pair] = (),
        *,
        reminders: bool = False,
        among: Array | None = None,
    ) -> Array:
        """A superset of the documents with every term and pair, in order. `reminders` count if it is set.

        If a superset is known already, passing it as `among` spares the parts that have none of it.
        """
        if not terms:
            return np.arange(self.catalog.doc_bases[-1])
        intersect = PartIndex.intersect_with_reminders if reminders else PartIndex.intersect
        bases = [*(base for _, base in self._based), self.catalog.doc_bases[-1]]
        is_possible = (
            [True] * len(self._based) if among is None else np.diff(among.searchsorted(bases)).tolist()
        )
        found = zip(self._based, is_possible, strict=True)
        return self._joined(
            [intersect(part, terms, pairs) if wanted else _NONE for (part, _), wanted in found]
        )

    def words(self, terms: Sequence[Term]) -> Counter[str]:
        """Each word that matches any of the terms, and about how many documents hold it. Secrets too."""
        counts: Counter[str] = Counter()
        for part, _ in self._based:
            counts.update(part.words(terms))
        return counts

    def _joined(self, by_part: list[Array]) -> Array:
        pairs = zip(by_part, self._based, strict=True)
        return _concatenate([np.add(docs, base, dtype=np.int64) for docs, (_, base) in pairs], np.int64)


def _concatenate(arrays: list[Array], dtype: type[np.generic]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.zeros(0, dtype), *arrays])
