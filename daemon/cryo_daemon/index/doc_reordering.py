"""An order for conversations in which those with words in common are neighbours.

Side by side they compress better, the gaps in their postings are shorter, and the hits of one search share
blocks. The method is recursive graph bisection (Dhulipala and others, 2016): halve the conversations, move
each towards the half where its words are commoner, and go on within each half. All the halves of one
level are improved at once, so the work is a few passes over arrays for each level.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cryo_daemon.index import tokens
from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import CONVERSATION
from cryo_protocol.errors import Damaged

_ROUNDS = 6
_MIN_HALF = 4
# The start of a delta says enough about it, and bounds the work.
_SAMPLED_CHARACTERS = 16 << 10
_CHUNK_CHARACTERS = 1 << 20
_CONV_BITS = 32


def ranks(parts: Sequence[Part], check: Callable[[], None]) -> Array:
    """By conversation number. What is no conversation, or cannot be read, comes last. `check` may raise to
    cancel.
    """
    pairs = _pairs(parts, check)
    convs, owners = np.unique(pairs & (1 << _CONV_BITS) - 1, return_inverse=True)
    ranked = np.full(max(int(part.convs.max(initial=-1)) for part in parts) + 1, len(convs))
    ranked[convs] = _bisected(pairs >> _CONV_BITS, owners, len(convs), check)
    return ranked


def _pairs(parts: Sequence[Part], check: Callable[[], None]) -> Array:
    """Each word's number above the conversation number of each conversation that holds it, in order."""
    numbers: dict[bytes, int] = {}
    found = [np.arange(0)]
    for texts, convs in _chunks(parts):
        check()
        counts = tokens.count_terms(texts)
        found.append(counts.numbered(numbers) << _CONV_BITS | np.array(convs, np.int64)[counts.texts])
    pairs = np.concatenate(found)
    pairs.sort()
    return pairs.compress(np.diff(pairs, prepend=-1) != 0)


def _chunks(parts: Sequence[Part]) -> Iterator[tuple[list[str], list[int]]]:
    """A sample of each delta of a conversation, and its conversation number."""
    texts: list[str] = []
    convs: list[int] = []
    held = 0
    for part in parts:
        for row, key in enumerate(part.table.keys):
            if key.startswith(CONVERSATION):
                texts.append(_sample(part, row))
                convs.append(part.convs.item(row))
                held += len(texts[-1])
            if held > _CHUNK_CHARACTERS:
                yield texts, convs
                texts, convs, held = [], [], 0
    if texts:
        yield texts, convs


def _sample(part: Part, row: int) -> str:
    try:
        return "\n".join([entry.text() for entry in part.delta(row).entries])[:_SAMPLED_CHARACTERS]
    except Damaged:  # Whoever reads it next reports that.
        return ""


def _bisected(words: Array, owners: Array, count: int, check: Callable[[], None]) -> Array:
    """The rank of each of `count` owners. From level to level, a word is split into one for each half."""
    rank: Array = np.arange(count, dtype=np.int64)
    # The bits that a half saves when it gets its nth holder of a word.
    holders = np.arange(count + 2)
    saving = np.diff(holders * np.log2(holders + 1), prepend=0)
    for level in range((count // _MIN_HALF).bit_length() - 1):
        check()
        is_shared = np.bincount(words) > 1
        kept = is_shared.take(words)
        words, owners = 2 * (is_shared.cumsum() - 1).take(words[kept]), owners[kept]
        parents, pulls = (rank << level) // count, np.zeros(count)
        sides = 2 * int(is_shared.sum())
        for _ in range(_ROUNDS):
            sided = words + ((rank << level + 1) // count & 1).take(owners)
            left, right = np.bincount(sided, minlength=sides).reshape(-1, 2).T
            rightward = np.stack([saving[right + 1] - saving[left], saving[right] - saving[left + 1]], axis=1)
            # Half of the last pull is kept, or groups that all move at once would swap for ever.
            pulls = pulls / 2 + np.bincount(owners, rightward.take(sided), count)
            rank[np.lexsort((pulls, parents))] = np.arange(count)
        words += ((rank << level + 1) // count & 1).take(owners)
    return rank
