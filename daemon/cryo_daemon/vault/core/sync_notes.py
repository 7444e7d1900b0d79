"""What the rest of the vault leaves for sync to find. Where none is set up, nothing is read or written."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from cryo_daemon.store import sidecars
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.originals.records import name_hash

FOLDER, CONNECTION = "sync", "connection.json"
_NAME, _REWRITES, _LOSS = "name.note", "rewrites.note", "loss.note"

# By the hash of a key: when its bytes were last rewritten, and whether that was decided on this machine.
Rewrites = dict[int, tuple[int, bool]]

_is_pulling = ContextVar("is_pulling", default=False)


def is_set_up(store: Path) -> bool:
    return (store / FOLDER / CONNECTION).exists()


def disk_of(store: Path) -> Disk:
    return Disk(store / FOLDER)


def machine_name(store: Path) -> str | None:
    return sidecars.read(disk_of(store), _NAME, str)


def set_machine_name(store: Path, name: str) -> None:
    sidecars.write(disk_of(store), _NAME, name)


def rewrites(store: Path) -> Rewrites:
    return sidecars.read(disk_of(store), _REWRITES, Rewrites) or {}


def note_rewrite(store: Path, keys: Iterable[str]) -> None:
    """Old packs may hold what is about to be purged or redacted. The caller holds `Vault.rewrites`."""
    if is_set_up(store):
        noted, now = rewrites(store), time.time_ns()
        for hashed in map(name_hash, keys):
            noted[hashed] = now, not _is_pulling.get() or noted.get(hashed, (0, False))[1]
        sidecars.write(disk_of(store), _REWRITES, noted)


def clear_rewrites(store: Path, handled: Rewrites) -> None:
    """The caller holds `Vault.rewrites`."""
    rest = {hashed: note for hashed, note in rewrites(store).items() if handled.get(hashed) != note}
    sidecars.write(disk_of(store), _REWRITES, rest)


@contextlib.contextmanager
def pulling() -> Iterator[None]:
    """What this thread rewrites meanwhile was decided on another machine."""
    token = _is_pulling.set(True)
    try:
        yield
    finally:
        _is_pulling.reset(token)


def note_loss(store: Path) -> None:
    """The store has lost something, which the remote may still have."""
    if is_set_up(store):
        sidecars.write(disk_of(store), _LOSS, time.time_ns())


def last_loss(store: Path) -> int:
    return sidecars.read(disk_of(store), _LOSS, int) or 0
