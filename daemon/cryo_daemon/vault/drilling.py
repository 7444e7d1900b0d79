"""From a memory to the messages that it came from."""

from collections.abc import Callable

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.store.table import HEAD, HIDDEN
from cryo_daemon.vault import chronicles, memories
from cryo_daemon.vault.excerpts import excerpt
from cryo_daemon.vault.reader import Reader
from cryo_protocol.errors import NotFound
from cryo_protocol.recall import Drilled


def drill(reader: Reader, key: str, *, hidden: bool = False) -> Drilled:
    for kind in _KINDS:
        if found := kind(reader, key.strip(), hidden):
            return found
    raise NotFound(f"No memory has the key {key[:80]!r}")


def _chronicle_memory(reader: Reader, key: str, hidden: bool) -> Drilled | None:
    """By `#INDEX`, or by the id of the first or last message behind it."""
    every = chronicles.memories(reader)
    named = [one for one in every if key in (f"#{one.rank}", str(one.rank))] or [
        one for one in every if key in (one.span.from_uuid, one.span.to_uuid)
    ]
    if not named:
        return None
    memory = named[0]
    recollection = chronicles.recollection(reader, memory)
    id = recollection.session_id or ""
    thread, _, flags = reader.conversation(id).layout()
    thread = thread[~np.isin(thread, [one.number for one in every if one.slot == memory.slot])]
    span = _between_ids(reader, id, thread, memory.span)
    if span is None:
        span = _between_times(reader, memory, thread)
    shown = span[hidden | (flags[thread[span]] & HIDDEN == 0)]
    return Drilled(recollection, [excerpt(reader, id, thread, shown)] if len(shown) else [])


def _between_ids(reader: Reader, id: str, thread: Array, span: chronicles.Span) -> Array | None:
    """Positions in the thread, or None if either end is not in the archive."""
    # The messages made of one row have its id, or that and `/1`, `/2`.
    rows = {
        number: (entry.id or "").partition("/")[0]
        for number, entry in reader.conversation(id).entries(thread.tolist())
    }
    firsts, lasts = (
        [position for position, number in enumerate(thread.tolist()) if rows.get(number) == end]
        for end in (span.from_uuid, span.to_uuid)
    )
    return np.arange(firsts[0], lasts[-1] + 1) if firsts and lasts and firsts[0] <= lasts[-1] else None


def _between_times(reader: Reader, memory: chronicles.Memory, thread: Array) -> Array:
    catalog, span = reader.snapshot.catalog, memory.span
    if span.t_from is None or span.t_to is None:
        return np.arange(0)
    times = catalog.times()
    within = (times >= span.t_from // 1000) & (times <= span.t_to // 1000)
    numbers = catalog.numbers[within & (catalog.slot_of == memory.slot) & (catalog.flags != HEAD)]
    return np.flatnonzero(np.isin(thread, numbers))


def _session_memory(reader: Reader, key: str, hidden: bool) -> Drilled | None:
    """One that the model wrote in a Claude Code session, by its address."""
    from cryo_daemon.vault.hooks.saving import memory_at

    if (found := memory_at(reader, key)) is None:
        return None
    recollection, span = found
    id = recollection.session_id or ""
    thread, _, flags = reader.conversation(id).layout()
    between = _between_ids(reader, id, thread, span)
    shown = thread[:0] if between is None else between[hidden | (flags[thread[between]] & HIDDEN == 0)]
    return Drilled(recollection, [excerpt(reader, id, thread, shown)] if len(shown) else [])


def _agent_memory(reader: Reader, key: str, hidden: bool) -> Drilled | None:
    if not memories.are_in(reader.snapshot):
        return None
    from cryo_daemon.vault.memories import citations

    return citations.drill(reader, key)


# Each kind of memory has a function here, which gives None for a key that is not one of its own.
_KINDS: list[Callable[[Reader, str, bool], Drilled | None]] = [
    _chronicle_memory,
    _session_memory,
    _agent_memory,
]
