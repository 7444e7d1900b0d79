"""The documents that may match a clause of a query, and the check of whether they do.

The index keeps no positions and knows nothing of masking, so often it can only narrow a search down. The text
then decides. Reading it is the costly step, so a conversation is verified only when ranking reaches it, only
as far as its first match, and only once.
"""

import functools
from collections.abc import Sequence

import numpy as np

from cryo_daemon.search.patterns import Pattern
from cryo_daemon.search.postings import SHOWN, DocSet
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array


class Candidates:
    """A document matches if it contains any of the `patterns`, or if there are none.

    `indexed` promises that every document matches in its stored text. With `only_shown`, the hidden ones
    among the `doc_sets` do not count. Masking is slow, so a masked reader's text is first tested as it is
    stored, against `in_stored` if that is given, else against the patterns.
    """

    def __init__(
        self,
        scope: SearchScope,
        doc_sets: Sequence[DocSet],
        patterns: Sequence[Pattern],
        *,
        indexed: bool,
        only_shown: bool = False,
        in_stored: Sequence[Pattern] = (),
    ) -> None:
        self._scope = scope
        self._doc_sets = doc_sets
        self._is_only_shown = only_shown
        self._in_stored = in_stored or patterns
        self.patterns = patterns
        self.is_indexed = indexed
        # For a masked reader even an indexed match must be verified: it may lie inside a secret.
        self.is_certain = indexed and not (scope.mask and patterns)
        self._first_matches: dict[int, int | None] = {}
        self._verdicts: dict[int, bool] = {}

    @functools.cached_property
    def doc_sets(self) -> Sequence[DocSet]:
        return [one.only(one.classes >= SHOWN) if self._is_only_shown else one for one in self._doc_sets]

    @functools.cached_property
    def convs(self) -> Array:
        """A mask of the conversations that have a candidate."""
        convs = np.zeros(len(self._scope.convs), bool)
        for doc_set in self._doc_sets:
            convs[doc_set.conversations(shown=self._is_only_shown)] = True
        return convs

    @property
    def is_empty(self) -> bool:
        return not any(len(doc_set.conversations()) for doc_set in self._doc_sets)

    @property
    def shown(self) -> "Candidates":
        """These candidates without hidden messages and abandoned branches."""
        return self._only_shown or self

    @functools.cached_property
    def _only_shown(self) -> "Candidates | None":
        """None if all are shown. Caching `self` would make a cycle that keeps replaced segments open."""
        if self._is_only_shown or all(doc_set.is_all_shown for doc_set in self._doc_sets):
            return None
        shown = Candidates(
            self._scope,
            self._doc_sets,
            self.patterns,
            indexed=self.is_indexed,
            only_shown=True,
            in_stored=self._in_stored,
        )
        shown._verdicts = self._verdicts
        return shown

    def matches(self, conv: int) -> bool:
        return bool(self.convs[conv]) and (self.is_certain or self.first_match(conv) is not None)

    def misses_in(self, conv: int, most: int) -> int:
        """0 if one of the conversation's first `most` candidates matches, and else how many were read."""
        docs = () if self.is_certain else self.docs_in(conv)[:most].tolist()
        return 0 if any(map(self._verify, docs)) else len(docs)

    def first_match(self, conv: int) -> int | None:
        if conv not in self._first_matches:
            self._first_matches[conv] = next(filter(self._verify, map(int, self.docs_in(conv))), None)
        return self._first_matches[conv]

    def docs_in(self, conv: int) -> Array:
        return columns.joined(one.docs_in(conv, shown=self._is_only_shown) for one in self._doc_sets)

    def verify_all(self, among: Array) -> None:
        """Verify the conversations in the mask now, in storage order, so that each block is decoded once."""
        docs = columns.joined(one.docs for one in self.doc_sets)
        convs = columns.joined(one.convs for one in self.doc_sets)
        wanted, verified = among.take(convs), set(self._first_matches)
        self._scope.require_reads(int(np.count_nonzero(among & self.convs)) - len(verified))
        for doc, conv in zip(docs[wanted].tolist(), convs[wanted].tolist(), strict=True):
            if conv not in verified and self._first_matches.get(conv) is None:
                self._first_matches[conv] = doc if self._verify(doc) else None

    def _verify(self, doc: int) -> bool:
        if doc not in self._verdicts:
            self._verdicts[doc] = self._is_match(doc)
        return self._verdicts[doc]

    def _is_match(self, doc: int) -> bool:
        scope = self._scope
        if scope.mask and not self.is_indexed and not any(map(scope.stored(doc).contains, self._in_stored)):
            return False
        text, is_unmasked = scope.read(doc)
        return (self.is_indexed and is_unmasked) or any(map(text.contains, self.patterns))
