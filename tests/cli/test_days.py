"""Whose days a filter means, and where undated conversations stand."""

import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cryo_daemon.mcp import arguments
from cryo_daemon.mcp.toolbox import Access, Call
from cryo_daemon.mcp.tools.navigate import overview
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput

ZONE = ZoneInfo("America/Los_Angeles")


def at(day, hour):
    return int(datetime(2025, 1, day, hour, 42, tzinfo=ZONE).timestamp())


@pytest.fixture
def evening(shell, monkeypatch):
    """Runs a command at 21:42 in Los Angeles, when it is already the next day in UTC."""
    times = {"before": at(13, 12), "morning": at(14, 9), "late": at(14, 20)}
    shell.add(*(shell.chat(name, "word", created_at=when) for name, when in times.items()))
    monkeypatch.setattr(time, "time", lambda: at(14, 21))
    offset = datetime.now(ZONE).utcoffset().total_seconds()
    return lambda *words: shell.ok(*words, "--json", TZ=ZONE.key, offset=offset)


@pytest.mark.parametrize(
    ("options", "ids", "days"),
    [
        ("--after today", ["morning", "late"], {"2025-01-14": 2}),
        ("--after yesterday --before yesterday", ["before"], {"2025-01-13": 1}),
        ("--after 2025-01-15", ["late"], {"2025-01-15": 1}),
        ("--after 2025-01-14 --before 2025-01-14 --timezone local", ["morning", "late"], {"2025-01-14": 2}),
        ("--after today --timezone Asia/Tokyo", ["morning", "late"], {"2025-01-15": 2}),
        ("--after 1d", ["morning", "late"], {"2025-01-14": 1, "2025-01-15": 1}),
    ],
)
def test_a_period_and_its_days_are_in_the_same_zone(evening, options, ids, days):
    assert [json.loads(line)["id"] for line in evening("last", *options.split()).splitlines()] == ids
    assert json.loads(evening("overview", *options.split()))["days"] == days


def test_a_tool_call_has_the_days_of_its_client(shell, evening):
    call = Call(lambda write: shell.vault(), Access(), None, UNATTENDED, ZONE)
    reply = overview.function(arguments.check(overview, {"after": "today"}, ignore_unknown=False), call)
    assert reply.structured_content()["activity"] == {"2025-01-14": 2}


def test_the_clients_filters_take_words(evening):
    midnight = int(datetime.fromtimestamp(time.time()).replace(hour=0, minute=0).timestamp())
    assert Filters(after="today", before="today") == Filters(midnight, midnight + 86_399)
    with pytest.raises(BadInput, match="soon"):
        Filters(after="soon")


def test_a_zone_alone_chooses_nothing_to_delete(shell, evening):
    assert shell.run("delete", "--timezone", "UTC", "--yes").code != 0
    assert len(shell.found("last")) == 3
    assert "Unknown time zone" in shell.run("last", "--timezone", "Mars").err


def test_undated_imports_bury_nothing_and_are_in_no_period(shell, home):
    rows = [{"id": f"data{n}", "conversations": [{"from": "human", "value": f"word {n}"}]} for n in range(3)]
    (home / "data.json").write_text(json.dumps(rows))
    shell.add(shell.chat("dated", "word", created_at=at(1, 0)))
    shell.ok("add", "data.json")
    shell.add(shell.chat("native", "word"))
    assert shell.found("last", "2") == shell.found("first", "2") == ["dated", "native"]
    assert len(shell.found("last")) == 5
    assert shell.found("last", "--after", "2024-01") == ["dated", "native"]
    assert shell.found("search", "word", "--before", "2024-01") == ["native"]
    told = shell.run("last", "--after", "7d", "--source", "sharegpt", terminal=True).err
    assert "3 conversations with no date" in told
