import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput, NotFound, Refused
from cryo_protocol.sessions import Message, Session, StreamFinalize, StreamMessage, StreamStart
from tests.server.rig import chat


def session(id, *texts, **fields):
    return Session(id, messages=[Message("user", text) for text in texts], **fields)


def test_add_search_read_and_list(cryo):
    with cryo.client() as client:
        assert client.stats().session_count == 0 and not cryo.db.exists()
        tally = client.add(session(f"s{n:03}", f"filler {n}", created_at=1000 + n) for n in range(150))
        assert tally.new == 150 and tally.ids == [f"s{n:03}" for n in range(150)]
        pet = session("pet", "a quokka", "two", "three", title="Pets", source="notes", created_at=5000)
        pet.messages[1].hidden = True
        assert client.add(pet).new == 1 and client.add(pet).unchanged == 1

        (hit,) = client.search("quokka").hits
        assert (hit.session.title, hit.snippet.number, hit.snippet.text) == ("Pets", 1, "a quokka")
        assert client.search("quokka", filters=Filters(sources=("other",))).hits == []
        assert client.search("quokka", exclude="three").hits == []
        page = client.search("filler", limit=5, offset=148)
        assert (len(page.hits), page.total) == (2, 150)

        def texts(**how):
            return [message.content for message in client.read("pe", **how).messages]

        assert texts() == ["a quokka", "two", "three"]
        assert texts(hidden=False) == ["a quokka", "three"]
        assert texts(first=2, last=2) == ["two"]
        assert [each.id for each in client.first(2)] == ["s000", "s001"]
        assert [each.id for each in client.last(2)] == ["s149", "pet"]
    with pytest.raises(Refused):
        client.stats()


def test_streamed_messages_are_searchable_at_once_and_the_client_outlives_a_restart(cryo):
    client = cryo.client()
    client.stream([StreamStart(Session("live", "Live")), StreamMessage("live", Message("user", "numbat"))])
    assert client.search("numbat").total == 1
    cryo.stop()
    assert client.stream(StreamFinalize("live")).finalised == ["live"]
    assert client.stream(StreamMessage("unknown", Message("user", "lost"))).orphans == 1
    client.add(session("logged", "x"))
    assert client.flush() >= 1 and client.flush() == 0


def test_import_of_a_relative_path(cryo, monkeypatch):
    (cryo.home / "chats.json").write_text(json.dumps([chat("a", "one"), chat("b", "two")]))
    monkeypatch.chdir(cryo.home)
    assert cryo.client().import_path("chats.json", source="mine").new == 2
    assert cryo.client().stats().sources == {"mine": 2}


def test_failures_come_as_their_classes(cryo):
    client = cryo.client()
    with pytest.raises(NotFound):
        client.read("absent")
    for mistake in (
        lambda: client.search("(", mode="regex"),
        lambda: client.search("x", mode="fuzzy"),
        lambda: client.search("x", limit=-1),
        lambda: client.last(-1),
        lambda: client.add(Session(messages=[Message("wizard", "x")])),
        lambda: client.add(session("a", "half \ud800")),
        lambda: client.import_path(cryo.home / "absent.zip"),
        lambda: client.import_path("nul\0"),
        lambda: client.add({"id": "a dict", "messages": []}),
    ):
        with pytest.raises(BadInput):
            mistake()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the process's zone cannot be changed")
def test_today_in_a_query_is_the_callers_day(cryo):
    now, client = int(time.time()) // 3600, cryo.client()
    client.add(session(str(hour), "quokka", created_at=hour * 3600) for hour in range(now - 25, now + 25))
    query, patch = "quokka after:today", pytest.MonkeyPatch()
    try:
        for zone, utc_hour_at_midnight in (("Asia/Tokyo", 15), ("AAA+7", 7)):
            patch.setenv("TZ", zone)
            time.tzset()
            for ids in (
                [hit.session.id for hit in client.search(query, limit=99).hits],
                [hit.session.id for hit in client.search_messages(query, limit=99).hits],
                [json.loads(line)["id"] for line in client.export(search=query).splitlines()],
            ):
                assert min(map(int, ids)) % 24 == utc_hour_at_midnight
    finally:
        patch.undo()
        time.tzset()


def test_threads_share_a_client(cryo):
    client = cryo.client()
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda n: client.add(session(f"t{n}", "x")).new, range(40))) == 40
    assert client.stats().session_count == 40


def test_of_several_sessions_a_bad_one_fails_alone_and_is_named_by_its_place(cryo):
    sessions = [session(f"s{n}", "x") for n in range(1, 141)]
    sessions[1].messages[0].content = "half \ud800"
    sessions[2].messages[0].role = "wizard"
    sessions[129].metadata_json = "no object"
    tally = cryo.client().add(sessions)
    assert (tally.new, tally.failed) == (137, 3)
    assert [problem.where for problem in tally.problems] == ["session 2", "session 3", "session 130"]
    assert tally.ids == [f"s{n}" for n in range(1, 141) if n not in (2, 3, 130)]


def test_counting_can_be_spared_and_an_address_can_be_read(cryo):
    client = cryo.client()
    client.add(session(f"s{n}", "one", "two words", "three") for n in range(9))
    assert client.search("two words", mode="exact", limit=2).total == 9
    spared = client.search("two words", mode="exact", limit=2, count=False)
    assert len(spared.hits) == 2 and spared.total < 9
    for address, numbers in {"s1#2": [2], "s1#2-": [2, 3], "s1#-2": [1, 2]}.items():
        assert [message.number for message in client.read(address).messages] == numbers


def test_exports_are_those_of_the_command(cryo, tmp_path):
    with cryo.client() as client:
        client.add([session("one", "first", "```sh\nls\n```"), session("two", "other")])
        assert client.export() == cryo.ok("export")
        assert client.export("on#2", format="html", share=True) == cryo.ok(
            "export", "on#2", "--share", "-f", "html"
        )
        assert client.export([]) == client.export(search="absent") == ""
        assert client.export_file(tmp_path / "a.csv", search="other") == 1
        assert (tmp_path / "a.csv").read_bytes().decode("utf-8-sig") == client.export("two", format="csv")
        assert client.export_file(tmp_path / "b.csv", format="jsonl") == 2
        assert (tmp_path / "b.csv").read_text() == client.export()
        with pytest.raises(BadInput, match="Cannot export as pdf"):
            client.export_file(tmp_path / "a.pdf")
        assert (client.export_notes(tmp_path / "n").new, client.export_notes(tmp_path / "n").unchanged) == (
            2,
            2,
        )
        assert [(block.language, block.code) for block in client.code_blocks("one#2")] == [("sh", "ls\n")]
        with pytest.raises(NotFound):
            client.export("absent")
