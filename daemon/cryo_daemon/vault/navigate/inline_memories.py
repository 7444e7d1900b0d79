"""Memories that are stored as messages, and messages from an agent's peers.

The chronicle mod's mirrors hold both. In a Claude Code session a memory is a hidden system message off the
thread. A part's table marks neither, so the deltas that may hold one are read once, when someone first asks.
"""

import contextlib
import weakref
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, HEAD, HIDDEN
from cryo_daemon.store.part import Part
from cryo_daemon.store.records import Entry
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.errors import Damaged
from cryo_protocol.recall import Recollection
from cryo_protocol.sessions import ROLES

_OFF_THREAD_NOTE = ROLES.index("system") | HIDDEN | BRANCH


class CoveredRange(Struct):
    """The messages behind a memory: the ids of the first and last, and their times in milliseconds."""

    from_uuid: str | None = None
    to_uuid: str | None = None
    t_from: float | None = None
    t_to: float | None = None


class InlineMemory(NamedTuple):
    # Counted from 0 among all that the reader may see, oldest first.
    rank: int
    conv: int
    number: int
    created_at: int | None
    span: CoveredRange


class _Metadata(Struct):
    memory: CoveredRange | bool


class _Found(NamedTuple):
    """What one delta record holds, by offset from its header's document number."""

    spans: dict[int, CoveredRange]
    peers: list[int]


_METADATA = msgspec.json.Decoder(_Metadata)
_BY_PART: weakref.WeakKeyDictionary[Part, dict[int, _Found]] = weakref.WeakKeyDictionary()


def inline_memories_of(reader: Reader) -> list[InlineMemory]:
    catalog = reader.snapshot.catalog
    spans = {
        head + offset: span
        for head, found in _deltas(reader)
        for offset, span in found.spans.items()
        if reader.visible[catalog.conv_of[head]]
    }
    times = catalog.times()[list(spans)].tolist() if spans else []
    dated = sorted(
        (time, catalog.conv_of.item(doc), catalog.numbers.item(doc), doc)
        for time, doc in zip(times, spans, strict=True)
    )
    return [
        InlineMemory(rank, conv, number, None if time == NO_TIME else time, spans[doc])
        for rank, (time, conv, number, doc) in enumerate(dated)
    ]


def recollection(reader: Reader, memory: InlineMemory) -> Recollection:
    id = reader.summarise(memory.conv).id
    text = "".join(
        message.content for message in reader.messages_at(reader.conversation(id), [memory.number])
    )
    return Recollection(f"#{memory.rank}", text, memory.created_at, id)


def peers(reader: Reader) -> Array:
    """The documents of messages that another agent sent."""
    return np.array([head + offset for head, found in _deltas(reader) for offset in found.peers], np.int64)


def _deltas(reader: Reader) -> Iterator[tuple[int, _Found]]:
    """What each candidate delta record holds, with the document number of its header."""
    catalog = reader.snapshot.catalog
    mirrors = catalog.where(lambda labels: labels.importer == "chronicle-mirror")
    sessions = catalog.where(lambda labels: "claude-code" in (labels.importer, labels.source))
    heads = np.flatnonzero(catalog.flags == HEAD)
    notes = np.flatnonzero((catalog.flags == _OFF_THREAD_NOTE) & sessions[catalog.conv_of])
    for head in np.union1d(
        heads[mirrors[catalog.conv_of[heads]]], heads[heads.searchsorted(notes) - 1]
    ).tolist():
        part, row, _ = catalog.locate(head)
        known = _BY_PART.setdefault(part, {})
        if row not in known:
            reader.task.check()
            try:
                known[row] = _read(part.delta(row).entries)
            except Damaged as damage:
                reader.note(damage)
                continue
        yield head, known[row]


def _read(entries: list[Entry]) -> _Found:
    found = _Found({}, [])
    for offset, entry in enumerate(entries, 1):
        if entry.speaker:
            found.peers.append(offset)
        if entry.metadata_json:
            with contextlib.suppress(msgspec.DecodeError):
                span = _METADATA.decode(entry.metadata_json).memory
                found.spans[offset] = span if isinstance(span, CoveredRange) else CoveredRange()
    return found
