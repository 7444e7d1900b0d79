"""Storing an import's batches, in order.

Concurrency is optimistic. Each batch is merged against the latest acknowledged snapshot, and the daemon
publishes its segment only if the revisions that it built on are still current. A conversation that
changed meanwhile is sent to the daemon and committed through the log, so an import always finishes.

Reading is usually slower than indexing. So while the indexer keeps up, a merged batch is *handed over* to it
to be written, and reading goes on. At most one batch is handed over at a time, and the next is merged only
when that one has been stored.
"""

import functools
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol

from cryo_daemon.store.disk import Disk
from cryo_daemon.store.originals.file import references_of
from cryo_daemon.store.snapshot import Snapshot
from cryo_daemon.store.transaction import Transaction, TreeCache
from cryo_daemon.vault.write import batch_files
from cryo_daemon.vault.write.admission import AdmissionPolicy, Outcome, Prepared
from cryo_daemon.vault.write.batch_files import PreparedFiles


class PublishingHost(Protocol):
    """`publish` and `await_handed_over` return the keys that have changed. If any has, nothing was stored."""

    def temp_name(self) -> str: ...
    def publish(self, prepared: PreparedFiles) -> list[str]: ...
    def commit(self, batch: list[Prepared]) -> dict[str, Outcome]: ...
    def can_take_over(self) -> bool: ...
    def take_over(self, prepared: PreparedFiles, spool: str) -> None: ...
    def await_handed_over(self) -> list[str]: ...


class _HandedOver(NamedTuple):
    batch: list[Prepared]
    keys: set[str]
    outcomes: dict[str, Outcome]


class BatchPublisher:
    def __init__(
        self,
        host: PublishingHost,
        disk: Disk,
        policy: AdmissionPolicy,
        current: Callable[[], Snapshot],
        *,
        dry_run: bool,
    ) -> None:
        self._host = host
        self._disk = disk
        self._policy = policy
        self._current = current
        self._dry_run = dry_run
        self._trees = TreeCache()
        self._handed_over: _HandedOver | None = None
        # By key. It is complete after `finish`.
        self.outcomes: dict[str, Outcome] = {}

    @property
    def unfinished_keys(self) -> Collection[str]:
        return self._handed_over.keys if self._handed_over else ()

    def commit(self, batch: list[Prepared]) -> None:
        """Store a batch through the log."""
        self.finish()
        self._trees.clear()
        self._record(self._host.commit(batch))

    def publish(self, batch: list[Prepared], *, may_hand_over: bool = False) -> None:
        """Store a batch in a segment."""
        self.finish()
        while batch:
            transaction = Transaction(self._current(), self._trees)
            outcomes = transaction.apply(functools.partial(self._policy.store_all, batch=batch))
            if self._dry_run or not transaction.deltas:
                self._record(outcomes)
                return
            prepared = self._files_for(transaction)
            if may_hand_over and self._host.can_take_over():
                spool = self._host.temp_name()
                batch_files.write_spool(self._disk, spool, transaction.deltas, transaction.new_originals)
                self._host.take_over(prepared, spool)
                self._handed_over = _HandedOver(batch, {one.key for one in batch}, outcomes)
                return
            batch_files.write_files(self._disk, prepared, transaction.deltas, transaction.new_originals)
            batch = self._left_after(self._host.publish(prepared), batch, outcomes)

    def finish(self) -> None:
        """Return when all the batches so far are stored."""
        if self._handed_over:
            (batch, _, outcomes), self._handed_over = self._handed_over, None
            self.publish(self._left_after(self._host.await_handed_over(), batch, outcomes))

    def _files_for(self, transaction: Transaction) -> PreparedFiles:
        revisions: dict[str, int] = {}
        for delta in transaction.deltas:
            revisions.setdefault(delta.key, delta.head.revision - 1)
        segment = self._host.temp_name()
        added = transaction.new_originals
        blobs = {hash for chunk in added.chunks() for hash in references_of(chunk)}.difference(added.blobs)
        originals = self._host.temp_name() if added else None
        return PreparedFiles(segment, originals, revisions, blobs)

    def _left_after(
        self, changed: list[str], batch: list[Prepared], outcomes: dict[str, Outcome]
    ) -> list[Prepared]:
        """What must be published again, once the conversations that have changed are committed."""
        if not changed:
            self._record(outcomes)
            return []
        # If only a tombstone changed, its key is not in the batch, so the whole batch is stale.
        keys = {prepared.key for prepared in batch}
        stale = keys.intersection(changed) or keys
        self.commit([prepared for prepared in batch if prepared.key in stale])
        return [prepared for prepared in batch if prepared.key not in stale]

    def _record(self, outcomes: dict[str, Outcome]) -> None:
        for key, outcome in outcomes.items():
            self.outcomes[key] = max(outcome, self.outcomes.get(key, outcome))
