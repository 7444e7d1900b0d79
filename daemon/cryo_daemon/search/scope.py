"""The part of a corpus that one search may see. All its postings and all its text come through here.

The scope drops the documents that the filters exclude, masks text, and counts the texts that are read.

The index is of the stored text, secrets included. For a masked reader, a term's postings are dropped where
the term occurs only inside secrets; otherwise a hit's score would tell whether a guess at a secret was right.
Checking every posting would read the whole archive, so it is done in two steps: `postings` checks that the
term shows somewhere, and `drop_masked_postings` checks it in each conversation that is about to be a hit.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cryo_daemon.index.pairs import Pair
from cryo_daemon.index.terms import Term, any_form
from cryo_daemon.search.corpus import Corpus
from cryo_daemon.search.patterns import Pattern, Text, Word
from cryo_daemon.search.postings import UNSEARCHABLE, DocSet, Postings, Runs
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.flags import ROLE_BITS
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Delta, Entry
from cryo_protocol.errors import Damaged
from cryo_protocol.sessions import ROLES, Role

# Searches are paged through and refined, so the texts that they read are cached: decoded, masked and folded.
TEXT_CACHE: Cache[tuple[Text, bool]] = Cache(4 << 20)
# A search with a limit abandons a promoting tier once this many of its candidates have failed verification.
# The number does not depend on the limit, so pages of any size neither skip nor repeat a hit.
MAX_MISSES = 20
# Reading this many candidates in each part costs less than narrowing them further with the index.
_FEW_PER_PART = 3
# A term with this many postings is kept grouped for later searches.
_COMMON_POSTINGS = 50_000


class TooMuchToRead(Exception):
    """The search needs more work than it may do in the daemon. Run it again in a worker."""


class Mask(Protocol):
    """Hides secrets. `text` and `entry` return the very object that they were given if it has none."""

    @property
    def rules(self) -> Hashable:
        """A value that is equal for masks that hide the same things."""

    def text(self, text: str) -> str: ...
    def outside_marks(self, literal: str) -> list[str]: ...
    def entry(self, entries: Sequence[Entry], index: int, key: str, number: int) -> Entry: ...


@dataclass
class SearchScope:
    corpus: Corpus
    # A mask of the conversations that may be hits.
    convs: Array
    roles: Sequence[Role] = ()
    mask: Mask | None = None
    on_damage: Callable[[Damaged], None] = ignore
    # This is called before each read, and raises to cancel the search.
    check: Callable[[], None] = lambda: None
    max_reads: int | None = None
    # A mask of the documents that may match, or None for all.
    docs: Array | None = None

    _reads: int = field(default=0, init=False)
    _postings: dict[Term, Postings] = field(default_factory=dict, init=False)
    _runs: dict[Term, Runs] = field(default_factory=dict, init=False)
    _last_delta: tuple[Part, int, Delta] | None = field(default=None, init=False)

    def postings(self, term: Term) -> Postings:
        if term not in self._postings:
            postings = self._stored_postings(term)
            if self.mask and not self._shows_in(term, postings.each_doc()):
                postings = Postings(postings.runs, np.zeros_like(self.convs))
            self._postings[term] = postings
        return self._postings[term]

    def admits(self, doc_set: DocSet, *, any_role: bool = False, any_conv: bool = False) -> Array:
        """A mask of those of the documents that are in the scope."""
        admitted: Array = doc_set.classes != UNSEARCHABLE
        if self._excludes_convs and not any_conv:
            admitted &= self.convs.take(doc_set.convs)
        if self.docs is not None:
            admitted &= self.docs.take(doc_set.docs)
        if self.roles and not any_role:
            is_wanted = np.zeros(ROLE_BITS + 1, bool)
            is_wanted[[ROLES.index(role) for role in self.roles]] = True
            admitted &= is_wanted.take(self.corpus.roles.take(doc_set.docs))
        return admitted

    def drop_masked_postings(self, convs: Sequence[int]) -> bool:
        """Drop each term from those conversations that have it only in secrets. Returns whether any did."""
        dropped = False
        for term, postings in self._postings.items():
            there = ((conv, postings.docs_in(conv)) for conv in convs)
            if masked := [conv for conv, docs in there if len(docs) and not self._shows_in(term, docs)]:
                self._postings[term], dropped = postings.without(masked, self.convs), True
        return dropped

    def docs_with_all(
        self,
        terms: Sequence[Term],
        pairs: Sequence[Pair] = (),
        *,
        any_role: bool = False,
        reminders: bool = False,
    ) -> DocSet:
        """A superset of the documents that have all the terms and pairs, in `reminders` too if it is set."""
        index = self.corpus.index
        if len(terms) == 1 and not pairs and not any_role and not reminders:
            return self._stored_postings(terms[0])
        # A phrase's words have mostly been fetched for scoring, and their intersection is often small enough.
        fetched = [self._postings[term].docs for term in set(map(any_form, terms)) if term in self._postings]
        docs = _intersection(fetched) if len(fetched) > 1 and not any_role else None
        if docs is None or len(docs) > min(_FEW_PER_PART * len(index.parts), MAX_MISSES):
            docs = index.intersect(terms, pairs, reminders=reminders, among=None if reminders else docs)
        doc_set = self.corpus.doc_set(docs)
        return doc_set.only(self.admits(doc_set, any_role=any_role))

    def prefilter(self, doc_set: DocSet, pattern: Pattern) -> DocSet:
        """Keep the documents whose delta contains the pattern anywhere. That takes one test for a delta."""
        catalog = self.corpus.catalog
        rows, inverse = np.unique(catalog.rows_at(doc_set.docs), return_inverse=True)

        def may_match(number: int) -> bool:
            self.check()
            part, row = catalog.locate_row(number)
            try:
                texts = [entry.text() for entry in part.delta(row).entries]
            except Damaged:  # `read` will report it.
                return True
            return Text("\n".join([part.table.head_text(row), *texts])).contains(pattern)

        return doc_set.only(np.fromiter(map(may_match, rows.tolist()), bool, len(rows))[inverse])

    def require_reads(self, count: int) -> None:
        if self.max_reads is not None and self._reads + count > self.max_reads:
            raise TooMuchToRead

    def read(self, doc: int) -> tuple[Text, bool]:
        """A document's text as this scope may see it, and whether it is just as stored."""
        return self._cached(doc, self.mask)

    def stored(self, doc: int) -> Text:
        """A document's text, secrets and all. It may only be used to rule the document out."""
        return self._cached(doc, None)[0]

    def _stored_postings(self, term: Term) -> Postings:
        if term not in self._runs:
            self._runs[term] = self._grouped(term)
        return Postings(self._runs[term], self.convs if self._excludes_convs else None)

    def _grouped(self, term: Term) -> Runs:
        corpus = self.corpus
        is_shared = self.docs is None or self.docs is corpus.unmuted
        key = corpus.index, term, tuple(self.roles), self.docs is None
        if is_shared and (runs := corpus.common_runs.get(key)):
            return runs
        docs, frequencies = corpus.index.postings(term)
        doc_set = corpus.doc_set(docs)
        if np.count_nonzero(admitted := self.admits(doc_set, any_conv=True)) < len(docs):
            doc_set, frequencies = doc_set.only(admitted), frequencies.compress(admitted)
        runs = Runs(doc_set, frequencies, corpus.catalog.scattered)
        if is_shared and len(docs) >= _COMMON_POSTINGS:
            runs.is_kept, runs.docs = True, runs.docs.astype(np.int32)
            corpus.common_runs.put(key, runs, runs.nbytes)
        return runs

    def _cached(self, doc: int, mask: Mask | None) -> tuple[Text, bool]:
        part, row, index = self.corpus.catalog.locate(doc)
        key = (part.token, row, index, mask and mask.rules)
        seen = TEXT_CACHE.get(key)
        if seen is None and (seen := self._read(part, row, index, mask)):
            TEXT_CACHE.put(key, seen, 2 * sys.getsizeof(seen[0].raw))  # Doubled for the folded copy.
        return seen or (Text(""), False)

    def _shows_in(self, term: Term, docs: Iterable[int]) -> bool:
        texts = map(self.read, map(int, docs))
        return any(is_unmasked or text.contains(Word(term)) for text, is_unmasked in texts)

    def _read(self, part: Part, row: int, index: int, mask: Mask | None) -> tuple[Text, bool] | None:
        self.check()
        self.require_reads(1)
        self._reads += 1
        if index < 0:
            stored = part.table.head_text(row)
            seen = part.table.head_text(row, mask.text) if mask else stored
            return Text(seen), seen == stored
        if self._last_delta is None or self._last_delta[:2] != (part, row):
            try:
                self._last_delta = part, row, part.delta(row)
            except Damaged as damage:
                self.on_damage(damage)
                return None
        entries = self._last_delta[2].entries
        entry = entries[index]
        if mask:
            number = part.table.rows.first.item(row) + index
            entry = mask.entry(entries, index, part.table.keys[row], number)
        return Text(entry.text()), entry is entries[index]

    @functools.cached_property
    def _excludes_convs(self) -> bool:
        return bool(np.count_nonzero(self.convs) < len(self.convs))


def _intersection(sorted_arrays: list[Array]) -> Array:
    """Binary searches for the shortest array's numbers. `np.intersect1d` would sort the long ones again."""
    common, *longer = sorted(sorted_arrays, key=len)
    for other in longer:
        common = common.compress(other.take(other.searchsorted(common), mode="clip") == common)
    return common
