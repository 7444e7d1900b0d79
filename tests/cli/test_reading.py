"""What `search`, `show`, `first` and `last` do beyond Cryo Vault 0.2."""

import itertools
import json
import re
import zoneinfo
from datetime import datetime

import pytest


def numbers(page):
    return [int(number) for number in re.findall(r"(?m)^--- Message (\d+) \(\w+\) ---$", page)]


@pytest.fixture
def long_chat(shell):
    call = {"content": "four", "tool_calls": [{"name": "grep", "arguments": "needle"}]}
    shell.add(shell.chat("long-id", "one", "two", {"content": "three", "hidden": True}, call, "five"))
    shell.add(shell.chat("long-id", "one", "another two"))


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["long"], [1, 2, 4, 5]),
        (["long", "--all"], [1, 2, 3, 4, 5, 6]),
        (["long#2"], [2]),
        (["long-id#3"], [3]),
        (["long#6"], [6]),
        (["long#2-4"], [2, 4]),
        (["long#2-4", "-a"], [2, 3, 4]),
        (["long#4-"], [4, 5]),
        (["long", "--range", "-2"], [1, 2]),
        (["long#99"], []),
        (["long#0"], []),
        (["long#5-2"], []),
    ],
)
def test_ranges_count_hidden_messages(shell, long_chat, arguments, shown):
    page = shell.ok("show", *arguments)
    assert numbers(page) == shown and f"Messages ({len(shown)}):" in page
    assert [
        each["number"] for each in json.loads(shell.ok("show", *arguments, "--json"))["messages"]
    ] == shown


def test_all_marks_what_is_usually_left_out(shell, long_chat):
    assert "needle" not in shell.ok("show", "long")
    page = shell.ok("show", "long", "--all")
    assert (
        "[hidden]\nthree" in page and "[branch]\nanother two" in page and "[tool call: grep]\nneedle" in page
    )
    assert "2 messages hidden or on other branches: add --all." in shell.screen("show", "long")


def test_ids_may_look_like_anything(shell):
    names = ["a", "a#1", "a#22", "x,y", "-dash", "--two", "with space", "#3"]
    shell.add(*(shell.chat(name, "first", "second") for name in names))
    for name in names:
        assert shell.ok("show", "--", name).startswith(f"Session: {name}\n")
        assert json.loads(shell.ok("export", "--", name))["id"] == name
    assert numbers(shell.ok("show", "-dash#2")) == numbers(shell.ok("show", "a#1#2")) == [2]
    assert shell.ok("show", "a#2").startswith("Session: a\n")


def test_an_unknown_or_ambiguous_id_exits_0(shell):
    shell.add(shell.chat("s10", "x"), shell.chat("s11", "x"))
    assert shell.ok("show", "nope#3") == "Session not found: nope#3\n"
    done = shell.run("show", "s1")
    assert (done.code, done.out) == (0, "Session not found: s1\n")
    assert "s10" in done.err and "s11" in done.err
    assert shell.run("show", "nope", "--json").out == ""


def test_filters(shell):
    shell.add(
        shell.chat(
            "a", "tea", "milk", source="claude-code", model="opus", project="/src/shop", created_at=100
        ),
        shell.chat("b", "milk", "tea", source="codex", model="gpt", created_at=200),
    )
    for flags, wanted in {
        "--source Claude*": ["a"],
        "--source codex --source claude-code": ["a", "b"],
        "--model gpt": ["b"],
        "--project shop": ["a"],
        "--after 150": ["b"],
    }.items():
        for command in (["search", "tea"], ["first"], ["last"]):
            assert sorted(shell.found(*command, *flags.split())) == wanted
    assert shell.found("search", "tea", "--role", "assistant") == ["b"]
    assert shell.found("search", "tea", "--role", "USER") == ["a"]
    assert shell.found("search", "tea", "--not", "milk") == []
    assert [json.loads(line)["id"] for line in shell.ok("last", "--json").splitlines()] == ["a", "b"]


def test_a_pipe_gets_every_hit_and_a_terminal_twenty(shell):
    shell.add(*(shell.chat(f"s{n:02}", "hay", f"a needle {'hay ' * n}") for n in range(25)))
    every = shell.found("search", "needle")
    assert len(every) == len(shell.ok("search", "needle", "--json", terminal=True).splitlines()) == 25
    assert shell.found("search", "needle", "--offset", 3, "-n", 2) == every[3:5]
    screen = shell.screen("search", "needle")
    assert re.findall(r"(?m)^  (s\d\d)#2 ", screen) == every[:20]
    assert screen.endswith("5 more. See them with --offset 20 or a higher --limit.\n")


def test_snippets_and_scores_on_request(shell):
    shell.add(shell.chat("a", "hay", "a\nneedle"))
    assert shell.ok("search", "needle", "--snippets") == "[a] Chat a\n  a#2 model: a needle\n"
    assert re.fullmatch(r"\[a\] Chat a\n  score [\d.]+: \w.+\n", shell.ok("search", "needle", "--explain"))
    assert json.loads(shell.ok("search", "needle", "--snippets", "--json"))["snippet"]["number"] == 2


def test_masked_hides_secrets_and_chats_between_people(shell):
    secret = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    friends = shell.chat("friends", "token", metadata_json="", people=True)
    shell.add(shell.chat("a", f"token {secret}", title=f"token {secret}"), friends)
    for command in (
        ["search", "token", "--snippets"],
        ["first"],
        ["last"],
        ["export"],
        ["export", "-f", "html"],
    ):
        assert secret in shell.ok(*command) and "friends" in shell.ok(*command)
        masked = shell.ok(*command, "--masked")
        assert "token" in masked and secret[4:20] not in masked and "friends" not in masked
    assert secret not in shell.ok("show", "a", "--masked")
    assert shell.ok("show", "friends", "--masked") == "Session not found: friends\n"
    assert "Total Sessions:   1\n" in shell.ok("stats", "--masked")


def test_subagents_of_any_depth_fold_under_their_conversation_in_any_order_of_prepared(shell):
    for n, order in enumerate(itertools.permutations(range(3))):
        for depth in order:
            parent = f"{n}-{depth - 1}" if depth else None
            shell.add(shell.chat(f"{n}-{depth}", "x", metadata_json="", parent=parent))
    shell.add(*(shell.chat(one, "x", metadata_json="", parent=other) for one, other in ("ab", "ba", "cc")))
    listed = {
        each["id"]: each["subagents"] for each in map(json.loads, shell.ok("last", "--json").splitlines())
    }
    assert listed == {f"{n}-0": 2 for n in range(6)} | {"b": 1, "c": 0}


def test_subagents_of_any_depth_that_arrive_later_are_private_too(shell):
    shell.add(shell.chat("0", "needle"), shell.chat("other", "needle"))
    shell.ok("private", "0")
    shell.add(*(shell.chat(str(n), "needle", metadata_json="", parent=str(n - 1)) for n in (1, 2, 3)))
    assert shell.found("search", "needle", "--masked") == ["other"]
    assert shell.ok("show", "3", "--masked") == "Session not found: 3\n"
    shell.ok("private", "0", "--off")
    assert len(shell.found("search", "needle", "--masked")) == 5


def test_json_of_a_whole_conversation_says_where_its_branches_fork(shell, long_chat):
    last = json.loads(shell.ok("show", "long", "--all", "--json"))["messages"][-1]
    assert (last["content"], last["branch"], last["follows"]) == ("another two", True, 0)


def test_the_address_of_a_hit_serves_as_an_id(shell):
    shell.add(shell.chat("a", "one", "two"), shell.chat("b", "one"))
    assert shell.ok("export", "a#2") == shell.ok("export", "a")
    shell.ok("private", "a#2")
    assert shell.found("private") == ["a"]


def test_recall_counts_a_day_by_the_clocks_of_that_day(shell):
    zone = zoneinfo.ZoneInfo("Europe/Paris")
    nights = [datetime(2025, 1, 10, 23, 30, tzinfo=zone), datetime(2025, 7, 10, 0, 30, tzinfo=zone)]
    shell.add(*(shell.chat(str(n), "x", created_at=int(night.timestamp())) for n, night in enumerate(nights)))
    offset = datetime.now(zone).utcoffset().total_seconds()
    answer = json.loads(shell.ok("recall", "--json", "overview", TZ=zone.key, offset=offset))
    assert answer["data"]["activity"] == {"2025-01-10": 1, "2025-07-10": 1}


@pytest.mark.parametrize(
    ("options", "numbers"), [([], range(2, 11)), (["-C", 1], [5, 6, 7]), (["-C1", "-B", 0], [6, 7])]
)
def test_around_takes_greps_options(shell, options, numbers):
    shell.add(shell.chat("ring", *"abcdefghijkl"))
    excerpt = json.loads(shell.ok("around", "ring#6", "--json", *options))
    assert [message["number"] for message in excerpt["messages"]] == list(numbers)
