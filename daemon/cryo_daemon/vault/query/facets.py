"""Counting a search's conversations by source, project, model, tag and time. No text is read for that."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, time, tzinfo
from typing import Literal

import numpy as np
from msgspec import Struct

from cryo_daemon.store.columns import Array
from cryo_daemon.vault.core import filter_masks
from cryo_daemon.vault.core.local_days import DAY
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query import subagents
from cryo_daemon.vault.query.search import hits_mask
from cryo_protocol.archive import Filters, Query
from cryo_protocol.errors import Refused
from cryo_protocol.sessions import LATEST_TIME

Period = Literal["day", "month", "year"]
_UNITS = {"day": "datetime64[D]", "month": "datetime64[M]", "year": "datetime64[Y]"}
_LEAP_YEAR_SECONDS = 367 * 86_400


class Facets(Struct):
    """Labels have the commonest first, and periods the latest. A subagent counts as its conversation."""

    sources: dict[str, int]
    projects: dict[str, int]
    models: dict[str, int]
    tags: dict[str, int]
    starred: int
    # YYYY, or YYYY-MM if the filters leave at most a year. A conversation may count in several.
    periods: dict[str, int]


def facets_of(reader: Reader, query: Query, zone: tzinfo) -> Facets:
    """A query without text counts all that passes its filters."""
    if reader.masking:
        raise Refused("Counts of matches could reveal a secret, so they are not given to an AI client.")
    catalog = reader.snapshot.catalog
    chosen = hits_mask(reader, query) if query.text.strip() else reader.passing(query.filters)
    convs, roots = np.flatnonzero(chosen), _roots(reader, chosen)

    def count(values: Sequence[Sequence[str | None]]) -> dict[str, int]:
        """`values` has what each combination of labels counts as."""
        counts: Counter[str] = Counter()
        own = catalog.label_of[convs]
        is_root = roots[convs] == convs
        for label, number in enumerate(np.bincount(own[is_root]).tolist()):
            for value in filter(None, values[label] if number else ()):
                counts[value] += number
        further = {
            (value, root)
            for label, root in zip(own[~is_root].tolist(), roots[convs[~is_root]].tolist(), strict=True)
            for value in values[label]
            if value and not (chosen[root] and value in values[catalog.label_of[root]])
        }
        counts.update(value for value, _ in further)
        return dict(counts.most_common())

    labels = catalog.labels
    models = count([[one.model] for one in labels])
    # The model filter also passes a conversation in which the model wrote only some of the replies.
    for model in {model for one in labels for model in one.entry_models}:
        reader.task.check()
        passing = chosen & catalog.where_any_row(lambda one, model=model: model in one.entry_models)  # type: ignore[misc]
        if passing.any():
            passing |= chosen & catalog.where(lambda one, model=model: one.model == model)  # type: ignore[misc]
            models[model] = len(np.unique(roots[passing]))
    after, before = query.filters.period
    is_short = after is not None and before is not None and before - after <= _LEAP_YEAR_SECONDS
    periods = _by_period(reader, chosen, roots, query.filters, "month" if is_short else "year", zone)
    return Facets(
        count([[one.source] for one in labels]),
        count([[one.project] for one in labels]),
        dict(Counter(models).most_common()),
        count([one.tags for one in labels]),
        len(np.unique(roots[chosen & catalog.where(lambda one: one.starred)])),
        dict(reversed(periods.items())),
    )


def sessions_by_period(reader: Reader, by: Period, filters: Filters, zone: tzinfo) -> dict[str, int]:
    """How many conversations have a time in each day, month or year, in order of time."""
    chosen = reader.passing(filters)
    return _by_period(reader, chosen, _roots(reader, chosen), filters, by, zone)


def _roots(reader: Reader, chosen: Array) -> Array:
    catalog = reader.snapshot.catalog
    roots = np.arange(catalog.size)
    for conv in np.flatnonzero(chosen & catalog.where(lambda labels: labels.parent is not None)).tolist():
        roots[conv] = subagents.root_of(reader, conv)
    return roots


def _by_period(
    reader: Reader, chosen: Array, roots: Array, filters: Filters, by: Period, zone: tzinfo
) -> dict[str, int]:
    reader.task.check()
    catalog = reader.snapshot.catalog
    times = catalog.times()
    is_counted = chosen[catalog.conv_of] & filter_masks.within(times, filters)
    times, convs = times[is_counted], catalog.conv_of[is_counted]
    if not len(times):
        return {}
    reader.task.check()
    # The zone is asked only when each period begins. The day before and the day after cover every zone.
    ends = np.clip([times.min() - DAY, times.max() + DAY], 0, LATEST_TIME)
    first, last = ends.astype("datetime64[s]").astype(_UNITS[by])
    periods = np.arange(first, last + 1)
    starts = [datetime.combine(day, time(), zone).timestamp() for day in periods[1:].tolist()]
    places = np.searchsorted(np.array(starts, np.int64), times, side="right")
    # Neighbouring messages mostly repeat a period and a conversation, and dropping those leaves less to sort.
    is_new = np.concatenate([[True], (places[1:] != places[:-1]) | (convs[1:] != convs[:-1])])
    pairs = np.unique(places[is_new].astype(np.int64) << 32 | roots[convs[is_new]])
    used, counts = np.unique(pairs >> 32, return_counts=True)
    return dict(zip(map(str, periods[used]), counts.tolist(), strict=True))
