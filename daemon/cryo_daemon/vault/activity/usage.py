"""Totals of the tokens that replies used. They come from the segments' usage columns, and no text is read.

A reply can be stored several times: as it grew, and in each fork that copied it. It counts once, with the
greatest of its counts, for the conversation that had it first among those that the reader may see.
"""

import weakref
from collections.abc import Callable
from datetime import UTC, tzinfo
from typing import NamedTuple

import numpy as np
from msgspec import structs

from cryo_daemon.store import columns
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import conversation_key, id_of
from cryo_daemon.store.table import NO_TIME, Labels
from cryo_daemon.vault.activity import prices
from cryo_daemon.vault.core import filter_masks
from cryo_daemon.vault.core.local_days import date_of, local_days
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.listing import NO_FILTERS
from cryo_protocol.activity import Grouping, Usage, UsageRow
from cryo_protocol.archive import Filters

_PERIODS = ("day", "week", "month")


class _Replies(NamedTuple):
    """Each array has a value for each distinct reply."""

    # The mask of conversations that they were chosen from.
    visible: Array
    convs: Array
    times: Array
    model_names: list[str]
    models: Array
    counts: Array
    costs: Array


_REPLIES: weakref.WeakKeyDictionary[Catalog, _Replies] = weakref.WeakKeyDictionary()


def usage_report(
    reader: Reader, by: Grouping = "day", filters: Filters = NO_FILTERS, zone: tzinfo = UTC
) -> Usage:
    """Times and models are filtered reply by reply. Days begin at midnight in `zone`."""
    replies = _replies(reader)
    is_chosen = reader.passing(structs.replace(filters, after=None, before=None, models=()))[replies.convs]
    if filters.after is not None or filters.before is not None:
        is_chosen &= filter_masks.within(replies.times, filters)
    if filters.models:
        wanted = [filter_masks.label_matches(name, filters.models) for name in replies.model_names]
        is_chosen &= np.array(wanted, bool)[replies.models]
    chosen = slice(None) if is_chosen.all() else np.flatnonzero(is_chosen)
    groups, names = _grouped(reader, by, replies, chosen, zone)
    costs = replies.costs[chosen]
    is_unpriced = np.isnan(costs)
    summed = (None, *replies.counts[:4, chosen], np.where(is_unpriced, 0, costs), is_unpriced)
    sums = np.array([np.bincount(groups, column, len(names)) for column in summed], np.float64)
    rows = [_row(name, own) for name, own in zip(names, sums.T.tolist(), strict=True) if own[0]]
    if by not in _PERIODS:
        rows.sort(key=lambda row: (-row.total_tokens, row.group or ""))
    for row in rows if by == "session" else ():
        row.title = reader.summarise(
            reader.snapshot.catalog.find(conversation_key(row.group or "")) or 0
        ).title
    unpriced = np.unique(replies.models[chosen][is_unpriced]).tolist()
    unpriced_names = sorted(replies.model_names[model] or "unknown" for model in unpriced)
    return Usage(by, rows, _row(None, sums.sum(axis=1).tolist()), unpriced_names)


def _row(group: str | None, sums: list[float]) -> UsageRow:
    replies, fresh, output, read, written, cost, unpriced = sums
    estimate = round(cost, 6) if unpriced < replies else None
    return UsageRow(
        group, int(replies), int(fresh), int(output), int(read), int(written), estimate, int(unpriced)
    )


def _grouped(
    reader: Reader, by: Grouping, replies: _Replies, chosen: Array | slice, zone: tzinfo
) -> tuple[Array, list[str | None]]:
    """The number of each chosen reply's group, and the groups' names."""
    catalog, mask = reader.snapshot.catalog, reader.masking.text if reader.masking else str
    if by == "model":
        return _named(replies.models[chosen], lambda model: replies.model_names[model] or None)
    if by == "session":
        sessions = _ancestry(catalog, reader.visible, lambda labels: labels.parent)[0]
        return _named(sessions[replies.convs[chosen]], lambda conv: id_of(catalog.describe(conv)[0]))
    if by in ("project", "source"):
        labels = catalog.label_of[replies.convs[chosen]]
        return _named(labels, lambda label: mask(getattr(catalog.labels[label], by) or "") or None)

    def period(day: int) -> str | None:
        if day < 0:
            return None
        # 1 January 1970 was a Thursday.
        return str(date_of(day - (day + 3) % 7 if by == "week" else day))[: 7 if by == "month" else 10]

    times = replies.times[chosen]
    return _named(np.where(times == NO_TIME, -1, local_days(times, zone)) + 1, lambda day: period(day - 1))


def _named(values: Array, name_of: Callable[[int], str | None]) -> tuple[Array, list[str | None]]:
    """Groups small numbers by their names, in order of the least number with each name."""
    names: dict[str | None, int] = {}
    used = np.flatnonzero(occurrences := np.bincount(values))
    group_of = np.zeros(len(occurrences), np.intp)
    group_of[used] = columns.numbered(map(name_of, used.tolist()), names, np.intp)
    return group_of[values], list(names)


def _ancestry(catalog: Catalog, visible: Array, link: Callable[[Labels], str | None]) -> tuple[Array, Array]:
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


def _replies(reader: Reader) -> _Replies:
    catalog = reader.snapshot.catalog
    replies = _REPLIES.get(catalog)
    if replies is None or not np.array_equal(replies.visible, reader.visible):
        _REPLIES[catalog] = replies = _distinct_replies(reader)
    return replies


def _distinct_replies(reader: Reader) -> _Replies:
    catalog, names = reader.snapshot.catalog, dict[str, int]()
    usages = [part.usage for part in catalog.parts]
    convs = np.concatenate([part.convs[part.usage.rows] for part in catalog.parts])
    keys, times = (np.concatenate([getattr(one, name) for one in usages]) for name in ("keys", "times"))
    models = np.concatenate(
        [columns.numbered(one.model_names, names, np.int32)[one.models] for one in usages]
    )
    counts = np.concatenate([one.counts for one in usages], axis=1)

    order = np.flatnonzero(reader.visible[convs])
    order = order[np.argsort(keys[order])]
    is_first = np.ones(len(order), bool)
    is_first[1:] = keys[order[1:]] != keys[order[:-1]]
    starts = np.flatnonzero(is_first)
    # An origin comes before its forks. A subagent comes before the parent that only relayed its replies.
    fork_depths = _ancestry(catalog, reader.visible, lambda labels: labels.forked_from)[1]
    is_main = catalog.where(lambda labels: labels.parent is None)
    by_claim = np.lexsort((catalog.creation_rank, is_main, fork_depths))
    owners = by_claim[np.minimum.reduceat(np.argsort(by_claim)[convs[order]], starts)]
    # As an unsigned number, `NO_TIME` is later than any time.
    times = np.minimum.reduceat(times[order].view(np.uint64), starts).view(np.int64)
    times = np.where(times == NO_TIME, catalog.created_at[owners], times)
    counts = np.maximum.reduceat(counts[:, order], starts, axis=1)
    models = np.maximum.reduceat(models[order], starts)
    costs = prices.costs(reader, list(names), models, times, counts)
    return _Replies(reader.visible, owners, times, list(names), models, counts, costs)
