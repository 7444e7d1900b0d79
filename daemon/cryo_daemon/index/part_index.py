"""Reading the index of one part.

What is decoded is kept warm: as arrays for scoring, and as roaring bitmaps for narrowing a phrase down,
in which the commonest words take one bit a document.
"""

import array
import bisect
import functools
import itertools
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Concatenate, ParamSpec, TypeVar

import msgspec
import numpy as np
from pyroaring import BitMap

from cryo_daemon.index import builder, postings_codec
from cryo_daemon.index.postings_codec import Postings
from cryo_daemon.index.terms import Term
from cryo_daemon.index.vocabulary import EVERY_FORM, PAGES, Listed, Vocabulary
from cryo_daemon.store import columns, frames
from cryo_daemon.store.cache import Cache
from cryo_daemon.store.columns import Array
from cryo_daemon.store.disk import MemoryFile, Readable
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.part import Part
from cryo_protocol.errors import Damaged

P = ParamSpec("P")
T = TypeVar("T")


class _Versioned(msgspec.Struct, array_like=True):
    """How the contents begin in every version."""

    version: int | str


_VERSION = msgspec.msgpack.Decoder(_Versioned)
_CONTENTS = msgspec.msgpack.Decoder(builder.Contents)
# With fewer postings than one in this many documents, sorting them beats counting over all documents.
_SPARSE = 4
# Reading one text takes about as long as decoding this many postings.
_POSTINGS_FOR_A_READ = 8000
# With more candidates than this, every word is used: a limited search gives up on a phrase after some misses.
_FEW_CANDIDATES = 4
# A word at this share of documents is in nearly every message of some length, and costs the most to decode.
_NEARLY_EVERYWHERE = 0.3

_NOWHERE = Postings(np.zeros(0, np.uint32), np.zeros(0, np.uint8), np.zeros(0, np.uint8))
_POSTINGS: Cache[Postings] = Cache(6 << 20)
_HOLDERS: Cache[BitMap] = Cache(6 << 20)


class StaleIndex(Exception):
    """The index is damaged or belongs to something else. Nothing is lost: make it again."""

    def __init__(self, index: Readable, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class OtherRelease(StaleIndex):
    """The index is sound, but of another version."""


def forget() -> None:
    """Drop every word that is kept warm."""
    for cache in (PAGES, _POSTINGS, _HOLDERS):
        cache.clear()


def _or_stale(method: Callable[Concatenate["PartIndex", P], T]) -> Callable[Concatenate["PartIndex", P], T]:
    """Bytes that pass their checksum and still make no sense are as good as damaged."""

    def guarded(index: "PartIndex", /, *arguments: P.args, **named: P.kwargs) -> T:
        try:
            return method(index, *arguments, **named)
        except (Damaged, ValueError, IndexError, TypeError, OverflowError, struct.error) as fault:
            raise StaleIndex(index.file, f"{index.file.name}: {fault}") from None

    return guarded


class PartIndex:
    """Every method may raise `StaleIndex`."""

    def __init__(self, file: Readable, stamp: bytes) -> None:
        self.file = file
        self._token = object()
        self._open(stamp)

    @classmethod
    def in_memory(cls, part: Part) -> "PartIndex":
        return cls(MemoryFile("the index in memory", b"".join(builder.build(part))), b"")

    @_or_stale
    def postings(self, term: Term) -> tuple[Array, Array]:
        """The documents that hold the term in any form, in order, and how often each does."""
        if (postings := _POSTINGS.get((self._token, term))) is None:
            lists = self.vocabulary.matching(term)
            postings = self._union(lists)
            if len(lists) != 1:
                self._keep(term, postings)
        return postings.docs, postings.frequencies

    @_or_stale
    def intersect(self, terms: Sequence[Term]) -> Array:
        """At least the documents that hold every term, in order. One that narrows too little is left out."""
        wanted = []
        for term in [term for term in terms if not term.is_broad] or terms[:1]:
            if not (lists := self.vocabulary.matching(term)):
                return _NOWHERE.docs
            wanted.append((sum([listed.size for listed in lists]), term, lists))
        (_, _, lists), *commoner = sorted(wanted)
        docs = self._union(lists).docs
        for size, term, lists in commoner:
            if len(docs) <= _FEW_CANDIDATES and size > (len(docs) - 1) * _POSTINGS_FOR_A_READ:
                break
            # Only for a list's commonest form is its size near the truth.
            is_sized = len(lists) == 1 and lists[0].wanted & 1
            if not (is_sized and size > max(_POSTINGS_FOR_A_READ, len(self.lengths) * _NEARLY_EVERYWHERE)):
                docs = self._narrowed(docs, term, lists)
        return docs

    @_or_stale
    def words(self, terms: Iterable[Term]) -> dict[str, int]:
        """Each word that any of these parts of words stands for, and about how many documents hold it."""
        return {word.decode(): count for term in terms for word, count in self.vocabulary.words(term)}

    @_or_stale
    def same_content(self, other: "PartIndex") -> bool:
        """Whether both say the same of every word and document."""
        ours, theirs = self.vocabulary, other.vocabulary
        if ours.packed != theirs.packed or list(ours.every_list()) != list(theirs.every_list()):
            return False
        pairs = itertools.zip_longest(self._every_column(), other._every_column(), fillvalue=np.zeros(0))
        return all(itertools.starmap(np.array_equal, pairs))

    @_or_stale
    def _open(self, stamp: bytes) -> None:
        file = self.file
        table = frames.decompress(frames.read_table(file), file.name)
        if frames.decode(table, _VERSION, file.name).version != builder.INDEX_VERSION:
            raise OtherRelease(file, f"{file.name} was made by another release")
        contents = frames.decode(table, _CONTENTS, file.name)
        if contents.stamp != stamp:
            raise StaleIndex(file, f"{file.name} was made from another segment")
        offsets = columns.unpack_steps(contents.offsets).tolist()
        self._bounds: list[int] = columns.unpack_steps(contents.block_bounds).tolist()
        self.lengths: Array = columns.unpack(contents.lengths, np.int32)
        self.damage: list[str] = contents.gaps
        blocks = len(self._bounds) - 1
        self._block: Callable[[int], bytes] = functools.partial(_frame, file, offsets)
        pages = functools.partial(_frame, file, offsets[blocks:])
        self.vocabulary: Vocabulary = Vocabulary(contents.pages, pages, file.name)

    def _narrowed(self, docs: Array, term: Term, lists: list[Listed]) -> Array:
        """Those of the documents that hold the term."""
        if len(lists) == 1 and (scored := _POSTINGS.get((self._token, lists[0].position))):
            at = scored.docs.searchsorted(docs)
            has_form = scored.forms.take(at, mode="clip") & lists[0].wanted
            return docs.compress(np.logical_and(scored.docs.take(at, mode="clip") == docs, has_form))
        holders = _HOLDERS.get((self._token, term))
        if holders is None:
            holders = _bitmap(self._union(lists, keep=False).docs)
            _HOLDERS.put((self._token, term), holders, min(2 * len(holders), len(self.lengths) // 8 + 8192))
        return np.frombuffer((_bitmap(docs) & holders).to_array(), np.uint32)

    def _union(self, lists: list[Listed], *, keep: bool = True) -> Postings:
        """The documents that hold any wanted form of the lists."""
        if len(lists) != 1:
            return self._merged(sorted(lists)) if lists else _NOWHERE
        position, _, wanted = lists[0]
        postings = _POSTINGS.get((self._token, position))
        if postings is None:
            docs, frequencies, forms = self._decode(lists)
            self._check(docs.item(-1))
            postings = Postings(docs.astype(np.uint32), frequencies, forms)
            if keep:
                self._keep(position, postings)
        return postings if wanted == EVERY_FORM else _only(postings, wanted)

    def _merged(self, lists: list[Listed]) -> Postings:
        _, sizes, wanted = zip(*lists, strict=True)
        docs, frequencies, _ = _only(self._decode(lists), np.array(wanted, np.uint8).repeat(sizes))
        self._check(docs.max())
        if len(docs) * _SPARSE < len(self.lengths):
            keys = np.sort(docs << 8 | frequencies)
            docs = keys >> 8
            firsts = np.concatenate(([True], docs[1:] != docs[:-1])).nonzero()[0]
            docs, totals = docs[firsts], np.add.reduceat(keys & 255, firsts)
        else:
            totals = np.bincount(docs, frequencies)
            docs = (totals > 0).nonzero()[0]
            totals = totals[docs]
        return Postings(docs.astype(np.uint32), np.minimum(totals, 255).astype(np.uint8), _NOWHERE.forms)

    def _check(self, last_doc: int) -> None:
        if last_doc >= len(self.lengths):
            raise ValueError("a posting names no place")

    def _keep(self, key: Term | int, postings: Postings) -> None:
        _POSTINGS.put((self._token, key), postings, 400 + 6 * len(postings.docs))

    def _decode(self, lists: Sequence[Listed]) -> Postings:
        blocks: dict[int, list[tuple[int, int]]] = {}
        for position, size, _ in lists:
            block = bisect.bisect_right(self._bounds, position) - 1
            blocks.setdefault(block, []).append((position - self._bounds[block], size))
        return postings_codec.decode(
            [(self._block(block), wanted) for block, wanted in blocks.items()], self.file.name
        )

    def _every_column(self) -> Iterator[Array]:
        yield self.lengths
        for start, end in itertools.pairwise(self._bounds):
            yield from self._decode([Listed(start, end - start, EVERY_FORM)])


def _bitmap(docs: Array) -> BitMap:
    return BitMap(array.array("I", docs.tobytes()), optimize=False)


def _only(postings: Postings, wanted: Array | int) -> Postings:
    kept = (postings.forms & wanted).astype(bool).nonzero()[0]
    return Postings(postings.docs.take(kept), postings.frequencies.take(kept), _NOWHERE.forms)


def _frame(file: Readable, offsets: list[int], number: int) -> bytes:
    try:
        return frames.read(file, offsets[number], Kind.DERIVED, offsets[number + 1])
    except Damaged as damage:
        raise StaleIndex(file, str(damage)) from None
