"""Small files of one value each, for what is worth remembering but can be lost without harm."""

import contextlib
from typing import TypeVar

import msgspec

from cryo_daemon.store import files, frames
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.frames import Kind
from cryo_protocol.errors import Damaged

T = TypeVar("T")


def read(disk: Disk, name: str, shape: type[T]) -> T | None:
    """Returns None if the file is missing or damaged."""
    with contextlib.suppress(OSError, Damaged):
        payload = frames.read(disk.open(name), len(frames.version_frame()), Kind.DERIVED)
        return frames.decode(payload, msgspec.msgpack.Decoder(shape), name)
    return None


def write(disk: Disk, name: str, value: object) -> None:
    content = frames.frame(Kind.DERIVED, msgspec.msgpack.encode(value))
    with files.io_errors(disk):
        files.replace(disk, name, [frames.version_frame(), content])
