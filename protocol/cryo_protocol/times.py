"""Times as people type them in a filter.

Words such as `today` and `last week` mean the user's own days. A written date means the same on every
machine, so it is in UTC unless a zone is asked for. A zone of None is that of this process.
"""

import os
import re
import time
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import LATEST_TIME

_DAY = 86_400
# A bare "m" is left out: it could mean minutes or months.
_UNITS = {
    "s|sec|second": 1,
    "min|minute": 60,
    "h|hr|hour": 3_600,
    "d|day": _DAY,
    "w|wk|week": 7 * _DAY,
    "mo|month": 30 * _DAY,
    "y|yr|year": 365 * _DAY,
}
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_ADVICE = (
    "use YYYY-MM-DD, an ISO time, Unix seconds, an age such as 90min, 12h, 7d or 3mo, "
    "or words such as today, monday or 'last week'"
)


def parse_bound(text: str, *, end: bool, zone: tzinfo | None = None, written_zone: tzinfo = UTC) -> int:
    """One inclusive end of a range, in Unix seconds.

    A day, week, month or year stands for its first second or, with `end`, for its last. Words are read in
    `zone`, and dates and times that name no zone in `written_zone`.
    """
    try:
        first, last = _span(" ".join(text.lower().split()), zone, written_zone)
    except (ValueError, OverflowError):
        raise BadInput(f"Invalid date format: {text!r}: {_ADVICE}") from None
    # Stored times lie in 0..LATEST_TIME, so a bound is clamped to one second outside that range.
    return max(-1, min(last, LATEST_TIME)) if end else max(0, min(first, LATEST_TIME + 1))


def is_day_in_words(text: str) -> bool:
    return _days_in_words(text, date.today()) is not None


def zone_named(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadInput(f"Unknown time zone {name!r}: give a name such as Europe/Paris") from None


def zone_of_process(variable: str | None, utc_offset: int) -> tzinfo:
    """The zone of another process on this machine, from its TZ variable and its seconds east of UTC.

    It has its summer times if the zone's name can be found, and otherwise only the present offset.
    """
    from zoneinfo import ZoneInfo

    offset = timedelta(seconds=utc_offset)
    name = ("/etc/localtime" if variable is None else variable).removeprefix(":")
    try:
        if name.startswith("/"):  # A link into the zone database.
            name = os.path.realpath(name).rpartition("/zoneinfo/")[2]
        zone = ZoneInfo(name)
    except (OSError, ValueError, KeyError):
        return timezone(offset)
    return zone if datetime.now(zone).utcoffset() == offset else timezone(offset)


def _span(text: str, zone: tzinfo | None, written_zone: tzinfo) -> tuple[int, int]:
    now = int(time.time())
    if match := re.fullmatch(r"[@+]?([0-9]+)(\.[0-9]+)?", text):
        if len(match[1]) == 4 and match[2]:
            raise ValueError("a year and a month, or seconds")
        # Thirteen digits as seconds would lie beyond the year 30000: they are JavaScript's milliseconds.
        moment = int(match[1]) // (1000 if len(match[1]) == 13 else 1)
    elif text == "now":
        moment = now
    elif days := _days_in_words(text, datetime.fromtimestamp(now, zone).date()):
        return _seconds_between(*days, zone)
    elif match := re.fullmatch(r"([0-9]+) ?([a-z]+)(?: ago)?", text):
        (unit,) = (seconds for names, seconds in _UNITS.items() if re.fullmatch(f"({names})s?", match[2]))
        moment = now - int(match[1]) * unit
    elif ":" in text or re.match(r"[0-9]{8}t", text):
        parsed = datetime.fromisoformat(text.upper().replace("/", "-").removesuffix(" UTC"))
        implied = UTC if text.endswith(" utc") else written_zone
        moment = int(parsed.replace(tzinfo=parsed.tzinfo or implied).timestamp())
    else:
        return _calendar_span(text, written_zone)
    return moment, moment


def _days_in_words(text: str, today: date) -> tuple[date, date] | None:
    """The first day that the words name, and the day after the last. Weeks begin on Monday."""
    monday = today - timedelta(today.weekday())
    match re.split(r"[-_\s]+", text.strip().lower()):
        case ["today"]:
            day = today
        case ["yesterday"]:
            day = today - timedelta(1)
        case ["this" | "last" as which, "week"]:
            day = monday - timedelta(7 * (which == "last"))
            return day, day + timedelta(7)
        case ["this" | "last" as which, "month"]:
            return _month(today.year, today.month - (which == "last"))
        case ["this" | "last" as which, "year"]:
            year = today.year - (which == "last")
            return date(year, 1, 1), date(year + 1, 1, 1)
        case ["this", name] if (weekday := _weekday(name)) is not None:
            day = monday + timedelta(weekday)
        case ["last", name] if (weekday := _weekday(name)) is not None:
            day = today - timedelta((today.weekday() - weekday) % 7 or 7)
        case [name] if (weekday := _weekday(name)) is not None:
            day = today - timedelta((today.weekday() - weekday) % 7)
        case _:
            return None
    return day, day + timedelta(1)


def _weekday(word: str) -> int | None:
    named = (number for number, name in enumerate(_WEEKDAYS.split()) if name.startswith(word))
    return next(named, None) if len(word) >= 3 else None


def _month(year: int, month: int) -> tuple[date, date]:
    """Its first day, and that of the next. Month 0 is December of the year before."""
    first, following = (date(year + index // 12, index % 12 + 1, 1) for index in (month - 1, month))
    return first, following


def _seconds_between(first: date, following: date, zone: tzinfo | None) -> tuple[int, int]:
    # Each midnight is looked up, because a day on which the clocks change does not have 24 hours.
    start, stop = (datetime(day.year, day.month, day.day, tzinfo=zone) for day in (first, following))
    return int(start.timestamp()), int(stop.timestamp()) - 1


def _calendar_span(text: str, zone: tzinfo) -> tuple[int, int]:
    year, month, day = _calendar_date(text)
    first = date(year, month, 1 if day is None else day)
    if first == date.max:  # No date follows it.
        return _seconds_between(first, first, zone)[0], LATEST_TIME
    return _seconds_between(*(_month(year, month) if day is None else (first, first + timedelta(1))), zone)


def _calendar_date(text: str) -> tuple[int, int, int | None]:
    words = re.split(r"[-/., ]+", re.sub(r"(?<=[0-9])(st|nd|rd|th)\b", "", text))
    named = [
        number
        for word in words
        for number, month in enumerate(_MONTHS.split(), 1)
        if len(word) >= 3 and month.startswith(word)
    ]
    (year,) = (word for word in words if word.isdecimal() and len(word) == 4)
    small = [int(word) for word in words if word.isdecimal() and len(word) <= 2]
    if len(named) > 1 or len(words) != 1 + len(named) + len(small) or len(words) not in (2, 3):
        raise ValueError(text)
    if not named and len(small) == 2 and words[0] != year:
        if small[0] != small[1] and max(small) <= 12:
            raise BadInput(f"Invalid date format: {text!r} could be day/month or month/day: use YYYY-MM-DD")
        small.sort()
    month, *day = named + small
    return int(year), month, day[0] if day else None
