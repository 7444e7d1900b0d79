"""One copy of a conversation, on its way into the tree of messages that is stored under its id."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from cryo_daemon.store import identity
from cryo_daemon.store.records import Entry, entry_of
from cryo_protocol.sessions import Session


class Copy(Struct):
    """A session in the form in which it can be compared with what is stored."""

    session: Session
    entries: list[Entry]
    # The index of each entry's parent.
    parents: list[int | None]
    # The indexes of the entries on its thread.
    thread: list[int]
    # A long transcript comes in parts. These are the identities of the thread before this part.
    earlier: Sequence[bytes] = ()
    # The identities of stored messages that come after it, from a file that was read before this one.
    later: Sequence[bytes] = ()
    # The identities of the messages that its source says were rewound.
    withdrawn: Sequence[bytes] = ()
    # The identities of messages that are an older importer's reading of others.
    superseded: Sequence[bytes] = ()
    # The indexes of the entries that stand for a stored one whose id or exact text is different.
    reworded: Collection[int] = ()
    # By the identity of an entry whose parent is stored, and is not in the copy: that parent's identity.
    stored_parents: Mapping[bytes, bytes] = {}
    # Those of `reworded` that have the stored one's id, and the marker of a deleted message for their text.
    markers: Collection[int] = ()
    # The list of entries that was last identified, the start that was given, and the result.
    _identified: tuple[list[Entry], bytes, list[bytes]] | None = None

    @classmethod
    def of(cls, session: Session) -> "Copy":
        parents: list[int | None] = []
        thread: list[int] = []
        for index, message in enumerate(session.messages):
            if message.branch:
                follows = message.follows
                parents.append(follows if follows is not None and 0 <= follows < index else None)
            else:
                parents.append(thread[-1] if thread else None)
                thread.append(index)
        return cls(session, list(map(entry_of, session.messages)), parents, thread)

    def identities(self, start: bytes = identity.ROOT) -> list[bytes]:
        """The result is remembered. So replace the list of entries, instead of changing it or any entry."""
        if start != identity.ROOT and all(entry.id is not None for entry in self.entries):
            start = identity.ROOT  # It makes no difference to a message that has an id.
        known = self._identified
        if known is None or known[0] is not self.entries or known[1] != start:
            known = self._identified = (
                self.entries,
                start,
                identity.identify(self.entries, self.parents, start),
            )
        return known[2]

    def spoken_at(self) -> int | None:
        times = [time for index in self.thread if (time := self.entries[index].created_at) is not None]
        return max(times) if times else None

    def has_plain_ids(self) -> bool:
        """Whether its messages are known by their ids and texts alone, and no two have the same id."""
        ids = {entry.id for entry in self.entries if entry.identity is None and not entry.inherited}
        return len(ids) == len(self.entries) and None not in ids and not self.stored_parents
