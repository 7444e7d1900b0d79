"""Times as people type them in a filter, and as they are printed."""

import re
import time
from datetime import UTC, datetime, timedelta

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
_ADVICE = "use YYYY-MM-DD, an ISO time, Unix seconds, or an age such as 90min, 12h, 7d or 3mo"


def parse_bound(text: str, *, end: bool) -> int:
    """One inclusive end of a range, in Unix seconds. A time without a zone is in UTC.

    A day or a month stands for its first second or, with `end`, for its last.
    """
    try:
        first, last = _span(" ".join(text.lower().split()))
    except (ValueError, OverflowError):
        raise BadInput(f"Invalid date format: {text!r}: {_ADVICE}") from None
    # Stored times lie in 0..LATEST_TIME, so a bound is clamped to one second outside that range.
    return max(-1, min(last, LATEST_TIME)) if end else max(0, min(first, LATEST_TIME + 1))


def storable(seconds: int | None) -> int | None:
    """A time outside what the store holds counts as unknown."""
    return seconds if seconds is not None and 0 <= seconds <= LATEST_TIME else None


def format_utc(seconds: int) -> str:
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat(" ") + " UTC"


def _span(text: str) -> tuple[int, int]:
    now = int(time.time())
    if match := re.fullmatch(r"[@+]?([0-9]+)(\.[0-9]+)?", text):
        if len(match[1]) == 4 and match[2]:
            raise ValueError("a year and a month, or seconds")
        # Thirteen digits as seconds would lie beyond the year 30000: they are JavaScript's milliseconds.
        moment = int(match[1]) // (1000 if len(match[1]) == 13 else 1)
    elif text == "now":
        moment = now
    elif text in ("today", "yesterday"):
        midnight = now - now % _DAY - (_DAY if text == "yesterday" else 0)
        return midnight, midnight + _DAY - 1
    elif match := re.fullmatch(r"([0-9]+) ?([a-z]+)(?: ago)?", text):
        (unit,) = (seconds for names, seconds in _UNITS.items() if re.fullmatch(f"({names})s?", match[2]))
        moment = now - int(match[1]) * unit
    elif ":" in text or re.match(r"[0-9]{8}t", text):
        parsed = datetime.fromisoformat(text.upper().replace("/", "-").removesuffix(" UTC"))
        moment = int(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp())
    else:
        return _calendar_span(text)
    return moment, moment


def _calendar_span(text: str) -> tuple[int, int]:
    year, month, day = _calendar_date(text)
    start = int(datetime(year, month, 1 if day is None else day, tzinfo=UTC).timestamp())
    if day is not None:
        return start, start + _DAY - 1
    return start, int(datetime(year + month // 12, month % 12 + 1, 1, tzinfo=UTC).timestamp()) - 1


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
