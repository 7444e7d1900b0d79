"""From a memory to the messages that it came from."""

import contextlib

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import HEAD, HIDDEN
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.memory import has_memories
from cryo_daemon.vault.navigate import inline_memories
from cryo_daemon.vault.navigate.inline_memories import CoveredRange, InlineMemory
from cryo_daemon.vault.query.excerpts import excerpt, locate
from cryo_protocol.errors import NotFound
from cryo_protocol.recall import Drilled


def drill_into(reader: Reader, key: str, *, hidden: bool = False) -> Drilled:
    if found := _stored_as_message(reader, key.strip(), hidden) or _agent_memory(reader, key.strip()):
        return found
    raise NotFound(f"No memory has the key {key[:80]!r}")


def _stored_as_message(reader: Reader, key: str, hidden: bool) -> Drilled | None:
    if (memory := _named(reader, key, every := inline_memories.inline_memories_of(reader))) is None:
        return None
    recollection = inline_memories.recollection(reader, memory)
    id = recollection.session_id or ""
    thread, _, flags = reader.conversation(id).layout()
    thread = thread[~np.isin(thread, [one.number for one in every if one.conv == memory.conv])]
    span = _between_ids(reader, id, thread, memory.span)
    if span is None:
        span = _between_times(reader, memory, thread)
    shown = span[hidden | (flags[thread[span]] & HIDDEN == 0)]
    return Drilled(recollection, [excerpt(reader, id, thread, shown)] if len(shown) else [])


def _named(reader: Reader, key: str, every: list[InlineMemory]) -> InlineMemory | None:
    """Finds a memory by `#RANK`, by the id of the first or last message behind it, or by its address."""
    named = [one for one in every if key in (f"#{one.rank}", str(one.rank))]
    named += [one for one in every if key in (one.span.from_uuid, one.span.to_uuid)]
    if not named and "#" in key:
        with contextlib.suppress(NotFound):
            id, number = locate(reader, key)
            named = [one for one in every if (one.conv, one.number) == (reader.conv(id), number)]
    return named[0] if named else None


def _between_ids(reader: Reader, id: str, thread: Array, span: CoveredRange) -> Array | None:
    """Positions in the thread, or None if either end is not in the archive."""
    # Messages that come from one transcript row have that row's id, with `/1`, `/2` added to later ones.
    ids = {number: entry.id or "" for number, entry in reader.conversation(id).entries(thread.tolist())}
    rows = [(name, name.partition("/")[0]) for name in (ids.get(number, "") for number in thread.tolist())]
    firsts, lasts = (
        [at for at, names in enumerate(rows) if end in names] for end in (span.from_uuid, span.to_uuid)
    )
    return np.arange(firsts[0], lasts[-1] + 1) if firsts and lasts and firsts[0] <= lasts[-1] else None


def _between_times(reader: Reader, memory: InlineMemory, thread: Array) -> Array:
    catalog, span = reader.snapshot.catalog, memory.span
    if span.t_from is None or span.t_to is None:
        return np.arange(0)
    times = catalog.times()
    within = (times >= span.t_from // 1000) & (times <= span.t_to // 1000)
    numbers = catalog.numbers[within & (catalog.conv_of == memory.conv) & (catalog.flags != HEAD)]
    return np.flatnonzero(np.isin(thread, numbers))


def _agent_memory(reader: Reader, key: str) -> Drilled | None:
    if not has_memories(reader.snapshot):
        return None
    from cryo_daemon.vault.memory import citations

    return citations.drill(reader, key)
