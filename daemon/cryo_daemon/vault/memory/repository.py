"""A vault's memory: the one way to read it and the one way to change it.

- The cache only ever shows what is durable. Changes run one at a time, so each sees all before it.
- A change and its audit events are one commit.
- Reading costs no write. Its events and access counts are buffered; a crash loses a minute's at most.
- Whoever holds `view` must not call the store: a commit takes the two locks in the other order.
"""

import contextlib
import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import structs

from cryo_daemon.store.records import AUDIT
from cryo_daemon.store.transaction import Transaction
from cryo_daemon.store.tree import now
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.memory import codec, masking
from cryo_daemon.vault.memory.cache import MemoryCache
from cryo_daemon.vault.memory.codec import AuditPage
from cryo_daemon.vault.memory.rules import audit
from cryo_daemon.vault.memory.rules.audit import Event
from cryo_daemon.vault.memory.rules.change import MemoryChange
from cryo_daemon.vault.memory.rules.consolidation import DREAMER
from cryo_daemon.vault.memory.rules.records import iso
from cryo_daemon.vault.memory.rules.settings import MemorySettings
from cryo_daemon.vault.memory.rules.trust import OPERATOR, Actor

T = TypeVar("T")
_Edit = Callable[[Transaction], None]

_PAGE_EVENTS = 48
# This limit is reached only while the disk refuses writes.
_MAX_UNSAVED_EVENTS = 100_000


class MemoryRepository:
    def __init__(self, vault: Vault) -> None:
        # The vault keeps its repository alive, and not the reverse.
        self.vault: Vault = weakref.proxy(vault)
        # It is held throughout a change, and by any sequence of steps that no change may interrupt.
        self.write_lock = threading.RLock()
        # These three times are on the monotonic clock.
        self.used_at = time.monotonic()
        self.unsaved_since: float | None = None
        self.last_dream_at: float | None = None
        self.changed_since_dream = True
        # The id of the run that `session_end` has asked for, and whether a trusted caller asked.
        self.requested_dream: tuple[str, bool] | None = None
        self._lock = threading.RLock()
        self._cache = MemoryCache()
        self._page = ""
        self._events: list[Event] = []
        self._accesses: list[tuple[str, int]] = []

    @property
    def settings(self) -> MemorySettings:
        return self.vault.settings.section("memory", MemorySettings)

    @contextlib.contextmanager
    def view(self, reader: Reader | None = None) -> Iterator[MemoryCache]:
        """Lock the cache and bring it up to date. Damaged records are reported to the reader, if any."""
        with self._lock:
            self._cache = self._cache.caught_up(self.vault.snapshot)
            if reader:
                for damage in self._cache.damage.values():
                    reader.note(damage)
            yield self._cache

    def change(self, actor: Actor, decide: Callable[[MemoryChange], T], also: _Edit | None = None) -> T:
        """Returns once all that `decide` gathered is durable. If it raises, nothing is written."""
        rules, masked = self.settings, masking.masker(self.vault)
        written_events = 0

        def edit(transaction: Transaction) -> T:
            nonlocal written_events
            with self.view() as cache:
                change = MemoryChange(cache.index, rules, actor, now())
                result = decide(change)
                for record in change.records.values():
                    codec.write(transaction, record, change.payloads.get(record.id, ""), masked)
                written_events = len(self._events)
                # Reasons are masked now, because the hash chain rules out redacting the log later.
                fresh = [
                    structs.replace(one, reason=one.reason and masked(one.reason)) for one in change.events
                ]
                if events := [*self._events, *fresh]:
                    self._append_events(transaction, cache, events)
                if actor is not DREAMER and change.events:
                    self.used_at, self.changed_since_dream = time.monotonic(), True
            if also:
                also(transaction)
            return result

        with self.write_lock:
            result = self.vault.commit(edit)
            with self._lock:
                del self._events[:written_events]
        return result

    def note(
        self, actor: Actor, action: str, outcome: str, project: str | None = None, ids: Sequence[str] = ()
    ) -> None:
        """Audit a call that wrote nothing, and count the records with these ids as accessed."""
        moment = now()
        if self.vault.is_read_only or len(self._events) > _MAX_UNSAVED_EVENTS:
            return
        with self._lock:
            self._events.append(Event(iso(moment), action, actor.tier.name, outcome, project, tuple(ids)))
            self._accesses += [(id, moment) for id in ids]
            self.used_at = time.monotonic()
            is_first = self.unsaved_since is None
            self.unsaved_since = self.unsaved_since or self.used_at
        if is_first:
            self.vault.on_change()  # Wakes the service that will save them.

    def save(self) -> None:
        """Write the buffered audit events and access counts."""
        counted = 0

        def count(change: MemoryChange) -> None:
            nonlocal counted
            counted, latest = len(self._accesses), dict(self._accesses)
            for id, times in Counter(id for id, _ in self._accesses).items():
                if record := change.get(id):
                    accessed_at = max(record.accessed_at, latest[id])
                    change.amend(record, accesses=record.accesses + times, accessed_at=accessed_at)

        with self.write_lock:
            if self.unsaved_since is not None:
                self.change(OPERATOR, count)
                with self._lock:
                    del self._accesses[:counted]
                    self.unsaved_since = time.monotonic() if self._accesses or self._events else None

    def _append_events(self, transaction: Transaction, cache: MemoryCache, events: list[Event]) -> None:
        lines = audit.chained(events, cache.tips)
        page = cache.pages.get(self._page)
        if page is None or page.count >= _PAGE_EVENTS or cache.tips != {page.tip}:
            self._page, page = AUDIT + os.urandom(12).hex(), AuditPage(tuple(sorted(cache.tips)), "", 0)
        grown = AuditPage(page.previous, audit.hash_of(lines[-1]), page.count + len(lines))
        codec.extend_page(transaction, self._page, grown, lines)
