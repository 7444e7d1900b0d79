"""The indexes of all of a snapshot's parts as one, numbered by the catalog's documents."""

from collections.abc import Sequence

import numpy as np

from cryo_daemon.index.part_index import PartIndex
from cryo_daemon.index.terms import Term
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array


class Index:
    def __init__(self, catalog: Catalog, parts: Sequence[PartIndex | None]) -> None:
        """None stands for a part that a running import has yet to index: nothing is found in it."""
        self.catalog = catalog
        self.parts = parts
        self._based = [(part, base) for part, base in zip(parts, catalog.doc_bases, strict=False) if part]

    def postings(self, term: Term) -> tuple[Array, Array]:
        """The documents that hold the term, in order, and how often each does."""
        found = [(*part.postings(term), base) for part, base in self._based]
        frequencies = _joined([frequencies for _, frequencies, _ in found], np.uint8)
        return _joined([_shifted(docs, base) for docs, _, base in found], np.int64), frequencies

    def intersect(self, terms: Sequence[Term]) -> Array:
        """At least the documents that hold every term, in order."""
        if not terms:
            return np.arange(self.catalog.doc_bases[-1])
        return _joined([_shifted(part.intersect(terms), base) for part, base in self._based], np.int64)


def _shifted(docs: Array, base: int) -> Array:
    shifted: Array = np.add(docs, base, dtype=np.int64)
    return shifted


def _joined(arrays: list[Array], dtype: type[np.generic]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.zeros(0, dtype), *arrays])
