"""Times as they are stored and printed. `cryo_protocol.times` reads those that people type."""

from datetime import datetime, timedelta

from cryo_protocol.sessions import LATEST_TIME


def storable(seconds: int | None) -> int | None:
    """A time outside what the store holds counts as unknown."""
    return seconds if seconds is not None and 0 <= seconds <= LATEST_TIME else None


def format_utc(seconds: int) -> str:
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat(" ") + " UTC"


def format_iso(seconds: int) -> str:
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat() + "Z"
