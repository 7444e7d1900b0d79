"""The two kinds of set of documents that a search works with.

A `DocSet` is any documents, such as the candidates for a phrase. `Postings` are those of one term, grouped
into *runs*: the consecutive documents of one conversation. Filters, tiers and two of the three scores need
only one value for each run. The documents themselves are visited only for the conversations that may be hits.
"""

import functools
from collections.abc import Iterator

import numpy as np

from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array

# The field classes. CONCEALED is hidden messages and abandoned branches. BY_USER includes titles, which also
# say what the user was after.
UNSEARCHABLE, CONCEALED, SHOWN, BY_USER = range(4)
# The weight of a word in each field class is 0, 1/5, 1 and 1. It is scaled so that sums stay integers.
WEIGHT_SCALE = 5
FIELD_WEIGHTS = np.array([0, 1, 5, 5])
# Each class's weights in the whole conversation and in the user's turns, as two uint32 in one int64, so that
# one sum adds up both.
_USER_WEIGHTS = FIELD_WEIGHTS * (np.arange(4) == BY_USER)
_LEVEL_WEIGHTS = np.column_stack([FIELD_WEIGHTS, _USER_WEIGHTS]).astype(np.uint32).view(np.int64).ravel()


class DocSet:
    """Documents, with the conversation number and the field class of each."""

    def __init__(self, docs: Array, convs: Array, classes: Array) -> None:
        self.docs = docs
        self.convs = convs
        self.classes = classes

    def only(self, mask: Array) -> "DocSet":
        if np.count_nonzero(mask) == len(mask):
            return self
        at = mask.nonzero()[0]
        return DocSet(self.docs.take(at), self.convs.take(at), self.classes.take(at))

    def conversations(self, *, shown: bool = False) -> Array:
        """The numbers of those that have a document, or a `shown` one. A number may be repeated."""
        return self.convs.compress(self.classes >= SHOWN) if shown else self.convs

    @functools.cached_property
    def is_all_shown(self) -> bool:
        return bool(self.classes.min(initial=SHOWN) >= SHOWN)

    def docs_in(self, conv: int, *, shown: bool = False) -> Array:
        order, convs = self._by_conv
        at = order[slice(*convs.searchsorted(np.array((conv, conv + 1), convs.dtype)).tolist())]
        return self.docs.take(at.compress(self.classes.take(at) >= SHOWN) if shown else at)

    @functools.cached_property
    def _by_conv(self) -> tuple[Array, Array]:
        order = self.convs.argsort(kind="stable")
        return order, self.convs.take(order)


class Runs:
    """All of one term's postings, in order. It does not depend on which conversations a search may see."""

    def __init__(self, doc_set: DocSet, frequencies: Array, scattered: Array) -> None:
        """`scattered` is the catalog's mask of the conversations that may have several runs."""
        self.docs, self.classes, self.frequencies = (
            doc_set.docs,
            doc_set.classes,
            frequencies,
        )
        self.is_all_shown = doc_set.is_all_shown
        self._scattered = scattered
        # Whether later searches share it. If so, scoring notes a mean length, and each run's best at that.
        self.is_kept = False
        self.peaks: tuple[float, Array] | None = None
        convs = doc_set.convs
        is_bound = np.ones(len(convs) + 1, bool)
        np.not_equal(convs[1:], convs[:-1], out=is_bound[1:-1])
        # Where each run starts, and then where the last ends.
        self.bounds = is_bound.nonzero()[0]
        self.convs = convs.take(self.bounds[:-1]).astype(np.intp)

    @property
    def nbytes(self) -> int:
        """Once everything has been derived."""
        return int(self.docs.nbytes) + 2 * len(self.docs) + 45 * len(self.convs)

    @functools.cached_property
    def has_shown(self) -> Array:
        hidden = (self.classes < SHOWN).nonzero()[0]
        counts = np.bincount(self.bounds.searchsorted(hidden, side="right") - 1, minlength=len(self.convs))
        shown: Array = counts < self.bounds[1:] - self.bounds[:-1]
        return shown

    @functools.cached_property
    def levels(self) -> Array:
        """The term's weighted frequency in each run's conversation: row 0 in all of it, row 1 by the user.

        Of a conversation with several runs, the first has the sum and the others have 0.
        """
        weighted = _LEVEL_WEIGHTS.take(self.classes)
        weighted *= self.frequencies
        sums = weighted.cumsum(out=weighted).take(self.bounds[1:] - 1)
        sums[1:] -= sums[:-1]
        if len(runs := self._scattered.take(self.convs).nonzero()[0]) > 1:
            _, firsts, groups = np.unique(self.convs[runs], return_index=True, return_inverse=True)
            moved, sums[runs] = sums[runs], 0
            np.add.at(sums, runs[firsts][groups], moved)
        levels: Array = sums.view(np.uint32).reshape(-1, 2).T.astype(np.float32, order="C")
        return levels

    @functools.cached_property
    def by_conv(self) -> tuple[Array, Array]:
        """The runs in order of conversation number, and those numbers."""
        order = self.convs.argsort(kind="stable")
        return order, self.convs.take(order)

    def places(self, runs: Array) -> Array:
        """Where the postings of these runs are."""
        starts = self.bounds.take(runs)
        return columns.ranges(starts, self.bounds.take(runs + 1) - starts)


class Postings(DocSet):
    """One term's postings in the conversations of a mask. The columns by document are gathered on demand."""

    def __init__(self, runs: Runs, among: Array | None = None) -> None:
        self.runs = runs
        self._among = among
        self.is_all_shown = runs.is_all_shown
        kept = None if among is None else among.take(runs.convs)
        # The runs that count, or None for all.
        self._kept = None if kept is None or np.count_nonzero(kept) == len(kept) else kept.nonzero()[0]
        self.run_convs = self.of_runs(runs.convs)

    @property
    def count(self) -> int:
        """The number of documents."""
        return len(self.runs.docs) if self._kept is None else int(self._sizes.sum())

    @property
    def levels(self) -> Array:
        return self.of_runs(self.runs.levels)

    @functools.cached_property
    def places(self) -> Array:
        """Where in `runs` the postings are."""
        return np.arange(len(self.runs.docs)) if self._kept is None else self.runs.places(self._kept)

    @functools.cached_property
    def docs(self) -> Array:  # type: ignore[override]
        return self.runs.docs if self._kept is None else self.runs.docs.take(self.places)

    @functools.cached_property
    def classes(self) -> Array:  # type: ignore[override]
        return self.runs.classes if self._kept is None else self.runs.classes.take(self.places)

    @functools.cached_property
    def convs(self) -> Array:  # type: ignore[override]
        return self.run_convs.repeat(self._sizes)

    def without(self, convs: list[int], among: Array) -> "Postings":
        """`among` is the mask that these postings were made with, or one that leaves out none of them."""
        among = (among if self._among is None else self._among).copy()
        among[convs] = False
        return Postings(self.runs, among)

    def conversations(self, *, shown: bool = False) -> Array:
        if not shown or self.is_all_shown:
            return self.run_convs
        return self.run_convs.compress(self.of_runs(self.runs.has_shown))

    def docs_in(self, conv: int, *, shown: bool = False) -> Array:
        runs, (order, convs) = self.runs, self.runs.by_conv
        own = order[slice(*convs.searchsorted((conv, conv + 1)).tolist())]
        if not len(own) or (self._among is not None and not self._among[conv]):
            return runs.docs[:0]
        at = slice(*runs.bounds[own[0] : own[0] + 2].tolist()) if len(own) == 1 else runs.places(own)
        return runs.docs[at].compress(runs.classes[at] >= SHOWN) if shown else runs.docs[at]

    def each_doc(self) -> Iterator[int]:
        for run in range(len(self.run_convs)) if self._kept is None else self._kept:
            yield from map(int, self.runs.docs[slice(*self.runs.bounds[run : run + 2])])

    def places_in(self, convs: Array) -> Array:
        """Where in `runs` the postings of the conversations in this mask are."""
        chosen = convs.take(self.run_convs).nonzero()[0]
        return self.runs.places(chosen if self._kept is None else self._kept.take(chosen))

    @functools.cached_property
    def _sizes(self) -> Array:
        return self.of_runs(self.runs.bounds[1:] - self.runs.bounds[:-1])

    def of_runs(self, by_run: Array) -> Array:
        return by_run if self._kept is None else by_run.take(self._kept, axis=-1)
