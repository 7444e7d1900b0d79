"""Encoding and decoding blocks of postings.

All the forms of a word (cat, cats) share one *list* of postings, so a search for the word decodes one list
and merges none. A posting is the gap from the list's previous document, a frequency, and a bit for each form
that occurs. A block holds whole lists, as three streams:

- Symbols: a byte a posting, `(bit length of the gap - 1) << 3 | frequency class`, entropy-coded by zstd.
- Forms: a byte a posting, coded in the same way.
- Bits: each gap without its leading 1. They are nearly random, so they are only packed end to end.

Lists are sorted by *kind*: whether they have several forms, and the bit length of their size. So a block's
postings are alike and compress well. A list's *position* is the number of postings before it in that order.
It can be computed from the sizes in the vocabulary, so no pointer is stored for a list.
"""

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import zstandard

from cryo_daemon.store import columns, frames
from cryo_daemon.store.columns import Array

MAX_FORMS = 8
# Greater frequencies are clipped to this.
MAX_FREQUENCY = 31

# Searches mostly ask for long lists, and decode a whole block for each. Short ones share larger blocks.
_BLOCK_POSTINGS, _SHORT_LIST, _SHORT_LISTS_BLOCK = 2048, 64, 8192
_CLASS_BITS = 3
# BM25 hardly tells high frequencies apart, so each class stands for a wider range than the last.
_CLASS_FLOORS = np.array([1, 2, 3, 4, 6, 9, 15, 28])
_CLASS_FREQUENCIES = (1, 2, 3, 4, 7, 11, 20, 40)
_FREQUENCY_OF = bytes(_CLASS_FREQUENCIES[symbol & (1 << _CLASS_BITS) - 1] for symbol in range(256))
_CLASS_OF = (np.searchsorted(_CLASS_FLOORS, np.arange(_CLASS_FLOORS[-1] + 1), side="right") - 1).clip(0)
# zstd is set to do little but entropy coding: short matches cost more than the symbols that they replace.
_SYMBOL_CODING = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=8)
# Where a block's coded symbols end, and then its coded forms.
_ENDS = struct.Struct("<II")


class Postings(NamedTuple):
    docs: Array
    frequencies: Array
    # A bit for each form of the list.
    forms: Array


def kinds(counts: Array, has_forms: Array) -> Array:
    kind: Array = _bit_lengths(counts) | has_forms.view(np.uint8) << 5
    return kind


def positions(counts: Array, kind: Array, kind_firsts: Sequence[int] | None = None) -> Array:
    """The position of each list, given in the order of the vocabulary.

    For the lists of one page, `kind_firsts` gives the position of the page's first list of each kind.
    """
    order = np.argsort(kind, kind="stable")
    starts = columns.offsets(counts[order])[:-1]
    if kind_firsts is not None:
        sizes = np.bincount(kind)
        sizes = sizes[sizes > 0]
        starts += np.repeat(kind_firsts - starts[columns.offsets(sizes)[:-1]], sizes)
    firsts = np.empty(len(counts), np.uint32)
    firsts[order] = starts
    return firsts


def block_bounds(firsts: Array) -> list[int]:
    """Cut between lists. `firsts` and the result hold the start of each list or block, and then the end."""
    bounds, number = [0], 0
    while number < len(firsts) - 1:
        room = _SHORT_LISTS_BLOCK if firsts[number + 1] - firsts[number] < _SHORT_LIST else _BLOCK_POSTINGS
        number = min(int(firsts.searchsorted(bounds[-1] + room)), len(firsts) - 1)
        bounds.append(firsts.item(number))
    return bounds


def encode_block(postings: Postings, list_starts: Array, *, dense: bool) -> bytes:
    gaps = postings.docs.copy()
    gaps[1:] -= postings.docs[:-1]
    gaps[list_starts] = postings.docs[list_starts] + 1
    widths = _bit_lengths(gaps).astype(np.int64) - 1
    symbols = widths << _CLASS_BITS | _CLASS_OF.take(postings.frequencies, mode="clip")
    coder = zstandard.ZstdCompressor(compression_params=_SYMBOL_CODING)
    coded = [
        _entropy_code(coder, column.astype(np.uint8).tobytes(), dense) for column in (symbols, postings.forms)
    ]

    bounds = columns.offsets(widths)
    shifted = (gaps - (1 << widths)) << (bounds[:-1] & 31)
    words, size = bounds[:-1] >> 5, int(bounds[-1] >> 5) + 2
    # The bits of different gaps never overlap, so adding them up is the same as ORing them.
    packed = np.bincount(words, shifted & 0xFFFFFFFF, size) + np.bincount(words + 1, shifted >> 32, size)
    ends = _ENDS.pack(_ENDS.size + len(coded[0]), _ENDS.size + sum(map(len, coded)))
    return b"".join([ends, *coded, packed.astype("<u4").tobytes()[: (bounds[-1] + 7) // 8]])


def decode(blocks: Sequence[tuple[bytes, Sequence[tuple[int, int]]]], where: str) -> Postings:
    """The postings of some lists, one list after another.

    Each of `blocks` is a payload, and the (start within it, size) of each wanted list in ascending order.
    """
    symbols, forms, bits, first_bits, counts = [], [], [], [], []
    bits_before = 0
    for payload, lists in blocks:
        symbols_end, forms_end = _ENDS.unpack_from(payload)
        block_symbols = frames.decompress(payload[_ENDS.size : symbols_end], where)
        block_forms = frames.decompress(payload[symbols_end:forms_end], where)
        widths = np.frombuffer(block_symbols, np.uint8) >> _CLASS_BITS
        bit, passed = bits_before, 0
        for start, count in lists:
            bit += _total(widths[passed:start])
            symbols.append(block_symbols[start : start + count])
            forms.append(block_forms[start : start + count])
            first_bits.append(bit)
            counts.append(count)
            passed = start
        bits.append(payload[forms_end:])
        bits_before += 8 * (len(payload) - forms_end)
    chosen, chosen_forms = b"".join(symbols), b"".join(forms)
    if not len(chosen) == len(chosen_forms) == sum(counts):
        raise ValueError("a list runs past its block")
    return Postings(
        _decode_docs(chosen, b"".join([*bits, bytes(8)]), first_bits, counts),
        np.frombuffer(chosen.translate(_FREQUENCY_OF), np.uint8),
        np.frombuffer(chosen_forms, np.uint8),
    )


def _entropy_code(coder: zstandard.ZstdCompressor, symbols: bytes, dense: bool) -> bytes:
    plain = coder.compress(symbols)
    # Entropy coding takes at least a bit a symbol. Where nearly all are the same, matching does better.
    is_monotonous = dense and 3 * len(plain) < len(symbols)
    return min(plain, frames.compress(symbols, 19), key=len) if is_monotonous else plain


def _decode_docs(symbols: bytes, bits: bytes, first_bits: list[int], counts: list[int]) -> Array:
    """Every posting that is searched passes through here, so each step is done in place."""
    widths = (np.frombuffer(symbols, np.uint8) >> _CLASS_BITS).astype(np.int64)
    list_starts = [0, *itertools.accumulate(counts[:-1])]
    starts = widths.cumsum()
    starts -= widths
    starts += first_bits[0] if len(counts) == 1 else (first_bits - starts[list_starts]).repeat(counts)
    # View the bits as 64-bit windows that start every 32 bits, so that one window holds a whole gap.
    gaps: Array = np.ndarray((len(bits) // 4 - 1,), "<i8", bits, strides=(4,)).take(starts >> 5)
    starts &= 31
    gaps >>= starts
    leading = np.left_shift(1, widths, out=widths)
    gaps &= leading - 1
    gaps |= leading
    # One running sum covers all the lists, so each list's starting total is subtracted again.
    docs = gaps.cumsum()
    docs -= 1 if len(counts) == 1 else (docs[list_starts] - gaps[list_starts] + 1).repeat(counts)
    return docs


def _total(widths: Array) -> int:
    return sum(widths.tobytes()) if len(widths) < 300 else int(np.add.reduce(widths, dtype=np.uint32))


def _bit_lengths(values: Array) -> Array:
    lengths: Array = np.frexp(values)[1].astype(np.uint8)
    return lengths
