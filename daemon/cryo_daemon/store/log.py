"""The write-ahead log.

    version, origin, record*

A record is one group commit, so a crash can tear only the last record, and that one was never
acknowledged. A torn end is routine. Any other bytes that fail their checksum are damage.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from cryo_daemon.store import files, frames
from cryo_daemon.store.disk import Disk, Readable
from cryo_daemon.store.frames import FileFrame, Kind
from cryo_daemon.store.losses import Loss
from cryo_daemon.store.originals.lookup import Pending
from cryo_daemon.store.originals.records import Blob, Chunk
from cryo_daemon.store.records import Delta
from cryo_protocol.errors import Damaged


class _Record(msgspec.Struct, array_like=True):
    deltas: list[Delta]
    # A final `True` keeps a record from ending in zeros, which would read as a torn write.
    end: bool
    # Compressed, so that they do not fill the log sooner than the messages do. Another `True` follows.
    originals: bytes = b""


_RECORD = msgspec.msgpack.Decoder(_Record)
_ORIGINALS = msgspec.msgpack.Decoder(tuple[list[Chunk], list[Blob]])

STAMP_SIZE = 8
EMPTY_SIZE = len(frames.version_frame()) + frames.HEADER_SIZE + STAMP_SIZE


@dataclass
class Replay:
    stamp: bytes = b""
    deltas: list[Delta] = field(default_factory=list)
    originals: list[Chunk | Blob] = field(default_factory=list)
    # Where the log ends, not counting a torn record.
    size: int = 0
    losses: list[Loss] = field(default_factory=list)


def replay(file: Readable, end: int | None = None) -> Replay:
    """Read the log's records, leaving out any that begin at `end` or later."""
    frames.refuse_newer(file)
    result = Replay()
    for found in frames.scan(file):
        if end is not None and found.offset >= end:
            break
        try:
            if isinstance(found, FileFrame):
                if found.kind == Kind.ORIGIN:
                    result.stamp = found.payload
                elif found.kind == Kind.RECORD:
                    where = f"{file.name}: the record at byte {found.offset}"
                    record = frames.decode(found.payload, _RECORD, where)
                    result.deltas += record.deltas
                    if record.originals:
                        chunks, blobs = frames.decode(
                            frames.decompress(record.originals, where), _ORIGINALS, where
                        )
                        result.originals += [*chunks, *blobs]
            elif found.torn:
                break
            elif found.end > EMPTY_SIZE:
                raise Damaged(f"{file.name}: bytes {found.offset} to {found.end} fail their checksum")
        except Damaged as damage:
            result.losses.append(Loss.from_damage(file.name, damage))
        result.size = found.end
    return result


def guess_lost_deltas(file: Readable) -> Iterator[Delta]:
    """Decode damaged records in spite of their checksums. Use the result only to name what was lost."""
    for found in frames.scan(file):
        if isinstance(found, frames.Gap) and not found.torn:
            with contextlib.suppress(Damaged, OSError):
                payload = file.read(found.offset, found.end - found.offset)[frames.HEADER_SIZE :]
                yield from frames.decode(payload, _RECORD, file.name).deltas


def create(disk: Disk, name: str) -> bytes:
    """Returns the log's stamp, by which the segment that replaces it will name it."""
    stamp = os.urandom(STAMP_SIZE)
    with files.temp_file(disk, name) as file:
        file.write(frames.version_frame() + frames.frame(Kind.ORIGIN, stamp))
    return stamp


class LogWriter:
    def __init__(self, disk: Disk, name: str, size: int) -> None:
        """`size` is where the log's last whole record ends."""
        self._file = disk.append(name)
        self.size = size
        # This also syncs records that a killed writer left unsynced, since readers are about to see them.
        self._needs_truncation = True
        self._truncate_if_needed()

    def append(self, deltas: list[Delta], originals: Pending) -> None:
        """Durable on return. A failed append is truncated away, at once or before the next one."""
        fields: list[object] = [deltas, True]
        if originals:
            packed = msgspec.msgpack.encode(([*originals.chunks()], [*originals.blobs.values()]))
            fields += [frames.compress(packed, 1), True]
        record = frames.frame(Kind.RECORD, msgspec.msgpack.encode(fields))
        try:
            self._truncate_if_needed()
            self._file.write(record)
            self._file.sync()
        except OSError:
            self._needs_truncation = True
            with contextlib.suppress(OSError):
                self._truncate_if_needed()
            raise
        self.size += len(record)

    def close(self) -> None:
        self._file.close()

    def _truncate_if_needed(self) -> None:
        if self._needs_truncation:
            self._file.truncate(self.size)
            self._file.sync()
            self._needs_truncation = False
