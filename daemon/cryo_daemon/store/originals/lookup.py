"""All the originals of a snapshot: those in its files, and those that are still in the log.

The same rows may be stored twice, for instance after the loss of a manifest. Readers do not mind that.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cryo_daemon.store import marks
from cryo_daemon.store.originals.file import ChunkSummary, OriginalsFile, references_of
from cryo_daemon.store.originals.records import Blob, Chunk, Form, Row, name_hash
from cryo_daemon.store.originals.remainder import MARK
from cryo_protocol.errors import Damaged

OnDamage = Callable[[Damaged], None]
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_MARKER = b"[redacted:"
_DELETED = marks.MARKER.encode()


class Pending:
    """What is in no file yet. Only a transaction changes one, and only its own copy."""

    def __init__(self, records: Iterable[Chunk | Blob] = ()) -> None:
        self.by_key: dict[str, tuple[Chunk, ...]] = {}
        self.blobs: dict[bytes, Blob] = {}
        self.add(records)

    def __bool__(self) -> bool:
        return bool(self.by_key or self.blobs)

    def add(self, records: Iterable[Chunk | Blob]) -> None:
        for record in records:
            if isinstance(record, Blob):
                self.blobs[record.hash] = record
            else:
                self.by_key[record.key] = (*self.by_key.get(record.key, ()), record)

    def copy(self) -> "Pending":
        pending = Pending()
        pending.by_key, pending.blobs = dict(self.by_key), dict(self.blobs)
        return pending

    def chunks(self) -> Iterator[Chunk]:
        return (chunk for chunks in self.by_key.values() for chunk in chunks)


class Located(NamedTuple):
    """A chunk that need not have been decoded yet."""

    summary: ChunkSummary
    # The hashes of the blobs that it refers to.
    blobs: Sequence[bytes]
    load: Callable[[], Chunk]

    def read(self, on_damage: OnDamage) -> Chunk | None:
        try:
            return self.load()
        except Damaged as damage:
            on_damage(damage)
            return None


class Originals:
    def __init__(self, files: Sequence[OriginalsFile], pending: Pending) -> None:
        self.files = files
        self.pending = pending

    def of_conversation(self, key: str) -> list[Located]:
        """In the order in which they are stored, which is roughly that of their arrival."""
        hashed = name_hash(key)
        found = [_located(file, at) for file in self.files for at in file.table.indexes_of(hashed).tolist()]
        return [*found, *map(_in_memory, self.pending.by_key.get(key, ()))]

    def of_series(self, series: int) -> list[Located]:
        """The chunks of one named file, whichever conversations they belong to."""
        found = [
            _located(file, index)
            for file in self.files
            for index in np.flatnonzero(file.table.chunks[:, 1] == series).tolist()
        ]
        return found + [_in_memory(chunk) for chunk in self.pending.chunks() if chunk.series == series]

    def in_stored_order(self, keys: Iterable[str]) -> list[str]:
        """Those that have originals. Reading them in this order decodes each block about once."""
        by_hash = {name_hash(key): key for key in keys}
        hashes = [hashed for file in self.files for hashed in file.table.chunks[:, 0].tolist()]
        hashes += map(name_hash, self.pending.by_key)
        return [by_hash[hashed] for hashed in dict.fromkeys(hashes) if hashed in by_hash]

    def stored_rows(self, offered: Chunk, *, exactly: bool = False) -> dict[int, Row | None]:
        """By position, the rows of `offered` that are stored. None stands for one that is just the same.

        A transcript that we restored has other checksums from its first redacted row on. Unless `exactly` is
        set, its rows count as stored if they all read the same as those in their places.
        """
        wanted, found = ChunkSummary.of(offered), dict[int, Row | None]()
        overlapping = self._overlapping(offered, wanted)
        if any(located.summary == wanted for located in overlapping):
            return dict.fromkeys(range(offered.first, offered.end))
        overlapped, alike = set[int](), set[int]()
        # What is damaged is stored again.
        for chunk in filter(None, (located.read(lambda damage: None) for located in overlapping)):
            for position in range(max(chunk.first, offered.first), min(chunk.end, offered.end)):
                row, other = chunk.rows[position - chunk.first], offered.rows[position - offered.first]
                overlapped.add(position)
                if row.checksum == other.checksum:
                    found[position] = row
                elif not exactly and _reads_alike(row, other):
                    alike.add(position)
        return dict.fromkeys(alike) | found if overlapped <= alike | found.keys() else found

    def _overlapping(self, offered: Chunk, wanted: ChunkSummary) -> list[Located]:
        """The chunks that may hold some of its rows. A chat can have thousands of attachments to pass by."""
        is_single, found = offered.file.form is not Form.ROWS, list[Located]()
        for file in self.files:
            if len(indexes := file.table.indexes_of(wanted.key_hash)):
                _, series, first, end, checksum, _ = file.table.chunks[indexes].T
                chosen = (series == wanted.series) & (first < wanted.end) & (wanted.first < end)
                chosen &= checksum == wanted.last_checksum if is_single else True
                found += [_located(file, index) for index in indexes[chosen].tolist()]
        return found + [
            _in_memory(chunk)
            for chunk in self.pending.by_key.get(offered.key, ())
            if (chunk.rows[0].checksum == wanted.last_checksum if is_single else wanted.first < chunk.end)
            and chunk.series == wanted.series
            and chunk.first < wanted.end
        ]

    def has_blob(self, hash: bytes) -> bool:
        return hash in self.pending.blobs or any(hash in file.table.stored.blobs for file in self.files)

    def blob(self, hash: bytes, on_damage: OnDamage) -> bytes | None:
        if blob := self.pending.blobs.get(hash):
            return blob.data
        fault = Damaged("An attachment is missing from the store")
        for file in (file for file in self.files if hash in file.table.stored.blobs):
            try:
                return file.blob(hash)
            except Damaged as damage:
                fault = damage
        on_damage(fault)
        return None

    def unreferenced_blobs(self) -> set[bytes]:
        """The blobs in files that no row refers to."""
        unreferenced = {hash for file in self.files for hash in file.table.stored.blobs}
        for file in self.files:
            unreferenced.difference_update(*file.table.stored.references.values())
        return unreferenced.difference(*map(references_of, self.pending.chunks()))


def _reads_alike(row: Row, other: Row) -> bool:
    """Where one has a redacted string, the other may have a placeholder for the same redacted message."""
    if (row.text, row.steps) == (other.text, other.steps):
        return True
    # We restored it while a message was deleted, so the stored row is the better one.
    if _DELETED in other.text:
        return True

    def blanked(string: re.Match[bytes]) -> bytes:
        return b'""' if _MARKER in string[0] or MARK.encode() in string[0] else string[0]

    return (
        _MARKER in row.text + other.text
        and {*row.numbers} == {*other.numbers}
        and _STRING.sub(blanked, row.text) == _STRING.sub(blanked, other.text)
    )


def _located(file: OriginalsFile, index: int) -> Located:
    return Located(
        file.table.summary(index),
        file.table.stored.references.get(index, ()),
        functools.partial(file.chunk, index),
    )


def _in_memory(chunk: Chunk) -> Located:
    return Located(ChunkSummary.of(chunk), references_of(chunk), lambda: chunk)
