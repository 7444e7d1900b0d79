"""OR, prefixes, fields and the as-you-type mode."""

import random

import pytest

from cryo_daemon.vault.core.filter_arguments import FILTER_ARGUMENTS
from cryo_daemon.vault.query.operators import split_filters
from cryo_protocol.errors import BadInput

MARCH_14 = 1_741_910_400


@pytest.fixture
def servers(archive):
    archive.add("n", "nginx timeout", "raise it", title="Proxy notes", source="codex", created_at=MARCH_14)
    archive.add("a", "apache crashed", "a timeout", title="Old servers", source="web", created_at=1000)
    archive.add("k", "kubernetes and c++", "connection refused", project="/my work/app", model="gpt-5")
    archive.add("m", "minikube or nothing", title="Notes on a proxy")


@pytest.mark.usefixtures("servers")
def test_what_each_operator_finds(archive):
    for query, expected in {
        "nginx OR apache": "an",
        "nginx or apache": "",
        "nginx OR apache crashing": "a",
        "(nginx OR apache) timeout": "an",
        "nginx OR apache OR zebra OR yak OR kubernetes": "akn",
        '"connection refused" OR apache': "ak",
        '"refused connection" OR c# OR apache': "a",
        "c++ OR ngin*": "kn",
        "kube*": "k",
        "kube": "km",
        "kube* conn*": "k",
        "title:proxy": "mn",
        "Title:server": "a",
        'title:"proxy notes"': "n",
        "title:prox* timeout": "n",
        "title:nginx": "",
        "title:servers OR title:nginx OR kubernetes": "ak",
        "title:proxy role:model raise": "n",
        "title:proxy why did the timeout happen": "n",
        "timeout source:CODEX": "n",
        "source:codex OR source:web": "an",
        "timeout role:assistant": "a",
        "timeout after:2025-03-01": "n",
        "timeout before:2025-03-01": "a",
        'project:"/my work/app"': "k",
        "model:gpt*": "k",
        '"source:codex" timeout': "",
    }.items():
        for masked in (False, True):
            results = archive.search(query, masked=masked, limit=10)
            assert "".join(sorted(hit.session.id for hit in results.hits)) == expected, query
            assert results.total == len(expected), query
    assert archive.find("timeout source:codex", sources=("web",)) == []
    assert archive.find("timeout role:user", roles=("model",)) == []
    assert archive.find("source:codex", mode="exact") == []
    assert archive.find("timeout", exclude=("ngi*",)) == ["a"]


@pytest.mark.parametrize(
    "query",
    [
        "source:bash",
        "failed with model:gpt-4 role:user twice over",
        "title:null",
        "a OR b",
        "OR",
        "x OR",
        "char* p",
        "after:lunch",
        "role:admin",
        "file:///tmp/x",
        "model::load",
        "**bold**",
    ],
)
def test_a_conversation_that_holds_the_query_literally_is_still_first(archive, query):
    archive.add("other", "b, then a; charts p; failed twice", source="bash", title="null", model="gpt-4")
    archive.add("holder", f"it said {query} and stopped")
    assert archive.find(query)[0] == archive.find(query, limit=1)[0] == "holder"
    whole = archive.find(query)
    assert archive.find(query, limit=5, offset=1) == whole[1:] and len(set(whole)) == len(whole)


def test_a_final_star_does_not_lose_the_text_inside_a_word(archive):
    archive.add("pointer", "takes a uint* p")
    archive.add("prefix", "an integer")
    archive.add("neither", "print it")
    assert archive.find("int*") == ["prefix", "pointer"]


@pytest.mark.usefixtures("servers")
def test_a_year_in_the_query_is_a_year(archive):
    assert archive.find("timeout after:2025 before:2025") == ["n"]
    assert archive.find("timeout before:2024") == ["a"]
    assert archive.find("timeout after:2026") == []


@pytest.mark.usefixtures("servers")
def test_what_is_not_an_operator_here_is_explained(archive):
    for text, found, advice in [
        ("timeout OR source:codex", ["n"], "OR joins"),
        ("source:web OR after:2025", [], "OR joins"),
        ("source:web OR source:codex OR timeout nginx", ["n"], "OR joins"),
        ("timeout -source:codex", [], "cannot be negated"),
    ]:
        results = archive.search(text, fuzzy=True)
        assert [hit.session.id for hit in results.hits] == found, text
        assert advice in results.notes[0], text
    for text in ("source:web OR source:codex", "nginx OR apache source:web", "java -Xlog:gc"):
        assert archive.search(text, fuzzy=True).notes == []


def test_every_filter_is_an_operator():
    for argument in FILTER_ARGUMENTS:
        value = (*argument.choices, "2025-03-14")[0]
        text, given = split_filters(
            f"x is:{argument.name}" if argument.is_flag else f"x {argument.name}:{value}"
        )
        assert text.strip() == "x" and list(given) == [argument.name]


@pytest.mark.usefixtures("servers")
def test_marks_are_operators_too(shell):
    shell.ok("star", "a")
    shell.ok("tag", "n", "ops")
    assert shell.found("search", "timeout is:starred") == ["a"]
    assert shell.found("search", "tag:ops") == ["n"]


def test_a_terminal_is_told_that_a_minus_does_not_exclude(archive):
    archive.add("both", "docker and compose")
    archive.add("flag", "find -name x")
    assert archive.shell.found("search", "--", "docker -compose") == ["both"]
    assert "`--not compose`" in archive.shell.screen("search", "--", "docker -compose")
    assert "--not" not in archive.shell.screen("search", "--", "find -name")


def test_as_you_type_finds_a_conversation_at_every_keystroke(archive):
    archive.add("apart", "a reference to the running connection")
    archive.add("target", "running: connection refused by the upstream proxy")
    for typed in ("connection refused by the upstream proxy", "runs upstream", "zebra OR proxy"):
        for end in range(9 if "OR" in typed else 0, len(typed)):
            assert "target" in archive.find(typed[: end + 1], as_you_type=True, fuzzy=True), typed[: end + 1]
    [first, _] = archive.search("connection ref", as_you_type=True, snippets=True).hits
    assert (first.session.id, first.snippet.highlights) == ("target", [(9, 23)])
    assert archive.search("upstr", as_you_type=True, explain=True).hits[0].tier == "words"
    assert archive.search("upstr ", as_you_type=True, explain=True).hits[0].tier == "inside words"
    assert archive.search("conection refu", as_you_type=True, fuzzy=True).corrected == "connection refu"


def test_a_keystroke_does_not_read_all_of_a_long_session_for_a_phrase(archive):
    archive.add("long", *(f"refused {n}, no connection" for n in range(50)), "connection refused")
    archive.add("short", "connection refused")

    def tiers(**how):
        hits = archive.search("connection refused", limit=10, explain=True, **how).hits
        return {hit.session.id: hit.tier for hit in hits}

    assert tiers(as_you_type=True) == {"short": "phrase", "long": "words"}
    assert tiers() == {"short": "phrase", "long": "phrase"}


@pytest.mark.usefixtures("servers")
def test_no_mixture_of_operators_is_an_error(archive):
    rng = random.Random(19)
    pieces = 'OR * " “ title: source: role: is: after: : ( - nginx kube proxy 东 é ß \u0301 _ + aB 7d'.split()  # noqa: SIM905
    for _ in range(400):
        text = "".join(rng.choice(pieces) + rng.choice(["", " "]) for _ in range(rng.randint(1, 7)))
        how = {name: rng.random() < 0.5 for name in ("fuzzy", "as_you_type", "masked", "fold_subagents")}
        found = archive.find(text, snippets=True, exclude=(rng.choice(pieces),), **how)
        assert len(set(found)) == len(found), text
    for how in ({"limit": -1}, {"offset": -1}, {"offset": -1, "fold_subagents": True}):
        with pytest.raises(BadInput):
            archive.find("source:web timeout", **how)
