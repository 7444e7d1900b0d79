"""The vault's operations that the page brought: counts, pages of a listing and windows."""

import random
from collections import Counter
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs

from cryo_daemon.ui.visit import period_bounds
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.marks.api import set_marks
from cryo_daemon.vault.query.api import (
    facets_of,
    latest_sessions,
    search_archive,
    sessions_by_period,
)
from cryo_daemon.vault.reading.api import outline_of, read_window
from cryo_daemon.vault.write.api import add_sessions
from cryo_daemon.vault.write.open_vault import open_vault
from cryo_protocol.archive import Filters, MarkChange, Query
from cryo_protocol.errors import NotFound, Refused
from cryo_protocol.sessions import LATEST_TIME, Message, Session
from tests.ui.rig import BEGAN


@pytest.fixture
def vault(home):
    (home / "db").mkdir()
    vault = open_vault(home / "db")
    yield vault
    vault.close()


def session(id, *texts, **fields):
    return Session(
        id, messages=[Message(("user", "model")[n % 2], text) for n, text in enumerate(texts)], **fields
    )


def test_each_count_is_what_its_filter_then_finds(vault):
    chance = random.Random(20)
    sessions = []
    for n in range(80):
        one = session(f"s{n}", *chance.choices(["red kiln", "blue kiln", "red clay", "glaze"], k=2))
        one.source, one.model, one.project = (chance.choice([f"{kind}1", f"{kind}2", None]) for kind in "smp")
        one.created_at = BEGAN - chance.randrange(800) * 86_400
        one.messages[1].created_at = one.created_at + chance.randrange(200) * 86_400
        one.messages[1].model = chance.choice([None, None, "m1", "m3"])
        one.parent = f"s{chance.randrange(10)}" if n >= 70 else None
        sessions.append(one)
    sessions[20].source, sessions[20].messages[0].content = "s2", "I typed source:s1 red"
    add_sessions(vault, sessions)
    set_marks(vault, [f"s{n}" for n in range(0, 80, 3)], MarkChange(starred=True, add_tags=("t",)))
    reader = vault.reader()
    for text in ("", "kiln", '"red kiln"', "source:s1 red"):
        facets = facets_of(reader, Query(text), UTC)
        fields = {
            "sources": facets.sources,
            "models": facets.models,
            "projects": facets.projects,
            "tags": facets.tags,
        }
        assert all(fields.values()) and len(facets.periods) > 1
        claims = [
            (Filters(**{field: (value,)}), n)
            for field, counts in fields.items()
            for value, n in counts.items()
        ]
        claims += [(Filters(**period_bounds(period)), n) for period, n in facets.periods.items()]
        for filters, count in [*claims, (Filters(starred=True), facets.starred)]:
            assert (
                len(search_archive(reader, Query(text, filters=filters, fold_subagents=True)).hits) == count
            )
    assert facets.sources["s2"] == 1, "It is a hit because it holds the query as it is."
    with pytest.raises(Refused):
        facets_of(vault.reader(audience=AI_CLIENT), Query("kiln"), UTC)
    whole, total = latest_sessions(reader, 100, 0, Filters())
    assert [
        one for start in range(0, 80, 7) for one in latest_sessions(reader, 7, start, Filters())[0]
    ] == whole
    assert total == len(whole) == 70 and whole[0].latest_at > whole[-1].latest_at


@pytest.mark.parametrize("name", ["America/Santiago", "Asia/Kathmandu", "Pacific/Kiritimati"])
def test_periods_agree_with_the_calendar_of_the_zone(vault, name):
    chance, zone = random.Random(20), ZoneInfo(name)
    # Two a day, over a year in which Santiago's clocks skip a midnight.
    times = [BEGAN + day * 43_200 + chance.randrange(-5, 6) * 3600 for day in range(-2, 730)]
    add_sessions(vault, [session(f"s{n}", "x", created_at=time) for n, time in enumerate(times)])
    for by, length in (("day", 10), ("month", 7), ("year", 4)):
        expected = Counter(datetime.fromtimestamp(time, zone).isoformat()[:length] for time in times)
        assert sessions_by_period(vault.reader(), by, Filters(), zone) == expected


def test_the_first_and_the_last_possible_time_have_a_year(vault):
    add_sessions(vault, [session("a", "x", created_at=1), session("b", "y", created_at=LATEST_TIME)])
    assert sessions_by_period(vault.reader(), "year", Filters(), UTC) == {"1970": 1, "9999": 1}


def test_windows_follow_the_thread_or_a_branch(vault):
    first = session("a", "ask", "old kiln", "more", "old end", updated_at=1)
    for copy in (
        first,
        structs.replace(session("a", "ask", "new", "kiln again"), updated_at=2),
        session("b", "kiln"),
    ):
        add_sessions(vault, [copy])
    reader = vault.reader()

    def shown(*arguments, **how):
        return [
            (one.message.content, one.versions) for one in read_window(reader, "a", *arguments, **how).items
        ]

    assert shown(None, 9, 9) == [("ask", []), ("new", [2, 5]), ("kiln again", [])]
    assert (
        shown(3, 9, 9)
        == shown(1, 9, 9, via=2)
        == [("ask", []), ("old kiln", [2, 5]), ("more", []), ("old end", [])]
    )
    middle = read_window(reader, "a", 3, 1, 0)
    assert (middle.first, middle.last, middle.earlier, middle.later, middle.is_on_thread) == (
        2,
        3,
        True,
        True,
        False,
    )
    with pytest.raises(NotFound):
        read_window(reader, "a", 7, 1, 1)
    assert [one.text for one in outline_of(reader, "a", 5).prompts] == ["ask", "kiln again"]


def test_two_letters_are_sought_inside_words_only_once_the_typing_has_ended(vault):
    add_sessions(vault, [session("a", "postgresql")])
    queries = [Query("ql", as_you_type=True), Query("sql", as_you_type=True), Query("ql")]
    assert [search_archive(vault.reader(), query).total for query in queries] == [0, 1, 1]
