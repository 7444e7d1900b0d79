"""Postings as bytes.

A posting is the gap from the term's previous place, and a frequency. One *symbol* byte holds the
gap's bit length and the frequency's class; the gap's remaining bits are packed apart. Symbols are
entropy-coded, and the bits, which are all but random, are stored as they are.

Terms are laid out by the bit length of their number of postings, so the gaps within a block are of
like size and its symbols code well. That order, and so every term's position, follows from the
counts: no pointer is stored for a term.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import zstandard

from cryo_daemon.store import columns, frames
from cryo_daemon.store.columns import Array

_BLOCK_POSTINGS = 8192
CLASS_BITS = 3
# BM25 hardly tells high frequencies apart, so each class stands for a wider range than the last.
_CLASS_FLOORS = np.array([1, 2, 3, 4, 6, 9, 15, 28])
_CLASS_FREQUENCIES = (1, 2, 3, 4, 7, 11, 20, 40)
_FREQUENCY_OF = bytes(_CLASS_FREQUENCIES[symbol & (1 << CLASS_BITS) - 1] for symbol in range(256))
_WIDTH_OF = bytes(symbol >> CLASS_BITS for symbol in range(256))
_CLASS_OF = (np.searchsorted(_CLASS_FLOORS, np.arange(_CLASS_FLOORS[-1] + 1), side="right") - 1).clip(0)
# Short matches cost more than the symbols that they would replace.
_SYMBOL_CODING = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=8)


def frequency_classes(frequencies: Array) -> Array:
    classes: Array = _CLASS_OF.take(frequencies, mode="clip")
    return classes


def size_classes(counts: Array) -> Array:
    return _bit_lengths(counts)


def positions(counts: Array, class_firsts: Sequence[int] | None = None) -> Array:
    """Where the postings of each of some consecutive words start.

    Unless these are all the words, `class_firsts` has the position of the first of each size among them.
    """
    classes = size_classes(counts)
    order = np.argsort(classes, kind="stable")
    starts = columns.offsets(counts[order])[:-1]
    if class_firsts is not None:
        sizes = np.bincount(classes)
        sizes = sizes[sizes > 0]
        starts += np.repeat(class_firsts - starts[columns.offsets(sizes)[:-1]], sizes)
    firsts = np.empty(len(counts), np.uint32)
    firsts[order] = starts
    return firsts


def block_bounds(firsts: Array, total: int) -> list[int]:
    """A block begins with the first word that starts at or after each multiple of the block size."""
    bounds = np.append(np.sort(firsts), total)
    return sorted({*bounds[bounds.searchsorted(np.arange(0, total, _BLOCK_POSTINGS))].tolist(), total})


def encode_block(places: Array, classes: Array, starts_term: Array) -> bytes:
    gaps = np.diff(places, prepend=0)
    gaps[starts_term] = places[starts_term] + 1
    widths = _bit_lengths(gaps).astype(np.int64) - 1
    symbols = (widths << CLASS_BITS | classes).astype(np.uint8)
    coded = zstandard.ZstdCompressor(compression_params=_SYMBOL_CODING).compress(symbols.tobytes())

    bounds = columns.offsets(widths)
    shifted = (gaps - (1 << widths)) << (bounds[:-1] & 31)
    words, size = bounds[:-1] >> 5, int(bounds[-1] >> 5) + 2
    # The bits of different gaps never overlap, so adding them up is the same as ORing them.
    packed = np.bincount(words, shifted & 0xFFFFFFFF, size) + np.bincount(words + 1, shifted >> 32, size)
    return len(coded).to_bytes(4, "little") + coded + packed.astype("<u4").tobytes()[: (bounds[-1] + 7) // 8]


def decode(spans: Sequence[tuple[bytes, Sequence[tuple[int, int]]]], where: str) -> tuple[Array, Array]:
    """The places and frequencies of words, one word after another.

    Each of `spans` is a block, with the position in it and the number of postings of each word, in order.
    """
    symbols, bits, first_bits, counts = [], [], [], []
    bits_before = 0
    for payload, words in spans:
        end = 4 + int.from_bytes(payload[:4], "little")
        block = frames.decompress(payload[4:end], where)
        widths = np.frombuffer(block.translate(_WIDTH_OF), np.uint8)
        bit, passed = bits_before, 0
        for start, count in words:
            bit += _total(widths[passed:start])
            symbols.append(block[start : start + count])
            first_bits.append(bit)
            counts.append(count)
            passed = start
        bits.append(payload[end:])
        bits_before += 8 * (len(payload) - end)
    chosen, packed = b"".join(symbols), b"".join([*bits, bytes(8)])
    widths = np.frombuffer(chosen.translate(_WIDTH_OF), np.uint8).astype(np.int64)
    word_starts = np.array([0, *itertools.accumulate(counts[:-1])])

    starts = widths.cumsum() - widths
    starts += (first_bits - starts[word_starts]).repeat(counts)
    eights: Array = np.ndarray((len(packed) - 7,), "<i8", packed, strides=(1,))
    leading = 1 << widths
    gaps = eights[starts >> 3] >> (starts & 7) & leading - 1 | leading
    places = gaps.cumsum()
    places -= (places[word_starts] - gaps[word_starts] + 1).repeat(counts)
    return places, np.frombuffer(chosen.translate(_FREQUENCY_OF), np.uint8)


def _total(widths: Array) -> int:
    return sum(widths.tobytes()) if len(widths) < 300 else int(np.add.reduce(widths, dtype=np.uint32))


def _bit_lengths(values: Array) -> Array:
    lengths: Array = np.frexp(values)[1].astype(np.uint8)
    return lengths
