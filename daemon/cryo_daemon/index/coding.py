"""Postings as bytes.

A posting is the gap from the term's previous place, and a frequency. One *symbol* byte holds the
gap's bit length and the frequency's class; the gap's remaining bits are packed apart. Symbols are
entropy-coded, and the bits, which are all but random, are stored as they are.

Terms are laid out by the bit length of their number of postings, so the gaps within a block are of
like size and its symbols code well. That order, and so every term's position, follows from the
counts: no pointer is stored for a term.
"""

import numpy as np
import zstandard

from cryo_daemon.store import columns, frames
from cryo_daemon.store.columns import Array

_BLOCK_POSTINGS = 8192
CLASS_BITS = 3
# BM25 hardly tells high frequencies apart, so each class stands for a wider range than the last.
_CLASS_FLOORS = np.array([1, 2, 3, 4, 6, 9, 15, 28])
_CLASS_FREQUENCIES = np.array([1, 2, 3, 4, 7, 11, 20, 40], np.uint8)
_CLASS_OF = (np.searchsorted(_CLASS_FLOORS, np.arange(_CLASS_FLOORS[-1] + 1), side="right") - 1).clip(0)
# Short matches cost more than the symbols that they would replace.
_SYMBOL_CODING = zstandard.ZstdCompressionParameters.from_level(1, min_match=7, hash_log=8)


def frequency_classes(frequencies: Array) -> Array:
    classes: Array = _CLASS_OF.take(frequencies, mode="clip")
    return classes


class Layout:
    """Where each term's postings lie among all of a part's postings."""

    def __init__(self, counts: Array) -> None:
        self.counts = counts
        order = np.argsort(_bit_lengths(counts), kind="stable")
        bounds = columns.offsets(counts[order])
        self.firsts = np.empty(len(counts), np.uint32)
        self.firsts[order] = bounds[:-1]
        # A block begins with the first term that starts at or after each multiple of the block size.
        cuts = bounds[bounds.searchsorted(np.arange(0, bounds[-1], _BLOCK_POSTINGS))]
        self.block_bounds = np.array(sorted({*cuts.tolist(), int(bounds[-1])}), np.int64)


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


def decode_block(payload: bytes, wanted: Array, where: str) -> tuple[Array, Array]:
    """The gaps and frequencies at these positions of a block."""
    end = 4 + int.from_bytes(payload[:4], "little")
    symbols = np.frombuffer(frames.decompress(payload[4:end], where), np.uint8)[: wanted.max() + 1]
    bits = payload[end:] + bytes(8)
    eights: Array = np.ndarray((len(bits) - 7,), "<i8", bits, strides=(1,))
    chosen = symbols[wanted]
    widths = (chosen >> CLASS_BITS).astype(np.int64)
    starts = np.cumsum(symbols >> CLASS_BITS, dtype=np.int64)[wanted] - widths
    leading = 1 << widths
    gaps = eights[starts >> 3] >> (starts & 7) & leading - 1 | leading
    return gaps, _CLASS_FREQUENCIES[chosen & (1 << CLASS_BITS) - 1]


def places_from(gaps: Array, counts: Array) -> Array:
    """Undo the gaps of several terms' postings, laid end to end."""
    totals = columns.offsets(gaps)
    places: Array = totals[1:] - np.repeat(totals[columns.offsets(counts)[:-1]], counts) - 1
    return places


def _bit_lengths(values: Array) -> Array:
    lengths: Array = np.frexp(values)[1].astype(np.uint8)
    return lengths
