import random
import re

import pytest

from cryo_daemon.cli.render.wrapping import Styled, cells, series, wrapped


def text_of(spans):
    return "".join(span.text for span in spans)


def test_wrapping_keeps_every_word_and_its_style_and_overflows_only_with_a_word_that_cannot_fit():
    rng = random.Random(3)
    words = ["a", "word", "漢字かな", "слово", "x" * 15, "/a/long/path" * 5, "\n"]
    for _ in range(300):
        spans = [Styled(" ".join(rng.choices(words, k=rng.randrange(9))) + " ", str(n)) for n in range(5)]
        width = rng.randrange(19, 80)
        broken = wrapped(spans, width, rng.choice([None, 2]))
        styled = [[(word, s.style) for s in some for word in s.text.split()] for some in (spans, broken)]
        assert styled[0] == styled[1]
        for line in text_of(broken).split("\n"):
            assert cells(line.rstrip()) <= width or words[5] in line


@pytest.mark.parametrize(
    ("spans", "hang", "expected"),
    [
        ([Styled("Turn it on with `cryo embed`.")], None, "Turn it on with\n`cryo embed`."),
        ([Styled("  one two three four five six")], None, "  one two three four\n  five six"),
        ([Styled("Label: one two three four five")], 7, "Label: one two three\n       four five"),
        ([Styled("Run: "), Styled("cryo daemon install", whole=True)], 0, "Run:\ncryo daemon install"),
        (series(["codex 1", "claude-code 87", "x 2"], ","), 0, "codex 1,\nclaude-code 87, x 2"),
        ([Styled(f"In {'p' * 30} it is")], 0, f"In {'p' * 30}\nit is"),
    ],
)
def test_where_a_line_breaks(spans, hang, expected):
    assert text_of(wrapped(spans, 21, hang)) == expected


@pytest.mark.parametrize("columns", [40, 80])
@pytest.mark.parametrize(
    "command",
    [
        ["search", "x", "--after", "lastweek"],
        ["search", "x", "--role", "bot"],
        ["search", "x", "--mode", "meaning"],
        ["add", "--importer", "chatgtp"],
        ["show", "0"],
        ["show", "00"],
        ["around", "00"],
        ["overview"],
        ["stats"],
        ["importers"],
        ["delete", "--dry-run", "--source", "*"],
        ["search", "--help"],
        ["--help"],
    ],
    ids=" ".join,
)
def test_no_line_is_left_for_the_terminal_to_cut(shell, command, columns):
    labels = {"title": "漢字 and words " * 9, "source": "chatgpt-export", "created_at": 1_700_000_000}
    shell.add(*(shell.chat(f"0{n}" + "a" * 32, "x", "y", **labels) for n in range(9)))
    done = shell.run(*command, terminal=True, columns=columns)
    screen = re.sub(r"\x1b\[[0-9;]+m", "", done.out + done.err).partition("Examples:")[0]
    assert screen and max(map(cells, screen.split("\n"))) < columns, screen


def test_a_pipe_gets_each_message_on_one_line(shell):
    assert shell.run("add", "--importer", "chatgtp", columns=40).err.count("\n") == 1


def test_a_command_to_copy_and_tool_output_are_never_broken(shell):
    output = "column " * 30
    said = {"role": "tool", "content": "", "tool_outputs": [{"tool_call_id": "c", "content": output}]}
    shell.add(shell.chat("0" * 36, "x", said, source="claude-code", project="/home/me/" + "a b " * 20))
    assert output in shell.screen("show", "0", "--all")
    assert shell.run("resume", "0", terminal=True).out == shell.ok("resume", "0")


def test_an_agent_at_a_terminal_gets_one_line_a_record(shell):
    shell.add(shell.chat("a", "needle " * 30, title="word " * 20))
    assert shell.screen("recall", "search", "needle") == shell.ok("recall", "search", "needle")
