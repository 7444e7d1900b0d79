"""The documents that may match a clause of a query, and the check of whether they do.

The index keeps no positions and knows nothing of masking, so often it can only narrow a search down. The text
then decides. Reading it is the costly step, so a conversation is verified only when ranking reaches it, only
as far as its first match, and only once.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from cryo_daemon.search.corpus import SHOWN, DocSet
from cryo_daemon.search.patterns import Pattern
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.store.columns import Array


class Candidates:
    """A document matches if it contains any of the `patterns`, or if there are none.

    `indexed` promises that every document matches in its stored text. `masks`, if given, select from the
    `doc_sets`. They are applied lazily, because most searches need no more of a clause than `convs`.
    """

    def __init__(
        self,
        scope: SearchScope,
        doc_sets: Sequence[DocSet],
        patterns: Sequence[Pattern],
        *,
        indexed: bool,
        masks: Sequence[Array] = (),
    ) -> None:
        self._scope = scope
        self._doc_sets = doc_sets
        self._masks = masks
        self.patterns = patterns
        self.is_indexed = indexed
        # For a masked reader even an indexed match must be verified: it may lie inside a secret.
        self.is_certain = indexed and not (scope.mask and patterns)
        self._first_matches: dict[int, int | None] = {}

    @functools.cached_property
    def doc_sets(self) -> Sequence[DocSet]:
        return list(map(DocSet.only, self._doc_sets, self._masks)) or self._doc_sets

    @functools.cached_property
    def convs(self) -> Array:
        """A mask of the conversations that have a candidate."""
        convs = np.zeros(len(self._scope.convs), bool)
        for doc_set, mask in itertools.zip_longest(self._doc_sets, self._masks):
            convs[doc_set.convs if mask is None else doc_set.convs.compress(mask)] = True
        return convs

    @property
    def shown(self) -> "Candidates":
        """These candidates without hidden messages and abandoned branches."""
        return self._only_shown or self

    @functools.cached_property
    def _only_shown(self) -> "Candidates | None":
        """None if all are shown. Caching `self` would make a cycle that keeps replaced segments open."""
        shown = [doc_set.norms & SHOWN != 0 for doc_set in self.doc_sets]
        if all(np.count_nonzero(mask) == len(mask) for mask in shown):
            return None
        return Candidates(self._scope, self.doc_sets, self.patterns, indexed=self.is_indexed, masks=shown)

    def matches(self, conv: int) -> bool:
        return bool(self.convs[conv]) and (self.is_certain or self.first_match(conv) is not None)

    def first_match(self, conv: int) -> int | None:
        if conv not in self._first_matches:
            self._first_matches[conv] = next(filter(self._verify, self.docs_in(conv).tolist()), None)
        return self._first_matches[conv]

    def docs_in(self, conv: int) -> Array:
        docs, convs = self._sorted_by_conv
        return docs[convs.searchsorted(conv) : convs.searchsorted(conv + 1)]

    def verify_all(self, among: Array) -> None:
        """Verify the conversations in the mask now, in storage order, so that each block is decoded once."""
        docs, convs = self._concatenated()
        wanted, verified = among.take(convs), set(self._first_matches)
        self._scope.require_reads(int(np.count_nonzero(among & self.convs)) - len(verified))
        for doc, conv in zip(docs[wanted].tolist(), convs[wanted].tolist(), strict=True):
            if conv not in verified and self._first_matches.get(conv) is None:
                self._first_matches[conv] = doc if self._verify(doc) else None

    @functools.cached_property
    def _sorted_by_conv(self) -> tuple[Array, Array]:
        docs, convs = self._concatenated()
        order = convs.argsort(kind="stable")
        return docs.take(order), convs.take(order)

    def _concatenated(self) -> tuple[Array, Array]:
        docs, convs, *_ = zip(*self.doc_sets, strict=True)
        return np.concatenate(docs), np.concatenate(convs)

    def _verify(self, doc: int) -> bool:
        text, is_unmasked = self._scope.read(doc)
        return (self.is_indexed and is_unmasked) or any(map(text.contains, self.patterns))
