"""What lies on the remote, once it is decrypted: manifests, and the lines of packs. All of it is JSON.

Bytes are in base64. A reader ignores fields that it does not know. Any other change needs a new `FORMAT`.
"""

import re
from typing import Annotated, TypeVar

from msgspec import Meta, Struct, structs

from cryo_daemon.store.originals.records import Blob, Chunk
from cryo_daemon.store.records import Delta, HeadRecord, Mark
from cryo_protocol.sessions import Message, Session

S = TypeVar("S", bound=Struct)

FORMAT = 1
# It shows that a remote is ours, and that a key is the right one.
MARKER = "cryo-sync.age"
# One attachment or one message can be this large, in base64 or escaped.
MAX_PACK_BYTES = 2 << 30

MACHINE_ID = re.compile(r"[0-9a-f]{16}")
MANIFEST_NAME = re.compile(rf"({MACHINE_ID.pattern})/manifest\.age")
PACK_NAME = re.compile(r"([0-9a-f]{16})/(\d{8,12})-(\d{8,12})-[0-9a-f]{8}\.age")

Size = Annotated[int, Meta(gt=0, le=MAX_PACK_BYTES)]
# By machine id, a pack's number. It stands for that pack and all before it.
Positions = dict[str, int]


class Versioned(Struct):
    format: int


class Pack(Struct, array_like=True, frozen=True):
    """One object, as its manifest lists it. It holds several numbers once small packs have been merged."""

    first: int
    last: int
    size: Size
    unpacked_size: Size
    # The start of the object's SHA-256.
    digest: bytes
    # Whether none of its lines builds on another pack.
    stands_alone: bool
    # Whether it has lines other than conversations and originals.
    has_others: bool

    @property
    def numbers(self) -> range:
        return range(self.first, self.last + 1)

    @property
    def file_name(self) -> str:
        return f"{self.first:08d}-{self.last:08d}-{self.digest[:4].hex()}.age"


class Checkpoint(Struct, frozen=True):
    """The packs from `first` to `last` hold the whole archive, and so all that `replaces` names."""

    first: int
    last: int
    replaces: Positions

    @property
    def numbers(self) -> range:
        return range(self.first, self.last + 1)


class Manifest(Struct, frozen=True):
    """What one machine has published. A pack exists only once its machine's manifest lists it."""

    format: int
    machine: str
    name: str
    # It grows with every version, so that an older one cannot pass for the latest.
    generation: int = 0
    written_at: int = 0
    # The number of its latest pack.
    latest: int = 0
    packs: tuple[Pack, ...] = ()
    checkpoint: Checkpoint | None = None
    # How far it had read each machine. Its packs may build on those.
    read: Positions = {}

    def path_of(self, pack: Pack) -> str:
        return f"{self.machine}/{pack.file_name}"


def manifest_path(machine: str) -> str:
    return f"{machine}/manifest.age"


class Header(Struct, tag="pack"):
    """The first line of a pack. A merged pack has one before the lines of each pack that went into it."""

    format: int
    machine: str
    number: int
    # Greater than that of every pack that its machine had read. It is 0 in a checkpoint.
    order: int


class SentMessage(Message, omit_defaults=True):
    identity: bytes = b""
    # On a branch whose parent is not in the same line: the identity of that parent.
    parent: bytes | None = None


class ThreadStart(Struct, array_like=True):
    """The start of a thread, which the reader is taken to have."""

    length: int
    # The identity of its last message, and a digest of all its identities.
    tip: bytes
    digest: bytes


class Conversation(Struct, tag="conversation", omit_defaults=True):
    # Its messages are in `messages`: the thread after `start`, and then the new branches.
    session: Session
    messages: list[SentMessage]
    # Without the fields that hold messages' numbers, which are local to a store.
    head: HeadRecord
    tombstone: HeadRecord | None = None
    start: ThreadStart | None = None
    # Unless all of it is sent, in this line and those beside it: how many messages the sender has.
    total: int | None = None
    is_part: bool = False


class SentRow(Struct, array_like=True, omit_defaults=True):
    """A `Row` with its text as a string, which compresses as base64 does not."""

    checksum: int
    text: str
    steps: list[int] = []
    attachments: list[bytes] = []
    file_redactions: int = 0
    # In the place of `text`, for a row that is not UTF-8.
    data: bytes | None = None


class SentChunk(Chunk, array_like=False):
    rows: list[SentRow]  # type: ignore[assignment]


class Original(Struct, tag="original"):
    """Rows of a conversation's source. They number messages by their place in `identities`, from 1."""

    key: str
    chunks: list[SentChunk]
    identities: list[bytes]
    attachments: list[Blob]


class Stored(Struct, tag="stored"):
    """A tombstone, a memory or a page of the audit log: whole, and as the store has it."""

    delta: Delta


class Withheld(Struct, tag="withheld"):
    """All that still travels of a conversation that its machine now keeps to itself."""

    key: str
    deleted: int
    private: int
    # The marks that delete or purge its messages. They hold hashes, and no text.
    removals: tuple[Mark, ...] = ()


class Wanted(Struct, tag="wanted"):
    """Asks whoever has the conversations whose keys have these hashes to send them whole."""

    hashes: list[int]


Other = Stored | Withheld | Wanted
Line = Conversation | Original | Other


def recast(value: Struct, kind: type[S], **fields: object) -> S:
    """The same fields in a related type, with these added or replaced."""
    return kind(**structs.asdict(value) | fields)
