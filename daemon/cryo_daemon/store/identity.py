"""When two messages are the same message.

A message's identity is a hash of its role, its text, and its id or, without one, its parent's identity. The
text counts even beside an id, because sources reuse an id for changed text (a reply exported half-written, a
row rewritten with its tool results). Keeping only the first to arrive would lose words.

An identity takes more room than a short message. So it is stored only where computing it would mean reading a
long conversation from its start: after the first `DERIVED_UP_TO` messages.
"""

from hashlib import sha256

from msgspec.msgpack import encode

from cryo_daemon.store.records import PURGED, Entry

SIZE = 12
ROOT = bytes(SIZE)
DERIVED_UP_TO = 64


def digest(*fields: object) -> bytes:
    return sha256(encode(fields)).digest()[:SIZE]


def identity(entry: Entry, parent: bytes) -> bytes:
    if entry.identity is not None:
        return entry.identity
    origin = parent if entry.id is None else entry.id
    return digest(
        origin, entry.role, entry.content, entry.tool_calls or None, entry.tool_outputs or None, entry.speaker
    )


def identify(entries: list[Entry], parents: list[int | None], start: bytes = ROOT) -> list[bytes]:
    """The identities of a copy's entries, all different. `parents` are indexes of earlier entries.

    An exact repeat of an earlier entry is a second message. It gets a new identity, which is set on the
    entry.
    """
    identities: list[bytes] = []
    repeats: dict[bytes, int] = {}
    for entry, parent in zip(entries, parents, strict=True):
        own = identity(entry, start if parent is None else identities[parent])
        if earlier := repeats.get(own):
            entry.identity = digest(own, earlier)
        repeats[own] = (earlier or 0) + 1
        identities.append(entry.identity or own)
    return identities


def purged_key(key: str) -> str:
    """The key of the tombstone for a purged key. The id cannot be recovered from it."""
    return PURGED + sha256(key.encode()).hexdigest()[:32]
