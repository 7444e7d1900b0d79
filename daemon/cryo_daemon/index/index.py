"""The indexes of all of a snapshot's parts as one, numbered by the catalog's places."""

import functools
from collections.abc import Sequence

import numpy as np
from pyroaring import BitMap

from cryo_daemon.index.part_index import PartIndex, as_array
from cryo_daemon.index.terms import Term
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array


class Index:
    def __init__(self, catalog: Catalog, parts: Sequence[PartIndex | None]) -> None:
        """None stands for a part that a running import has yet to index: nothing is found in it."""
        self.catalog = catalog
        self.parts = parts
        self._based = [(part, base) for part, base in zip(parts, catalog.place_bases, strict=False) if part]

    @functools.cached_property
    def lengths(self) -> Array:
        lengths = np.zeros(self.catalog.place_bases[-1], np.float32)
        for part, base in self._based:
            lengths[base : base + len(part.lengths)] = part.lengths
        return lengths

    def postings(self, term: Term) -> tuple[Array, Array]:
        """The places that hold the term, in order, and how often each does."""
        found = [(part.postings(term), base) for part, base in self._based]
        frequencies = np.concatenate(
            [np.zeros(0, np.uint8), *(postings.frequencies for postings, _ in found)]
        )
        return _joined([(postings.places, base) for postings, base in found]), frequencies

    def holding_all(self, terms: Sequence[Term]) -> Array:
        """At least the places that hold every term, in order: broad terms are passed over beside others."""
        if not terms:
            return np.arange(self.catalog.place_bases[-1])
        # Long words first: they are the rarest, and an empty result spares decoding the rest.
        ordered = sorted(terms, key=lambda term: (term.is_broad, -len(term.text)))
        found = []
        for part, base in self._based:
            places = part.postings(ordered[0]).places
            for term in ordered[1:]:
                if not places or term.is_broad:
                    break
                places = places & part.postings(term).places
            found.append((places, base))
        return _joined(found)


def _joined(found: list[tuple[BitMap, int]]) -> Array:
    arrays = [np.add(as_array(places), base, dtype=np.int64) for places, base in found if places]
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.arange(0), *arrays])
