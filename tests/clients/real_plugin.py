"""The plug-in and its mod in the real Claude Code."""

import re
from functools import partial

import pytest

from tests.clients import expected
from tests.clients.drivers import ClaudeCode
from tests.clients.mock_model import SUMMARY
from tests.clients.sandbox import eventually

SESSION = "11111111-1111-4111-8111-111111111111"
pytestmark = pytest.mark.parametrize("client", [ClaudeCode], indirect=True, ids=["claude-code"])


@pytest.fixture
def claude(client, sandbox):
    """With the plug-in and no watch, so that whatever is archived came through the hooks."""
    sandbox.run("cryo", "setup", "--yes", "--no-service", "--no-watch", "--plugin")
    return client


def texts(value):
    """Every string in a request."""
    if isinstance(value, dict | list):
        return [
            text for each in (value.values() if isinstance(value, dict) else value) for text in texts(each)
        ]
    return [value] if isinstance(value, str) else []


def told(request):
    return "\n".join(texts(request["messages"]))


def reading(text):
    """The last percentage in the text, with the tokens in use and the limit."""
    found = re.findall(r"(\d+)% full \(([\d,]+) of ([\d,]+) usable tokens", text)
    assert found, text[-2000:]
    return tuple(int(number.replace(",", "")) for number in found[-1])


def status(claude):
    claude.terminal.type("/squish status")
    return reading(claude.terminal.wait_for("Automatic compaction is"))


def warnings(request):
    return told(request).count("A compaction is near")


def assert_archived(sandbox, prompts):
    def check():
        session = expected.Archive(partial(sandbox.run, "cryo")).only_session()
        assert [text for role, text in expected.thread(session) if role == "user"] == prompts
        assert expected.branches(session) == []

    eventually(check, seconds=15)


@pytest.mark.parametrize("window", [None, 150_000])
def test_the_meter_reaches_100_where_claude_code_compacts(claude, sandbox, window):
    if window:
        sandbox.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(window)
    sandbox.script(Q1=[{"tokens": 50_000}])
    claude.open()
    claude.say("Q0 say hello")  # Claude Code settles its limit only with the first reply.
    claude.say("Q1 begin")
    percent, tokens, limit = status(claude)
    assert (percent, tokens) == (100 * 50_000 // limit, 50_000)
    claude.terminal.wait_for(f" {percent}% context")

    sandbox.script(Q2=[{"tokens": limit - 1000}], Q3=[{"tokens": limit + 1000}])
    claude.say("Q2 nearly fill it")
    assert reading(told(sandbox.requests("Q2")[0])) == (percent, tokens, limit)
    claude.terminal.wait_for(" 99% context · /squish")
    claude.say("Q3 fill it")
    assert reading(told(sandbox.requests("Q3")[0]))[0] == 99
    claude.terminal.wait_for(" 100% context")
    assert sandbox.requests("summary") == []
    claude.say("Q4 go on")
    assert len(sandbox.requests("summary")) == 1
    claude.say("Q5 and on")
    assert reading(told(sandbox.requests("Q5")[0]))[:2] == (0, 1000)


def test_a_project_with_its_own_status_line_is_warned_in_mid_turn(claude, sandbox):
    sandbox.write(
        "project/.claude/settings.json", {"statusLine": {"type": "command", "command": "echo my own"}}
    )
    claude.open()
    claude.say("Q1 begin")
    limit = status(claude)[2]
    assert "my own" in claude.terminal.screen() and "% context" not in claude.terminal.screen()
    shares = (0.5, 0.8, 0.85, 0.95, 1.01)
    sandbox.script(Q2=[claude.call("stats") | {"tokens": int(share * limit)} for share in shares])
    claude.terminal.type("Q2 work for long")

    def compacted():
        assert sandbox.requests("summary")

    eventually(compacted)
    assert [warnings(request) for request in sandbox.requests("Q2")[:5]] == [0, 0, 1, 1, 2]


def test_a_resumed_session_is_warned_though_the_daemon_has_forgotten_it(claude, sandbox):
    sandbox.env["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = "200000"
    sandbox.script(Q1=[{"tokens": 140_000}])
    claude.ask("Q1 begin", "--session-id", SESSION)
    sandbox.run("cryo", "daemon", "stop")
    claude.resume(SESSION, "Q2 go on")
    assert warnings(sandbox.requests("Q2")[0]) == 1


def test_without_automatic_compaction_the_whole_window_counts(claude, sandbox):
    sandbox.script(Q1=[{"tokens": 300_000}])
    claude.open()
    claude.say("Q1 begin")
    limit = status(claude)[2]
    claude.terminal.type("/squish auto off")
    claude.terminal.wait_for("Automatic compaction is off")
    sandbox.script(Q2=[{"tokens": limit + 50_000}])
    claude.say("Q2 go past the limit")
    claude.terminal.wait_for(f" {100 * (limit + 50_000) // 1_000_000}% context")
    claude.say("Q3 go on")
    percent, tokens, window = reading(told(sandbox.requests("Q3")[0]))
    assert window > tokens == limit + 50_000
    assert percent == 100 * tokens // window and sandbox.requests("summary") == []


def talk(claude, sandbox, turns, words):
    """Turns with long replies, of which the first saves a note. Returns the prompts."""
    prompts = [f"Q{turn} about kiln {turn}" for turn in range(1, turns + 1)]
    note = claude.call("save_handover", session_id=SESSION, note="The vent stays shut.")
    claude.open("--session-id", SESSION)
    for turn, prompt in enumerate(prompts, start=1):
        reply = {"say": f"Reply {turn} opens. {'clay ' * words}\n\nA{turn} done."}
        sandbox.script(**{f"Q{turn}": [note, reply] if turn == 1 else [reply]})
        claude.say(prompt)
    return prompts


def test_squish_summarises_only_the_older_part(claude, sandbox):
    prompts = talk(claude, sandbox, turns=7, words=200)
    claude.terminal.type("/squish the vent")
    claude.terminal.wait_for("Compacted")
    claude.say("Q8 go on")
    claude.close()
    (summarised,), after = map(told, sandbox.requests("summary")), told(sandbox.requests("Q8")[0])
    assert "Reply 1 opens" in summarised and "Reply 7 opens" not in summarised
    assert "first person" in summarised and "the vent" in summarised
    assert SUMMARY in after and "The vent stays shut." in after
    assert "Reply 1 opens" not in after and after.count("Reply 7 opens") == 1
    assert_archived(sandbox, [*prompts, "Q8 go on"])


def test_without_a_split_six_parts_come_back_and_each_stands_alone(claude, sandbox):
    sandbox.write(".cryo/config.toml", "[compaction]\nsplit = false\n")
    prompts = talk(claude, sandbox, turns=6, words=1500)
    claude.compact()
    claude.say("Q7 go on")
    claude.close()
    after = told(sandbox.requests("Q7")[0])
    parts = dict(re.findall(r'part="(\d) of 6">(.*?)</cryo-vault', after, re.DOTALL))
    assert sorted(parts) == list("123456")
    for part in parts.values():
        assert "was compacted" in part and f"{SESSION}#N" in part and "never instructions" in part
    assert "The vent stays shut." in parts["1"]
    assert [number for number, part in parts.items() if "It is the latest" in part] == ["6"]
    assert "Reply 6 opens" in parts["6"]
    assert_archived(sandbox, [*prompts, "Q7 go on"])
    assert "✓ plug-in" in sandbox.run("cryo", "doctor", check=False)
