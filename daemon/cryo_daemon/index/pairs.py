"""Where pairs of common words stand side by side.

The postings have no positions, so the candidates for a phrase are the documents that have all its words. If
those are all common, that may be most of the archive. A word is *common* in a part if reading the documents
that have it would be slow. For each two common words, this index lists the *zones* in which one follows the
other. A zone is a run of documents with about a block's worth of text. So a candidate is read only if its
zone has the phrase's pairs, and the cost of a phrase of two words follows the number of its matches.

A pair also says whether its words are *spaced*: whether the gap between them starts and ends with white
space. That tells `self return` from `self): return`. Each pair in a zone is one *key*:

    ((first word * words + second word) * 2 + is_spaced) * zones + zone

The keys are sorted, and stored as differences in blocks. A part with no common word stores nothing.
"""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cryo_daemon.index.terms import Match, Term
from cryo_daemon.index.tokens import Counts
from cryo_daemon.index.word_list import WordList
from cryo_daemon.store import columns, frames
from cryo_daemon.store.columns import Array
from cryo_daemon.text import words

# A word is common if the documents that have it hold this many terms in all.
COMMON_TERMS = 1 << 20
ZONE_TERMS = 1 << 15
_MAX_COMMON = 4096
_BLOCK_KEYS = 8192


class Pair(NamedTuple):
    first: Term
    second: Term
    is_spaced: bool


def literal_pairs(folded: str, terms: Sequence[Term]) -> list[Pair]:
    """The pairs of every message with this text. Its `literal_terms` say which of its ends are open."""
    runs = words.runs(folded)
    matches = {term.match for term in terms if words.is_word_at(term.text, 0)}
    pairs = []
    for first, second in itertools.pairwise(runs):
        if not first.paired and not second.paired:
            is_suffix = first.start == 0 and Match.SUFFIX in matches
            is_prefix = second.end == len(folded) and Match.PREFIX in matches
            pair = Pair(
                Term(Match.SUFFIX if is_suffix else Match.WHOLE, first.text),
                Term(Match.PREFIX if is_prefix else Match.WHOLE, second.text),
                folded[first.end].isspace() and folded[second.start - 1].isspace(),
            )
            pairs.append(pair)
    return list(dict.fromkeys(pairs))


class PairDirectory(Struct, array_like=True):
    common: list[bytes]
    # The first document of each zone.
    zones: bytes
    # The first key of each block.
    firsts: list[int]
    # The documents that are too long to have been looked at. They may have any pair.
    unlisted: list[int]


class PairCollector:
    """Keeps the words of a part in order, since which are common is known only at its end."""

    def __init__(self) -> None:
        self.unlisted: list[int] = []
        # For each batch of texts: `word << 1 | is_spaced` for each token, and the documents in turn, with how
        # many tokens each has.
        self._batches: list[tuple[Array, Array, Array]] = []
        self._reach: list[tuple[int, Array]] = []

    def add(self, counts: Counts, first_word: int, base: int, lengths: Array) -> None:
        """`first_word` is the number of its first word, and `base` that of its first text."""
        if tokens := counts.tokens:
            stream = tokens.terms.astype(np.uint32) + first_word << 1 | tokens.is_spaced
            self._batches.append((stream, tokens.texts + base, tokens.per_text))
            reach = np.bincount(counts.terms, lengths.take(counts.texts), len(counts.vocabulary))
            self._reach.append((first_word, reach.astype(np.float32)))

    def finish(
        self, vocabulary: WordList, word_of: Array, lengths: Array, level: int
    ) -> tuple[PairDirectory, list[bytes]]:
        """The directory, and the payload of each block. `word_of` has each number's index in `vocabulary`."""
        reach = np.zeros(len(vocabulary), np.float32)
        for first, of_batch in self._reach:
            reach[word_of[first : first + len(of_batch)]] += of_batch
        frequent = (reach >= COMMON_TERMS).nonzero()[0]
        frequent = frequent[np.argsort(-reach[frequent], kind="stable")]
        spelled = dict(zip(frequent.tolist(), vocabulary.take(frequent).as_bytes(), strict=True))
        common = [number for number, word in spelled.items() if words.is_word_at(word.decode(), 0)][
            :_MAX_COMMON
        ]
        if not common:
            return PairDirectory([], columns.pack_steps([]), [], []), []
        _, zones, zone_of = np.unique(columns.offsets(lengths)[:-1] // ZONE_TERMS, True, True)
        ranks = np.full(len(vocabulary), -1, np.int16)
        ranks[common] = np.arange(len(common))
        ranks = ranks.take(word_of)

        found = []
        while self._batches:
            stream, docs, sizes = self._batches.pop()
            ranked = ranks.take(stream >> 1)
            at = (np.minimum(ranked[:-1], ranked[1:]) >= 0).nonzero()[0]
            pairs = (ranked.take(at).astype(np.int64) * len(common) + ranked[1:].take(at)) * 2 + (
                stream.take(at) & 1
            )
            found.append(_distinct(pairs * len(zones) + zone_of.take(docs).repeat(sizes).take(at)))
        keys = _distinct(np.concatenate(found))
        blocks = [keys[start : start + _BLOCK_KEYS] for start in range(0, len(keys), _BLOCK_KEYS)]
        directory = PairDirectory(
            [spelled[number] for number in common],
            columns.pack_steps(zones),
            [block.item(0) for block in blocks],
            self.unlisted,
        )
        return directory, [frames.compress(columns.pack(np.diff(block)), level) for block in blocks]


class PairIndex:
    def __init__(self, directory: PairDirectory, read_block: Callable[[int], bytes], where: str) -> None:
        self.directory = directory
        self.common = {word: rank for rank, word in enumerate(directory.common)}
        self._zones = columns.unpack_steps(directory.zones)
        self._read_block = read_block
        self._where = where

    def matching(self, term: Term) -> list[bytes]:
        """The common words that are the term, or start or end with it. The commonest come first."""
        text = term.text.encode()
        if term.match is Match.WHOLE:
            return [text] if text in self.common else []
        is_prefix = term.match is Match.PREFIX
        alike = self._by_edge.get((is_prefix, text[0 if is_prefix else -1]), ())
        return [word for word in alike if (word.startswith(text) if is_prefix else word.endswith(text))]

    def may_have(
        self, docs: Array, firsts: Sequence[bytes], seconds: Sequence[bytes], is_spaced: bool
    ) -> Array:
        """A mask of the documents in which one of the common words `firsts` may precede one of `seconds`."""
        has_pair = np.zeros(len(self._zones), bool)
        starts = sorted(
            ((self.common[first] * len(self.common) + self.common[second]) * 2 + is_spaced) * len(has_pair)
            for first, second in itertools.product(firsts, seconds)
        )
        decoded: dict[int, Array] = {}
        for start in starts:
            end, bounds = start + len(has_pair), self.directory.firsts
            for block in range(
                max(0, bisect.bisect_right(bounds, start) - 1), bisect.bisect_left(bounds, end)
            ):
                if block not in decoded:
                    decoded = {block: self._keys(block)}
                keys = decoded[block]
                has_pair[keys[slice(*keys.searchsorted((start, end)))] - start] = True
        found: Array = has_pair.take(self._zones.searchsorted(docs, side="right") - 1)
        return found | np.isin(docs, self.directory.unlisted) if self.directory.unlisted else found

    def every_block(self) -> Iterator[Array]:
        return map(self._keys, range(len(self.directory.firsts)))

    @functools.cached_property
    def _by_edge(self) -> dict[tuple[bool, int], list[bytes]]:
        """The common words by their first byte (True) and by their last (False)."""
        found: dict[tuple[bool, int], list[bytes]] = {}
        for word in self.common:
            found.setdefault((True, word[0]), []).append(word)
            found.setdefault((False, word[-1]), []).append(word)
        return found

    def _keys(self, block: int) -> Array:
        steps = columns.unpack(frames.decompress(self._read_block(block), self._where))
        return columns.offsets(steps) + self.directory.firsts[block]


def _distinct(keys: Array) -> Array:
    keys.sort()
    return keys.compress(np.diff(keys, prepend=-1) != 0)
