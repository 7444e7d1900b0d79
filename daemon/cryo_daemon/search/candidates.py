"""Where something may be, and whether it really is: the index suggests, and the text decides."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from cryo_daemon.search.corpus import SHOWN, DocSet
from cryo_daemon.search.patterns import Pattern, holds
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.store.columns import Array


class Candidates:
    """The documents that may hold any of some patterns. A text is read only when it is asked about."""

    def __init__(
        self,
        scope: SearchScope,
        found: Sequence[DocSet],
        patterns: Sequence[Pattern],
        *,
        indexed: bool,
        only: Sequence[Array] = (),
    ) -> None:
        """`indexed` says that every document does hold one, in the stored text."""
        self._scope = scope
        self._found = found
        self._only = only
        self.patterns = patterns
        self.is_indexed = indexed
        # A match counts only if it holds in the masked text, which the index knows nothing of.
        self.is_certain = indexed and scope.mask is None
        self._witnesses: dict[int, int | None] = {}

    @functools.cached_property
    def found(self) -> Sequence[DocSet]:
        return list(map(DocSet.only, self._found, self._only)) or self._found

    @functools.cached_property
    def holders(self) -> Array:
        """By conversation number: whether it may hold a pattern. Most searches want no more of their words
        than this.
        """
        holders = np.zeros(len(self._scope.convs), bool)
        for found, kept in itertools.zip_longest(self._found, self._only):
            holders[found.convs if kept is None else found.convs.compress(kept)] = True
        return holders

    @property
    def doc_count(self) -> int:
        return sum(len(found.docs) for found in self.found)

    @property
    def shown(self) -> "Candidates":
        """The same, in titles and the messages that show."""
        return self._only_shown or self

    @functools.cached_property
    def _only_shown(self) -> "Candidates | None":
        """None rather than itself: a cycle would keep replaced segments open."""
        # Both standings that show have this bit.
        shown = [found.facts & SHOWN != 0 for found in self.found]
        if all(np.count_nonzero(mask) == len(mask) for mask in shown):
            return None
        return Candidates(self._scope, self.found, self.patterns, indexed=self.is_indexed, only=shown)

    def confirms(self, conv: int) -> bool:
        return bool(self.holders[conv]) and (self.is_certain or self.witness(conv) is not None)

    def witness(self, conv: int) -> int | None:
        """The first document of a conversation that holds a pattern."""
        if conv not in self._witnesses:
            self._witnesses[conv] = next(filter(self._holds_at, self.docs_in(conv).tolist()), None)
        return self._witnesses[conv]

    def docs_in(self, conv: int) -> Array:
        docs, convs = self._by_conv
        return docs[convs.searchsorted(conv) : convs.searchsorted(conv + 1)]

    def confirm_all(self, among: Array) -> None:
        """Settle these conversations now, reading in storage order so that each block is decoded once."""
        if self.is_certain:
            return
        docs, convs = self._joined()
        wanted = among.take(convs)
        self._scope.will_read(int(np.count_nonzero(among & self.holders)) - len(self._witnesses))
        settled = set(self._witnesses)
        for doc, conv in zip(docs[wanted].tolist(), convs[wanted].tolist(), strict=True):
            if conv not in settled:
                self._witnesses[conv] = None
                if self._holds_at(doc):
                    self._witnesses[conv] = doc
                    settled.add(conv)

    @functools.cached_property
    def _by_conv(self) -> tuple[Array, Array]:
        docs, convs = self._joined()
        order = convs.argsort(kind="stable")
        return docs.take(order), convs.take(order)

    def _joined(self) -> tuple[Array, Array]:
        docs, convs = [found.docs for found in self.found], [found.convs for found in self.found]
        return np.concatenate(docs), np.concatenate(convs)

    def _holds_at(self, doc: int) -> bool:
        text, is_whole = self._scope.read(doc)
        return (self.is_indexed and is_whole) or any(holds(text, pattern) for pattern in self.patterns)
