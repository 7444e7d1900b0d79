"""Tables, shared excerpts and code blocks."""

import csv
import io
import json

import pytest

from cryo_daemon.vault.query.code_blocks import fenced_code
from cryo_daemon.vault.write.api import add_sessions
from cryo_protocol.sessions import Message, Session, TokenUsage

SECRET = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_a_row_has_its_conversations_model_project_and_time(shell, home):
    reply = {"content": 'é, "so"\r\non', "model": "big", "created_at": 86_400}
    call = {"content": "", "hidden": True, "tool_calls": [{"name": "Bash", "arguments": "ls"}]}
    shell.add(shell.chat("a", "hello", reply, call, model="small", project="/p", created_at=60))
    rows = [json.loads(line) for line in shell.ok("export", "--format", "rows").splitlines()]
    assert [(row["number"], row["model"], row["project"], row["created_at"]) for row in rows] == [
        (1, "small", "/p", "1970-01-01T00:01:00Z"),
        (2, "big", "/p", "1970-01-02T00:00:00Z"),
        (3, "small", "/p", "1970-01-01T00:01:00Z"),
    ]
    shell.ok("export", "-o", "all.csv")
    written = (home / "all.csv").read_bytes().decode()
    assert written == "\ufeff" + shell.ok("export", "-f", "csv")
    cells = table(written[1:])
    assert [list(row) for row in cells] == [list(row) for row in rows]
    assert cells[1]["content"] == reply["content"]
    assert (cells[2]["hidden"], cells[2]["tool_names"], cells[2]["tool_arguments"]) == ("true", "Bash", "ls")


def test_each_replys_tokens_are_on_one_row(shell):
    said = [Message("user", "hi", created_at=10), *(Message("model", "so", created_at=at) for at in (11, 20))]
    used = [
        TokenUsage("r1", 11, "big", 1, 2),
        TokenUsage("r2", 21, "big", 3, 4),
        TokenUsage("r3", 15, "small", 5, 6),
    ]
    own = [*said, Message("model", "more", created_at=30)]
    fork = Session(
        "fork",
        model="big",
        messages=own,
        forked_from="a",
        token_usage=[*used, TokenUsage("r4", 30, "big", 7, 8)],
    )
    add_sessions(shell.vault(), [fork, Session("a", model="big", messages=said, token_usage=used)])
    cells = [row for row in table(shell.ok("export", "-f", "csv")) if row["output_tokens"]]
    assert [(row["conversation"], row["number"], row["model"], row["output_tokens"]) for row in cells] == [
        ("fork", "4", "big", "8"),
        ("a", "2", "big", "2"),
        ("a", "3", "big", "4"),
        ("a", "", "small", "6"),
    ]
    assert len(json.loads(shell.ok("export", "a"))["token_usage"]) == 3


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", " \n=1", "\tx", "\uff1d1"])
def test_a_cell_is_never_a_formula(shell, text):
    shell.add(shell.chat("a", {"content": text, "tool_outputs": [{"content": text}]}, title=text))
    [row] = table(shell.ok("export", "-f", "csv"))
    assert row["content"] == row["title"] == row["tool_output"] == f"'{text}"
    assert json.loads(shell.ok("export", "-f", "rows"))["content"] == text


@pytest.fixture
def chat(shell):
    shell.add(
        shell.chat(
            "a",
            "EARLY",
            {
                "content": f"use {SECRET}",
                "mood": "METADATA",
                "tool_calls": [{"name": "t", "arguments": "CALL"}],
            },
            {"content": "INSTRUCTIONS", "hidden": True},
            "thanks",
            "LATE",
            project="/home/USER/kiln",
            account="METADATA",
        ),
        shell.chat("private", "DIARY"),
    )
    shell.ok("private", "private")


@pytest.mark.parametrize("format", ["jsonl", "md", "html", "csv", "rows"])
def test_sharing_gives_only_what_shows_in_the_range(shell, chat, format):
    shared = shell.ok("export", "a#2-4", "--share", "-f", format)
    assert "thanks" in shared and "use " in shared and "kiln" in shared
    for word in (SECRET, "EARLY", "LATE", "INSTRUCTIONS", "METADATA", "CALL", "USER"):
        assert word not in shared
    assert "DIARY" not in shell.ok("export", "--share", "-f", format)


def test_sharing_several_ranges_or_none(shell, chat):
    shared = shell.ok("export", "a#1", "a#3", "--share")
    assert shared.startswith("# ") and "EARLY" in shared and "INSTRUCTIONS" in shared and "use " not in shared
    for address, cause in (("a#9-12", "nothing to share"), ("private", "not shared")):
        done = shell.run("export", address, "--share")
        assert (done.code, done.out) == (1, "") and cause in done.err


def test_without_sharing_a_terminal_is_told_what_else_is_there(shell, chat):
    assert shell.ok("export", "a#2-4") == shell.ok("export", "a")
    told = shell.run("export", "a#2-4", "-o", "a.html", terminal=True, columns=300).err
    assert "outside the range and 1 hidden message" in told and "not masked" in told and "--share" in told
    assert "also holds" not in shell.run("export", "a", "-o", "a.md", terminal=True).err


@pytest.mark.parametrize(
    ("text", "blocks"),
    [
        ("```py\n\tx\r\n```\nprose\n~~~\ny\n~~~", [("py", "\tx\r\n"), ("", "y\n")]),
        ("````md\n```\ninner\n```\n````", [("md", "```\ninner\n```\n")]),
        ("1. Run:\n   ```sh\n   if x:\n       y\n\n   ```", [("sh", "if x:\n    y\n\n")]),
        ("- ```\n  x\n  ```", [("", "x\n")]),
        ("> ```\n> x\n>  > y\n> ```", [("", "x\n > y\n")]),
        ('```\n    """\n    ```\n```', [("", '    """\n    ```\n')]),
        ("```js\ncut of", [("js", "cut of")]),
        ("```a span``` and `another`", []),
    ],
)
def test_fenced_code_is_found_as_it_was_written(text, blocks):
    assert list(fenced_code(text)) == blocks


def test_show_prints_code_and_nothing_else(shell):
    shell.add(shell.chat("a", "none", "Try\n```py\none\n```\nor\n```\ntwo\n```"))
    assert shell.ok("show", "a#2", "--code") == shell.ok("show", "a", "--code") == "one\n\ntwo\n"
    assert shell.ok("show", "a#2", "--code", "2") == "two\n"
    assert json.loads(shell.ok("show", "a", "--code", "1", "--json"))["language"] == "py"
    for words in (["a#1"], ["a#2", "3"], ["absent"]):
        done = shell.run("show", "--code", *words)
        assert (done.code, done.out) == (1, "")
    assert shell.run("show", "a", "2").code == 2
