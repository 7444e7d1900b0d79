import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from cryo_daemon.text.times import format_utc
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import LATEST_TIME
from cryo_protocol.times import parse_bound

MIDNIGHT = 1_705_276_800  # 2024-01-15


def span(text, zone=UTC, **more):
    return tuple(parse_bound(text, end=end, zone=zone, **more) for end in (False, True))


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-15",
        " 2024-1-15 ",
        "2024/01/15",
        "2024.01.15",
        "15.01.2024",
        "1/15/2024",
        "15 Jan 2024",
        "JANUARY 15th, 2024",
    ],
)
def test_a_day_runs_from_midnight_utc_to_its_last_second(text):
    assert span(text) == (MIDNIGHT, MIDNIGHT + 86_399)


@pytest.mark.parametrize(
    "text",
    [
        "1705314600",
        "@1705314600.7",
        "1705314600000",
        "2024-01-15T10:30",
        "2024-01-15t10:30:00z",
        "2024-01-15 12:30:00+02:00",
        "2024-01-15 10:30:00 UTC",
        "20240115T103000Z",
    ],
)
def test_a_moment_is_both_ends(text):
    assert span(text) == (MIDNIGHT + 37_800,) * 2


def test_months():
    assert span("2024-02") == span("feb 2024") == (span("2024-02-01")[0], span("2024-02-29")[1])
    assert span("2023-12")[1] + 1 == span("2024-01")[0]


@pytest.mark.parametrize(
    ("text", "age"), [("7d", 604_800), ("90min", 5_400), ("2 Weeks ago", 1_209_600), ("now", 0)]
)
def test_ages(monkeypatch, text, age):
    monkeypatch.setattr(time, "time", lambda: MIDNIGHT + 100.5)
    assert span(text) == (MIDNIGHT + 100 - age,) * 2
    assert span("yesterday") == span("2024-01-14")


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("today", "2025-03-10", "2025-03-10"),
        ("Yesterday", "2025-03-09", "2025-03-09"),  # It has 23 hours.
        ("monday", "2025-03-10", "2025-03-10"),
        ("last monday", "2025-03-03", "2025-03-03"),
        ("tues", "2025-03-04", "2025-03-04"),
        ("this friday", "2025-03-14", "2025-03-14"),
        ("this week", "2025-03-10", "2025-03-16"),
        ("last-week", "2025-03-03", "2025-03-09"),
        ("this  month", "2025-03-01", "2025-03-31"),
        ("last month", "2025-02-01", "2025-02-28"),
        ("last year", "2024-01-01", "2024-12-31"),
    ],
)
def test_words_are_the_users_own_days(monkeypatch, text, first, last):
    zone = ZoneInfo("America/Los_Angeles")
    monkeypatch.setattr(time, "time", datetime(2025, 3, 10, 21, 42, tzinfo=zone).timestamp)
    shown = [datetime.fromtimestamp(bound, zone).strftime("%Y-%m-%d %H:%M:%S") for bound in span(text, zone)]
    assert shown == [f"{first} 00:00:00", f"{last} 23:59:59"]


def test_a_written_date_is_in_utc_unless_a_zone_is_asked_for(monkeypatch):
    tokyo = ZoneInfo("Asia/Tokyo")
    assert span("2024-01-15", tokyo)[0] == MIDNIGHT
    for text in ("2024-01-15", "2024-01-15 00:00"):
        assert span(text, written_zone=tokyo)[0] == MIDNIGHT - 9 * 3600
    for text in ("2024-01-15 00:00 UTC", "2024-01-15T00:00Z", str(MIDNIGHT)):
        assert span(text, written_zone=tokyo)[0] == MIDNIGHT
    assert span("9999-12-31") == (LATEST_TIME - 86_399, LATEST_TIME)
    monkeypatch.setattr(time, "time", lambda: MIDNIGHT)
    assert span("last month") == span("2023-12")


def test_bounds_beyond_any_stored_time_stay_just_outside():
    assert span("1969-01-01") == span("999y") == (0, -1)
    assert span("18446744073709551615") == (LATEST_TIME + 1, LATEST_TIME)
    assert span("1500") == (1500, 1500)
    assert format_utc(LATEST_TIME) == "9999-12-31 23:59:59 UTC"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "soon",
        "5m",
        "-5",
        "2024-02-30",
        "2024-13",
        "2024-01-00",
        "01/02/2024",
        "1/15/24",
        "2024.01",
        "10:30",
        "jan",
        "9" * 5000,
    ],
    ids=lambda text: text[:12],
)
def test_the_ambiguous_and_the_impossible_are_refused(text):
    with pytest.raises(BadInput, match="Invalid date format"):
        parse_bound(text, end=False)
