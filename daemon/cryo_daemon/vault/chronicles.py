"""What only the chronicle mod's mirrors hold: memories, and messages from the agent's peers.

Neither is in a part's table, so a part's mirrors are read once, the first time that someone asks.
"""

import contextlib
import weakref
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from cryo_daemon.store.columns import Array
from cryo_daemon.store.part import Part
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.vault.reader import Reader
from cryo_protocol.errors import Damaged
from cryo_protocol.recall import Recollection

_IMPORTER = "chronicle-mirror"


class Span(Struct):
    """The messages behind a memory: the ids of the first and last, and their times in milliseconds."""

    from_uuid: str | None = None
    to_uuid: str | None = None
    t_from: float | None = None
    t_to: float | None = None


class Memory(NamedTuple):
    # Counted from 0 among all that the reader may see, oldest first.
    rank: int
    slot: int
    number: int
    created_at: int | None
    span: Span


class _Metadata(Struct):
    memory: Span | bool


class _Found(NamedTuple):
    """By the part's own places."""

    spans: dict[int, Span]
    peers: list[int]


_METADATA = msgspec.json.Decoder(_Metadata)
_BY_PART: weakref.WeakKeyDictionary[Part, _Found] = weakref.WeakKeyDictionary()


def memories(reader: Reader) -> list[Memory]:
    catalog = reader.snapshot.catalog
    spans = {
        base + place: span
        for part, base in zip(catalog.parts, catalog.place_bases, strict=False)
        for place, span in _read(reader, part).spans.items()
        if reader.visible[catalog.slot_of[base + place]]
    }
    times = catalog.times()[list(spans)].tolist() if spans else []
    dated = sorted(
        (time, catalog.slot_of.item(at), catalog.numbers.item(at), at)
        for time, at in zip(times, spans, strict=True)
    )
    return [
        Memory(rank, slot, number, None if time == NO_TIME else time, spans[place])
        for rank, (time, slot, number, place) in enumerate(dated)
    ]


def recollection(reader: Reader, memory: Memory) -> Recollection:
    id = reader.summarise(memory.slot).id
    text = "".join(said.content for said in reader.messages_at(reader.conversation(id), [memory.number]))
    return Recollection(f"#{memory.rank}", text, memory.created_at, id)


def peers(reader: Reader) -> Array:
    """The places of messages that another agent sent."""
    catalog = reader.snapshot.catalog
    based = zip(catalog.parts, catalog.place_bases, strict=False)
    return np.array([base + place for part, base in based for place in _read(reader, part).peers], np.int64)


def _read(reader: Reader, part: Part) -> _Found:
    if part in _BY_PART:
        return _BY_PART[part]
    found, table, is_whole = _Found({}, []), part.table, True
    is_mirror = np.array([labels.importer == _IMPORTER for labels in table.labels], bool)
    for row in np.flatnonzero(is_mirror[table.rows.label]).tolist():
        reader.task.check()
        try:
            entries = part.piece(row).entries
        except Damaged as damage:
            reader.note(damage)
            entries, is_whole = [], False
        for place, entry in enumerate(entries, table.starts.item(row) + 1):
            if entry.speaker:
                found.peers.append(place)
            if entry.metadata_json:
                with contextlib.suppress(msgspec.DecodeError):
                    span = _METADATA.decode(entry.metadata_json).memory
                    found.spans[place] = span if isinstance(span, Span) else Span()
    if is_whole:
        _BY_PART[part] = found
    return found
