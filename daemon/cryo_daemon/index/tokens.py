"""Counting the terms of megabytes of text with no Python object for each token.

The texts are folded into one buffer in which every byte above 32 belongs to a term. A term of up to
sixteen bytes is then two integers, and equal ones are found with a hash table made of arrays.
`text/words.py` defines the terms; a property test holds this module to it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.text import words

_END_OF_TEXT, _SPACE = 1, 32
_SIGNS = {sign: code for code, sign in enumerate(words.SUFFIX_SIGNS, start=2)}
_PAIRED, _UNEVEN = 1 << 30, 1 << 31
_SHORT = 16
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_TABLE_BITS = 18
# Counting takes some 30 bytes for each character, so a longer text is counted in slices.
SLICE_CHARACTERS = 1 << 20


def _code(character: str) -> int:
    if character == "\0":
        return _END_OF_TEXT
    folded = words.fold(character)
    if len(folded) != 1:
        return _UNEVEN
    kind = words.kind_of(folded)
    if kind == words.SEPARATOR:
        return _SIGNS.get(folded, _SPACE)
    return ord(folded) | (_PAIRED if kind == words.PAIRED else 0)


_ASCII_CODES = bytes(_code(chr(code)) for code in range(128)).ljust(256)
# Zero until a character is first met.
_CODES = np.zeros(0x110000, np.uint32)


class Counts(NamedTuple):
    """How often each term occurs in each text that holds it."""

    vocabulary: list[bytes]
    terms: Array
    texts: Array
    frequencies: Array

    def numbered(self, numbers: dict[bytes, int]) -> Array:
        """The terms by their numbers in a vocabulary of many such counts, which gains those that are new."""
        return columns.numbered(self.vocabulary, numbers, np.int64).take(self.terms)


def count_terms(texts: Sequence[str]) -> Counts:
    buffer, owners = _fold(texts)
    codes = np.frombuffer(buffer, np.uint8)
    in_term = codes > _SPACE
    edges = np.flatnonzero(in_term[1:] != in_term[:-1]) + 1
    starts, ends = edges[0::2], edges[1::2]
    per_text = np.diff(starts.searchsorted(np.flatnonzero(codes == _END_OF_TEXT)), prepend=0)
    text_of = np.repeat(owners, per_text)

    vocabulary, term_of = _intern(buffer, starts, ends)
    shift = max(1, len(texts).bit_length())
    keys = [term_of << shift | text_of]
    following = codes[ends]
    for sign, code in _SIGNS.items():
        signed = np.flatnonzero(following == code)
        if len(signed):
            keys.append(len(vocabulary) << shift | text_of[signed])
            vocabulary.append(sign.encode())
    pairs = np.concatenate(keys).astype(np.uint32 if len(vocabulary) << shift < 1 << 32 else np.int64)
    pairs.sort()
    firsts = np.flatnonzero(np.concatenate((pairs[:1] == pairs[:1], pairs[1:] != pairs[:-1])))
    distinct = pairs[firsts].astype(np.int64)
    return Counts(
        vocabulary, distinct >> shift, distinct & (1 << shift) - 1, np.diff(firsts, append=len(pairs))
    )


def count_slices(text: str) -> Iterator[Counts]:
    """The counts of one long text, a slice at a time.

    Slices are cut at a character that is in no word, which both of them get. So no word or pair is lost. If
    that character is of an unspaced script, it is also counted as a term by itself, which does no harm.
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
            yield Counts(terms, numbers, np.zeros_like(numbers), np.ones_like(numbers))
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
        pieces.append(_utf8(_look_up(text[start:end])))
        start = end
        if len(cuts):
            break
    return b"".join(pieces), start


def _fold(texts: Sequence[str]) -> tuple[bytes, Array]:
    """The buffer, and which text each of its stretches came from."""
    narrow = [doc for doc, text in enumerate(texts) if text.isascii()]
    wide = [doc for doc, text in enumerate(texts) if not text.isascii()]

    def joined(docs: list[int]) -> str:
        return "\0".join([*(texts[doc].replace("\0", " ") for doc in docs), ""])

    chunks = [b" ", joined(narrow).encode().translate(_ASCII_CODES)]
    owners = narrow + wide
    codes = _look_up(joined(wide))
    paired = codes >= _PAIRED
    if paired.any():
        chunks += [_utf8(np.where(paired, np.uint32(_SPACE), codes)), _utf8(_pairs(codes, paired))]
        owners += wide
    else:
        chunks.append(_utf8(codes))
    return b"".join([*chunks, b" " * _SHORT]), np.array(owners, np.int64)


def _codes(text: str) -> Array:
    """One for each character."""
    points = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    codes: Array = _CODES.take(points)
    if not codes.all():
        for point in np.unique(points[codes == 0]).tolist():
            _CODES[point] = _code(chr(point))
        codes = _CODES.take(points)
    return codes


def _look_up(text: str) -> Array:
    """The codes of the folded text."""
    codes = _codes(text)
    if codes.max(initial=0) < _UNEVEN:
        return codes
    # These fold to no character or to several, like a combining accent or ß.
    pieces, start = [], 0
    for doc in np.flatnonzero(codes == _UNEVEN).tolist():
        pieces += [text[start:doc], words.fold(text[doc])]
        start = doc + 1
    return _look_up("".join([*pieces, text[start:]]))


def _pairs(codes: Array, paired: Array) -> Array:
    """For each character of an unspaced script: itself, the next if that is one too, and a space."""
    docs = np.flatnonzero(paired | (codes == _END_OF_TEXT))
    nexts = np.minimum(docs + 1, len(codes) - 1)
    grid = np.full((len(docs), 3), _SPACE, np.uint32)
    grid[:, 0] = codes[docs]
    grid[:, 1] = np.where(paired[docs] & paired[nexts], codes[nexts], _SPACE)
    return grid & np.uint32(_PAIRED - 1)


def _utf8(codes: Array) -> bytes:
    return str(codes.ravel().data, "utf-32-le").encode()


def _intern(buffer: bytes, starts: Array, ends: Array) -> tuple[list[bytes], Array]:
    """The distinct tokens, and the index among them of each token."""
    lengths = ends - starts
    eights: Array = np.ndarray((len(buffer) - 7,), "<u8", buffer, strides=(1,))
    low = eights[starts] & _LOW_BYTES[np.minimum(lengths, 8)]
    high = np.zeros(len(low), np.uint64)
    longer = np.flatnonzero(lengths > 8)
    high[longer] = eights[starts[longer] + 8] & _LOW_BYTES[np.minimum(lengths[longer] - 8, 8)]

    # A long token stands for itself by its number, beside a `low` that no real token has.
    long = longer[lengths[longer] > _SHORT]
    long_tokens: dict[bytes, int] = {}
    spans = zip(starts[long].tolist(), ends[long].tolist(), strict=True)
    high[long] = [long_tokens.setdefault(buffer[start:end], len(long_tokens)) for start, end in spans]
    low[long] = 0

    chosen = _representatives(low, high)
    distinct = np.flatnonzero((chosen == np.arange(len(low))) & (low != 0))
    numbers = np.empty(len(low), np.int64)
    numbers[distinct] = np.arange(len(distinct))
    numbers[long] = len(distinct) + high[long].astype(np.int64)
    short_tokens = np.stack((low[distinct], high[distinct]), axis=1).view(f"S{_SHORT}").ravel().tolist()
    return [*short_tokens, *long_tokens], numbers[chosen]


def _representatives(low: Array, high: Array) -> Array:
    """For each pair, the index of one pair equal to it: the same index for all that are equal.

    All pairs are written to their conversation numbers at once. Whichever is left in a conversation number
    represents its equals,
    and those that only collided with it try again under another hash.
    """
    table = np.empty(1 << _TABLE_BITS, np.int32)
    chosen = np.empty(len(low), np.int32)
    open_indexes = np.arange(len(low), dtype=np.int32)
    open_low, open_high, multiplier = low, high, 0x9E3779B97F4A7C15
    while len(open_indexes):
        mixed = (open_low + open_high * np.uint64(multiplier >> 7 | 1)) * np.uint64(multiplier)
        convs = (mixed >> np.uint64(64 - _TABLE_BITS)).view(np.int64)
        table[convs] = open_indexes
        winners = table.take(convs)
        chosen[open_indexes] = winners
        open_indexes = open_indexes[(low.take(winners) != open_low) | (high.take(winners) != open_high)]
        open_low, open_high = low[open_indexes], high[open_indexes]
        multiplier = (multiplier * 0xD1342543DE82EF95 + 2) % (1 << 64)
    return chosen
