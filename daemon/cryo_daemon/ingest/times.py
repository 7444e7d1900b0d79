"""Times as programs and people write them, to Unix seconds. An unreadable time is None."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo

from cryo_daemon.ingest.findings import DateOrder
from cryo_daemon.text.times import storable
from cryo_protocol import times

# As seconds this would be the year 5138, and as milliseconds it is 1973.
_MILLISECONDS_FROM = 1e11

_NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{1,4})[-./] ?(\d{1,2})[-./] ?(\d{1,4})(?!\d)")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = rf"({_MONTHS.replace(' ', '|')})[a-z]*\.?"
_NAMED_DATE = re.compile(rf"(?i)(?:(\d\d?)[a-z.]*[ -]{_MONTH}|\b{_MONTH} (\d\d?)[a-z]*),?[ -](\d{{4}})")
_CLOCK = re.compile(r"(\d\d?)[:.](\d\d)(?:[:.](\d\d))?")
_MORNING = re.compile(r"(?i)(?<![a-z])(?:a\.?\s?m|vorm)\b|上午|凌晨|午前|오전|ص")
_EVENING = re.compile(r"(?i)(?<![a-z])(?:p\.?\s?m|nachm)\b|下午|晚上|午後|오후|م")
_OFFSET = re.compile(r"(?:(?:GMT|UTC|Z)|(?:GMT|UTC| )([-+])(\d\d?):?(\d\d)?)\s*$")


def zone_named(name: str | None) -> tzinfo | None:
    """None stands for this machine's zone."""
    return None if name is None else times.zone_named(name)


def moment(value: object, zone: tzinfo | None = UTC, order: DateOrder | None = None) -> int | None:
    """Seconds, milliseconds, ISO 8601, or a date as people write it. `zone` is for times without one."""
    if type(value) is float or type(value) is int:
        if 0 <= value < _MILLISECONDS_FROM:
            return int(value)
        return int(value / 1000) if 0 <= value < 1000 * _MILLISECONDS_FROM else None
    if not isinstance(value, str) or len(value) > 80:
        return None
    text = value.strip()
    if text.replace(".", "", 1).isdecimal() and len(text) != len("YYYYMMDD"):
        return moment(float(text))
    try:
        try:
            when: datetime | None = datetime.fromisoformat(text.upper())
        except ValueError:
            when = _written(text, order or date_order([text]))
        if when is None:
            return None
        seconds = int((when if when.tzinfo else when.replace(tzinfo=zone)).timestamp())
    except (ValueError, OverflowError, OSError):
        return None
    return storable(seconds)


def date_order(dates: Iterable[str]) -> DateOrder | None:
    """The order that these dates prove, or None if every one of them can be read both ways."""
    for text in dates:
        if found := _NUMERIC_DATE.search(text):
            if len(found[1]) == 4:
                return "ymd"
            if int(found[1]) > 12:
                return "dmy"
            if int(found[2]) > 12:
                return "mdy"
    return None


def has_am_or_pm(text: str) -> bool:
    return bool(_MORNING.search(text) or _EVENING.search(text))


def _written(text: str, order: DateOrder | None) -> datetime | None:
    if found := _NUMERIC_DATE.search(text):
        first, second, third = map(int, found.groups())
        if len(found[1]) == 4 or order == "ymd":
            year, month, day = first, second, third
        elif order is None and first != second:
            return None
        else:
            year, month, day = (third, first, second) if order == "mdy" else (third, second, first)
    elif found := _NAMED_DATE.search(text):
        month = _MONTHS.split().index((found[2] or found[3]).lower()) + 1
        year, day = int(found[5]), int(found[1] or found[4])
    else:
        return None
    rest = f"{text[: found.start()]} {text[found.end() :]}"
    zone = None
    if offset := _OFFSET.search(rest):
        span = timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
        zone, rest = timezone(-span if offset[1] == "-" else span), rest[: offset.start()]
    clock = _CLOCK.search(rest)
    hour, minute, second = map(int, clock.groups("0")) if clock else (0, 0, 0)
    if _EVENING.search(rest):
        hour = hour % 12 + 12
    elif hour == 12 and _MORNING.search(rest):
        hour = 0
    return datetime(year + 2000 if year < 100 else year, month, day, hour, minute, second, tzinfo=zone)
