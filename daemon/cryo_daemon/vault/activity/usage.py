"""Totals of the tokens that replies used, by period, label or session."""

from collections.abc import Callable
from datetime import UTC, tzinfo

import numpy as np
from msgspec import structs

from cryo_daemon.store import columns
from cryo_daemon.store.columns import Array
from cryo_daemon.store.records import conversation_key, id_of
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.vault.activity.replies import Replies, ancestry, distinct_replies
from cryo_daemon.vault.core import filter_masks
from cryo_daemon.vault.core.local_days import date_of, local_days
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query.listing import NO_FILTERS
from cryo_protocol.activity import Grouping, Usage, UsageRow
from cryo_protocol.archive import Filters

_PERIODS = ("day", "week", "month")


def usage_report(
    reader: Reader, by: Grouping = "day", filters: Filters = NO_FILTERS, zone: tzinfo = UTC
) -> Usage:
    """Times and models are filtered reply by reply. Days begin at midnight in `zone`."""
    replies = distinct_replies(reader)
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
    reader: Reader, by: Grouping, replies: Replies, chosen: Array | slice, zone: tzinfo
) -> tuple[Array, list[str | None]]:
    """The number of each chosen reply's group, and the groups' names."""
    catalog, mask = reader.snapshot.catalog, reader.masking.text if reader.masking else str
    if by == "model":
        return _named(replies.models[chosen], lambda model: replies.model_names[model] or None)
    if by == "session":
        sessions = ancestry(catalog, reader.visible, lambda labels: labels.parent)[0]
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
