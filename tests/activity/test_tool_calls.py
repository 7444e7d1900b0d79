"""Every client's calls come out in one shape."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cryo_daemon.text.tool_calls import Action, actions_of, outcome_of
from cryo_daemon.vault.activity.diffs import diff_lines
from cryo_daemon.vault.activity.steps import describe, steps_in
from cryo_protocol.sessions import ToolCall
from tests.store.rig import QUICK

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@ def f\n-old\n+new\n+more\n"
PATCH += "*** Add File: b.py\n+b\n*** End Patch"
PATCHED = ["Edit a.py +2 −1", "Edit b.py +1"]
BLOCKS = "------- SEARCH\nx\n=======\ny\nz\n+++++++ REPLACE"


@pytest.mark.parametrize(
    ("name", "arguments", "lines"),
    [
        ("Bash", {"command": "uv tool install ."}, ["$ uv tool install ."]),
        ("shell", {"command": ["bash", "-lc", "ls | wc"]}, ["$ ls | wc"]),
        ("shell", {"command": ["grep", "two words"]}, ["$ grep 'two words'"]),
        ("functions.exec_command", {"cmd": "ls"}, ["$ ls"]),
        ("run_shell_command", {"command": "ls"}, ["$ ls"]),
        ("execute_command", "<command>make</command>", ["$ make"]),
        ("exec", 'await tools.exec_command({cmd: "echo \\"a\\""})', ['$ echo "a"']),
        ("exec", f"await tools.apply_patch({json.dumps(PATCH)})", PATCHED),
        ("exec", "text(1)", ["exec text(1)"]),
        ("apply_patch", PATCH, PATCHED),
        ("apply_patch", {"input": PATCH}, PATCHED),
        ("shell", {"command": ["apply_patch", PATCH]}, PATCHED),
        ("shell", {"command": ["bash", "-lc", f"apply_patch <<'E'\n{PATCH}\nE"], "workdir": "/p"}, PATCHED),
        ("apply_patch", "*** Begin Patch\n*** Update File: a\n*** Move to: b\n+x\n", ["Edit a", "Edit b +1"]),
        ("Write", {"file_path": "/p/notes.md", "content": PATCH}, ["Edit notes.md +9"]),
        ("Edit", {"file_path": "/p/a", "old_string": "x\ny", "new_string": "x\nz"}, ["Edit a +1 −1"]),
        (
            "MultiEdit",
            {"file_path": "a", "edits": [{"old_string": "x", "new_string": "y"}] * 2},
            ["Edit a +2 −2"],
        ),
        ("edit", {"filePath": "/q/a", "oldString": "x", "newString": ""}, ["Edit /q/a −1"]),
        ("replace_in_file", f"<path>a</path>\n<diff>\n{BLOCKS}\n</diff>", ["Edit a +2 −1"]),
        ("str_replace_editor", {"command": "view", "path": "a"}, ["Read a"]),
        ("read_file", {"absolute_path": "C:\\p\\a"}, ["Read C:/p/a"]),
        ("Grep", {"pattern": "glaze", "path": "src"}, ["Search glaze"]),
        ("collaboration.spawn_agent", {"task_name": "shelves", "message": "count"}, ["Subagent shelves"]),
        ("mcp__notes__create", {"path": "a", "title": "Kiln"}, ["mcp__notes__create Kiln"]),
        ("Edit", {"file_path": 7}, ["Edit"]),
    ],
)
def test_calls_are_read_alike(name, arguments, lines):
    call = ToolCall(name, arguments if isinstance(arguments, str) else json.dumps(arguments))
    assert [" ".join(filter(None, describe(step, "/p"))) for step in steps_in(call, "/p")] == lines


@pytest.mark.parametrize(
    ("kind", "result", "outcome"),
    [
        ("command", "Exit code 2\nno rule", (True, 2)),
        ("command", "Chunk ID: a\nWall time: 0.1 seconds\nProcess exited with code 0\nOutput:\n", (False, 0)),
        ("command", '{"output":"x","metadata":{"exit_code":1,"duration_seconds":0.1}}', (True, 1)),
        ("command", "Output: x\nExit Code: 3\nProcess Group PGID: 12", (True, 3)),
        ("command", "x\n<exited with exit code 127>", (True, 127)),
        ("command", "The log says: Exit code 2\nand goes on", (False, None)),
        ("command", "Error handling is in errors.py", (False, None)),
        ("edit", "<tool_use_error>String to replace not found", (True, None)),
        ("edit", "The user doesn't want to proceed with this tool use.", (True, None)),
        ("read", "Exit code 1 is what this file starts with", (False, None)),
    ],
)
def test_results_give_an_outcome(kind, result, outcome):
    assert outcome_of(kind, result) == outcome


VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.just(PATCH),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["command", "path", "edits", "diff", "input", "old_string"]), inner)
    ),
    max_leaves=6,
)


@QUICK
@given(VALUES)
def test_arguments_of_any_shape_give_an_action(value):
    for name in ("shell", "exec", "edit", "read", "grep", "task", ""):
        assert actions_of(name, json.dumps(value))


@QUICK
@given(st.lists(st.sampled_from("ab+-"), max_size=20), st.lists(st.sampled_from("ab+-"), max_size=20))
def test_a_diff_accounts_for_the_change_in_length(old, new):
    signs = [line[0] for line in diff_lines(Action("edit", "a", (("\n".join(old), "\n".join(new)),)))]
    assert signs.count("+") - signs.count("-") == len(new) - len(old)
    assert bool(signs) == (old != new)
