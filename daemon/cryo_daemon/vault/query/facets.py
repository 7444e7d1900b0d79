"""Counting a search's conversations by source, project, model, tag and time. No text is read for that."""

from collections import Counter
from collections.abc import Sequence
from datetime import tzinfo
from typing import Literal

import numpy as np
from msgspec import Struct

from cryo_daemon.store.columns import Array
from cryo_daemon.store.table import NO_TIME
from cryo_daemon.vault.core import filter_masks
from cryo_daemon.vault.core.local_days import local_days
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.query import subagents
from cryo_daemon.vault.query.search import hits_mask
from cryo_protocol.archive import Filters, Query
from cryo_protocol.errors import Refused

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
    catalog = reader.snapshot.catalog
    times = catalog.times()
    docs = np.flatnonzero(chosen[catalog.conv_of] & (times != NO_TIME) & filter_masks.within(times, filters))
    periods = local_days(times[docs], zone).astype("datetime64[D]").astype(_UNITS[by]).astype(np.int64)
    pairs = periods << 32 | roots[catalog.conv_of[docs]]
    # Neighbouring messages mostly repeat a pair, and dropping those leaves far less to sort.
    pairs = np.unique(pairs[np.diff(pairs, prepend=-1) != 0])
    used, counts = np.unique(pairs >> 32, return_counts=True)
    return dict(zip(map(str, used.astype(_UNITS[by])), counts.tolist(), strict=True))
