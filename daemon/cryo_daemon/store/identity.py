"""When two messages are the same message.

A message with an id is known by its id, role and text; one without, by its parent's identity, role
and text. The text counts even beside an id, because sources do reuse an id for changed text (a
reply exported half-written, a row rewritten with its tool results), and keeping only the first to
arrive would lose words and depend on the order of arrival.

Identities cost more room than short messages do, so they are stored only where working them out
would mean reading a long conversation from its start: after its first `DERIVED_UP_TO` messages.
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
    said = (entry.role, entry.content, entry.tool_calls or None, entry.tool_outputs or None, entry.speaker)
    return digest(origin, *said)


def identify(entries: list[Entry], parents: list[int | None], start: bytes = ROOT) -> list[bytes]:
    """The identities of a copy's entries, all different. `parents` are indexes of earlier entries.

    An entry that repeats another, id and all, is a second message, and keeps the identity it gets here.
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
    """The key of the record that remembers a purge, and from which the id cannot be read."""
    return PURGED + sha256(key.encode()).hexdigest()[:32]
