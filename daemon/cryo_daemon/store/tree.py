"""Merging copies and streamed messages into the tree of messages that is stored under their id.

- A message whose identity is known is never stored again, and none is ever taken out.
- The thread and the head's fields are those of the copy with the greatest update time, then importer
  version, then length, then hash. That is a maximum, so the order in which copies arrive makes no difference.
- A message's role and visibility are those that the highest importer version gave it. A message is
  inherited if any copy says so.
- Replies' token counts merge by their greatest values: see `usage.py`.
- The user's marks are no part of any copy, and outlive them all. See `marks.py`.
- A method that changes nothing returns None. Otherwise it returns the delta to write, and the tree
  already reflects it: if that delta is not written after all, the tree must be thrown away.
"""

import time
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from msgspec import structs

from cryo_daemon.store import identity, marks, thread_ranges, usage
from cryo_daemon.store.conversation import StoredConversation
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.flags import ECHO, MUTED, compressed, flags_of
from cryo_daemon.store.records import Delta, Entry, HeadRecord, Mark, entry_of
from cryo_protocol.sessions import Message, Session

# The fields that a copy brings to the head.
DESCRIPTION = (
    "title", "source", "model", "created_at", "updated_at",
    "importer", "metadata_json", "project", "parent", "people",
)  # fmt: skip

_last_microsecond = 0


def now() -> int:
    """Microseconds, never the same twice in a process, so that arrivals have an order."""
    global _last_microsecond
    _last_microsecond = max(_last_microsecond + 1, time.time_ns() // 1000)
    return _last_microsecond


class Tree:
    def __init__(self, key: str, stored: StoredConversation | None = None) -> None:
        self.key = key
        self.head = stored.head if stored else HeadRecord(0, 0, 0, 0)
        self._by_number = stored.identities() if stored else {}
        self._by_identity = {known: number for number, known in self._by_number.items()}
        # The copy that a new tree was made from, until its messages' identities or flags are needed. A first
        # import never needs them, and hashing all its text would be much of its time.
        self.unidentified: Copy | None = None
        self._replies = stored.replies() if stored else {}
        # Each entry's role and visibility by number, as stored or as corrected since.
        self._flags = bytearray((stored.own_flags() if stored else b"").ljust(self.head.count + 1, b"\0"))
        self._thread = thread_ranges.explicit(self.head.thread, self.head.count)
        if self.head.thread is not None or len(self._by_number) != self.head.count:
            # Messages lost to damage are dropped from the thread, so that a whole copy can displace it.
            numbers = thread_ranges.numbers_of(self._thread).tolist()
            self._thread = thread_ranges.runs_of(number for number in numbers if number in self._identities)

    @property
    def exists(self) -> bool:
        return self.head.revision > 0

    @property
    def identities(self) -> Collection[bytes]:
        return self._numbers.keys()

    @property
    def _identities(self) -> dict[int, bytes]:
        self._identify()
        return self._by_number

    @property
    def _numbers(self) -> dict[bytes, int]:
        self._identify()
        return self._by_identity

    @property
    def _tip(self) -> int:
        return self._thread[-1][1] if self._thread else 0

    def number_of(self, known: bytes) -> int | None:
        return self._numbers.get(known)

    def thread_identities(self) -> list[bytes]:
        return [self._identities[number] for number in thread_ranges.numbers_of(self._thread).tolist()]

    def merge(
        self,
        copy: Copy,
        *,
        untrusted: bool = False,
        wins_ties: bool = False,
        stored_as: HeadRecord | None = None,
    ) -> Delta | None:
        """Merge a whole copy, or the last part of one. `stored_as` is its head in another store."""
        earlier = self._numbers_of(copy.earlier)
        added, numbers = self._add_unknown(copy, earlier[-1] if earlier else 0)
        spoken_at = stored_as.spoken_at if stored_as else None
        if spoken_at is None:
            spoken_at = _latest(copy.spoken_at(), self.head.spoken_at) if earlier else copy.spoken_at()
        head = structs.replace(
            self.head,
            importer_version=copy.session.importer_version,
            spoken_at=spoken_at,
            untrusted=untrusted,
        )
        for name in DESCRIPTION:
            setattr(head, name, getattr(copy.session, name))
        head = marks.without_purged_title(head) if head.marks else head
        on_thread = [*earlier, *map(numbers.__getitem__, copy.thread), *self._numbers_of(copy.later)]
        thread = thread_ranges.runs_of(dict.fromkeys(on_thread))
        if self.exists and not (self.is_displaced_by(head, thread, wins_ties) or self._reverses(copy, head)):
            head, thread = self.head, self._thread
        if not untrusted:
            version = stored_as.corrected_by if stored_as else copy.session.importer_version
            head = self._corrected(head, thread, copy, numbers, version)
        return self._change(head, thread, added, copy)

    def attach(self, copy: Copy, *, untrusted: bool = False) -> Delta | None:
        """Add a middle part of a copy. It joins the thread only if the thread ends where the part begins."""
        parent = self._numbers.get(copy.earlier[-1], 0) if copy.earlier else 0
        if parent == self._tip and untrusted == self.head.untrusted:
            return self.extend(copy, untrusted=untrusted)
        added, numbers = self._add_unknown(copy, parent)
        head = self.head
        if not untrusted:
            head = self._corrected(head, self._thread, copy, numbers, copy.session.importer_version)
        return self._change(head, self._thread, added, copy)

    def extend(self, copy: Copy, *, untrusted: bool = False) -> Delta | None:
        """Append messages to the thread, and update the head with the fields that the copy has."""
        added, numbers = self._add_unknown(copy, self._tip)
        offered = [numbers[index] for index in copy.thread]
        if superseded := set(self._numbers_of(copy.superseded)):
            # The better reading takes the place of the old one, instead of following it.
            stored = thread_ranges.numbers_of(self._thread).tolist()
            replaced = superseded.union(offered)
            place = next((at for at, number in enumerate(stored) if number in replaced), len(stored))
            rest = [number for number in stored[place:] if number not in replaced]
            thread = thread_ranges.runs_of([*stored[:place], *offered, *rest])
        else:
            fresh = [n for n in offered if n > self.head.count or not _is_in(self._thread, n)]
            thread = thread_ranges.runs_of(fresh, self._thread)
        head = structs.replace(
            self.head,
            **{name: value for name in DESCRIPTION if (value := getattr(copy.session, name))},
            spoken_at=_latest(self.head.spoken_at, copy.spoken_at()),
        )
        if self.head.created_at is not None and head.created_at is not None:
            head.created_at = min(self.head.created_at, head.created_at)
        if head.updated_at is not None:
            head.updated_at = _latest(self.head.updated_at, head.updated_at, copy.spoken_at())
        if not self.exists:
            head.importer_version = copy.session.importer_version
        if not untrusted:
            head = self._corrected(head, thread, copy, numbers, copy.session.importer_version)
        return self._change(head, thread, added, copy)

    def open_stream(self, session: Session) -> Delta | None:
        """Only the first stream sets the description. A later one may replay the thread from its start."""
        if self.head.streamed is not None:
            return None
        described = {} if self.exists else {name: getattr(session, name) for name in DESCRIPTION}
        return self.amend(**described, streamed=0)

    def stream(self, messages: Sequence[Message]) -> Delta | None:
        """Append to the thread, skipping the messages that only replay it."""
        position, skipped = self.head.streamed, 0
        while position is not None and skipped < len(messages) and self._repeats(position, messages[skipped]):
            position, skipped = position + 1, skipped + 1
        head, thread = self.head, self._thread
        added: list[Entry] = []
        for message in messages[skipped:]:
            tip = thread[-1][1] if thread else 0
            entry = entry_of(message)
            own = identity.identity(entry, self._identities.get(tip, identity.ROOT))
            number = self._numbers.get(own)
            if number is None:
                number = self._add_entry(entry, own, tip, added)
            elif _is_in(thread, number):
                continue  # The sender retried a message with the same id and text.
            thread = thread_ranges.runs_of([number], thread)
            head = structs.replace(head, spoken_at=_latest(head.spoken_at, message.created_at))
        if skipped < len(messages) and position is not None:
            position = thread_ranges.length(thread)
        if head.updated_at is not None:
            head = structs.replace(head, updated_at=_latest(head.updated_at, head.spoken_at))
        created_at = head.created_at
        if created_at is None:
            created_at = next((entry.created_at for entry in added if entry.created_at is not None), None)
        return self._change(structs.replace(head, streamed=position, created_at=created_at), thread, added)

    def amend(self, **fields: object) -> Delta | None:
        """Change fields of the head alone."""
        return self._change(structs.replace(self.head, **fields), self._thread, [])

    def mark(self, offered: Iterable[Mark]) -> Delta | None:
        """Merge marks into the head. Whoever purges a message must then finish the erasing."""
        after = marks.merged(self.head.marks, offered)
        purged = marks.values(after, marks.PURGED).keys() - marks.values(self.head.marks, marks.PURGED)
        return self.amend(marks=after, erasing=self.head.erasing or any(map(self.number_of, purged)))

    def repeat_head(self) -> Delta:
        """A delta that repeats the head, for when the one that holds it is about to be dropped."""
        self.head = structs.replace(self.head, revision=self.head.revision + 1)
        return Delta(self.key, self.head, self.head.count + 1, [])

    def _identify(self) -> None:
        if self.unidentified is not None:
            self._by_number = dict(enumerate(self.unidentified.identities(), 1))
            self._by_identity = {known: number for number, known in self._by_number.items()}
            self._flags[1:] = map(flags_of, self.unidentified.entries)
            self.unidentified = None

    def _numbers_of(self, identities: Sequence[bytes]) -> list[int]:
        return list(filter(None, map(self._numbers.get, identities))) if identities else []

    def _reverses(self, copy: Copy, offered: HeadRecord) -> bool:
        """A rewind shortens the thread, and wins even if it came in the same second as what it undid."""
        return (
            offered.untrusted == self.head.untrusted
            and _precedence(offered, [])[:2] == _precedence(self.head, [])[:2]
            and bool(thread_ranges.contains(self._thread, np.array(self._numbers_of(copy.withdrawn))).any())
        )

    def _corrected(
        self, head: HeadRecord, thread: thread_ranges.Runs, copy: Copy, numbers: list[int], version: int
    ) -> HeadRecord:
        """`head` with what the copy says of its messages, whose numbers are `numbers`.

        `version` is the highest importer version that has corrected the copy.
        """
        if self.exists or copy.superseded:
            head = self._with_flags(head, thread, copy, numbers, version)
        if inherited := {n for n, entry in zip(numbers, copy.entries, strict=True) if entry.inherited}:
            inherited.update(thread_ranges.numbers_of(list(head.inherited)).tolist())
            head = structs.replace(head, inherited=tuple(thread_ranges.runs_of(sorted(inherited))))
        if (origin := copy.session.forked_from) and origin > (head.forked_from or ""):
            head = structs.replace(head, forked_from=origin)
        return structs.replace(head, corrected_by=version) if version > head.corrected_by else head

    def _with_flags(
        self, head: HeadRecord, thread: thread_ranges.Runs, copy: Copy, numbers: list[int], version: int
    ) -> HeadRecord:
        self._identify()
        offered: dict[int, int] = {}
        ours = self.head.corrected_by, self.head.importer_version
        if version > 1 and (version, copy.session.importer_version) >= ours:
            pairs = zip(numbers, copy.entries, strict=True)
            offered = {number: flags_of(entry) for number, entry in pairs if number <= self.head.count}
        for number in self._numbers_of(copy.superseded):
            if not _is_in(thread, number):
                offered[number] = self._flags[number] | MUTED
        # An echo's text is in no index, so it stays an echo.
        offered = {number: flags | self._flags[number] & ECHO for number, flags in offered.items()}
        if changed := {number: flags for number, flags in offered.items() if flags != self._flags[number]}:
            for number, flags in changed.items():
                self._flags[number] = flags
            before = {n: flags for first, last, flags in head.corrections for n in range(first, last + 1)}
            head = structs.replace(head, corrections=compressed(before | changed))
        return head

    def _add_unknown(self, copy: Copy, root: int) -> tuple[list[Entry], list[int]]:
        """Number the copy's unknown entries. Returns them, and the number of every entry of the copy."""
        if not self.exists and copy.has_plain_ids():
            return self._add_all(copy)
        added: list[Entry] = []
        numbers: list[int] = []
        identities = copy.identities(self._identities.get(root, identity.ROOT))
        purged = marks.values(self.head.marks, marks.PURGED)
        for entry, own, parent in zip(copy.entries, identities, copy.parents, strict=True):
            if own in purged:
                entry = marks.erased(entry, own)
            follows = root if parent is None else numbers[parent]
            if own in copy.stored_parents:
                follows = self._numbers.get(copy.stored_parents[own], 0)
            numbers.append(self._by_identity.get(own) or self._add_entry(entry, own, follows, added))
        return added, numbers

    def _add_all(self, copy: Copy) -> tuple[list[Entry], list[int]]:
        """Like `_add_unknown`, for a new tree and a copy in which every message is sure to be unknown."""
        self.unidentified, added = copy, [*copy.entries]
        for index, parent in enumerate(copy.parents):
            if (follows := 0 if parent is None else parent + 1) != index:
                added[index] = structs.replace(added[index], follows=follows)
        return added, list(range(1, len(added) + 1))

    def _add_entry(self, entry: Entry, own: bytes, parent: int, added: list[Entry]) -> int:
        number = self.head.count + len(added) + 1
        if parent != number - 1:
            entry = structs.replace(entry, follows=parent)
        if number > identity.DERIVED_UP_TO and entry.id is None:
            entry = structs.replace(entry, identity=own)
        added.append(structs.replace(entry, inherited=False) if entry.inherited else entry)
        self._flags[number:] = [flags_of(entry)]
        self._by_identity[own] = number
        self._by_number[number] = own
        return number

    def _repeats(self, position: int, message: Message) -> bool:
        number = thread_ranges.number_at(self._thread, position)
        if number is None:
            return False
        before = thread_ranges.number_at(self._thread, position - 1) if position else None
        parent = self._identities[before] if before else identity.ROOT
        return self._identities[number] == identity.identity(entry_of(message), parent)

    def is_displaced_by(self, offered: HeadRecord, thread: thread_ranges.Runs, wins_ties: bool) -> bool:
        if offered.untrusted != self.head.untrusted:
            trusted = self.head if offered.untrusted else offered
            if trusted.importer is not None:
                return trusted is offered
        theirs, ours = _precedence(offered, thread), _precedence(self.head, self._thread)
        if theirs != ours:
            return theirs > ours
        return wins_ties or self._tie_break(offered, thread) > self._tie_break(self.head, self._thread)

    def _tie_break(self, head: HeadRecord, thread: thread_ranges.Runs) -> tuple[int, bytes, bool]:
        """If two copies have the same time and length, more description wins, then the greater hash."""
        description = [getattr(head, name) for name in DESCRIPTION]
        identities = [self._identities[number] for first, last in thread for number in range(first, last + 1)]
        return sum(map(bool, description)), identity.digest(identities, description), not head.untrusted

    def _change(
        self, head: HeadRecord, thread: thread_ranges.Runs, added: list[Entry], copy: Copy | None = None
    ) -> Delta | None:
        counts = copy and copy.session.token_usage
        used = usage.merge_into(self._replies, map(usage.reply_of, counts)) if counts else []
        if head.marks or head.removed:
            head = marks.applied(head, self._numbers)
        if self.exists and not (added or used) and head == self.head and thread == self._thread:
            return None
        first, count, moment = self.head.count + 1, self.head.count + len(added), now()
        self._thread = thread
        self.head = structs.replace(
            head,
            revision=self.head.revision + 1,
            count=count,
            arrived=head.arrived or moment,
            # Setting a mark does not make a conversation recent.
            changed_at=moment // 1_000_000 if added or not self.exists else head.changed_at,
            thread=None if thread == thread_ranges.explicit(None, count) else thread,
        )
        return Delta(self.key, self.head, first, added, used)


def _is_in(thread: thread_ranges.Runs, number: int) -> bool:
    return any(first <= number <= last for first, last in thread)


def _precedence(head: HeadRecord, thread: thread_ranges.Runs) -> tuple[int, int, int]:
    updated_at = (head.spoken_at or 0) if head.updated_at is None else head.updated_at
    return updated_at, head.importer_version, thread_ranges.length(thread)


def _latest(*times: int | None) -> int | None:
    known = [time for time in times if time is not None]
    return max(known) if known else None
