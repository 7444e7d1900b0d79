"""Storing repeated text once in a segment.

A fork or a copy of a conversation repeats long runs of messages, too far apart for zstd to see. So the writer
remembers which blocks hold each longish message. When a few earlier blocks hold most of a new block's text,
it is compressed with their deltas as a raw dictionary. Those blocks are its *bases*.

- A base has no bases of its own, so a read decodes at most `1 + MAX_BASES` blocks.
- A base is in the same segment, so rewriting a segment leaves nothing behind that depends on it.
- A block is lost with any of its bases. `_MIN_COVERED` bounds how much of it is then text of its own.
- Hashes only choose the bases. A collision costs some room, and cannot change any text.
"""

import struct
from collections import Counter
from collections.abc import Iterable, Sequence

import zstandard
from msgspec import Raw, Struct

MAX_BASES = 3
# The share of a block's text that its bases must hold together, and that each must add.
_MIN_COVERED, _MIN_ADDED = 7 / 8, 1 / 32
# A shorter message is not worth remembering.
_MIN_CHARACTERS = 48
# A shorter run of repeats is not worth a block of its own.
_MIN_RUN_CHARACTERS = 8 << 10
# Of the blocks that hold one message, only the latest few are candidates.
_MAX_HOLDERS = 4
# A larger block is never a base. This bounds the cost of reading a block that has some.
MAX_BASE_BYTES = 8 << 20
_MAX_WINDOW_LOG = 26

# A block's payload starts with one of these for each base. No zstd frame starts with the tag.
_REFERENCE, _TAG = struct.Struct("<cQ"), b"\x01"


class Texts(Struct):
    """The messages of a delta or of a block. Sizes are in characters."""

    # The hash and the length of each longish text.
    long: list[tuple[int, int]] = []
    total: int = 0
    # How much of the total is in earlier blocks that can be bases.
    known: int = 0

    @property
    def is_repeat(self) -> bool:
        return self.known >= self.total * _MIN_COVERED


class RepeatFinder:
    """Chooses the bases of each block of one segment. Blocks are numbered from 0."""

    def __init__(self) -> None:
        # By the hash of a message's text: the possible bases that hold it.
        self._holders: dict[int, tuple[int, ...]] = {}
        self._block = Texts()

    def measure(self, texts: Sequence[str]) -> Texts:
        long = [(hash(text), len(text)) for text in texts if len(text) >= _MIN_CHARACTERS]
        known = sum([length for key, length in long if key in self._holders])
        return Texts(long, sum(map(len, texts)), known)

    def needs_new_block(self, texts: Texts) -> bool:
        """Whether a run of repeats starts or ends here.

        New text is kept apart from it, because text in a block with bases cannot be a base for later copies.
        """
        repeat, other = (texts, self._block) if texts.is_repeat else (self._block, texts)
        return repeat.is_repeat and repeat.known >= _MIN_RUN_CHARACTERS and not other.is_repeat

    def add(self, texts: Texts) -> None:
        self._block.long += texts.long
        self._block.total += texts.total
        self._block.known += texts.known

    def end_block(self, number: int, size: int) -> list[int]:
        """Returns the bases for the texts added since the last call. Without any, it may become one."""
        block, self._block = self._block, Texts()
        bases = self._cover(block)
        if not bases and size <= MAX_BASE_BYTES:
            for text in dict(block.long):
                self._holders[text] = (number, *self._holders.get(text, ())[: _MAX_HOLDERS - 1])
        return bases

    def _cover(self, texts: Texts) -> list[int]:
        """Greedy set cover: take the block that holds most of the text that is left, and repeat."""
        lengths, total = Counter[int](), texts.total
        for text, length in texts.long:
            if text in self._holders:
                lengths[text] += length
        left = set(lengths)
        bases: list[int] = []
        covered = 0
        while left and len(bases) < MAX_BASES:
            held: Counter[int] = Counter()
            for text in left:
                for block in self._holders[text]:
                    held[block] += lengths[text]
            base, added = max(held.items(), key=lambda pair: pair[::-1])
            if added < total * _MIN_ADDED:
                break
            bases.append(base)
            covered += added
            left = {text for text in left if base not in self._holders[text]}
        return sorted(bases) if covered >= total * _MIN_COVERED else []


def as_dictionary(bases: Iterable[Sequence[Raw]]) -> zstandard.ZstdCompressionDict:
    content = b"".join([delta for base in bases for delta in base])
    return zstandard.ZstdCompressionDict(content, zstandard.DICT_TYPE_RAWCONTENT)


def compress(content: bytes, bases: zstandard.ZstdCompressionDict, level: int) -> bytes:
    # The window and the hash table must reach back to the first base, which a low level's would not.
    bits = min(_MAX_WINDOW_LOG, max(zstandard.WINDOWLOG_MIN, (len(bases) + len(content)).bit_length()))
    # The checksum catches a read with the wrong bases.
    parameters = zstandard.ZstdCompressionParameters.from_level(
        level,
        source_size=len(content),
        dict_size=len(bases),
        window_log=bits,
        hash_log=bits - 2,
        write_checksum=True,
    )
    return zstandard.ZstdCompressor(dict_data=bases, compression_params=parameters).compress(content)


def join_payload(offset: int, base_offsets: Iterable[int], compressed: bytes) -> bytes:
    """The payload of the block frame at `offset`."""
    return b"".join([_REFERENCE.pack(_TAG, offset - base) for base in base_offsets]) + compressed


def split_payload(offset: int, payload: bytes) -> tuple[list[int], bytes]:
    """The offsets of the block's bases, and its zstd frame."""
    bases: list[int] = []
    while payload.startswith(_TAG) and len(payload) > _REFERENCE.size and len(bases) < MAX_BASES:
        bases.append(offset - _REFERENCE.unpack_from(payload)[1])
        payload = payload[_REFERENCE.size :]
    return bases, payload
