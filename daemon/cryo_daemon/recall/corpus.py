"""What ranking needs to know of a whole snapshot, worked out once for all the searches on it."""

import numpy as np

from cryo_daemon.index.index import Index
from cryo_daemon.store.columns import Array
from cryo_daemon.store.table import BRANCH, ECHO, HEAD, HIDDEN, ROLE_BITS
from cryo_protocol.sessions import ROLES

# What a word in tool traffic or on an abandoned branch counts for, beside one that shows.
_HIDDEN_WEIGHT = 0.2


class Corpus:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.catalog = catalog = index.catalog
        flags = catalog.flags

        # By place.
        self.roles = flags & ROLE_BITS
        self.findable = catalog.current & (flags & ECHO == 0)
        self.shown = flags & (HIDDEN | BRANCH) == 0
        self.weights = np.where(self.shown, np.float32(1), np.float32(_HIDDEN_WEIGHT)) * self.findable
        # A title says what the user was after, as their own turns do.
        self.by_user = (
            ((self.roles == ROLES.index("user")) | (self.roles == HEAD)) & self.shown & self.findable
        )

        # By slot.
        self.lengths = self._total(index.lengths * self.weights)
        self.user_lengths = self._total(index.lengths * self.by_user)
        self.message_lengths = self._total(index.lengths)
        self.entry_counts = catalog.entry_counts.astype(np.float32)

    def _total(self, by_place: Array) -> Array:
        return np.bincount(self.catalog.slot_of, by_place, self.catalog.size).astype(np.float32)
