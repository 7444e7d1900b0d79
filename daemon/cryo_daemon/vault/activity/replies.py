"""Each reply once, with its tokens and cost. They come from the parts' usage columns, and no text is read.

A reply can be stored several times: as it grew, and in each fork that copied it. It counts with the greatest
of its counts, for the conversation that has the best *claim* to it among those that the reader may see.

The segments' replies are sorted and priced once, and kept. The few in the log are laid over them for each
request, so that an agent which is writing now does not make every request start again.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from cryo_daemon.store import columns
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import conversation_key
from cryo_daemon.store.table import NO_TIME, Labels
from cryo_daemon.store.usage import NO_USAGE, UsageColumns
from cryo_daemon.vault.activity import prices
from cryo_daemon.vault.core.per_vault import PerVault
from cryo_daemon.vault.core.reader import Reader


class Replies(NamedTuple):
    """The last axis of each array has a value for each reply."""

    model_names: list[str]
    keys: Array
    convs: Array
    times: Array
    models: Array
    # One row for each of `store.usage.COUNTS`.
    counts: Array
    # NaN where the model has no price.
    costs: Array

    def take(self, chosen: Array) -> "Replies":
        return Replies(self.model_names, *(column.take(chosen, axis=-1) for column in self[1:]))


# At most one entry: the segments' distinct replies, under all that they depend on.
_IN_SEGMENTS: PerVault[dict[Hashable, Replies]] = PerVault(lambda vault: {})


def distinct_replies(reader: Reader) -> Replies:
    catalog, segments, cache = reader.snapshot.catalog, reader.snapshot.segments, _IN_SEGMENTS(reader.vault)
    # An origin comes before its forks. A subagent comes before the parent that only relayed its replies.
    fork_depths = ancestry(catalog, reader.visible, lambda labels: labels.forked_from)[1]
    is_main = catalog.where(lambda labels: labels.parent is None)
    by_claim = np.lexsort((catalog.creation_rank, is_main, fork_depths))
    has_usage = np.zeros(catalog.size, bool)
    for segment in segments:
        has_usage[segment.convs[segment.usage.rows]] = True
    claimants = by_claim[(has_usage & reader.visible)[by_claim]]
    state = tuple(segment.token for segment in segments), claimants.tobytes()
    if (flushed := cache.get(state)) is None:
        flushed = _distinct(reader, _joined([_listed(one.usage, one.convs) for one in segments]), by_claim)
        cache.clear()
        cache[state] = flushed

    recent = _joined([_listed(part.usage, part.convs) for part in catalog.parts if part not in segments])
    if not len(recent.keys):
        return flushed
    low, high = (flushed.keys.searchsorted(recent.keys, side) for side in ("left", "right"))
    is_repeated = np.zeros(len(flushed.keys), bool)
    is_repeated[low[low < high]] = True
    recent = _distinct(reader, _joined([flushed.take(np.flatnonzero(is_repeated)), recent]), by_claim)
    return _joined([flushed.take(np.flatnonzero(~is_repeated)) if is_repeated.any() else flushed, recent])


def ancestry(catalog: Catalog, visible: Array, link: Callable[[Labels], str | None]) -> tuple[Array, Array]:
    """By conversation: its furthest visible ancestor along `link`, and how many links away that is."""
    above = {
        conv: found
        for conv in np.flatnonzero(visible & catalog.where(lambda labels: link(labels) is not None)).tolist()
        if (found := catalog.find(conversation_key(link(catalog.describe(conv)[2]) or ""))) is not None
        if visible[found]
    }
    roots, depths = np.arange(catalog.size), np.zeros(catalog.size, np.int64)
    for conv in above:
        path = {root := conv}
        while root in above and above[root] not in path:
            path.add(root := above[root])
        roots[conv], depths[conv] = root, len(path) - 1
    return roots, depths


def _listed(usage: UsageColumns, conv_of_row: Array) -> Replies:
    rows, keys, times, model_names, models, counts = usage
    return Replies(model_names, keys, conv_of_row[rows], times, models, counts, np.zeros(len(keys)))


def _joined(several: Sequence[Replies]) -> Replies:
    names: dict[str, int] = {}
    # The empty columns give the types, in case there are no replies.
    none = _listed(NO_USAGE, np.zeros(0, np.int32))
    renumbered = [
        one._replace(models=columns.numbered(one.model_names, names, np.int32)[one.models])[1:]
        for one in (none, *several)
    ]
    return Replies(
        list(names), *(np.concatenate(column, axis=-1) for column in zip(*renumbered, strict=True))
    )


def _distinct(reader: Reader, stored: Replies, by_claim: Array) -> Replies:
    """In order of key. `by_claim` lists the conversations, starting with the best claim."""
    visible = np.flatnonzero(reader.visible[stored.convs])
    names, keys, convs, times, models, counts, _ = stored.take(visible[np.argsort(stored.keys[visible])])
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    starts = np.flatnonzero(is_first)
    convs = by_claim[np.minimum.reduceat(np.argsort(by_claim)[convs], starts)].astype(np.int32)
    # As an unsigned number, `NO_TIME` is later than any time.
    times = np.minimum.reduceat(times.view(np.uint64), starts).view(np.int64)
    times = np.where(times == NO_TIME, reader.snapshot.catalog.created_at[convs], times)
    models, counts = (np.maximum.reduceat(column, starts, axis=-1) for column in (models, counts))
    return Replies(
        names, keys[starts], convs, times, models, counts, prices.costs(reader, names, models, times, counts)
    )
