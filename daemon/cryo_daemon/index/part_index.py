"""Reading the index of one part. Postings are decoded into roaring bitmaps and kept warm."""

import array
import bisect
import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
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
# With fewer postings than one in this many places, sorting them beats counting over all places.
_SPARSE = 4


class StaleIndex(Exception):
    """The index is damaged or belongs to something else. Nothing is lost: make it again."""

    def __init__(self, index: Readable, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class Postings(NamedTuple):
    places: BitMap
    # In the order of the places.
    frequencies: Array


_WARM: Cache[Postings] = Cache(16 << 20)
_NOWHERE = Postings(BitMap(), np.zeros(0, np.uint8))


def as_array(places: BitMap) -> Array:
    return np.frombuffer(places.to_array(), np.uint32)


class PartIndex:
    """Every method may raise `StaleIndex`."""

    def __init__(self, file: Readable, stamp: bytes) -> None:
        self.file = file
        self._token = object()
        with _or_stale(file):
            contents = frames.decode(
                frames.decompress(frames.read_table(file), file.name), _CONTENTS, file.name
            )
            if (contents.version, contents.stamp) != (building.INDEX_VERSION, stamp):
                raise StaleIndex(file, f"{file.name} was made from another segment, or by another release")
            offsets = columns.unpack_steps(contents.offsets).tolist()
            self._bounds: list[int] = columns.unpack_steps(contents.block_bounds).tolist()
            self.lengths = columns.unpack(contents.lengths, np.int32)
        self.gaps = contents.gaps
        blocks = len(self._bounds) - 1
        self._block = functools.partial(_frame, file, offsets[:blocks])
        pages = functools.partial(_frame, file, offsets[blocks:])
        self.vocabulary = Vocabulary(contents.leaders, pages, file.name)

    @classmethod
    def in_memory(cls, part: Part) -> "PartIndex":
        return cls(MemoryFile("the index in memory", b"".join(building.build(part))), b"")

    @functools.cached_property
    def word_counts(self) -> Array:
        """How many places hold each word of the vocabulary."""
        return self.vocabulary.counts()

    def postings(self, term: Term) -> Postings:
        postings = _WARM.get((self._token, term))
        if postings is None:
            with _or_stale(self.file):
                postings = self._merged(sorted(self.vocabulary.locate(self.vocabulary.matching(term))))
            _WARM.put((self._token, term), postings, 3 * len(postings.frequencies))
        return postings

    def words(self, terms: Iterable[Term]) -> Iterator[tuple[str, int]]:
        """Each word that any of the terms stands for, and how many places hold it."""
        with _or_stale(self.file):
            for number in np.unique(
                np.concatenate([self.vocabulary.matching(one) for one in terms])
            ).tolist():
                yield self.vocabulary[number].decode(), self.word_counts.item(number)

    def agrees_with(self, other: "PartIndex") -> bool:
        """Whether both say the same of every word and place."""
        if self.vocabulary.packed != other.vocabulary.packed:
            return False
        pairs = itertools.chain(
            [(self.lengths, other.lengths), (self.word_counts, other.word_counts)],
            zip(self._every_posting(), other._every_posting(), strict=False),
        )
        return all(np.array_equal(ours, theirs) for ours, theirs in pairs)

    def _merged(self, words: list[tuple[int, int]]) -> Postings:
        """The places that hold any of the words, which are given by position and count, in order."""
        if not words:
            return _NOWHERE
        places, frequencies = self._decode(words)
        if not 0 <= places.min() <= places.max() < len(self.lengths):
            raise ValueError("a posting names no place")
        if len(words) > 1:
            if len(places) * _SPARSE < len(self.lengths):
                keys = np.sort(places << 8 | frequencies)
                places = keys >> 8
                firsts = np.concatenate(([True], places[1:] != places[:-1])).nonzero()[0]
                places, totals = places[firsts], np.add.reduceat(keys & 255, firsts)
            else:
                totals = np.bincount(places, frequencies)
                places = (totals > 0).nonzero()[0]
                totals = totals[places]
            frequencies = np.minimum(totals, 255).astype(np.uint8)
        return Postings(BitMap(array.array("I", places.astype(np.uint32).tobytes())), frequencies)

    def _decode(self, words: list[tuple[int, int]]) -> tuple[Array, Array]:
        blocks: dict[int, list[tuple[int, int]]] = {}
        for position, count in words:
            block = bisect.bisect_right(self._bounds, position) - 1
            blocks.setdefault(block, []).append((position - self._bounds[block], count))
        return coding.decode(
            [(self._block(block), wanted) for block, wanted in blocks.items()], self.file.name
        )

    def _every_posting(self) -> Iterator[Array]:
        for start, end in itertools.pairwise(self._bounds):
            yield from self._decode([(start, end - start)])


@contextlib.contextmanager
def _or_stale(file: Readable) -> Iterator[None]:
    """Bytes that pass their checksum and still make no sense are as good as damaged."""
    try:
        yield
    except (Damaged, ValueError, IndexError, TypeError, OverflowError) as fault:
        raise StaleIndex(file, f"{file.name}: {fault}") from None


def _frame(file: Readable, offsets: list[int], number: int) -> bytes:
    try:
        return frames.read(file, offsets[number], Kind.DERIVED)
    except Damaged as damage:
        raise StaleIndex(file, str(damage)) from None
