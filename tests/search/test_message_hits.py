"""`--in` and `--messages`."""

import json
import random

import pytest

from cryo_daemon.vault.core.audience import Audience
from cryo_daemon.vault.query import search
from cryo_daemon.vault.query.api import search_messages
from cryo_protocol.archive import Query
from cryo_protocol.errors import NotFound
from cryo_protocol.sessions import Message, Session
from tests.mcp.rig import Shim

SECRET = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def results(archive, text, within=None, masked=False, **how):
    return search_messages(archive.vault.reader(audience=Audience(masked=masked)), Query(text, **how), within)


def addresses(found):
    return [f"{hit.session.id}#{hit.snippet.number}" for hit in found.hits]


@pytest.fixture
def chats(archive):
    log = Message("tool", "nginx: upstream timeout", hidden=True)
    archive.add("proxy", "nginx timeout again", "which nginx?", "timeouts in nginx", log, "thanks")
    archive.add("spread", "my nginx", "what about it?", "a timeout")
    archive.add("titled", "hello", "a timeout", title="Nginx")


@pytest.mark.usefixtures("chats")
@pytest.mark.parametrize(
    ("text", "within", "numbers"),
    [
        ("nginx", "pro", [1, 2, 3, 4]),
        ("nginx", "proxy#2-3", [2, 3]),
        ("nginx timeout", "proxy", [1, 3, 4]),
        ('"nginx timeout"', "proxy", [1]),
        ("thanks OR which", "proxy", [2, 5]),
        ("nginx role:model", "proxy", [2]),
        ("nginx timeout", "spread", [1, 3]),
        ("nginx timeout", "titled", [2]),
        ("title:nginx hello", "titled", [1]),
        ("nginx", "titled", []),
        ("thanks", "spread", []),
    ],
)
def test_the_messages_of_one_conversation(archive, text, within, numbers):
    assert [hit.snippet.number for hit in results(archive, text, within).hits] == numbers


def test_the_words_of_a_quotation_count_only_together(archive):
    apart = ["refused a connection"] * 12
    log = Message("tool", "connection refused " + "and more " * 20, hidden=True)
    archive.add("log", *apart, log, "nginx", log)
    archive.add("titled", *apart, "nginx", title="Connection refused")
    for text, within, numbers in [
        ('"connection refused"', "log", [13, 15]),
        ('"connection refused" nginx', "log", [13, 14, 15]),
        ('"connection refused"', "titled", []),
        ('"connection refused" nginx', "titled", [13]),
    ]:
        assert [hit.snippet.number for hit in results(archive, text, within).hits] == numbers, text
        for masked in (False, True):
            hits = archive.search(text, snippets=True, masked=masked).hits
            assert {hit.session.id: hit.snippet and hit.snippet.highlights for hit in hits} == {
                "log": [(0, 18)],
                "titled": None,
            }


def test_a_snippet_is_cut_at_the_quotation(archive):
    archive.add("far", "nginx " + "and more " * 50 + "connection refused")
    assert (
        archive.search('"connection refused" nginx', snippets=True).hits[0].snippet.text.endswith("refused")
    )


@pytest.mark.usefixtures("chats")
def test_a_word_that_only_other_conversations_have_is_no_typo(archive):
    archive.add("other", "many tanks")
    assert not results(archive, "thanks", "other", fuzzy=True).hits
    found = results(archive, "ngnix", "spread", fuzzy=True)
    assert (found.corrected, addresses(found)) == ("nginx", ["spread#1"])


@pytest.mark.parametrize("text", ["kiln", "kiln glaze", '"kiln glaze"', "clay OR slip", "gla*", "laz"])
def test_a_message_is_listed_if_it_would_be_a_hit_alone(archive, text):
    pick = random.Random(19)
    words = ["kiln", "kilns", "glaze", "glazed", "clay", "slip", "wheel", "the"]
    said = [" ".join(pick.choices(words, k=3)) for _ in range(60)]
    archive.add("all", *said[:30])
    archive.shell.ok("flush")
    archive.add("all", *said)
    for number, one in enumerate(said, 1):
        archive.add(str(number), one)
    alone = sorted(int(id) for id in archive.find(text) if id != "all")
    assert 0 < len(alone) < len(said)
    assert [hit.snippet.number for hit in results(archive, text, "all").hits] == alone


def test_pages_count_messages_and_join_up(archive):
    for n in range(9):
        archive.add(f"c{n}", *["kiln " + "and " * n] * (n % 3), "no", title="kiln")
    whole = results(archive, "kiln")
    assert (len(whole.hits), whole.total, whole.total_is_exact) == (9, 9, True)
    pages = [results(archive, "kiln", limit=2, offset=offset) for offset in range(0, 10, 2)]
    assert [one for page in pages for one in addresses(page)] == addresses(whole)
    assert [page.total_is_least for page in pages] == [True, True, True, True, False]
    inside = results(archive, "kiln", "c2", limit=1)
    assert (len(inside.hits), inside.total, inside.total_is_exact) == (1, 2, True)


@pytest.mark.usefixtures("chats")
def test_a_long_listing_is_made_in_a_worker(archive, monkeypatch):
    monkeypatch.setattr(search, "MAX_READS_IN_DAEMON", 1)
    assert addresses(results(archive, "gin", "proxy#2-", mode="exact")) == ["proxy#2", "proxy#3", "proxy#4"]


@pytest.mark.usefixtures("chats")
def test_what_is_deleted_private_or_secret_is_not_listed(archive):
    archive.shell.ok("delete", "proxy#2", "--yes")
    assert addresses(results(archive, "nginx", "proxy")) == ["proxy#1", "proxy#3", "proxy#4"]
    archive.shell.ok("private", "proxy")
    with pytest.raises(NotFound):
        results(archive, "nginx", "proxy", masked=True)
    archive.add("key", f"use ghp_{SECRET}", "a1B2 is a cell")
    assert results(archive, "a1B2", "key").total == 2
    for mode in ("auto", "exact", "regex"):
        masked = results(archive, "a1B2", "key", masked=True, mode=mode, limit=1)
        assert (addresses(masked), masked.total) == (["key#2"], 1)


@pytest.mark.usefixtures("chats")
def test_the_command(archive):
    shell = archive.shell
    assert shell.ok("search", "timeout", "--in", "spr") == "spread#3 user: a timeout\n"
    assert len(shell.ok("search", "timeout", "--messages").splitlines()) == 5
    assert json.loads(shell.ok("search", "timeout", "--in", "spr", "--json"))["snippet"]["number"] == 3
    screen = shell.screen("search", "timeout", "--in", "proxy", "-n", 2)
    assert "  #1 user: nginx timeout again\n  #3 user: timeouts in nginx\n\n1 more." in screen
    unknown = shell.run("search", "timeout", "--in", "nope")
    assert (unknown.code, unknown.err) == (1, "Error: Session not found: nope\n")


def test_the_client_and_mcp(cryo):
    with cryo.client() as client, Shim(cryo) as shim:
        client.add(
            [Session(id, messages=[Message("user", "kiln"), Message("model", "kilns")]) for id in "ab"]
        )
        assert addresses(client.search_messages("kil", within="b", as_you_type=True)) == ["b#1", "b#2"]
        assert [hit["address"] for hit in shim.json("search", query="kiln", within="a")] == ["a#1", "a#2"]
        assert len(shim.json("search", query="kiln", messages=True)) == 4
