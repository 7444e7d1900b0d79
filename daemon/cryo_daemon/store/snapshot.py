"""The store at one moment. It never changes, so any thread may read it for as long as it likes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from cryo_daemon.store import files
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.conversation import StoredConversation, reraise
from cryo_daemon.store.losses import Loss, LossKind
from cryo_daemon.store.manifest import Manifest
from cryo_daemon.store.memtable import MemoryPart, Memtable
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.originals.file import OriginalsFile
from cryo_daemon.store.originals.lookup import Originals
from cryo_daemon.store.part import Part
from cryo_daemon.store.segment import Segment
from cryo_protocol.errors import Damaged


@dataclass(eq=False, repr=False)
class Snapshot:
    convs: ConversationNumbers
    manifest: Manifest
    segments: tuple[Segment, ...]
    memtable: Memtable
    log_bytes: int
    losses: tuple[Loss, ...]
    originals_files: tuple[OriginalsFile, ...] = ()
    # The catalog of the segments alone. A write makes its snapshot with `replace`, which hands this on.
    _settled: dict[tuple[Segment, ...], Catalog] = field(default_factory=dict)

    @property
    def stamped_files(self) -> list[Segment | OriginalsFile]:
        """The immutable files, which a stamp identifies in any copy of the store."""
        return [*self.segments, *self.originals_files]

    @property
    def originals(self) -> Originals:
        return Originals(self.originals_files, self.memtable.originals)

    @property
    def missing_originals(self) -> set[int]:
        """They are not among `losses`, since they cost no message and should fail no ordinary read."""
        return set(self.manifest.originals) - {file.number for file in self.originals_files}

    def damage_to_originals(self) -> list[str]:
        """What may have taken originals away without a trace. It reads the files' tables."""
        missing = [Loss(LossKind.MISSING, files.numbered(n, files.ORIGINALS)) for n in self.missing_originals]
        rebuilt = [one.file.name for one in self.originals_files if one.table and one.rebuilt]
        return [*map(str, missing), *(f"{name}: its table is damaged" for name in rebuilt)]

    @property
    def stored_bytes(self) -> int:
        """The log and the segments."""
        return self.log_bytes + sum(segment.file.size for segment in self.segments)

    @property
    def originals_bytes(self) -> int:
        """The files of originals, attachments included."""
        return sum(one.file.size for one in self.originals_files)

    @property
    def missing(self) -> set[int]:
        """The numbers of the segments that the manifest names, but that were not there."""
        return set(self.manifest.segments) - {segment.number for segment in self.segments}

    @functools.cached_property
    def parts(self) -> tuple[Part, ...]:
        # An empty memtable is included only if there are no segments, so that there is always a part.
        return self.segments + (self.memtable.parts if self.memtable.count or not self.segments else ())

    @functools.cached_property
    def catalog(self) -> Catalog:
        if not any(len(segment.convs) for segment in self.segments):
            return Catalog(self.parts)
        settled = self._settled.get(self.segments)
        settled = settled or self._settled.setdefault(self.segments, Catalog(self.segments))
        return Catalog(self.parts, settled) if self.memtable.count else settled

    def conversation(
        self, key: str, on_damage: Callable[[Damaged], None] = reraise
    ) -> StoredConversation | None:
        """One conversation, found without the cost of the catalog."""
        pending = self.memtable.by_key.get(key)
        parts = (*self.segments, MemoryPart(pending, self.convs)) if pending else self.segments
        if (conv := self.convs.find(key)) is None:
            return None
        found = [(part, rows) for part in parts if len(rows := part.rows_of(conv))]
        return StoredConversation(key, found, on_damage) if found else None

    def revision(self, key: str) -> int:
        """Returns 0 for a key that is not there."""
        conversation = self.conversation(key)
        return conversation.revision if conversation else 0
