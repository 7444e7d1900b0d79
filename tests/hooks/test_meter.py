import pytest

from tests.hooks.rig import Claude


@pytest.mark.parametrize(
    ("percent", "line"),
    [
        (None, "░░░░░░░░░░ context\n"),
        (0, "░░░░░░░░░░ 0% context\n"),
        (42.7, "████░░░░░░ 42% context\n"),
        (104, "██████████ 100% context · /squish\n"),
    ],
)
def test_the_meter(claude, monkeypatch, percent, line):
    assert "\x1b[" in claude.status(percent)
    monkeypatch.setitem(claude.cryo.env, "NO_COLOR", "1")
    assert claude.status(percent) == line


def test_the_users_own_status_line_gets_the_payload_and_comes_first(claude):
    line = claude.status(50, "--after", "echo top; grep -o 'used_percentage\": 50'")
    assert line.startswith('top\nused_percentage": 50  ') and "50% context" in line
    assert claude.status(50, "--after=echo a=b; exit 3").startswith("a=b  ")


def test_each_level_warns_once_between_compactions_even_across_a_restart(cryo):
    claude = Claude(cryo)
    assert claude.prompt("Go.") == ""
    claude.stop()

    def warnings_at(percent):
        claude.shown_to_user.clear()
        claude.status(percent)
        told = claude.prompt("On.")
        assert f"{percent}% full" in told
        assert ("save_handover" in told) == bool(claude.shown_to_user)
        return len(claude.shown_to_user)

    assert [warnings_at(percent) for percent in (74, 75, 80)] == [0, 1, 0]
    cryo.stop()
    cryo.ok("daemon", "start")
    assert [warnings_at(percent) for percent in (82, 90, 95)] == [0, 1, 0]
    claude.compact()
    assert claude.prompt("The old reading is gone.") == ""
    claude.stop()
    cryo.stop()
    cryo.ok("daemon", "start")
    assert [warnings_at(percent) for percent in (20, 93, 94)] == [0, 1, 0]
    assert cryo.ok("search", "window full") == "No matches found.\n"


def test_a_long_turn_is_warned_between_tools_but_a_subagent_is_not(claude):
    tool = {"tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_response": "x" * 300_000}
    tool["context_window"] = {"context_window_size": 200_000}
    claude.prompt("Go.")
    claude.status(60)
    assert claude.fire("PostToolUse", **tool) == ""
    claude.status(77)
    assert claude.fire("PostToolUse", agent_id="a1", **tool) == ""
    assert "77% full" in claude.fire("PostToolUse", **tool)
    assert claude.fire("PostToolUse", **tool) == ""
