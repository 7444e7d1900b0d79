"""Reading the index of one part. Postings are decoded into roaring bitmaps and kept warm."""

import array
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from pyroaring import BitMap

from cryo_daemon.index import building, coding
from cryo_daemon.index.terms import Term
from cryo_daemon.index.vocabulary import Vocabulary
from cryo_daemon.store import columns, frames
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.disk import MemoryFile, Readable
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.part import Part
from cryo_protocol.errors import Damaged

_CONTENTS = msgspec.msgpack.Decoder(building.Contents)
_LEXICON = msgspec.msgpack.Decoder(tuple[bytes, bytes])


class StaleIndex(Exception):
    """The index is damaged or belongs to something else. Nothing is lost: make it again."""

    def __init__(self, index: "PartIndex", cause: str) -> None:
        super().__init__(cause)
        self.index = index


class Postings(NamedTuple):
    places: BitMap
    # In the order of the places.
    frequencies: Array


_WARM: Cache[Postings] = Cache(16 << 20)


def as_array(places: BitMap) -> Array:
    return np.frombuffer(places.to_array(), np.uint32)


class PartIndex:
    """Every method may raise `StaleIndex`."""

    def __init__(self, file: Readable, stamp: bytes) -> None:
        self.file = file
        self._token = object()
        try:
            contents = frames.decode(
                frames.decompress(frames.read_table(file), file.name), _CONTENTS, file.name
            )
        except Damaged as damage:
            raise StaleIndex(self, str(damage)) from None
        if (contents.version, contents.stamp) != (building.INDEX_VERSION, stamp):
            raise StaleIndex(self, f"{file.name} was made from another segment, or by another release")
        self._block_offsets = columns.unpack_steps(contents.block_offsets)
        self._vocabulary_offset = contents.vocabulary_offset
        self.lengths = columns.unpack(contents.lengths, np.int32)
        self.gaps = contents.gaps

    @classmethod
    def in_memory(cls, part: Part) -> "PartIndex":
        return cls(MemoryFile("the index in memory", b"".join(building.build(part))), b"")

    @property
    def vocabulary(self) -> Vocabulary:
        return self._lexicon[0]

    @property
    def word_counts(self) -> Array:
        """How many places hold each word of the vocabulary."""
        return self._lexicon[1].counts

    def postings(self, term: Term) -> Postings:
        postings = _WARM.get((self._token, term))
        if postings is None:
            places, frequencies = self.decode(self.vocabulary.matching(term))
            postings = Postings(BitMap(array.array("I", places.astype(np.uint32).tobytes())), frequencies)
            _WARM.put((self._token, term), postings, 3 * len(places))
        return postings

    def decode(self, words: Array) -> tuple[Array, Array]:
        """The places that hold any of these words, in order, and how often."""
        if not len(words):
            return np.arange(0), np.zeros(0, np.uint8)
        layout = self._lexicon[1]
        words = words[np.argsort(layout.firsts[words])]
        counts = layout.counts[words]
        positions = columns.ranges(layout.firsts[words], counts)
        cuts = positions.searchsorted(layout.block_bounds)
        decoded = [
            self._decode_block(block, positions[cuts[block] : cuts[block + 1]] - layout.block_bounds[block])
            for block in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        gaps, frequencies = map(np.concatenate, zip(*decoded, strict=True))
        places = coding.places_from(gaps, counts)
        if len(words) == 1:
            return places, frequencies
        totals = np.bincount(places, frequencies)
        places = np.flatnonzero(totals > 0)
        return places, np.minimum(totals[places], 255).astype(np.uint8)

    def agrees_with(self, other: "PartIndex") -> bool:
        """Whether both say the same of every word and place."""
        if self.vocabulary.packed != other.vocabulary.packed:
            return False
        pairs = itertools.chain(
            [(self.lengths, other.lengths), (self.word_counts, other.word_counts)],
            zip(self._every_posting(), other._every_posting(), strict=False),
        )
        return all(np.array_equal(ours, theirs) for ours, theirs in pairs)

    def _every_posting(self) -> Iterator[Array]:
        for block, size in enumerate(np.diff(self._lexicon[1].block_bounds).tolist()):
            yield from self._decode_block(block, np.arange(size))

    def _decode_block(self, block: int, wanted: Array) -> tuple[Array, Array]:
        try:
            payload = frames.read(self.file, self._block_offsets.item(block), Kind.DERIVED)
            return coding.decode_block(payload, wanted, self.file.name)
        except Damaged as damage:
            raise StaleIndex(self, str(damage)) from None

    @functools.cached_property
    def _lexicon(self) -> tuple[Vocabulary, coding.Layout]:
        name = self.file.name
        try:
            packed = frames.decode(
                frames.read(self.file, self._vocabulary_offset, Kind.DERIVED), _LEXICON, name
            )
            words, counts = (frames.decompress(half, name) for half in packed)
        except Damaged as damage:
            raise StaleIndex(self, str(damage)) from None
        return Vocabulary(words), coding.Layout(columns.unpack(counts, np.int32))
