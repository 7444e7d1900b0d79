"""The machine's own time zone with its summer times, for where it has no name, as on Windows."""

from datetime import UTC, datetime, timedelta, tzinfo


class SystemZone(tzinfo):
    """`fallback` is the offset of times that the system will not convert, such as those before 1970."""

    def __init__(self, fallback: timedelta) -> None:
        self._fallback = fallback

    def utcoffset(self, wall: datetime | None) -> timedelta | None:
        return None if wall is None else self._offset_at(wall.replace(tzinfo=None))

    def fromutc(self, moment: datetime) -> datetime:
        return moment + self._offset_at(moment.replace(tzinfo=UTC))

    def _offset_at(self, moment: datetime) -> timedelta:
        try:
            return moment.astimezone().utcoffset() or timedelta()
        except (OSError, OverflowError, ValueError):
            return self._fallback

    def dst(self, wall: datetime | None) -> None:
        return None

    def tzname(self, wall: datetime | None) -> None:
        return None
