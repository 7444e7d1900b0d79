"""What a search means, a sentence at a time."""

import pytest

from cryo_daemon.index.vocabulary import Vocabulary
from cryo_protocol.errors import BadInput
from cryo_protocol.sessions import Message, ToolCall, ToolOutput


def tool_output(text):
    return Message("tool", "", tool_outputs=[ToolOutput(content=text)], hidden=True)


def test_a_lookup_needs_every_word_in_the_title_or_any_message(archive):
    archive.add("spread", "alpha here", "nothing", tool_output("gamma"), title="Beta")
    archive.add("short", "alpha and beta")
    assert archive.find("alpha beta gamma") == ["spread"]
    assert archive.find("alpha beta delta") == []
    assert archive.find("alpha beta") == ["short", "spread"]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("running", "she runs"),
        ("queries", "a query"),
        ("dying", "it dies"),
        ("cafe", "CAFÉ"),
        ("strasse", "Straße"),
        ("книги", "одна книга"),
        ("baz", "foo.bar(baz)"),
        ("东", "我在东京"),
        ("东京", "我在东京工作"),
    ],
)
def test_forms_of_a_word_match_and_are_highlighted(archive, query, text):
    archive.add("hit", text)
    archive.add("other", "unrelated")
    [hit] = archive.search(query, snippets=True, explain=True).hits
    assert hit.tier in ("phrase", "words") and hit.snippet.text == text and hit.snippet.highlights


def test_hidden_matches_come_late_and_those_inside_a_word_last(archive):
    archive.add("inside", "postgresql postgresql postgresql")
    archive.add("hidden", "hello", tool_output("sql sql sql"))
    archive.add("whole", "a long message in which sql comes up just once among many other words")
    assert archive.find("sql") == ["whole", "hidden", "inside"]


def test_quotes_demand_a_phrase_and_not_excludes(archive):
    archive.add("phrase", "Connection\n  refused by docker")
    archive.add("apart", "refused the connection")
    assert archive.find('"connection refused"') == ["phrase"]
    assert archive.find('why was my "connection refused" last night') == ["phrase"]
    assert archive.find("connection refused") == ["phrase", "apart"]
    assert archive.find("connection", exclude=("dockers",)) == ["apart"]
    assert archive.find("connection", exclude=("refused the",)) == ["phrase"]
    assert archive.find("connection", exclude=("the refused",), roles=("user",)) != []


def test_a_long_phrase_is_found_across_lines_and_missed_quickly(archive):
    archive.add("hit", "a\n " * 40 + "b")
    archive.add("miss", "b " + "a " * 50_000)
    assert archive.find(f'"{"a " * 30}b"') == ["hit"]
    assert archive.find(f'"{"a " * 9000}b"') == []


def test_any_word_of_a_question_may_match(archive):
    archive.add("both", "the retry logic backs off")
    archive.add("one", "logic puzzles")
    archive.add("neither", "that thing about the weather")
    assert archive.find("what was that about the retry logic") == ["both", "one"]


def test_holders_of_the_literal_query_are_never_cut_from_an_unlimited_search(archive):
    for n in range(30):
        archive.add(f"literal{n}", f"so how do i exit vim {'today ' * n}")
        archive.add(f"loose{n}", "vim exit vim exit")
    archive.add("inside", "somehow do i exit vimtutor")
    found = archive.find("how do I exit vim")
    assert set(found) == {f"literal{n}" for n in range(30)} | {"inside"}
    assert len(archive.find("exit vim")) == 61
    assert len(archive.find("leaving the vim editor quickly")) == 20
    assert all(id.startswith("literal") for id in archive.find("how do I exit vim", limit=30))


def test_a_huge_conversation_does_not_win_by_size(archive):
    archive.add(
        "huge",
        *[f"filler number {n} about something else" + " kiln glaze" * (n % 100 == 0) for n in range(1000)],
    )
    archive.add("small", "Which glaze for this kiln?", "For an electric kiln, a cone six glaze.")
    assert archive.find("what glaze should go in my kiln") == ["small", "huge"]


@pytest.mark.parametrize(
    "query", ["c++", "rm -rf", "a:b", '"', "--flag", "(", "c#", "\\", "*", "?!", "—", "🙂"]
)
def test_no_text_is_a_syntax_error(archive, query):
    archive.add("hit", f"try {query} now")
    archive.add("letters", "c, then b and a, with rf before rm")
    assert archive.find(query)[0] == "hit"
    if query != "rm -rf":
        assert archive.find(query) == ["hit"]


def test_exact_ignores_case_but_not_accents_and_covers_tool_traffic(archive):
    archive.add("accent", "Un CAFÉ noir")
    archive.add("plain", "un cafe noir")
    archive.add(
        "call", Message("model", "", [ToolCall("Bash", '{"command": "git push --no-verify"}')], hidden=True)
    )
    assert archive.find("afé n", mode="exact") == ["accent"]
    assert archive.find("AFE N", mode="exact") == ["plain"]
    assert archive.find("h --no-v", mode="exact") == archive.find(r"push\s+-{2}no", mode="regex") == ["call"]


def test_a_regex_is_linear_and_a_bad_one_is_explained(archive):
    archive.add("long", "a" * 50_000 + "!")
    assert archive.find("^(a+)+$", mode="regex") == []
    with pytest.raises(BadInput, match="Invalid regular expression"):
        archive.find(r"(a)\1", mode="regex")


@pytest.mark.parametrize(
    "anchor",
    [
        "src/net/retry.py",
        "https://example.com/a/b?c=1",
        "9fceb02d0ae5",
        "v1.22.3",
        "max_retry_count",
        "`out of cheese`",
    ],
)
def test_an_anchor_ranks_first(archive, anchor):
    bare = anchor.strip("`")
    shuffled = " ".join(reversed("".join(c if c.isalnum() else " " for c in bare).split()))
    archive.add("anchored", "hello", tool_output(f"a long log, in which {bare} is named once"))
    archive.add(
        "wordy", f"deploy broke, deploy broke: {shuffled.replace('9fceb02d0ae5', '')}", title="Deploy broke"
    )
    assert archive.find(f"the deploy broke after {anchor} changed") == ["anchored", "wordy"]
    assert archive.find(anchor)[0] == "anchored"


def test_echoes_are_never_hits(archive):
    archive.add("agent", "hello", Message("tool", "the quokka was found", echo=True))
    for query, mode in [
        ("quokka", "auto"),
        ("where was the quokka found", "auto"),
        ("okk", "exact"),
        ("q.o", "regex"),
    ]:
        assert archive.find(query, mode=mode) == []


def test_shares_add_up_to_the_score(archive):
    archive.add("a", "kiln glaze", "more glaze")
    [hit] = archive.search("glaze", explain=True).hits
    assert set(hit.signals) == {"conversation", "user turns", "best message"}
    assert sum(hit.signals.values()) == pytest.approx(hit.score)
    assert "matched: phrase" in archive.shell.ok("search", "glaze", "--explain")


def test_limits(archive):
    archive.add("a", "word")
    assert archive.find("word", limit=2**70) == ["a"]
    assert archive.find("word", limit=2**63, offset=2**63) == []
    for how in ({"limit": -1}, {"offset": -1}, {"exclude": ("x" * 40_000,)}):
        with pytest.raises(BadInput):
            archive.find("word", **how)


def test_an_index_that_fails_while_a_spelling_is_sought_is_made_again(archive, monkeypatch):
    archive.add("a", "nginx gives a timeout under kubernetes")
    archive.shell.ok("flush")
    faults, words = [ValueError("a page makes no sense")], Vocabulary.words

    def fail_once(vocabulary, term):
        if faults:
            raise faults.pop()
        return words(vocabulary, term)

    monkeypatch.setattr(Vocabulary, "words", fail_once)
    assert archive.search("kuberentes", advise=True).suggestion == "kubernetes" and not faults
