"""Lining a copy up with what is stored, when the same source has been read before in another way.

A message's identity follows from its id, role and text. A newer importer may give the same text another
role or id, and Codex renumbers rows when it rewrites a file. Such a message would be stored twice. So
before a copy is merged, each of its unknown messages takes the identity of a stored message that has the
same text and that nothing else in the copy claims. It must also have the same id or time, unless one of
the two is undated or the importer's ids are unstable. The tree then corrects that message in place.

If the text itself differs, both versions are kept. The older importer's is *superseded*: it leaves the
thread and ordinary searches, and keeps its address. Nothing here removes text.

A long transcript arrives in parts. This module also remembers the thread across them, so that the last
part can be merged as one whole copy.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import Literal

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.findings import Found
from cryo_daemon.ingest.transcript import LACKS_START
from cryo_daemon.store import identity, marks
from cryo_daemon.store.conversation import StoredConversation, ignore
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.flags import with_flags
from cryo_daemon.store.records import Entry
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.vault.rewrite.row_erasure import is_only_a_marker, record_of

Part = Literal["middle", "last"]


class Aligner:
    """For the copies of one import, in the order in which they were read."""

    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self._snapshot = snapshot
        self._unfinished: dict[str, _Reading] = {}

    def align(self, key: str, copy: Copy, found: Found) -> Part | None:
        """Changes the copy in place. Returns which part of a longer copy it is, unless it is the first."""
        reading = self._unfinished.pop(key, None)
        continues = found.extends and reading is not None
        if reading is None or not continues:
            reading = _Reading(None if found.resumed else self._matcher(key, copy, found))
        if not (reading.matcher or continues or found.more):
            return None
        identities = reading.matcher.match(copy) if reading.matcher else copy.identities()
        if found.keeps is not None:
            reading.withdrawn += reading.thread[found.keeps :]
            del reading.thread[found.keeps :]
        if found.more:
            self._unfinished[key] = reading
            copy.earlier = reading.thread[-1:]
            reading.thread += [identities[index] for index in copy.thread]
        else:
            copy.earlier = reading.thread
            copy.withdrawn = list(set(reading.withdrawn).difference(reading.thread, identities))
            copy.superseded = reading.matcher.superseded() if reading.matcher else ()
            if reading.matcher:
                reading.matcher.keep_continuation(copy)
        return ("middle" if found.more else "last") if continues else None

    def _matcher(self, key: str, copy: Copy, found: Found) -> "_Matcher | None":
        session = copy.session
        stored = self._snapshot().conversation(key, ignore) if session.importer else None
        if stored is None or stored.labels.importer != session.importer:
            return None
        # A transcript that we restored has markers where its messages had secrets.
        is_restored = any("[redacted:" in entry.text() and not entry.redacted for entry in copy.entries)
        if is_restored and _differ_in_their_cut(session.title or "", stored.head.title or ""):
            session.title = stored.head.title
        if found.extends:
            is_newer = session.importer_version > stored.head.importer_version
            return _Matcher(stored, False) if is_newer or is_restored else None
        if max(session.importer_version, stored.head.corrected_by) == 1 and not (is_restored or found.more):
            return None
        return _Matcher(stored, has_unstable_ids(session.importer))


def _differ_in_their_cut(*titles: str) -> bool:
    """A marker is not as long as its secret, so a title that is made from the prompt ends elsewhere."""
    shorter, longer = sorted(titles, key=lambda title: len(title.removesuffix("…")))
    return "[redacted:" in longer and shorter.endswith("…") and longer.startswith(shorter[:-1])


def has_unstable_ids(importer: str | None) -> bool:
    return any(each.name == importer and each.unstable_ids for each in registry.importers())


class _Reading:
    """One pass over one conversation's source. The lists hold identities."""

    def __init__(self, matcher: "_Matcher | None") -> None:
        self.matcher = matcher
        self.thread: list[bytes] = []
        self.withdrawn: list[bytes] = []


class _Matcher:
    """Pairs a copy's messages with stored ones. Stored text is read only if identities do not suffice."""

    def __init__(self, stored: StoredConversation, unstable_ids: bool) -> None:
        self._stored = stored
        self._unstable_ids = unstable_ids
        self._numbers = {known: number for number, known in stored.identities().items()}
        self._unclaimed = set(self._numbers)
        # The identity that was given to each message that could not keep its own, and those so taken.
        self._aliases: dict[bytes, bytes] = {}
        self._taken: set[bytes] = set()
        # A digest of each candidate's exact id and content.
        self._wordings: dict[bytes, bytes] = {}
        self._ids: dict[bytes, str | None] = {}
        # The source records that a newer copy has, or the unknown messages of an older copy.
        self._newer: set[tuple[str, int | None]] = set()
        self._older: dict[bytes, tuple[str, int | None]] = {}

    def match(self, copy: Copy) -> list[bytes]:
        """Gives entries their stored identities, and returns the identities of all."""
        identities, copy.entries = [*copy.identities()], [*copy.entries]
        self._unclaimed.difference_update(identities)
        copy.reworded = reworded = set[int]()
        copy.markers = markers = set[int]()
        head, version = self._stored.head, copy.session.importer_version
        for index, (entry, own) in enumerate(zip(copy.entries, identities, strict=True)):
            if own not in self._aliases and (own not in self._numbers or own in self._taken):
                if alias := self._claim(entry):
                    self._aliases[own] = alias
                    if _is_marker(entry):  # The marker of a thought or a reminder reads as plain text.
                        flags = self._stored.own_flags()[self._numbers[alias]]
                        copy.entries[index] = entry = with_flags(entry, flags)
                elif own in self._taken:  # An earlier part's message was paired with this one's twin.
                    self._aliases[own] = identity.digest(own, "twin")
                elif entry.id and version < head.corrected_by:
                    self._older[own] = record_of(entry), entry.created_at
            if own in self._aliases:
                identities[index] = entry.identity = self._aliases[own]
                wording = identity.digest(entry.id, entry.content)
                if self._wordings.get(entry.identity) != wording or _is_marker(entry):
                    reworded.add(index)
                if _is_marker(entry) and self._ids.get(entry.identity) == entry.id:
                    markers.add(index)
            if entry.id and version > head.importer_version:
                self._newer |= {(record_of(entry), entry.created_at), (record_of(entry), None)}
        return identities

    def superseded(self) -> list[bytes]:
        """The messages, stored or in the copy, whose source record a newer importer has read otherwise."""
        if self._older:
            stored = (entry for _, entry in self._stored.entries(sorted(self._numbers.values())))
            times = {(record_of(entry), entry.created_at) for entry in stored if entry.id}
            records = times | {(record, None) for record, _ in times}
            return [own for own, record in self._older.items() if record in records]
        return [
            known
            for known, entry in (self._unclaimed_entries() if self._newer else ())
            if entry.id and (record_of(entry), entry.created_at) in self._newer
        ]

    def keep_continuation(self, copy: Copy) -> None:
        """If the stored thread lacks its start, and the copy ends before that begins, it is that start."""
        head, ended = self._stored.head, copy.session.updated_at
        if head.metadata_json == LACKS_START and ended and ended <= (head.created_at or 0):
            identities = self._stored.identities()
            copy.later = [identities[number] for number in self._stored.layout(removed=True)[0].tolist()]
            copy.session.updated_at = head.updated_at

    def _claim(self, entry: Entry) -> bytes | None:
        if not self._unclaimed:
            return None
        text = marks.wording(entry)
        undated = (text,) if self._unstable_ids or entry.created_at is None else (text, "time", None)
        clues: list[Hashable] = [(text, "id", entry.id or ""), (text, "time", entry.created_at), undated]
        # A marker stands for the message that was in its place, which the user may yet undelete.
        if (entry.id or entry.created_at) and _is_marker(entry):
            clues.append((entry.id, entry.created_at))
        for clue in clues:
            candidates = self._candidates.get(clue)
            while candidates:
                if (known := candidates.popleft()) in self._unclaimed:
                    self._unclaimed.remove(known)
                    self._taken.add(known)
                    return known
        return None

    @functools.cached_property
    def _candidates(self) -> dict[Hashable, deque[bytes]]:
        found: defaultdict[Hashable, deque[bytes]] = defaultdict(deque)
        for known, entry in self._unclaimed_entries():
            text, self._wordings[known] = marks.wording(entry), identity.digest(entry.id, entry.content)
            self._ids[known], place = entry.id, (entry.id, entry.created_at)
            for clue in ((text, "id", entry.id), (text, "time", entry.created_at), (text,), place):
                found[clue].append(known)
        return found

    def _unclaimed_entries(self) -> Iterator[tuple[bytes, Entry]]:
        by_number = {self._numbers[known]: known for known in self._unclaimed}
        return ((by_number[number], entry) for number, entry in self._stored.entries(sorted(by_number)))


def _is_marker(entry: Entry) -> bool:
    """A tool's result may keep the JSON around its markers."""
    return marks.MARKER in entry.text() and (bool(entry.tool_outputs) or is_only_a_marker(entry))
