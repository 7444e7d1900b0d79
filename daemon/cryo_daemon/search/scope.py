"""The part of a corpus that one search may see, and its only way to the text.

The index is of the stored text, secrets and all. For a masked reader, postings that the masked text does not
bear out are struck from the scope, or a hit's score would tell whether a guess at a secret was right.
"""

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cryo_daemon.index.terms import Term, any_form
from cryo_daemon.search.corpus import STANDING_BITS, UNFINDABLE, Corpus, DocSet
from cryo_daemon.search.patterns import Pattern, Text, Word, holds
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import ignore
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Delta, Entry
from cryo_daemon.store.table import ROLE_BITS
from cryo_protocol.errors import Damaged
from cryo_protocol.sessions import ROLES, Role

# Searches are paged through and refined, so what they read is kept warm: decoded, masked and folded.
TEXT_CACHE: Cache[tuple[Text, bool]] = Cache(4 << 20)
_UNREADABLE = (Text(""), False)
# With a limit, the check for a phrase that would lift a hit ends once this many candidates have failed it.
# The limit has no part in that, so pages of any sizes neither skip nor repeat.
MAX_MISSES = 20
_FEW_IN_A_PART = 3


class TooMuchToRead(Exception):
    """The search must read or match more text than it was allowed. Run it where that holds nobody up."""


class Mask(Protocol):
    """Hides secrets. Both methods return their very argument when there are none."""

    @property
    def rules(self) -> Hashable:
        """Equal for masks that hide the same."""

    def text(self, text: str) -> str: ...
    def entry(self, entries: Sequence[Entry], index: int, key: str, number: int) -> Entry: ...


@dataclass
class SearchScope:
    corpus: Corpus
    # By conversation number: the conversations that may be hits.
    convs: Array
    roles: Sequence[Role] = ()
    mask: Mask | None = None
    on_damage: Callable[[Damaged], None] = ignore
    # Called before each read; raises to cancel.
    check: Callable[[], None] = lambda: None
    # How many texts may be read; None for any number.
    allowance: int | None = None
    # By document: the only messages that may match; None for all.
    docs: Array | None = None

    reads: int = field(default=0, init=False)
    _found: dict[Term, DocSet] = field(default_factory=dict, init=False)
    _last_delta: tuple[Part, int, Delta] | None = field(default=None, init=False)

    def found(self, term: Term) -> DocSet:
        if term not in self._found:
            found = self.admitted(self.corpus.at(*self.corpus.index.postings(term)))
            if self.mask and not self._shows(term, found.docs):
                found = found.only(np.zeros(len(found.docs), bool))
            self._found[term] = found
        return self._found[term]

    def admits(self, found: DocSet, *, any_role: bool = False) -> Array:
        admitted: Array = found.facts & STANDING_BITS != UNFINDABLE
        if self._leaves_some_out:
            admitted &= self.convs.take(found.convs)
        if self.docs is not None:
            admitted &= self.docs.take(found.docs)
        if self.roles and not any_role:
            admitted &= self._wanted_roles.take(self.corpus.roles.take(found.docs))
        return admitted

    def admitted(self, found: DocSet, *, any_role: bool = False) -> DocSet:
        return found.only(self.admits(found, any_role=any_role))

    def strike_masked(self, convs: Sequence[int]) -> bool:
        """Strike a term from any of these conversations that holds it only in secrets. True if any did."""
        struck = False
        among = np.zeros(len(self.convs), bool)
        among[list(convs)] = True
        for term, found in self._found.items() if self.mask else ():
            there = found.only(among.take(found.convs))
            groups: dict[int, list[int]] = {}
            for conv, doc in zip(there.convs.tolist(), there.docs.tolist(), strict=True):
                groups.setdefault(conv, []).append(doc)
            if false := [conv for conv, docs in groups.items() if not self._shows(term, docs)]:
                self._found[term], struck = found.only(~np.isin(found.convs, false)), True
        return struck

    def candidates(self, terms: Sequence[Term], *, any_role: bool = False) -> DocSet:
        """The documents that may hold all the terms."""
        index = self.corpus.index
        # The words of a phrase have mostly been scored already, and often leave too few to narrow further.
        scored = [self._found[term].docs for term in set(map(any_form, terms)) if term in self._found]
        docs = _common(scored) if len(scored) > 1 and not any_role else None
        if docs is None or len(docs) > min(_FEW_IN_A_PART * len(index.parts), MAX_MISSES):
            docs = index.intersect(terms)
        return self.admitted(self.corpus.at(docs), any_role=any_role)

    def screened(self, found: DocSet, pattern: Pattern) -> DocSet:
        """Those of the documents whose piece holds the pattern anywhere: one test for a whole piece."""
        catalog = self.corpus.catalog
        rows, inverse = np.unique(catalog.rows_at(found.docs), return_inverse=True)

        def may_hold(number: int) -> bool:
            self.check()
            part, row = catalog.locate_row(number)
            try:
                said = [entry.text() for entry in part.delta(row).entries]
            except Damaged:  # Whoever reads it next reports that.
                return True
            return holds(Text("\n".join([part.table.titles[row] or "", *said])), pattern)

        return found.only(np.fromiter(map(may_hold, rows.tolist()), bool, len(rows))[inverse])

    def will_read(self, count: int) -> None:
        if self.allowance is not None and self.reads + count > self.allowance:
            raise TooMuchToRead

    def read(self, doc: int) -> tuple[Text, bool]:
        """The text at a document as this scope may see it, and whether that is all of the stored text."""
        part, row, index = self.corpus.catalog.locate(doc)
        key = (part.token, row, index, self.mask and self.mask.rules)
        seen = TEXT_CACHE.get(key)
        if seen is None and (seen := self._read(part, row, index)):
            TEXT_CACHE.put(key, seen, 2 * sys.getsizeof(seen[0].raw))  # Its folded form will join it.
        return seen or _UNREADABLE

    def _shows(self, term: Term, docs: Iterable[int]) -> bool:
        texts = map(self.read, map(int, docs))
        return any(is_whole or holds(text, Word(term)) for text, is_whole in texts)

    def _read(self, part: Part, row: int, index: int) -> tuple[Text, bool] | None:
        self.check()
        self.will_read(1)
        self.reads += 1
        if index < 0:
            title = part.table.titles[row] or ""
            seen = self.mask.text(title) if self.mask else title
            return Text(seen), seen is title
        if self._last_delta is None or self._last_delta[:2] != (part, row):
            try:
                self._last_delta = part, row, part.delta(row)
            except Damaged as damage:
                self.on_damage(damage)
                return None
        entries = self._last_delta[2].entries
        entry = entries[index]
        if self.mask:
            number = part.table.rows.first.item(row) + index
            entry = self.mask.entry(entries, index, part.table.keys[row], number)
        return Text(entry.text()), entry is entries[index]

    @functools.cached_property
    def _leaves_some_out(self) -> bool:
        return bool(np.count_nonzero(self.convs) < len(self.convs))

    @functools.cached_property
    def _wanted_roles(self) -> Array:
        wanted = np.zeros(ROLE_BITS + 1, bool)
        wanted[[ROLES.index(role) for role in self.roles]] = True
        return wanted


def _common(ordered: list[Array]) -> Array:
    """The numbers that are in all the arrays."""
    common, *longer = sorted(ordered, key=len)
    for other in longer:
        common = common.compress(other.take(other.searchsorted(common), mode="clip") == common)
    return common
