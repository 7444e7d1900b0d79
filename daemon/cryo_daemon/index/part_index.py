"""Reading the index of one part.

Opening reads only the table at the end of the file. For a term, the vocabulary names one or more postings
lists and which of their forms match. Only the blocks that hold those lists are decoded.

Decoded postings are cached: as arrays for scoring, and as roaring bitmaps for intersecting, where the
commonest words take one bit a document. An intersection only finds candidates for a phrase, which are then
checked in the text. So it goes from the rarest term up, and skips a term that costs more than it saves.
If much text is still left to read, the index of pairs narrows it further.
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
from cryo_daemon.index.calls import PackedCalls, PartCalls
from cryo_daemon.index.pairs import Pair, PairIndex
from cryo_daemon.index.postings_codec import Postings
from cryo_daemon.index.terms import Match, Term
from cryo_daemon.index.vocabulary import ALL_FORMS, LISTS, PAGES, ListRef, Vocabulary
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
    """The first field of `Contents`, which is the same in every version."""

    version: int | str


_VERSION = msgspec.msgpack.Decoder(_Versioned)
_CALLS = msgspec.msgpack.Decoder(PackedCalls)
_CONTENTS = msgspec.msgpack.Decoder(builder.Contents)
# With fewer postings than one in this many documents, sorting them beats counting over all documents.
_SPARSE = 4
# Reading one text takes about as long as decoding this many postings.
_POSTINGS_PER_READ = 8000
# An intersection may stop early only at this few candidates, because a limited search gives up on a phrase
# after some misses.
_FEW_CANDIDATES = 4
# A word in this share of documents is in nearly every longer message, so it is not worth decoding.
_NEARLY_EVERYWHERE = 0.3
# Reading candidates with fewer terms than this in all is about as quick as looking up a pair.
MIN_TERMS_FOR_PAIRS = 10_000
_MAX_PAIRS_LOOKED_UP = 64
# Searching a page of the vocabulary takes about as long as reading text with this many terms.
_TERMS_PER_PAGE = 1000
MAX_PAGES_WHILE_TYPING, _MAX_COMPLETIONS = 32, 8

_EMPTY = Postings(np.zeros(0, np.uint32), np.zeros(0, np.uint8), np.zeros(0, np.uint8))
_POSTINGS: Cache[Postings] = Cache(6 << 20)
_BITMAPS: Cache[BitMap] = Cache(6 << 20)


class StaleIndex(Exception):
    """The index is damaged or belongs to something else. Nothing is lost: make it again."""

    def __init__(self, index: Readable, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class OtherRelease(StaleIndex):
    """The index is undamaged, but of another version."""


def forget() -> None:
    """Empty the caches, so that no purged word stays in memory."""
    for cache in (PAGES, LISTS, _POSTINGS, _BITMAPS):
        cache.clear()


def _or_stale(method: Callable[Concatenate["PartIndex", P], T]) -> Callable[Concatenate["PartIndex", P], T]:
    """Raise `StaleIndex` for damage, and for bytes that pass their checksum but cannot be decoded."""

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
        self._calls: PartCalls | None = None
        self._open(stamp)

    @classmethod
    def in_memory(cls, part: Part) -> "PartIndex":
        return cls(MemoryFile("the index in memory", b"".join(builder.build(part))), b"")

    @_or_stale
    def postings(self, term: Term) -> tuple[Array, Array]:
        """The documents that hold the term in any form, in order, and how often each does."""
        if (postings := _POSTINGS.get((self._token, term))) is None:
            lists = self.vocabulary.matching(self._likeliest(term))
            postings = self._union(lists)
            if len(lists) != 1:
                self._cache(term, postings)
        return postings.docs, postings.frequencies

    @_or_stale
    def intersect(self, terms: Sequence[Term], pairs: Sequence[Pair] = ()) -> Array:
        """A superset of the documents that contain every term and every pair, in order."""
        terms = [term for term in terms if not term.is_broad] or list(terms[:1])
        # A term with an open start is looked for in all of the vocabulary, which may cost more than it saves.
        scanned = [term for term in terms if term.match in (Match.SUFFIX, Match.INSIDE)]
        direct = [term for term in terms if term not in scanned]
        lists: dict[Term, list[ListRef]] = {}
        docs = self._with_all(direct or scanned, lists)
        docs = self._with_pairs(docs, [pair for pair in pairs if pair.first in lists], lists)
        if direct and scanned and self._terms_in(docs) > self.vocabulary.page_count * _TERMS_PER_PAGE:
            docs = self._with_all(scanned, lists, docs)
            docs = self._with_pairs(docs, [pair for pair in pairs if pair.first in scanned], lists)
        return docs

    def intersect_with_reminders(self, terms: Sequence[Term], pairs: Sequence[Pair] = ()) -> Array:
        """Like `intersect`, with the documents that may have some of the terms only in a reminder."""
        docs = self.intersect(terms, pairs)
        others = [term for term in terms if term.text not in self._reminder_words]
        if len(others) == len(terms):
            return docs
        reminded = np.intersect1d(self._reminded, self.intersect(others)) if others else self._reminded
        return np.union1d(docs, reminded)

    @_or_stale
    def words(self, terms: Iterable[Term]) -> dict[str, int]:
        """Each word that matches any of these terms, and about how many documents contain it."""
        return {word.decode(): count for term in terms for word, count in self.vocabulary.words(term)}

    @_or_stale
    def calls(self) -> PartCalls:
        """The commands, reads and edits. They are read from the file when they are first asked for."""
        if self._calls is None:
            self._calls = PartCalls.unpack(self._packed_calls(), len(self.lengths))
        return self._calls

    @_or_stale
    def same_content(self, other: "PartIndex") -> bool:
        """Whether both have the same words, postings, calls and document lengths."""
        if self._packed_calls() != other._packed_calls():
            return False
        ours, theirs = self.vocabulary, other.vocabulary
        if ours.packed != theirs.packed or list(ours.every_list()) != list(theirs.every_list()):
            return False
        if self._pairs.directory != other._pairs.directory:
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
        self.damage: list[str] = contents.damage
        self._reminded: Array = columns.unpack(contents.reminded, np.uint32)
        self._reminder_words: str = contents.reminder_words
        self._calls_offset: int = offsets[-1]
        blocks = len(self._bounds) - 1
        self._block: Callable[[int], bytes] = functools.partial(_frame, file, offsets)
        pages = functools.partial(_frame, file, offsets[blocks:])
        self.vocabulary: Vocabulary = Vocabulary(contents.pages, pages, file.name)
        pair_blocks = functools.partial(_frame, file, offsets[blocks + len(contents.pages) :])
        self._pairs: PairIndex = PairIndex(contents.pairs, pair_blocks, file.name)

    def _with_all(
        self, terms: Sequence[Term], found: dict[Term, list[ListRef]], docs: Array | None = None
    ) -> Array:
        """Those of the documents, or of all, that may have the terms. Their lists are added to `found`."""
        wanted = []
        for term in terms:
            if not (lists := found.setdefault(term, self.vocabulary.matching(term))):
                return _EMPTY.docs
            wanted.append((sum([ref.size for ref in lists]), term, lists))
        wanted.sort()
        if docs is None:
            docs = self._union(wanted.pop(0)[2]).docs
        for size, term, lists in wanted:
            if len(docs) <= _FEW_CANDIDATES and size > (len(docs) - 1) * _POSTINGS_PER_READ:
                break
            # A list's size is a fair estimate only for its commonest form, which is bit 0.
            is_size_known = len(lists) == 1 and lists[0].wanted & 1
            if not (is_size_known and size > max(_POSTINGS_PER_READ, len(self.lengths) * _NEARLY_EVERYWHERE)):
                docs = self._filter_by(docs, term, lists)
        return docs

    def _with_pairs(self, docs: Array, pairs: Sequence[Pair], found: dict[Term, list[ListRef]]) -> Array:
        """Those of the documents that may have the pairs. Only a pair whose terms were `found` is used."""
        for first, second, is_spaced in pairs if self._pairs.common else ():
            ends = [(term, self._pairs.matching(term)) for term in (first, second) if term in found]
            if len(ends) < 2 or not 0 < len(ends[0][1]) * len(ends[1][1]) <= _MAX_PAIRS_LOOKED_UP:
                continue
            if self._terms_in(docs) < MIN_TERMS_FOR_PAIRS:
                break
            kept = self._pairs.may_have(docs, ends[0][1], ends[1][1], is_spaced)
            # An open end may also be a word that is not common, whose pairs are not listed.
            for term, common in ends:
                if term.match is not Match.WHOLE and not kept.all():
                    kept |= np.isin(docs, self._union(self._without(found[term], common)).docs)
            docs = docs.compress(kept)
        return docs

    def _likeliest(self, term: Term) -> Term:
        """A word's first letter or two may start many thousands of hashes. Common words then stand for it."""
        if not (
            term.is_being_typed and term.is_broad and self.vocabulary.page_count > MAX_PAGES_WHILE_TYPING
        ):
            return term
        common = self._pairs.matching(term)[:_MAX_COMPLETIONS]
        return (
            Term(Match.WHOLE, term.text, term.also).with_words(map(bytes.decode, common)) if common else term
        )

    def _without(self, lists: list[ListRef], words: list[bytes]) -> list[ListRef]:
        wanted = {ref.position: ref.wanted for ref in lists}
        for word in words:
            for ref in self.vocabulary.matching(Term(Match.WHOLE, word.decode())):
                wanted[ref.position] &= ~ref.wanted
        return [ref._replace(wanted=wanted[ref.position]) for ref in lists if wanted[ref.position]]

    def _terms_in(self, docs: Array) -> int:
        return int(self.lengths.take(docs).sum())

    def _packed_calls(self) -> PackedCalls:
        name, payload = self.file.name, frames.read(self.file, self._calls_offset, Kind.DERIVED)
        return frames.decode(frames.decompress(payload, name), _CALLS, name)

    def _filter_by(self, docs: Array, term: Term, lists: list[ListRef]) -> Array:
        """Those of the documents that hold the term."""
        if len(lists) == 1 and (cached := _POSTINGS.get((self._token, lists[0].position))):
            at = cached.docs.searchsorted(docs)
            has_form = cached.forms.take(at, mode="clip") & lists[0].wanted
            return docs.compress(np.logical_and(cached.docs.take(at, mode="clip") == docs, has_form))
        bitmap = _BITMAPS.get((self._token, term))
        if bitmap is None:
            bitmap = _bitmap(self._union(lists, cache=False).docs)
            _BITMAPS.put((self._token, term), bitmap, min(2 * len(bitmap), len(self.lengths) // 8 + 8192))
        return np.frombuffer((_bitmap(docs) & bitmap).to_array(), np.uint32)

    def _union(self, lists: list[ListRef], *, cache: bool = True) -> Postings:
        """The documents that hold any wanted form of the lists."""
        if len(lists) != 1:
            return self._merged(sorted(lists)) if lists else _EMPTY
        position, _, wanted = lists[0]
        postings = _POSTINGS.get((self._token, position))
        if postings is None:
            docs, frequencies, forms = self._decode(lists)
            self._check(docs.item(-1))
            postings = Postings(docs.astype(np.uint32), frequencies, forms)
            if cache:
                self._cache(position, postings)
        return postings if wanted == ALL_FORMS else _with_forms(postings, wanted)

    def _merged(self, lists: list[ListRef]) -> Postings:
        _, sizes, wanted = zip(*lists, strict=True)
        docs, frequencies, _ = _with_forms(self._decode(lists), np.array(wanted, np.uint8).repeat(sizes))
        if not len(docs):
            return _EMPTY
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
        return Postings(docs.astype(np.uint32), np.minimum(totals, 255).astype(np.uint8), _EMPTY.forms)

    def _check(self, last_doc: int) -> None:
        if last_doc >= len(self.lengths):
            raise ValueError("a posting names no document")

    def _cache(self, key: Term | int, postings: Postings) -> None:
        _POSTINGS.put((self._token, key), postings, 400 + 6 * len(postings.docs))

    def _decode(self, lists: Sequence[ListRef]) -> Postings:
        blocks: dict[int, list[tuple[int, int]]] = {}
        for position, size, _ in lists:
            block = bisect.bisect_right(self._bounds, position) - 1
            blocks.setdefault(block, []).append((position - self._bounds[block], size))
        return postings_codec.decode(
            [(self._block(block), wanted) for block, wanted in blocks.items()], self.file.name
        )

    def _every_column(self) -> Iterator[Array]:
        yield self.lengths
        yield from self._pairs.every_block()
        for start, end in itertools.pairwise(self._bounds):
            yield from self._decode([ListRef(start, end - start, ALL_FORMS)])


def _bitmap(docs: Array) -> BitMap:
    return BitMap(array.array("I", docs.tobytes()), optimize=False)


def _with_forms(postings: Postings, wanted: Array | int) -> Postings:
    kept = (postings.forms & wanted).astype(bool).nonzero()[0]
    return Postings(postings.docs.take(kept), postings.frequencies.take(kept), _EMPTY.forms)


def _frame(file: Readable, offsets: list[int], number: int) -> bytes:
    try:
        return frames.read(file, offsets[number], Kind.DERIVED, offsets[number + 1])
    except Damaged as damage:
        raise StaleIndex(file, str(damage)) from None
