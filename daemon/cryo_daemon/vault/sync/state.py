"""What a machine keeps for sync, in the folder `sync` of its store. No backup copies it.

connection.json   the remote, its credentials and the key
state.note        `State`. Replacing it commits a push or a pull
ledger-N.note     `Ledger`. It is large, so it is read only when the store has changed
anchor            an empty file, whose inode and time of change no copy of it shares
outbox/, inbox/   packs on their way, encrypted
"""

import contextlib
import secrets
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from cryo_daemon.store import files, sidecars
from cryo_daemon.store.disk import Disk
from cryo_daemon.store.thread_ranges import Runs
from cryo_daemon.vault.core import sync_notes
from cryo_daemon.vault.sync.records import FORMAT, Manifest, Positions
from cryo_protocol.errors import Damaged, Refused

_STATE, _ANCHOR = "state.note", "anchor"
# As a `Sent.revision`: the conversation must be sent whole.
OUTDATED = -1
# As a `Sent.revision`: all that is known is that another machine has sent it, or asked for it.
UNKNOWN = 0


class Connection(Struct, frozen=True):
    remote: str
    key: str
    # An object store's endpoint and credentials.
    options: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"Connection({self.remote!r})"


class Sent(Struct, array_like=True, omit_defaults=True, gc=False):
    """What the remote has of one key, in this store's own numbers."""

    revision: int
    text_bytes: int = 0
    count: int = 0
    # The number of the latest of this machine's packs that holds some of it.
    pack: int = 0
    # As in a head.
    thread: Runs | None = None
    # A digest of the corrections to its messages' flags.
    corrections: bytes = b""
    # Stands for the last row of each chunk of its original.
    rows: tuple[int, ...] = ()
    # Whether this revision was kept from the remote, and whether any earlier one was there.
    is_withheld: bool = False
    is_shared: bool = True


# By the hash of a key, so that no purged id stays here.
Ledger = dict[int, Sent]


class Trouble(Struct, frozen=True):
    message: str
    # Whether it may pass by itself, as when a synced drive is still delivering a file.
    may_pass: bool = False


class Peer(Struct):
    """What the latest manifest of another machine said."""

    name: str
    generation: int
    written_at: int
    latest: int


class State(Struct):
    # It may be ahead of the remote's. The packs that the remote lacks are then in the outbox.
    manifest: Manifest
    anchor: tuple[int, int]
    # Random. A head's `received` counts only with this number, so it means nothing to another remote.
    token: int
    # The generation of the manifest that was last uploaded.
    published: int = 0
    # The packs that the store holds, its own included: all up to `read`, and those in `read_ahead`.
    read: Positions = {}
    read_ahead: dict[str, set[int]] = {}
    # The greatest `Header.order` so far.
    order: int = 0
    peers: dict[str, Peer] = {}
    ledger: int = 0
    # Stands for the store and the settings as they were when nothing was left to push.
    pushed: bytes = b""
    # Whether a pull may have brought conversations that the ledger does not list yet.
    has_pulled: bool = False
    is_checkpoint_due: bool = False
    # Whether two stores have written under the old id. No machine may have read what both of them wrote.
    has_diverged: bool = False
    # Hashes of keys: those to ask the others for, and those that they have asked for.
    wanted: set[int] = set()
    owed: set[int] = set()
    # Hashes of the keys that an excluded source or project covered until a pull changed them.
    kept: set[int] = set()
    # The latest `sync_notes.last_loss` that was acted on.
    loss: int = 0
    # When a sync last ended without trouble, when one last ended with some, and what that was.
    synced_at: int | None = None
    failed_at: int | None = None
    troubles: list[Trouble] = []

    @property
    def machine(self) -> str:
        return self.manifest.machine

    def has_read(self, machine: str, number: int) -> bool:
        return number <= self.read.get(machine, 0) or number in self.read_ahead.get(machine, ())

    def mark_read(self, machine: str, numbers: Iterable[int] = (), *, up_to: int = 0) -> None:
        ahead = self.read_ahead.pop(machine, set()).union(numbers)
        position = max(self.read.get(machine, 0), up_to)
        while position + 1 in ahead:
            position += 1
        self.read[machine] = position
        if ahead := {number for number in ahead if number > position}:
            self.read_ahead[machine] = ahead


class SyncFolder:
    def __init__(self, store: Path) -> None:
        self.store = store
        self.disk = sync_notes.disk_of(store)
        self.outbox, self.inbox = Disk(self.disk.folder / "outbox"), Disk(self.disk.folder / "inbox")

    def create(self) -> None:
        with files.io_errors(self.disk):
            self.store.mkdir(0o700, parents=True, exist_ok=True)
            for disk in (self.disk, self.outbox, self.inbox):
                disk.folder.mkdir(0o700, exist_ok=True)

    def connection(self) -> Connection:
        path = self.disk.folder / sync_notes.CONNECTION
        if not path.exists():
            raise Refused(
                "Sync is not set up. Begin with `cryo sync init REMOTE` or `cryo sync join REMOTE`."
            )
        try:
            with files.io_errors(self.disk, "read"):
                return msgspec.json.decode(path.read_bytes(), type=Connection)
        except ValueError:
            raise Damaged(f"{path} is damaged. Run `cryo sync leave`, and join again.") from None

    def save_connection(self, connection: Connection) -> None:
        with files.io_errors(self.disk):
            files.replace(self.disk, sync_notes.CONNECTION, [msgspec.json.encode(connection)])

    def state(self) -> State | None:
        return sidecars.read(self.disk, _STATE, State)

    def new_state(self, name: str) -> State:
        """For a machine with a new id, which has read and sent nothing."""
        with files.io_errors(self.disk):
            files.replace(self.disk, _ANCHOR, [])
        sync_notes.set_machine_name(self.store, name)
        return State(Manifest(FORMAT, secrets.token_hex(8), name), self.anchor(), secrets.randbits(31))

    def anchor(self) -> tuple[int, int]:
        with contextlib.suppress(OSError):
            status = (self.disk.folder / _ANCHOR).stat()
            return status.st_ino % (1 << 63), status.st_ctime_ns
        return 0, 0

    def ledger(self, state: State) -> Ledger:
        """If it is lost, everything is sent again."""
        return sidecars.read(self.disk, _ledger_name(state.ledger), Ledger) or {}

    def save(self, state: State, ledger: Ledger | None = None) -> None:
        """The state names its ledger, so both change or neither does."""
        if ledger is not None:
            sidecars.write(self.disk, _ledger_name(state.ledger + 1), ledger)
            state.ledger += 1
        sidecars.write(self.disk, _STATE, state)
        for name in self.disk.names() if ledger is not None else ():
            if name.startswith("ledger-") and name != _ledger_name(state.ledger):
                files.discard(self.disk, name)


def content_of(disk: Disk, name: str) -> bytes | None:
    with files.io_errors(disk, "read"), contextlib.suppress(FileNotFoundError):
        return (disk.folder / name).read_bytes()
    return None


def empty(disk: Disk, keep: Iterable[str] = ()) -> None:
    for name in set(disk.names()).difference(keep):
        files.discard(disk, name)


def _ledger_name(number: int) -> str:
    return f"ledger-{number}.note"
