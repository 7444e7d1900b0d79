"""Arranging a part's words into the lines of its vocabulary, with no Python loop over the words.

There is a line for each postings list, which holds its forms, commonest first. Lines are sorted by stem, and
start with it unless it is their first form. A stem with more than eight forms has several lines.

    cat cats
    happi<tab>happy happiness

The words are sorted by stem and count, and each is given the separator that goes before it.
"""

from typing import NamedTuple

import numpy as np

from cryo_daemon.index import postings_codec
from cryo_daemon.index.word_list import LONG, WordList
from cryo_daemon.store.columns import Array
from cryo_daemon.text import stems

_BATCH = 1 << 16


class Lines(NamedTuple):
    # The lines, with a line break before each and after the last.
    text: bytes
    # For each word: the number of its line, and its index among that line's forms.
    line_of: Array
    form_of: Array


def arrange(words: WordList, counts: Array) -> Lines:
    """`counts` says how many documents hold each word."""
    stemmed = _stems(words)
    order, starts_stem = _sorted(stemmed, counts)
    at = np.arange(len(order))
    forms = (at - np.maximum.accumulate(at * starts_stem)) % postings_codec.MAX_FORMS
    starts_line = forms == 0
    line_of, form_of = np.empty((2, len(order)), np.int64)
    line_of[order], form_of[order] = starts_line.cumsum() - 1, forms

    long, batches = list(words.long), []
    for start in range(0, len(order), _BATCH):
        some = order[start : start + _BATCH]
        batches.append(_text(words.take(some), stemmed.take(some), starts_line[start : start + _BATCH], long))
    return Lines(b"".join([*batches, b"\n"]), line_of, form_of)


def _stems(words: WordList) -> WordList:
    """The two lists share their dict of long words."""
    rows = stems.INITIALS.take(words.starts()[0].astype(np.uint8)).nonzero()[0]
    found = WordList.of(stems.of_all(words.take(rows).as_bytes()), words.long)
    stemmed = WordList(words.low.copy(), words.high.copy(), words.long)
    stemmed.low[rows], stemmed.high[rows] = found.low, found.high
    return stemmed


def _sorted(stemmed: WordList, counts: Array) -> tuple[Array, Array]:
    """The order by stem and then by falling count, and a mask of the places in it where a stem starts."""
    long, ranks = list(stemmed.long), np.zeros(len(stemmed.long) + 1, np.int64)
    ranks[sorted(range(len(long)), key=long.__getitem__)] = np.arange(1, len(long) + 1)
    first, second = (start.byteswap() for start in stemmed.starts())
    third = ranks.take(np.where(stemmed.low == LONG, stemmed.high.view(np.int64), -1))

    # Sorting by several keys is slow, so it is done only for the stems that start like another.
    order = first.argsort()
    first = first.take(order)
    starts_stem = np.ones(len(order) + 1, bool)
    starts_stem[1:-1] = first[1:] != first[:-1]
    tied = (~(starts_stem[:-1] & starts_stem[1:])).nonzero()[0]
    words = order.take(tied)
    rarity = (counts.max(initial=0) - counts.take(words)) * len(order) + words
    order[tied] = words = words.take(
        np.lexsort((rarity, third.take(words), second.take(words), first.take(tied)))
    )
    for key in (second.take(words), third.take(words)):
        starts_stem[tied[1:]] |= key[1:] != key[:-1]
    return order, starts_stem[:-1]


def _text(words: WordList, stemmed: WordList, starts_line: Array, long: list[bytes]) -> bytes:
    """Lays out each word and what goes before it as a row of integers, and then drops the padding."""
    shows_stem = starts_line & ((words.low != stemmed.low) | (words.high != stemmed.high))
    rows = np.empty((len(words), 2, 3), "<u8")
    rows[:, 0, 0], rows[:, 1, 0] = np.where(starts_line, ord("\n"), ord(" ")), shows_stem * ord("\t")
    rows[:, 0, 1], rows[:, 1, 1] = stemmed.low * shows_stem, words.low
    rows[:, 0, 2], rows[:, 1, 2] = stemmed.high * shows_stem, words.high
    cells = rows.reshape(-1, 3)
    at = (cells[:, 1] == LONG).nonzero()[0]
    pieces = [b""] * (2 * len(at) + 1)
    pieces[1::2], cells[at, 2] = map(long.__getitem__, cells[at, 2].tolist()), 0
    pieces[::2] = rows.tobytes().translate(None, b"\0").split(bytes([LONG]))
    return b"".join(pieces)
