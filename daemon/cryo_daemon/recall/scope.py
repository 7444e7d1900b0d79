"""The part of a corpus that one search may see, and its only way to the text."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from cryo_daemon.index.terms import Term
from cryo_daemon.recall.corpus import Corpus
from cryo_daemon.recall.patterns import Text
from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Entry, Piece
from cryo_daemon.store.table import ROLE_BITS
from cryo_protocol.errors import Damaged
from cryo_protocol.sessions import ROLES, Role


class TooMuchToRead(Exception):
    """The search must read more text than it was allowed. Run it where that holds nobody up."""


class Mask(Protocol):
    """Hides secrets. Both methods return their very argument when there are none."""

    def text(self, text: str) -> str: ...
    def entry(self, entries: Sequence[Entry], index: int) -> Entry: ...


@dataclass(frozen=True)
class Found:
    """A term's postings within a scope."""

    places: Array
    slots: Array
    frequencies: Array


@dataclass
class Scope:
    corpus: Corpus
    # By slot: the conversations that may be hits.
    slots: Array
    roles: Sequence[Role] = ()
    mask: Mask | None = None
    on_damage: Callable[[Damaged], None] = lambda damage: None
    # Called before each read; raises to cancel.
    check: Callable[[], None] = lambda: None
    # How many texts may be read; None for any number.
    allowance: int | None = None

    reads: int = field(default=0, init=False)
    _found: dict[Term, Found] = field(default_factory=dict, init=False)
    _last_piece: tuple[Part, int, Piece] | None = field(default=None, init=False)

    def found(self, term: Term) -> Found:
        if term not in self._found:
            places, frequencies = self.corpus.index.postings(term)
            slots = self.corpus.catalog.slot_of.take(places)
            kept = self._admits(places, slots, any_role=False)
            whole = bool(kept.all())
            self._found[term] = (
                Found(places, slots, frequencies)
                if whole
                else Found(places[kept], slots[kept], frequencies[kept])
            )
        return self._found[term]

    def candidates(self, terms: Sequence[Term], *, any_role: bool = False) -> Array:
        """The places that may hold all the terms."""
        places = self.corpus.index.holding_all(terms)
        kept: Array = places[
            self._admits(places, self.corpus.catalog.slot_of.take(places), any_role=any_role)
        ]
        return kept

    def will_read(self, count: int) -> None:
        if self.allowance is not None and self.reads + count > self.allowance:
            raise TooMuchToRead

    def read(self, place: int) -> tuple[Text, bool]:
        """The text at a place as this scope may see it, and whether that is all of the stored text."""
        self.check()
        self.will_read(1)
        self.reads += 1
        part, row, index = self.corpus.catalog.locate(place)
        if index < 0:
            title = part.table.titles[row] or ""
            seen = self.mask.text(title) if self.mask else title
            return Text(seen), seen is title
        if self._last_piece is None or self._last_piece[:2] != (part, row):
            try:
                self._last_piece = part, row, part.piece(row)
            except Damaged as damage:
                self.on_damage(damage)
                return Text(""), False
        entries = self._last_piece[2].entries
        entry = self.mask.entry(entries, index) if self.mask else entries[index]
        return Text(entry.text()), entry is entries[index]

    def _admits(self, places: Array, slots: Array, *, any_role: bool) -> Array:
        admitted: Array = self.corpus.findable.take(places) & self.slots.take(slots)
        if self.roles and not any_role:
            admitted &= self._wanted_roles.take(self.corpus.roles.take(places))
        return admitted

    @functools.cached_property
    def _wanted_roles(self) -> Array:
        wanted = np.zeros(ROLE_BITS + 1, bool)
        wanted[[ROLES.index(role) for role in self.roles]] = True
        return wanted
