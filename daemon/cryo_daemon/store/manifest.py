"""The manifest: the one file that says which others are live. It is only ever replaced whole."""

import msgspec
from msgspec import Struct

from cryo_daemon.store import files, frames
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.frames import Kind


class Manifest(Struct, frozen=True):
    # No live file has this number or a higher one.
    next_number: int = 1
    segments: tuple[int, ...] = ()
    # One, except while recovery has yet to flush what it found.
    logs: tuple[int, ...] = ()
    # What recovery found to be lost, as `Loss` writes it. Every read reports it until a repair.
    losses: tuple[str, ...] = ()
    originals: tuple[int, ...] = ()


_MANIFEST = msgspec.msgpack.Decoder(Manifest)


def read(disk: Disk) -> Manifest:
    """Raises `FileNotFoundError`, `Damaged`, or `StoreFailure` for a newer format."""
    file = disk.open(files.MANIFEST)
    frames.refuse_newer(file)
    frames.read(file, 0, Kind.VERSION)
    return frames.decode(frames.read(file, len(frames.version_frame()), Kind.MANIFEST), _MANIFEST, file.name)


def is_of_this_format(disk: Disk) -> bool:
    """Writing the manifest again is the whole migration from format 1, whose other files are still valid."""
    return disk.open(files.MANIFEST).read(0, len(frames.version_frame())) == frames.version_frame()


def write(disk: Disk, manifest: Manifest) -> None:
    content = frames.version_frame() + frames.frame(Kind.MANIFEST, msgspec.msgpack.encode(manifest))
    files.replace(disk, files.MANIFEST, [content])
