"""Counting the terms of megabytes of text, with no Python object for each token.

1. Each character is mapped to a *code*: its folded form if it belongs to a word, else a byte of 32 or less.
   ASCII texts go through `bytes.translate`, and others through a table that is filled on demand.
2. The results are joined into one UTF-8 buffer, in which each run of bytes above 32 is a token. Scripts
   without spaces are added again as pairs of characters.
3. Each token is read as one or two integers (see `word_list.py`), and equal ones are found with a hash table.
4. Sorting `term << shift | text` brings repeats together, which gives the frequencies.

`text/words.py` defines the terms plainly, and a property test holds this module to it.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cryo_daemon.index.word_list import LONG, SHORT_BYTES, WordList, distinct_keys, last_equals, merged
from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.text import words

_END_OF_TEXT, _PUNCTUATION, _SPACE = 1, 31, 32
_SIGNS = {sign: code for code, sign in enumerate(words.SUFFIX_SIGNS, start=2)}
# Flags in a code: the character is indexed in pairs, or it does not fold to exactly one character.
_PAIRED, _UNEVEN = 1 << 30, 1 << 31
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
# Counting takes some 30 bytes for each character, so a longer text is counted in slices.
SLICE_CHARACTERS = 1 << 20
_SLICES_MERGED = 16


def _code(character: str) -> int:
    if character == "\0":
        return _END_OF_TEXT
    folded = words.fold(character)
    if len(folded) != 1:
        return _UNEVEN
    kind = words.kind_of(folded)
    if kind == words.SEPARATOR:
        return _SIGNS.get(folded, _SPACE if folded.isspace() else _PUNCTUATION)
    return ord(folded) | (_PAIRED if kind == words.PAIRED else 0)


_ASCII_CODES = bytes(_code(chr(code)) for code in range(128)).ljust(256)
# Zero until a character is first met.
_CODES = np.zeros(0x110000, np.uint32)


class Tokens(NamedTuple):
    """Every token in order: its term, and whether the gap after it starts and ends with white space."""

    terms: Array
    is_spaced: Array
    # The texts in the order in which their tokens come, and how many each has.
    texts: Array
    per_text: Array


class Counts(NamedTuple):
    """How often each term occurs in each text that holds it."""

    vocabulary: WordList
    terms: Array
    texts: Array
    frequencies: Array
    tokens: Tokens | None = None


def count_terms(texts: Sequence[str]) -> Counts:
    buffer, owners = _fold(texts)
    codes = np.frombuffer(buffer, np.uint8)
    in_term = codes > _SPACE
    edges = np.flatnonzero(in_term[1:] != in_term[:-1])
    starts, ends = edges[0::2] + 1, edges[1::2] + 1
    per_text = np.diff(starts.searchsorted(np.flatnonzero(codes == _END_OF_TEXT)), prepend=0)
    text_of = np.repeat(owners, per_text)

    following = codes.take(ends)
    signed = {
        sign.encode(): at for sign, code in _SIGNS.items() if len(at := np.flatnonzero(following == code))
    }
    vocabulary, term_of = _intern(buffer, starts, ends, list(signed))
    shift = max(1, len(texts).bit_length())
    keys = [term_of << shift | text_of]
    keys += [
        term << shift | text_of[at] for term, at in enumerate(signed.values(), len(vocabulary) - len(signed))
    ]
    pairs = np.concatenate(keys).astype(np.uint32 if len(vocabulary) << shift < 1 << 32 else np.int64)
    pairs.sort()
    firsts = np.flatnonzero(np.concatenate((pairs[:1] == pairs[:1], pairs[1:] != pairs[:-1])))
    distinct = pairs[firsts].astype(np.int64)
    is_spaced = following == _SPACE
    is_spaced[:-1] &= codes.take(starts[1:] - 1) == _SPACE
    frequencies, in_order = np.diff(firsts, append=len(pairs)), Tokens(term_of, is_spaced, owners, per_text)
    return Counts(vocabulary, distinct >> shift, distinct & (1 << shift) - 1, frequencies, in_order)


def count_long(text: str) -> Counts:
    """For one text of any length. The order of its tokens is not kept."""
    vocabulary, totals = WordList.of([], {}), np.zeros(0, np.int64)
    slices = _count_slices(text)
    # Slices are merged a few at a time, so that memory follows the number of distinct words.
    while some := [(one.vocabulary, one.frequencies) for one in itertools.islice(slices, _SLICES_MERGED)]:
        frequencies = np.concatenate([totals, *(of_slice for _, of_slice in some)])
        lists = [vocabulary, *(of_slice for of_slice, _ in some)]
        del some, vocabulary
        vocabulary, word_of = merged(lists)
        totals = np.bincount(word_of, frequencies, len(vocabulary)).astype(np.int64)
    return Counts(vocabulary, np.arange(len(totals), dtype=np.int64), np.zeros_like(totals), totals)


def _count_slices(text: str) -> Iterator[Counts]:
    """The counts of one long text, a slice at a time.

    Slices overlap by one character that is in no word, so no word or pair is lost. If that character is of an
    unspaced script, it is also counted as a term by itself, which does no harm.
    """
    start = 0
    while len(text) - start > SLICE_CHARACTERS:
        if len(cuts := _outside_words(text, start + 1)):
            end = start + 1 + int(cuts[-1])
            yield count_terms([text[start : end + 1]])
        else:
            if _code(text[start]) & _PAIRED:
                yield count_terms([text[start]])
            word, end = _long_word(text, start + int(0 in _outside_words(text, start)))
            following = words.fold(text[end : end + 1])
            terms = [word, *(sign.encode() for sign in _SIGNS if sign == following)] if word else []
            numbers = np.arange(len(terms))
            yield Counts(WordList.of(terms, {}), numbers, np.zeros_like(numbers), np.ones_like(numbers))
        start = end
    yield count_terms([text[start:]])


def _outside_words(text: str, start: int) -> Array:
    """The offsets, in the slice from `start`, of separators and of characters of unspaced scripts."""
    codes = _codes(text[start : start + SLICE_CHARACTERS])
    return np.flatnonzero((codes <= _SPACE) | (codes & _PAIRED != 0))


def _long_word(text: str, start: int) -> tuple[bytes, int]:
    """The term of the word that begins at `start`, and where the word ends."""
    pieces = []
    while start < len(text):
        cuts = _outside_words(text, start)
        end = start + int(cuts[0]) if len(cuts) else min(len(text), start + SLICE_CHARACTERS)
        pieces.append(_utf8(_folded_codes(text[start:end])))
        start = end
        if len(cuts):
            break
    return b"".join(pieces), start


def _fold(texts: Sequence[str]) -> tuple[bytes, Array]:
    """The buffer of tokens, and the index of the text that each `_END_OF_TEXT` in it closes."""
    ascii_texts = [at for at, text in enumerate(texts) if text.isascii()]
    other_texts = [at for at, text in enumerate(texts) if not text.isascii()]

    def joined(indexes: list[int]) -> str:
        return "\0".join([*(texts[at].replace("\0", ".") for at in indexes), ""])

    chunks = [b" ", joined(ascii_texts).encode().translate(_ASCII_CODES)]
    owners = ascii_texts + other_texts
    codes = _folded_codes(joined(other_texts))
    paired = codes >= _PAIRED
    if paired.any():
        chunks += [_utf8(np.where(paired, np.uint32(_SPACE), codes)), _utf8(_pairs(codes, paired))]
        owners += other_texts
    else:
        chunks.append(_utf8(codes))
    return b"".join([*chunks, b" " * SHORT_BYTES]), np.array(owners, np.int64)


def _codes(text: str) -> Array:
    """The code of each character."""
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    codes: Array = _CODES.take(points)
    if len(unknown := (codes == 0).nonzero()[0]):
        points = points.take(unknown)
        for point in set(points.tolist()):
            _CODES[point] = _code(chr(point))
        codes[unknown] = _CODES.take(points)
    return codes


def _folded_codes(text: str) -> Array:
    codes = _codes(text)
    if codes.max(initial=0) < _UNEVEN:
        return codes
    # These fold to no character or to several, like a combining accent or ß.
    pieces, start, expanded = [], 0, functools.cache(lambda uneven: _folded_codes(words.fold(uneven)))
    for at in np.flatnonzero(codes == _UNEVEN).tolist():
        pieces += [codes[start:at], expanded(text[at])]
        start = at + 1
    return np.concatenate([*pieces, codes[start:]])


def _pairs(codes: Array, paired: Array) -> Array:
    """For each character of an unspaced script: itself, the next if that is one too, and a space."""
    indexes = np.flatnonzero(paired | (codes == _END_OF_TEXT))
    nexts = np.minimum(indexes + 1, len(codes) - 1)
    grid = np.full((len(indexes), 3), _SPACE, np.uint32)
    grid[:, 0] = codes[indexes]
    grid[:, 1] = np.where(paired[indexes] & paired[nexts], codes[nexts], _SPACE)
    return grid & np.uint32(_PAIRED - 1)


def _utf8(codes: Array) -> bytes:
    return str(codes.ravel().data, "utf-32-le").encode()


def _intern(buffer: bytes, starts: Array, ends: Array, more: list[bytes]) -> tuple[WordList, Array]:
    """The distinct tokens followed by the short words `more`, and the index among them of each token."""
    lengths = ends - starts
    windows: Array = np.ndarray((len(buffer) - 7,), "<u8", buffer, strides=(1,))
    low = windows[starts]
    low &= _LOW_BYTES.take(lengths, mode="clip")
    # Most tokens fit one integer, and are numbered by that alone. The others are set aside.
    longer = (lengths > 8).nonzero()[0]
    wide, wide_numbers = _intern_wide(
        buffer, windows, low.take(longer), starts.take(longer), ends.take(longer)
    )
    low[longer] = 0
    narrow, numbers = distinct_keys(low)
    numbers[longer] = wide_numbers + len(narrow)
    lows = (narrow, wide.low, np.array(more, "S8").view("<u8"))
    highs = (np.zeros_like(narrow), wide.high, np.zeros(len(more), np.uint64))
    return WordList(np.concatenate(lows), np.concatenate(highs), wide.long), numbers


def _intern_wide(
    buffer: bytes, windows: Array, low: Array, starts: Array, ends: Array
) -> tuple[WordList, Array]:
    """Like `_intern`, for tokens of over 8 bytes. `low` has the first 8 of each."""
    rests = ends - starts - 8
    high = windows[starts + 8] & _LOW_BYTES.take(rests, mode="clip")
    long, long_words = (rests > SHORT_BYTES - 8).nonzero()[0], dict[bytes, int]()
    spans = map(slice, starts.take(long).tolist(), ends.take(long).tolist())
    low[long], high[long] = LONG, columns.numbered(map(buffer.__getitem__, spans), long_words, np.uint64)
    return WordList(low, high, long_words).distinct(last_equals(low, high))
