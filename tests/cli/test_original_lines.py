"""Scripts written for Cryo Vault 0.2 see its lines, prompts and exit codes."""

import json
import re

import pytest

SESSION = {
    "id": "s1",
    "title": "First",
    "source": "cli",
    "model": "m-1",
    "created_at": 1_700_000_000,
    "messages": [{"role": "user", "content": "line one\nline two"}, {"role": "assistant", "content": "ok"}],
}
CHATGPT = {
    "id": "g1",
    "title": "From ChatGPT",
    "current_node": "n",
    "mapping": {
        "n": {
            "message": {
                "id": "n",
                "author": {"role": "user"},
                "content": {"content_type": "text", "parts": ["hi"]},
            }
        }
    },
}


def events(name, *contents, finalize=True):
    lines = [{"type": "session_start", "session_id": name, "title": name}]
    lines += [
        {"type": "message", "session_id": name, "message": {"role": "user", "content": text}}
        for text in contents
    ]
    lines += [{"type": "finalize", "session_id": name}] * finalize
    return "".join(json.dumps(line) + "\n\n" for line in lines)


def test_add_names_what_it_read(shell):
    def add(value):
        return shell.ok("add", stdin=json.dumps(value)).split("\n")[:-1]

    assert add(SESSION) == ["Session saved to db"]
    assert add([SESSION]) == [
        "Importing 1 sessions...",
        "Imported 1 sessions to db",
        "0 new, 0 grown, 1 unchanged, 0 failed.",
    ]
    for export in ([CHATGPT], []):
        assert add(export) == [
            f"Detected ChatGPT export format. Importing {len(export)} conversations...",
            f"Imported {len(export)} ChatGPT conversations to db",
            f"{len(export)} new, 0 grown, 0 unchanged, 0 failed.",
        ]


@pytest.mark.parametrize("unusable", ["", "{}", "not json", '[{"role": "user", "content": "bare"}]'])
def test_unusable_input_exits_1_and_stores_nothing(shell, unusable):
    done = shell.run("add", stdin=unusable)
    assert (done.code, done.out) == (1, "")
    assert done.err.startswith("Error: Failed to parse input")
    assert shell.ok("export") == ""


def test_show_is_the_same_before_and_after_a_flush(shell):
    shell.ok("add", stdin=json.dumps(SESSION))
    page = (
        "Session: s1\nTitle: First\nSource: cli\nModel: m-1\n"
        "Created: 1700000000 (2023-11-14 22:13:20 UTC)\n\n"
        "Messages (2):\n\n--- Message 1 (User) ---\nline one\nline two\n\n--- Message 2 (Model) ---\nok\n\n"
    )
    assert shell.ok("show", "s1") == page
    assert shell.ok("flush") == "Flushed 1 sessions to database.\n"
    assert shell.ok("flush") == "Flushed 0 sessions to database.\n"
    assert shell.ok("show", "s1") == page


def test_what_is_missing_is_left_out(shell):
    shell.add({"id": "bare", "messages": []}, {"id": "blank", "title": "", "messages": []})
    assert shell.ok("show", "bare") == "Session: bare\nTitle: Untitled\n\nMessages (0):\n\n"
    assert shell.ok("first") == (
        "Showing first 2 of 2 sessions:\n\n[bare] Untitled\n  Messages: 0\n\n[blank] \n  Messages: 0\n\n"
    )
    assert "Time Range" not in shell.ok("stats")
    assert shell.ok("search", "") == "No matches found.\n"
    assert shell.ok("search", "x", "--json") == ""


@pytest.mark.parametrize(
    ("text", "preview"),
    [
        ("a" * 60, "a" * 60),
        ("a" * 61, "a" * 60 + "..."),
        ("a" * 59 + "東京", "a" * 59 + "..."),
        ("a\nb", "a\nb"),
        ("", ""),
    ],
)
def test_a_preview_is_cut_at_sixty_bytes_between_characters(shell, text, preview):
    shell.add(shell.chat("old", "x", created_at=1), shell.chat("new", text, title="two\nlines", created_at=2))
    assert shell.ok("last", 1) == (
        f"Showing last 1 of 2 sessions:\n\n[new] two lines\n  Messages: 1\n  Preview: {preview}\n\n"
    )


def test_stats_begins_with_the_original_lines(shell):
    shell.add(SESSION, shell.chat("a,b", "x", created_at=1_704_067_200), shell.chat("undated", "x"))
    assert re.fullmatch(
        r"Database Statistics\n={19}\nActive File:      \S+\nTotal Sessions:   3\nTotal Messages:   4\n"
        r"Disk Usage:       0\.00 MB\nTime Range:       2023-11-14 22:13:20 UTC to 2024-01-01 00:00:00 UTC\n"
        r"Text Size: .+\nStored Size: .+\nIndex Size: .+\n\nSessions by Source\n  2  \(none\)\n  1  cli\n",
        shell.ok("stats"),
    )
    assert json.loads(shell.ok("stats", "--json"))["sources"] == {"": 2, "cli": 1}


def test_search_json_has_exactly_the_original_keys(shell):
    tools = {
        "content": "é",
        "tool_calls": [{"name": "ls", "arguments": "{}"}],
        "tool_outputs": [{"content": "."}],
    }
    shell.add(shell.chat("j", tools, project="p", updated_at=5))
    assert shell.ok("search", "é", "--json") == (
        '{"id":"j","title":"Chat j","source":null,"model":null,"created_at":null,'
        '"metadata_json":"{\\"project\\":\\"p\\",\\"updated_at\\":5}","messages":[{"role":"user","content":"é",'
        '"tool_calls":[{"name":"ls","arguments":"{}","id":null}],'
        '"tool_outputs":[{"tool_call_id":null,"content":"."}],"id":null,"parent_id":null,"metadata_json":""}]}\n'
    )


def test_dates_are_inclusive_and_undated_sessions_pass(shell):
    shell.add(SESSION, shell.chat("undated", "ok"))
    for bounds in (
        ("--after", "2023-11-14", "--before", "2023-11-14"),
        ("--after", "1969-01-01"),
        ("--before", 1_700_000_000),
    ):
        assert sorted(shell.found("search", "ok", *bounds)) == ["s1", "undated"]
    for bounds in (
        ("--after", 1_700_000_001),
        ("--before", "2023-11-13"),
        ("--after", "7d"),
        ("--before", "1969-01-01"),
    ):
        assert shell.found("search", "ok", *bounds) == ["undated"]
    done = shell.run("search", "ok", "--after", "soon")
    assert done.code == 1 and done.err.startswith("Error: Invalid date format")


@pytest.mark.parametrize("command", ["reindex", "optimise"])
def test_only_y_goes_on(shell, command):
    shell.add(SESSION)
    for answer in ("", "\n", "n\n", "yes\n"):
        assert re.fullmatch(r".+\n.+\nContinue\? \(y/N\): Cancelled\.\n", shell.ok(command, stdin=answer))
    ending = {
        "reindex": r"Reindexing\.\.\.\n✓ Reindexed 1 sessions\n",
        "optimise": r"Optimised 1 sessions into 1 blocks \(~\d+ KB target\)\.\n",
    }[command]
    for answer in ("y\n", "Y\r\n"):
        assert re.fullmatch(r".+\n.+\nContinue\? \(y/N\): " + ending, shell.ok(command, stdin=answer))
    assert re.fullmatch(ending, shell.ok(command, "--yes"))


def test_chunk_size(shell):
    assert "(~16 KB target)" in shell.ok("optimise", "--chunk-kb", 16, "--yes")
    done = shell.run("optimise", "--chunk-kb", 0)
    assert (done.code, done.out, done.err) == (1, "", "Error: chunk_kb must be greater than 0\n")


def test_a_stream_counts_the_sessions_that_it_finalised(shell):
    assert shell.ok("add", "--stream", stdin=events("open", "early", finalize=False)) == ""
    assert shell.found("search", "early") == ["open"]
    rest = json.dumps({"type": "finalize", "session_id": "open"})
    assert shell.ok("add", "--stream", stdin=events("whole", "x") + rest) == "Archived 2 sessions.\n"


def test_a_bad_event_exits_1_and_keeps_those_before_it(shell):
    done = shell.run("add", "--stream", stdin=events("kept", "before") + "{oops\n" + events("lost", "after"))
    assert done.code == 1 and "standard input, line 7" in done.err
    assert shell.found("search", "") == ["kept"]
