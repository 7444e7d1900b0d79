"""The store at one moment. It never changes, so any thread may read it for as long as it likes."""

import functools
from collections.abc import Callable

from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.conversation import StoredConversation, reraise
from cryo_daemon.store.losses import Loss
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.memtable import MemoryPart, Memtable
from cryo_daemon.store.part import ConversationNumbers, Part
from cryo_daemon.store.segment import Segment
from cryo_protocol.errors import Damaged


class Snapshot:
    def __init__(
        self,
        convs: ConversationNumbers,
        manifest: Manifest,
        segments: tuple[Segment, ...],
        memtable: Memtable,
        log_bytes: int,
        losses: tuple[Loss, ...],
    ) -> None:
        self.convs = convs
        self.manifest = manifest
        self.segments = segments
        self.memtable = memtable
        self.log_bytes = log_bytes
        self.losses = losses

    def with_memtable(self, memtable: Memtable, log_bytes: int) -> "Snapshot":
        return Snapshot(self.convs, self.manifest, self.segments, memtable, log_bytes, self.losses)

    @property
    def stored_bytes(self) -> int:
        return self.log_bytes + sum(segment.file.size for segment in self.segments)

    @property
    def missing(self) -> set[int]:
        """The numbers of the segments that the manifest names, but that were not there."""
        return set(self.manifest.segments) - {segment.number for segment in self.segments}

    @functools.cached_property
    def parts(self) -> tuple[Part, ...]:
        # An empty memtable stands in only for an empty store, so that there is always a part.
        return (
            self.segments
            if self.segments and not self.memtable.count
            else self.segments + self.memtable.parts
        )

    @functools.cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.parts)

    def conversation(
        self, key: str, on_damage: Callable[[Damaged], None] = reraise
    ) -> StoredConversation | None:
        """One conversation, found without the cost of the catalog."""
        pending = self.memtable.by_key.get(key)
        parts = (*self.segments, MemoryPart(pending, self.convs)) if pending else self.segments
        conv = self.convs.find(key)
        if conv is None:
            return None
        spread = [(part, rows) for part in parts if len(rows := part.rows_of(conv))]
        return StoredConversation(key, spread, on_damage) if spread else None

    def revision(self, key: str) -> int:
        """0 for a key that is not there."""
        conversation = self.conversation(key)
        return conversation.revision if conversation else 0
