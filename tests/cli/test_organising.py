"""`star`, `tag`, `rename`, `note`, and `delete` of a message, as a person uses them."""

import json

import pytest

from cryo_client import Client
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Marks
from tests.store import rig

SESSIONS = [
    rig.chat(
        "one", "a quokka", "an embarrassing wombat story", "so an embarrassing wombat story", title="One"
    ),
    rig.chat("two", "a quokka too", title="Two"),
]


@pytest.fixture
def shell(shell):
    shell.ok("add", "-", stdin=rig.lines(SESSIONS).decode())
    return shell


def test_each_mark_is_set_found_shown_and_undone(shell):
    plain = shell.ok("export")
    for command in (
        "star on",
        "tag one#2 Kilns,glaze #spring",
        "rename one My own",
        "note one It crazed",
        "note one -a twice",
    ):
        shell.ok(*command.split())
    for narrowing in ("--starred", "--tag kilns", "--tag x --tag #spr*", "crazed", "twice"):
        query = f"quokka {narrowing}".split() if narrowing.startswith("-") else [narrowing]
        assert shell.ok("search", *query) == "[one] My own\n"
    assert shell.ok("star") == "[one] My own\n"
    assert shell.ok("tag").split() == ["1", "glaze", "1", "Kilns", "1", "spring"]
    assert shell.ok("note") == "[one] My own\n  It crazed\n  twice\n"
    for command in ("last", "search quokka", "show one"):
        screen = shell.screen(*command.split())
        assert "★ My own" in screen and "#Kilns" in screen and "It crazed" in screen
    assert "It crazed\ntwice" in shell.ok("note", "one", "--off")
    for command in ("star one", "tag one kilns glaze spring", "rename one"):
        shell.ok(*command.split(), "--off")
    assert shell.ok("export") == plain


def test_a_note_cannot_steer_a_terminal(shell):
    shell.ok("note", "one", "\x1b]0;owned\x07")
    for command in ("note", "note one", "last", "show one"):
        assert "\x1b" not in shell.screen(*command.split())


def test_stats_do_not_count_deleted_or_purged_messages(shell):
    def count():
        return json.loads(shell.ok("stats", "--json"))["message_count"]

    before = count()
    shell.ok("delete", "one#2-3", "--yes")
    assert count() == before - 2
    shell.ok("delete", "one#2", "--purge", "--yes")
    assert count() == before - 2
    shell.ok("undelete", "one#3")
    assert count() == before - 1


def test_a_message_is_deleted_listed_brought_back_and_purged(shell):
    assert "one#2 model: an embarrassing" in shell.ok("delete", "one#2", stdin="n\n")
    shell.ok("delete", "one#2", "--yes")
    assert [line for line in shell.ok("show", "one").splitlines() if "---" in line] == [
        "--- Message 1 (User) ---",
        "--- Message 3 (User) ---",
    ]
    assert "1 message deleted" in shell.screen("show", "one")
    assert shell.ok("undelete") == "one#2 model: an embarrassing wombat story\n"
    assert shell.ok("undelete", "one#2") == "Restored 1 message.\n"
    assert len(json.loads(shell.ok("export", "one"))["messages"]) == 3
    shell.ok("delete", "one#2", "--yes")
    assert "still in the archive, in:\n  one#3\n" in shell.ok("delete", "--deleted", "--purge", "--yes")
    assert "was purged" in shell.run("undelete", "one#2").err


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("delete one#9 -y", 1),
        ("delete one#2 two -y", 2),
        ("star one three", 1),
        ("rename one", 2),
        ("tag one a*", 1),
    ],
)
def test_a_slip_changes_nothing(shell, command, code):
    before = shell.ok("export")
    assert shell.run(*command.split()).code == code
    assert shell.ok("export") == before


def test_the_python_client_has_the_same_operations(cryo):
    with Client(cryo.db) as client:
        client.add(SESSIONS)
        client.star("on")
        client.tag("one", "a", "b")
        client.untag("one", "a")
        client.rename("one", "Mine")
        assert client.note("one", "Noted") == Marks(True, ("b",), "Mine", "Noted")
        assert client.tags() == {"b": 1}
        assert [one.title for one in client.last(filters=Filters(starred=True))] == ["Mine"]
        assert client.delete_messages("one#2-3") == ["one#2", "one#3"]
        assert client.delete_messages("one#2", purge=True) == ["one#2"]
        assert client.undelete_messages("one#1-3") == ["one#3"]
        assert [message.number for message in client.read("one").messages] == [1, 3]
        with pytest.raises(BadInput, match="whole conversation"):
            client.delete_messages("one")
