"""Finding the history that one conversation has copied from another, so that it counts once.

Claude Code forks a session by copying its rows, ids and times included, and leaves no reliable mark. So
after an import we look for conversations that share messages, whichever came first:

1. A fork's earliest message is also in its origin. The catalog's times give the candidates without any
   text being read, and the identities of each candidate's first messages confirm them.
2. Conversations that are connected in this way form a family, which is put in order of age.
3. A message belongs to the oldest conversation that has it. In the others it is marked as inherited.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

from cryo_daemon.ingest import registry
from cryo_daemon.ingest.blocks import first_prompt
from cryo_daemon.ingest.values import as_object, embedded
from cryo_daemon.store import thread_ranges
from cryo_daemon.store.columns import Array
from cryo_daemon.store.conversation import StoredConversation, ignore
from cryo_daemon.store.flags import HEAD, HIDDEN, ROLE_BITS
from cryo_daemon.store.records import conversation_key, id_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.sessions import ROLES, Message

# How many of a conversation's first messages are looked for in the others.
_PROBES = 16


def link(vault: Vault, read_whole: Collection[str], extended: Collection[str]) -> None:
    """Bring up to date the families of the conversations with these keys."""
    snapshot = vault.snapshot
    catalog = snapshot.catalog
    importers = registry.copying_history({labels.importer for labels in catalog.labels})
    eligible = catalog.where(lambda labels: labels.importer in importers and not labels.deleted)
    # What is appended to a conversation is its own, but a fork may just have got its first own prompt.
    is_fork = catalog.where(lambda labels: labels.forked_from is not None)
    changed = [
        conv
        for keys, among in ((read_whole, eligible), (extended, eligible & is_fork))
        if among.any()
        for conv in map(catalog.find, keys)
        if conv is not None and among[conv]
    ]
    changes = dict(_Families(snapshot, eligible).changes(changed)) if changed else {}

    def edit(transaction: Transaction) -> None:
        for key, fields in changes.items():
            if tree := transaction.existing(key):
                transaction.add(tree.amend(**fields))

    if changes:
        vault.commit(edit)


def is_inherited_title(snapshot: Snapshot, key: str, title: str | None) -> bool:
    """Whether a stored fork would have this title only because of what it copied."""
    stored = snapshot.conversation(key, ignore)
    if stored is None or not stored.head.inherited:
        return False
    inherited = thread_ranges.numbers_of(list(stored.head.inherited))
    return title in _inherited_titles(snapshot, stored, inherited, stored.head.forked_from)


def _inherited_titles(
    snapshot: Snapshot, stored: StoredConversation, inherited: Array, origin: str | None
) -> set[str | None]:
    older = snapshot.conversation(conversation_key(origin or ""), ignore)
    return {None, _title_from(stored, inherited), older.head.title if older else None}


def _title_from(stored: StoredConversation, numbers: Array) -> str | None:
    flags = np.frombuffer(stored.own_flags(), np.uint8)
    prompts = numbers[flags[numbers] & (ROLE_BITS | HIDDEN) == ROLES.index("user")].tolist()
    return first_prompt(Message("user", entry.content) for _, entry in stored.entries(prompts))


class _Families:
    def __init__(self, snapshot: Snapshot, eligible: Array) -> None:
        self._snapshot = snapshot
        self._catalog = catalog = snapshot.catalog
        self._times = catalog.times()
        dated = np.flatnonzero(eligible[catalog.conv_of] & (catalog.flags != HEAD) & (self._times != NO_TIME))
        convs, times = catalog.conv_of[dated], self._times[dated]
        self._starts = np.full(catalog.size, np.iinfo(np.int64).max)
        np.minimum.at(self._starts, convs, times)
        # For each time at which a conversation starts: those that have a message then. And the reverse.
        self._holders: defaultdict[int, set[int]] = defaultdict(set)
        self._held: defaultdict[int, set[int]] = defaultdict(set)
        matching = np.isin(times, self._starts[eligible])
        for conv, time in zip(convs[matching].tolist(), times[matching].tolist(), strict=True):
            self._holders[time].add(conv)
            self._held[conv].add(time)
        self._related: defaultdict[int, set[int]] = defaultdict(set)
        self._identities = functools.lru_cache(32)(self._read_identities)

    def changes(self, changed: list[int]) -> Iterator[tuple[str, dict[str, object]]]:
        """The key of each conversation whose head must change, with the new fields."""
        seen: set[int] = set()
        for conv in changed:
            family, waiting = [], [conv]
            while waiting:
                if (member := waiting.pop()) not in seen:
                    seen.add(member)
                    family.append(member)
                    for time in self._held[member]:
                        self._compare(time)
                    waiting += self._related[member]
            if len(family) > 1:
                yield from self._mark_inherited(sorted(family, key=self._age))

    def _compare(self, time: int) -> None:
        """Connect the conversations that start at this time with those that have their first messages."""
        holders = self._holders.pop(time, set())
        if len(holders) < 2:
            return
        probes: dict[bytes, int] = {}
        for conv in holders:
            if self._starts[conv] == time:
                probes.update(dict.fromkeys(islice(self._identities(conv), _PROBES), conv))
        for conv in holders:
            for other in {probes[known] for known in probes.keys() & self._identities(conv).keys()} - {conv}:
                self._related[conv].add(other)
                self._related[other].add(conv)

    def _age(self, conv: int) -> tuple[int, bool, list[int], str]:
        """A sort key, oldest first. If two start together, the one whose next message came first is older."""
        stored = self._stored(conv)
        is_copy = stored.head.forked_from or as_object(embedded(stored.head.metadata_json)).get("copied")
        docs = np.flatnonzero((self._catalog.conv_of == conv) & (self._catalog.flags != HEAD))
        return self._starts.item(conv), bool(is_copy), sorted(self._times[docs].tolist()), stored.key

    def _mark_inherited(self, family: list[int]) -> Iterator[tuple[str, dict[str, object]]]:
        owners: dict[bytes, str] = {}
        for conv in family:
            stored, numbers = self._stored(conv), self._identities(conv)
            shared = sorted((number, owners[known]) for known, number in numbers.items() if known in owners)
            for known in numbers:
                owners.setdefault(known, id_of(stored.key))
            inherited = np.array([number for number, _ in shared], np.int64)
            origin = shared[-1][1] if shared else None
            fields: dict[str, object] = {
                "forked_from": origin,
                "inherited": tuple(thread_ranges.runs_of(inherited.tolist())),
            }
            if shared and stored.head.title in _inherited_titles(self._snapshot, stored, inherited, origin):
                thread = stored.layout()[0]
                fields["title"] = (
                    _title_from(stored, thread[~np.isin(thread, inherited)]) or stored.head.title
                )
            if changed := {name: new for name, new in fields.items() if new != getattr(stored.head, name)}:
                yield stored.key, changed

    def _stored(self, conv: int) -> StoredConversation:
        stored = self._snapshot.conversation(self._catalog.describe(conv)[0], ignore)
        assert stored is not None
        return stored

    def _read_identities(self, conv: int) -> dict[bytes, int]:
        """What an AI client wrote is never an origin, or it could take messages out of searches."""
        stored = self._stored(conv)
        return {} if stored.head.untrusted else {known: n for n, known in stored.identities().items()}
