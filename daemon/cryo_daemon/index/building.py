"""Making the index of one part.

    version, postings block*, vocabulary page*, table, trailer

The index numbers things by the places of the part's table: a title at each head, then the messages.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.msgpack import encode

from cryo_daemon.index import coding, tokens, vocabulary
from cryo_daemon.store import columns, frames
from cryo_daemon.store.columns import Array
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.part import Part
from cryo_protocol.errors import Damaged

# Raise it whenever terms or their coding change: indexes of another version are made again.
INDEX_VERSION = 2

_CHUNK_CHARACTERS = 1 << 20
_PLACE_BITS = 29
_POSITION_SHIFT = _PLACE_BITS + coding.CLASS_BITS


class Contents(Struct, array_like=True):
    """The payload of the table frame."""

    version: int
    # That of the segment.
    stamp: bytes
    # Of each block, and then of each page.
    offsets: bytes
    # The position of each block's first posting, then the number of postings.
    block_bounds: bytes
    # The first word of each page.
    leaders: list[bytes]
    # The number of terms at each place.
    lengths: bytes
    # Damage that kept text out of the index.
    gaps: list[str]


def build(part: Part, stamp: bytes = b"", *, dense: bool = False) -> Iterator[bytes]:
    """The bytes of the index file, a frame at a time."""
    gaps: list[str] = []
    words, postings, lengths = _count(part, gaps)
    counts = np.zeros(len(words), np.int64)
    for chunk in postings:
        counts += np.bincount(chunk >> _POSITION_SHIFT, minlength=len(words))
    order = np.array(sorted(range(len(words)), key=words.__getitem__), np.int64)
    counts = counts[order]
    firsts = coding.positions(counts)

    # With each term's number swapped for its position in the layout, one sort puts all in order.
    positions = np.empty(len(words), np.int64)
    positions[order] = firsts
    keys = np.empty(int(counts.sum()), np.int64)
    filled = 0
    while postings:
        chunk = postings.pop()
        keys[filled : filled + len(chunk)] = (
            positions[chunk >> _POSITION_SHIFT] << _POSITION_SHIFT | chunk & (1 << _POSITION_SHIFT) - 1
        )
        filled += len(chunk)
    keys.sort()

    level = 19 if dense else 1
    bounds = coding.block_bounds(firsts, len(keys))
    words = [words[number] for number in order.tolist()]
    offsets = [len(frames.version_frame())]
    yield frames.version_frame()
    for payload in itertools.chain(
        _blocks(keys, bounds), vocabulary.encode_pages(words, counts, firsts, level)
    ):
        offsets.append(offsets[-1] + frames.HEADER_SIZE + len(payload))
        yield frames.frame(Kind.DERIVED, payload)
    contents = Contents(
        INDEX_VERSION,
        stamp,
        columns.pack_steps(offsets[:-1]),
        columns.pack_steps(bounds),
        words[:: vocabulary.PAGE_WORDS],
        columns.pack(lengths),
        gaps,
    )
    yield frames.frame(Kind.TABLE, frames.compress(encode(contents), level))
    yield frames.trailer(offsets[-1])


def _blocks(keys: Array, bounds: list[int]) -> Iterator[bytes]:
    for start, end in itertools.pairwise(bounds):
        block = keys[start:end]
        places = block >> coding.CLASS_BITS & (1 << _PLACE_BITS) - 1
        starts_term = block >> _POSITION_SHIFT == np.arange(start, end)
        yield coding.encode_block(places, block & (1 << coding.CLASS_BITS) - 1, starts_term)


def _count(part: Part, gaps: list[str]) -> tuple[list[bytes], list[Array], Array]:
    """The words; their postings, as word, place and frequency class in one integer; each place's length."""
    numbers: dict[bytes, int] = {}
    postings, lengths, base = [], [np.arange(0)], 0
    for texts in _chunks(part, gaps):
        counts = tokens.count_terms(texts)
        renumbered = np.array(
            [numbers.setdefault(word, len(numbers)) for word in counts.vocabulary], np.int64
        )
        postings.append(
            renumbered[counts.terms] << _POSITION_SHIFT
            | counts.texts + base << coding.CLASS_BITS
            | coding.frequency_classes(counts.frequencies)
        )
        lengths.append(np.bincount(counts.texts, counts.frequencies, len(texts)).astype(np.int64))
        base += len(texts)
    return list(numbers), postings, np.concatenate(lengths)


def _chunks(part: Part, gaps: list[str]) -> Iterator[list[str]]:
    """The text at each place, in lists small enough for the processor's cache."""
    texts: list[str] = []
    size = 0
    for row, title in enumerate(part.table.titles):
        try:
            said = ["" if entry.echo else entry.text() for entry in part.piece(row).entries]
        except Damaged as damage:
            said = [""] * part.table.rows.entries.item(row)
            if str(damage) not in gaps:
                gaps.append(str(damage))
        texts += [title or "", *said]
        size += sum(map(len, said)) + len(said) + 1
        if size > _CHUNK_CHARACTERS:
            yield texts
            texts, size = [], 0
    if texts:
        yield texts
