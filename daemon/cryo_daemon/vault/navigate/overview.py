"""What happened between two dates. It counts from the catalog, and reads text only for memories."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, tzinfo

import numpy as np

from cryo_daemon.store.catalog import Catalog
from cryo_daemon.store.columns import Array
from cryo_daemon.store.flags import BRANCH, HEAD, HIDDEN, ROLE_BITS
from cryo_daemon.store.table import NO_TIME, Labels
from cryo_daemon.vault.core import filter_masks
from cryo_daemon.vault.core.local_days import date_of, local_days
from cryo_daemon.vault.core.reader import Reader
from cryo_daemon.vault.navigate import inline_memories
from cryo_protocol.archive import Filters
from cryo_protocol.recall import Busy, Memories, Overview
from cryo_protocol.sessions import ROLES

_MAX_BUSIEST = 10


def overview_of(
    reader: Reader, filters: Filters, memories: Memories = "include", zone: tzinfo = UTC
) -> Overview:
    """Days begin at midnight in `zone`."""
    among = reader.passing(filters)
    found = Overview() if memories == "only" else _count(reader, among, filters, zone)
    if memories != "none":
        listed = [one for one in inline_memories.inline_memories_of(reader) if among[one.conv]]
        times = np.array([NO_TIME if one.created_at is None else one.created_at for one in listed])
        found.memories = [
            inline_memories.recollection(reader, one)
            for one, kept in zip(listed, within(times, filters), strict=True)
            if kept
        ]
    return found


def message_times(catalog: Catalog) -> Array:
    """By document: a message's own time, else its conversation's start, else `NO_TIME`."""
    times = catalog.times()
    return np.where(times == NO_TIME, catalog.created_at[catalog.conv_of], times)


def within(times: Array, filters: Filters) -> Array:
    """A mask of the times in the filters' period. A missing time passes only if no period is given."""
    if filters.after is None and filters.before is None:
        return np.ones(len(times), bool)
    return filter_masks.within(times, filters)


def _count(reader: Reader, among: Array, filters: Filters, zone: tzinfo) -> Overview:
    catalog = reader.snapshot.catalog
    times, roles = message_times(catalog), catalog.flags & ROLE_BITS
    chosen = among[catalog.conv_of] & (catalog.flags & (HIDDEN | BRANCH) == 0) & (roles != HEAD)
    if filters.roles:
        chosen &= np.isin(roles, list(map(ROLES.index, filters.roles)))
    docs = np.flatnonzero(chosen & within(times, filters))
    convs, times = catalog.conv_of[docs], times[docs]
    times = times[times != NO_TIME]
    by_conv = np.bincount(convs, minlength=catalog.size)
    by_labels = np.bincount(catalog.label_of[convs]).tolist()

    def by(name_of: Callable[[Labels], str | None]) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for labels, count in zip(catalog.labels, by_labels, strict=False):
            if count and (name := name_of(labels)) is not None:
                counts[reader.masking.text(name) if reader.masking else name] += count
        return dict(counts.most_common())

    days, day_counts = np.unique(local_days(times, zone), return_counts=True)
    by_role = Counter(dict(zip(ROLES, np.bincount(roles[docs]).tolist(), strict=False)))
    busiest = np.lexsort((-catalog.recency, -by_conv))[:_MAX_BUSIEST].tolist()
    return Overview(
        session_count=int(np.count_nonzero(by_conv)),
        message_count=len(docs),
        min_time=int(times.min()) if len(times) else None,
        max_time=int(times.max()) if len(times) else None,
        sources=by(lambda labels: labels.source or ""),
        roles=dict((+by_role).most_common()),
        projects=by(lambda labels: labels.project),
        days={
            str(date_of(day)): count for day, count in zip(days.tolist(), day_counts.tolist(), strict=True)
        },
        busiest=[
            Busy(reader.summarise(conv), by_conv.item(conv), int(catalog.numbers[docs[convs == conv]].min()))
            for conv in busiest
            if by_conv[conv]
        ],
    )
