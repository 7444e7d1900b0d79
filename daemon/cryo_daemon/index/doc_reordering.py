"""Ordering conversations so that those with words in common are neighbours.

Side by side they compress better, the gaps in their postings are shorter, and the hits of one search share
blocks. The method is recursive graph bisection (Dhulipala and others, 2016): split the conversations in half,
move each towards the half where its words are commoner, and repeat within each half.

The data is two parallel arrays, with an item for each (word, conversation) pair. There is no recursion: all
the groups of one level are split at once, by giving a word a separate number in each group.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cryo_daemon.index import tokens
from cryo_daemon.index.word_list import merged
from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import CONVERSATION
from cryo_protocol.errors import Damaged

_ROUNDS = 6
_MIN_HALF = 4
# Only the start of each delta is read. That shows its subject, and bounds the work.
_SAMPLED_CHARACTERS = 16 << 10
_CHUNK_CHARACTERS = 1 << 20
_CONV_BITS = 32
_CONV_MASK = (1 << _CONV_BITS) - 1


def ranks(parts: Sequence[Part], check: Callable[[], None]) -> Array:
    """Each conversation's rank. Unreadable ones and other records come last. `check` raises to cancel."""
    pairs = _pairs(parts, check)
    convs, conv_of = np.unique(pairs & _CONV_MASK, return_inverse=True)
    ranked = np.full(max(int(part.convs.max(initial=-1)) for part in parts) + 1, len(convs))
    ranked[convs] = _bisect(pairs >> _CONV_BITS, conv_of, len(convs), check)
    return ranked


def _pairs(parts: Sequence[Part], check: Callable[[], None]) -> Array:
    """The sorted, distinct values of `word << 32 | conversation`."""
    vocabularies, found, first_word = [], [np.arange(0)], 0
    for texts, convs in _chunks(parts):
        check()
        counts = tokens.count_terms(texts)
        found.append(counts.terms + first_word << _CONV_BITS | np.array(convs, np.int64)[counts.texts])
        vocabularies.append(counts.vocabulary)
        first_word += len(counts.vocabulary)
    word_of = merged(vocabularies)[1]
    pairs = np.concatenate(
        [word_of.take(some >> _CONV_BITS) << _CONV_BITS | some & _CONV_MASK for some in found]
    )
    pairs.sort()
    return pairs.compress(np.diff(pairs, prepend=-1) != 0)


def _chunks(parts: Sequence[Part]) -> Iterator[tuple[list[str], list[int]]]:
    """A sample of each delta of a conversation, and its conversation number."""
    texts: list[str] = []
    convs: list[int] = []
    size = 0
    for part in parts:
        for row, key in enumerate(part.table.keys):
            if key.startswith(CONVERSATION):
                texts.append(_sample(part, row))
                convs.append(part.convs.item(row))
                size += len(texts[-1])
            if size > _CHUNK_CHARACTERS:
                yield texts, convs
                texts, convs, size = [], [], 0
    if texts:
        yield texts, convs


def _sample(part: Part, row: int) -> str:
    try:
        return "\n".join([entry.text() for entry in part.delta(row).entries])[:_SAMPLED_CHARACTERS]
    except Damaged:  # The rewrite that follows reports it.
        return ""


def _bisect(words: Array, conv_of: Array, count: int, check: Callable[[], None]) -> Array:
    """The rank of each of `count` conversations. A word's number is `2 * n + side` within a level."""
    rank: Array = np.arange(count, dtype=np.int64)
    # `saving[n]` estimates the bits saved when a half gets its nth conversation with some word.
    sizes = np.arange(count + 2)
    saving = np.diff(sizes * np.log2(sizes + 1), prepend=0)
    for level in range((count // _MIN_HALF).bit_length() - 1):
        check()
        is_shared = np.bincount(words) > 1
        kept = is_shared.take(words)
        words, conv_of = 2 * (is_shared.cumsum() - 1).take(words[kept]), conv_of[kept]
        groups, gains = (rank << level) // count, np.zeros(count)
        sides = 2 * int(is_shared.sum())
        for _ in range(_ROUNDS):
            sided = words + ((rank << level + 1) // count & 1).take(conv_of)
            left, right = np.bincount(sided, minlength=sides).reshape(-1, 2).T
            rightward = np.stack([saving[right + 1] - saving[left], saving[right] - saving[left + 1]], axis=1)
            # Half of the last gain is kept, or conversations that all move at once would swap for ever.
            gains = gains / 2 + np.bincount(conv_of, rightward.take(sided), count)
            rank[np.lexsort((gains, groups))] = np.arange(count)
        words += ((rank << level + 1) // count & 1).take(conv_of)
    return rank
