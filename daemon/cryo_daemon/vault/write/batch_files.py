"""Writing the temporary files of one batch of an import, in the worker that read it or in another."""

import contextlib

from msgspec import Struct, msgpack

from cryo_daemon.store import files
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.originals.lookup import Pending
from cryo_daemon.store.originals.records import Blob, Chunk
from cryo_daemon.store.originals.writer import write_originals
from cryo_daemon.store.records import Delta
from cryo_daemon.store.segment_writer import by_conversation, write_segment

_SPOOL = msgpack.Decoder(tuple[list[Delta], list[Chunk], list[Blob]])


class PreparedFiles(Struct):
    """The temporary files of one batch, and what they count on being in the store."""

    segment: str
    originals: str | None
    revisions: dict[str, int]
    blobs: set[bytes]


def write_files(disk: Disk, prepared: PreparedFiles, deltas: list[Delta], originals: Pending) -> None:
    with files.io_errors(disk):
        write_segment(disk, prepared.segment, by_conversation(deltas))
        if prepared.originals:
            write_originals(disk, prepared.originals, originals)


def write_spool(disk: Disk, name: str, deltas: list[Delta], originals: Pending) -> None:
    """Leave a batch for another worker. The file is not synced, since a crash loses only what is not live."""
    with files.io_errors(disk), contextlib.closing(disk.create(name)) as file:
        file.write(msgpack.encode((deltas, list(originals.chunks()), list(originals.blobs.values()))))


def write_from_spool(host: object, disk: Disk, prepared: PreparedFiles, name: str) -> None:
    with files.io_errors(disk, "read"):
        spool = disk.open(name)
        deltas, chunks, blobs = _SPOOL.decode(spool.read(0, spool.size))
    write_files(disk, prepared, deltas, Pending([*chunks, *blobs]))
