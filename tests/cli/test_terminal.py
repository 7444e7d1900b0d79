import json
import random
import re
from collections import Counter

import pytest
from rich.cells import cell_len

from cryo_daemon.cli import progress
from cryo_daemon.cli.output import MATCH
from cryo_daemon.cli.render.formatting import size
from cryo_daemon.cli.render.markdown import render

NASTY = "\x1b]0;title\x07\x1b[2J\x9b31m\r\x08\u202e\u2066\x7f\x00"
RAW_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def shown(text, width=60):
    return "".join(piece if isinstance(piece, str) else piece.text for piece in render(text, width))


@pytest.mark.parametrize(
    "command",
    [
        ["search", "needle"],
        ["search", "needle", "--json"],
        ["show", "id", "--all"],
        ["show", "id", "--raw"],
        ["show", "id", "--json"],
        ["show", NASTY.strip("\0")],
        ["first"],
        ["last", "--json"],
        ["stats"],
        ["export"],
        ["export", "--format", "markdown"],
        ["export", "--format", "html"],
        ["add", NASTY.strip("\0"), "other"],
        [NASTY],
    ],
)
def test_no_control_character_reaches_a_terminal(shell, command):
    text = f"needle {NASTY} &#x202e; **{NASTY}**"
    traffic = {"content": text, "tool_calls": [{"name": NASTY, "arguments": NASTY}], "model": NASTY + "2"}
    labels = dict.fromkeys(("title", "source", "model", "project"), NASTY)
    shell.add(shell.chat("id" + NASTY, text, traffic, **labels))
    done = shell.run(*command, terminal=True)
    screen = re.sub(r"\x1b\[[0-9;]+m", "", done.out + done.err)
    assert "[2J" in screen and not RAW_CONTROL.search(screen)


def test_a_pipe_gets_stored_text_verbatim_and_json_means_the_same_on_a_terminal(shell):
    shell.add(shell.chat("a", NASTY, "**bold**\r\n"))
    assert shell.ok("show", "a").endswith(f"{NASTY}\n\n--- Message 2 (Model) ---\n**bold**\r\n\n\n")
    assert json.loads(shell.screen("export")) == json.loads(shell.ok("export"))


def test_rich_markup_is_only_text(shell):
    markup = "[bold red]needle[/nothing] :smile: [link=x]y"
    shell.add(shell.chat("a", markup + "!", markup, title=markup))
    assert shell.screen("show", "a").count(markup) == 3
    assert shell.screen("search", "needle").count(markup) == shell.screen("last").count(markup) == 2


@pytest.mark.parametrize("environment", [{"NO_COLOR": "1"}, {"TERM": "dumb"}])
def test_colour_can_be_turned_off(shell, environment):
    shell.add(shell.chat("a", "needle", "a `needle`"))
    for command in (["search", "needle"], ["show", "a"], ["last"], ["stats"], ["--help"]):
        assert "\x1b[" in shell.ok(*command, terminal=True)
        assert "\x1b" not in shell.ok(*command, terminal=True, **environment)


@pytest.mark.parametrize("columns", [40, 80, 200])
@pytest.mark.parametrize("filler", ["word ", "漢字かな", "x"])
def test_the_match_stays_in_sight_and_lines_fit(shell, columns, filler):
    shell.add(shell.chat("a", f"{filler * 200} needle {filler * 200}", title=filler * 90, created_at=5))
    assert f"\x1b[{MATCH}mneedle\x1b[0m" in shell.ok("search", "needle", terminal=True, columns=columns)
    for command in (["search", "needle"], ["last"]):
        cards = shell.screen(*command, columns=columns).split("\n")[:-2]
        assert max(map(cell_len, cards)) <= columns


def test_times_are_in_the_callers_zone(shell):
    shell.add(shell.chat("a", "needle", created_at=1_700_000_000))
    assert "2023-11-15 07:13" in shell.screen("show", "a", TZ="Asia/Tokyo", offset=9 * 3600)
    assert "2023-11-15 01:13" in shell.screen("show", "a", TZ="<+03>-3", offset=3 * 3600)
    assert shell.screen("search", "needle", TZ="Asia/Tokyo", offset=9 * 3600).startswith("2023-11-15  Chat a")


def test_progress_shows_on_a_terminal_only_and_is_wiped(shell, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    for how, draws in (({"terminal": True}, True), ({}, False), ({"terminal": True, "TERM": "dumb"}, False)):
        caller = shell.caller(**how)
        bar = progress.Progress(caller)
        bar.progress("Importing", 1, 4)
        bar.clear()
        drawn = caller.streams[True].decode()
        assert (
            bool(re.fullmatch(r"\rImporting  ━+·+  25%  0:0\d +\r\r {79}\r", drawn)) == draws == bool(drawn)
        )
        assert not caller.streams[False]


def test_progress_of_several_files_counts_the_files(shell, home, monkeypatch):
    reported = set()
    monkeypatch.setattr(progress.Progress, "progress", lambda _, *where: reported.add(where))
    for name in "ab":
        (home / f"{name}.json").write_text(json.dumps(shell.chat(name, "hello")))
    shell.ok("add", home / "a.json", home / "b.json")
    assert reported == {("Importing", 0, 2), ("Importing", 1, 2)}


def test_markdown_is_rendered():
    assert (
        shown("# Plan\n\n- **one**\n- `two`\n\n```python\nx = 1\n```")
        == "Plan\n\n • one\n • two\n\n── python\nx = 1"
    )


@pytest.mark.parametrize(
    "text",
    [
        "<div class=box>\ninside\n</div>",
        "a <b>tag</b> <!-- remark -->",
        '[label](https://example.org/target "title") ![alt](picture.png)',
        "[name]: https://example.org/defined",
        "first line\nsecond line",
        "C:\\temp\\*.txt &amp; more",
        "| a |\n|---|\n| b | surplus |",
        "> " * 60 + "deep",
        "*a " * 50_000,
        "[" * 200_000,
        "|a" * 20 + "|\n" + "|-" * 20 + "|\n" + "a\n" * 900,
    ],
    ids=range(11),
)
def test_markdown_that_would_hide_text_stays_as_written(text):
    assert shown(text, width=100) == text


def test_a_long_line_of_code_stays_whole():
    code = "call(); " * 20 + "}"
    assert shown(f"```c\n{code}\n```") == f"── c\n{code}"
    assert "".join(shown(f"- ```\n  {code}\n  ```").split()) == "•" + code.replace(" ", "")


def test_a_persons_prose_is_wrapped_between_words_unless_raw(shell):
    prose, code = "word " * 30 + "end", "    indented " * 10
    shell.add(shell.chat("a", f"{prose}\n{code}"))
    assert f"{'word ' * 15}word\n{'word ' * 14}end\n{code}\n" in shell.screen("show", "a")
    assert prose in shell.screen("show", "a", "--raw")


def test_rendering_never_loses_a_letter():
    rng = random.Random(7)
    parts = [
        "\n",
        "\n\n",
        " ",
        "# ",
        "- ",
        "1. ",
        "> ",
        "```",
        "`",
        "**",
        "_",
        "|",
        "|---|",
        "    ",
        "<a>",
        "](",
        "[",
    ]
    for _ in range(200):
        text = "".join(rng.choice([*parts, f"w{n}", "long" * 12]) for n in range(40))
        missing = Counter(text) - Counter(shown(text, rng.choice((19, 79))))
        assert not [character for character in missing if character.isalnum()], text


def test_the_heading_of_a_conversation_breaks_between_words_and_its_rules_fit(shell):
    title = "Fixing the timeout behind the load balancer on the staging cluster"
    shell.add(shell.chat("a\u202e", "x", title=title, source="claude-code", model="m" * 20, created_at=5))
    lines = shell.screen("show", "a", columns=40).split("\n")
    assert " ".join(lines[:2]) == title and max(map(cell_len, lines)) < 40


def test_a_snippet_without_spaces_starts_beside_its_label(shell):
    shell.add(shell.chat("a", "東京" + "漢字かな" * 50))
    assert "\n  user: 東京漢字" in shell.screen("search", "東京")


def test_a_listing_takes_a_limit_and_does_not_say_a_title_twice(shell):
    shell.add(*(shell.chat(f"s{n}", "Why?", title="Why?") for n in range(3)))
    assert shell.ok("last", "-n", 2) == shell.ok("last", 2) != shell.ok("last")
    screen = shell.screen("first", "--limit", 1)
    assert screen.startswith("undated  Why?\n") and screen.count("Why?") == 1
    assert "The first 1 of 3 conversations." in screen


def test_a_heading_says_that_it_shows_a_part_and_that_it_is_private(shell):
    shell.add(shell.chat("a" * 36, "x", "y", "z"))
    shell.ok("private", "a")
    assert "\nprivate · 2 of 3 messages\n" in shell.screen("show", "a#2-")
    assert re.search("(?m)^Model ─+ #2$", shell.screen("show", "a", columns=40))


def test_the_room_that_a_terminal_is_told_includes_the_index(shell):
    shell.add(shell.chat("a", "some words"))
    shell.ok("flush")
    stats = json.loads(shell.ok("stats", "--json"))
    total, index = size(stats["stored_bytes"] + stats["index_bytes"]), size(stats["index_bytes"])
    assert f"On disk        {total}, of which the index is {index}\n" in shell.screen("stats")


def test_a_memory_needs_no_quotes(shell):
    shell.ok("memory", "add", "I", "prefer", "tabs", "--project", "kiln")
    assert shell.ok("memory", "list").endswith(": I prefer tabs\n")


def test_wide_damage_is_no_wall(shell, home):
    shell.add(*(shell.chat(f"s{n}", random.Random(n).randbytes(100).hex()) for n in range(60)))
    shell.ok("flush")
    segment = home / "db" / json.loads(shell.ok("stats", "--json"))["active_file"]
    with segment.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")
    assert shell.run("verify").out.count("Unreadable") == 60
    screen = shell.run("verify", terminal=True).out
    assert screen.count("\n") == 16 and screen.endswith("cryo verify | more\n")


def test_lists_of_the_deleted_keep_to_a_screen_and_a_line_each(shell):
    title = "a long title " * 9
    shell.add(
        *(shell.chat(f"s{n:02}", "x", title=title, source="aider", created_at=n + 1) for n in range(30))
    )
    preview = shell.screen("delete", "--source", "aider", stdin="y\n").splitlines()
    assert len(preview) == 18 and preview[0].endswith("…") and cell_len(preview[0]) < 80
    listed = shell.screen("undelete").splitlines()
    assert len(listed) == 22 and listed[19].startswith("[s29] ") and "and 10 older" in listed[20]
    assert shell.ok("undelete").splitlines() == [f"[s{n:02}] {title}" for n in range(30)]


def test_a_persons_list_is_wrapped_under_its_items(shell):
    shell.add(shell.chat("a", "  - " + "word " * 15 + "end"))
    assert f"\n  - {'word ' * 14}word\n    end\n" in shell.screen("show", "a")


def test_backup_and_merge_tell_a_person_only_what_happened(shell):
    shell.add(shell.chat("a", "x"))
    assert re.fullmatch(r"Backed up to ~.copy: copied [\d.]+ \w+\.\n", shell.screen("backup", "copy"))
    assert shell.screen("backup", "copy").endswith("copy: nothing new to copy.\n")
    assert shell.screen("merge", "copy").endswith("copy: 0 new, 1 unchanged.\n")
    assert shell.ok("merge", "copy").endswith(
        ": 0 new, 0 grown, 1 unchanged, 0 deleted, 0 purged, 0 failed.\n"
    )


def test_without_colour_a_reply_is_wrapped_but_not_its_code(shell):
    code = f"```\n{'call(); ' * 20}\n```"
    shell.add(shell.chat("a", "x", f"{code}\n**{'word ' * 16}end**"))
    assert f"{code}\n**{'word ' * 14}word\nword end**\n" in shell.screen("show", "a", NO_COLOR="1")


def test_one_message_is_counted_among_those_that_a_list_counts(shell):
    shell.add(shell.chat("a", "x", "y", "z"))
    shell.add({"id": "a", "messages": [{"role": "system", "content": "w", "hidden": True}]})
    assert "1 of 3 messages" in shell.screen("show", "a#1")
    assert "1 of 4 messages" in shell.screen("show", "a#1", "--all")
