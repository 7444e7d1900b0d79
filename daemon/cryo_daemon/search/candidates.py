"""Where something may be, and whether it really is: the index suggests, and the text decides."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from cryo_daemon.search.corpus import SHOWN, Found
from cryo_daemon.search.patterns import Pattern, holds
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.store.columns import Array


class Candidates:
    """The places that may hold any of some patterns. A text is read only when it is asked about."""

    def __init__(
        self,
        scope: SearchScope,
        found: Sequence[Found],
        patterns: Sequence[Pattern],
        *,
        indexed: bool,
        only: Sequence[Array] = (),
    ) -> None:
        """`indexed` says that every place does hold one, in the stored text. `only` masks each of `found`."""
        self._scope = scope
        self._found = found
        self._only = only
        self.patterns = patterns
        self.is_indexed = indexed
        # A match counts only if it holds in the masked text, which the index knows nothing of.
        self.is_certain = indexed and scope.mask is None
        self._witnesses: dict[int, int | None] = {}

    @functools.cached_property
    def found(self) -> Sequence[Found]:
        return list(map(Found.only, self._found, self._only)) or self._found

    @functools.cached_property
    def holders(self) -> Array:
        """By slot: whether it may hold a pattern. Most searches want no more of their words than this."""
        holders = np.zeros(len(self._scope.slots), bool)
        for found, kept in itertools.zip_longest(self._found, self._only):
            holders[found.slots if kept is None else found.slots.compress(kept)] = True
        return holders

    @property
    def place_count(self) -> int:
        return sum(len(found.places) for found in self.found)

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

    def confirms(self, slot: int) -> bool:
        return bool(self.holders[slot]) and (self.is_certain or self.witness(slot) is not None)

    def witness(self, slot: int) -> int | None:
        """The first place of a conversation that holds a pattern."""
        if slot not in self._witnesses:
            self._witnesses[slot] = next(filter(self._holds_at, self.places_in(slot).tolist()), None)
        return self._witnesses[slot]

    def places_in(self, slot: int) -> Array:
        places, slots = self._by_slot
        return places[slots.searchsorted(slot) : slots.searchsorted(slot + 1)]

    def confirm_all(self, among: Array) -> None:
        """Settle these conversations now, reading in storage order so that each block is decoded once."""
        if self.is_certain:
            return
        places, slots = self._joined()
        wanted = among.take(slots)
        self._scope.will_read(int(np.count_nonzero(among & self.holders)) - len(self._witnesses))
        settled = set(self._witnesses)
        for place, slot in zip(places[wanted].tolist(), slots[wanted].tolist(), strict=True):
            if slot not in settled:
                self._witnesses[slot] = None
                if self._holds_at(place):
                    self._witnesses[slot] = place
                    settled.add(slot)

    @functools.cached_property
    def _by_slot(self) -> tuple[Array, Array]:
        places, slots = self._joined()
        order = slots.argsort(kind="stable")
        return places.take(order), slots.take(order)

    def _joined(self) -> tuple[Array, Array]:
        places, slots = [found.places for found in self.found], [found.slots for found in self.found]
        return np.concatenate(places), np.concatenate(slots)

    def _holds_at(self, place: int) -> bool:
        text, is_whole = self._scope.read(place)
        return (self.is_indexed and is_whole) or any(holds(text, pattern) for pattern in self.patterns)
