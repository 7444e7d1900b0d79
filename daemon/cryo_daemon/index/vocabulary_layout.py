"""Arranging a part's words into the lines of its vocabulary, with no Python loop over the words.

There is a line for each postings list, which holds its forms, commonest first. Lines are sorted by stem, and
start with it unless it is their first form. A stem with more than eight forms has several lines.

    cat cats
    happi<tab>happy happiness

The words are sorted by stem and count, and each is given the separator that goes before it.
"""

import operator
from typing import NamedTuple

import numpy as np

from cryo_daemon.index import postings_codec
from cryo_daemon.store.columns import Array
from cryo_daemon.text import stems

_KEY_BYTES = 16
_BATCH = 1 << 16


class Lines(NamedTuple):
    # The lines, with a line break before each and after the last.
    text: bytes
    # For each word: the number of its line, and its index among that line's forms.
    line_of: Array
    form_of: Array


def arrange(words: list[bytes], counts: Array) -> Lines:
    """`counts` says how many documents hold each word."""
    stemmed = stems.of_all(words)
    keys = _sort_keys(stemmed)
    order = np.lexsort((-counts, *keys[::-1]))
    keys, at = keys.take(order, axis=1), np.arange(len(order))
    starts_stem = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))[: len(order)]
    del keys
    forms = (at - np.maximum.accumulate(at * starts_stem)) % postings_codec.MAX_FORMS
    starts_line = forms == 0

    pieces = np.empty((len(order), 2), object)
    pieces[:, 0] = np.array([b" ", b"\n"], object).take(starts_line)
    pieces[:, 1] = np.fromiter(words, object, len(words)).take(order)
    differs = np.fromiter(map(operator.ne, words, stemmed), bool, len(words))
    shows_stem = (starts_line & differs.take(order)).nonzero()[0]
    pieces[shows_stem, 0] = np.array(
        [b"\n%b\t" % stemmed[word] for word in order[shows_stem].tolist()], object
    )
    del stemmed

    line_of, form_of = np.empty((2, len(order)), np.int64)
    line_of[order], form_of[order] = starts_line.cumsum() - 1, forms
    # `join` takes 80 bytes for each piece, so a large vocabulary is joined in batches.
    batches = (pieces[start : start + _BATCH].ravel().tolist() for start in range(0, len(order), _BATCH))
    return Lines(b"".join([*map(b"".join, batches), b"\n"]), line_of, form_of)


def _sort_keys(texts: list[bytes]) -> Array:
    """Three rows of numbers that sort as the texts do: their first bytes, and their rank among long ones."""
    keys = np.zeros((3, len(texts)), np.uint64)
    keys[:2] = np.array(texts, f"S{_KEY_BYTES}").view(">u8").reshape(-1, 2).T
    is_long = np.fromiter(map(len, texts), np.int64, len(texts)) > _KEY_BYTES
    long = np.fromiter(texts, object, len(texts))[is_long]
    order = long.argsort(kind="stable")
    ordered = long.take(order)
    differs = np.append(True, ordered[1:] != ordered[:-1])[: len(long)]
    keys[2, is_long.nonzero()[0].take(order)] = differs.cumsum()
    return keys
