"""Numbers, times and titles as the commands print them."""

import sys
from datetime import datetime, timedelta, tzinfo
from pathlib import Path

from cryo_daemon.cli.caller import Surroundings
from cryo_daemon.text.plurals import counted
from cryo_daemon.text.printable import one_line
from cryo_protocol.archive import Summary
from cryo_protocol.times import zone_of_process


def plain_title(title: str | None) -> str:
    return "Untitled" if title is None else one_line(title)


def listing_line(summary: Summary) -> str:
    """Cryo Vault 0.2's `[ID] TITLE`. Scripts count these lines, so it is always one."""
    return f"[{one_line(summary.id)}] {plain_title(summary.title)}"


def short_path(path: Path | str) -> str:
    """The path with `~` for the home folder. For terminals only."""
    from cryo_daemon.machine import paths

    return paths.short(path)


def tallied(counts: dict[str, int]) -> str:
    """Such as `0 new, 1,200 unchanged`: the first count, and the others that are not zero."""
    return ", ".join(f"{count:,} {word}" for n, (word, count) in enumerate(counts.items()) if count or not n)


def cut_short(lines: list[str], limit: int, advice: str) -> list[str]:
    """The first `limit` lines, then a count of the rest. A single extra line is shown instead."""
    rest = len(lines) - limit
    return [*lines[:limit], f"and {rest:,} more. {advice}"] if rest > 1 else lines


def size(count: int) -> str:
    """Bytes in units of 1024, as Cryo Vault 0.2 counts them."""
    for unit, scale in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if count >= scale:
            return f"{count / scale:.2f} {unit}"
    return counted(count, "byte")


def caller_zone(surroundings: Surroundings) -> tzinfo:
    """The caller's zone with its summer times if that can be found, else its present offset."""
    if sys.platform == "win32" and "TZ" not in surroundings.environ:
        from cryo_daemon.cli.system_zone import SystemZone

        return SystemZone(timedelta(seconds=surroundings.utc_offset))
    return zone_of_process(surroundings.environ.get("TZ"), surroundings.utc_offset)


def local_time(seconds: int, zone: tzinfo, pattern: str = "%Y-%m-%d %H:%M") -> str:
    try:
        return datetime.fromtimestamp(seconds, zone).strftime(pattern)
    except (OverflowError, ValueError, OSError):  # East of Greenwich, the last day is in the year 10000.
        return str(seconds)
