"""The day on which each of many times falls, in a time zone."""

from datetime import UTC, date, datetime, timedelta, tzinfo

import numpy as np

from cryo_daemon.store.columns import Array
from cryo_protocol.sessions import LATEST_TIME

DAY = 86_400
_QUARTER_HOUR = 900


def local_days(times: Array, zone: tzinfo) -> Array:
    """Days since 1970. The zone is asked once a day, and every quarter hour of a day on which it changes."""
    if zone is not UTC and len(times):
        safe = np.clip(times, DAY, LATEST_TIME - 2 * DAY)
        days = safe // DAY
        first = days.min()
        used = np.flatnonzero(np.bincount(days - first))
        at_start, at_end = np.zeros((2, used[-1] + 1), np.int64)
        at_start[used], at_end[used] = (_offsets((used + first + later) * DAY, zone) for later in (0, 1))
        offsets, changing = at_start[days - first], (at_start != at_end)[days - first]
        quarters, which = np.unique(safe[changing] // _QUARTER_HOUR, return_inverse=True)
        offsets[changing] = _offsets(quarters * _QUARTER_HOUR, zone)[which]
        times = times + offsets
    found: Array = np.clip(times, 0, LATEST_TIME) // DAY
    return found


def date_of(day: int) -> date:
    return date(1970, 1, 1) + timedelta(day)


def _offsets(times: Array, zone: tzinfo) -> Array:
    offsets = (datetime.fromtimestamp(time, zone).utcoffset() or timedelta() for time in times.tolist())
    return np.array([offset.total_seconds() for offset in offsets], np.int64)
