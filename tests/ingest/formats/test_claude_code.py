import json

import pytest

from cryo_daemon.ingest.findings import Skipped
from tests.ingest.support import hidden, lines, one, only, piped, read, row, sessions, shown, texts, write


def test_only_what_was_typed_or_said_shows():
    reply = [
        {"type": "thinking", "thinking": "hmm"},
        {"type": "text", "text": "On it"},
        {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}},
    ]
    rows = [
        row("a", "user", "Caveat", isMeta=True, cwd="/srv/kiln"),
        row("b", "user", "<command-name>/clear</command-name><command-args></command-args>"),
        row(
            "c",
            "user",
            "<ide_opened_file>x.py</ide_opened_file>\nFix <b>it</b>\n<system-reminder>psst</system-reminder>",
        ),
        row("d", "assistant", reply),
        row("d", "assistant", reply),
        row(
            "e",
            "user",
            [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "x.py"}]}],
        ),
        {"type": "queue-operation", "sessionId": "s", "content": "Also this"},
        {
            "type": "attachment",
            "sessionId": "s",
            "uuid": "f",
            "attachment": {"type": "queued_command", "prompt": "Also this"},
        },
        row("g", "user", [{"type": "image", "source": {"type": "base64", "data": "AAAA"}}]),
        row("h", "user", "[Request interrupted by user]"),
        row("i", "user", "<command-name>/plan</command-name>\n<command-args>a shed</command-args>"),
    ]
    session = one(piped(lines(*rows)))
    assert [text for _, text in shown(session)] == [
        "Fix <b>it</b>",
        "On it",
        "Also this",
        "[image]",
        "/plan a shed",
    ]
    assert {"Caveat", "hmm", '{"command":"ls"}', "x.py", "<system-reminder>psst</system-reminder>"} < set(
        hidden(session)
    )
    assert (session.id, session.title, session.project) == ("s", "Fix <b>it</b>", "/srv/kiln")
    assert len({message.id for message in session.messages}) == len(session.messages)


def test_titles_by_rank():
    def title(*rows):
        return one(
            piped(
                lines(
                    {"type": "summary", "summary": "Elsewhere", "leafUuid": "other"},
                    row("a", "user", "Ask"),
                    *rows,
                )
            )
        ).title

    summary = {"type": "summary", "summary": "Summed", "leafUuid": "a"}
    generated, chosen = (
        {"type": "ai-title", "aiTitle": "Made"},
        {"type": "custom-title", "customTitle": "Mine"},
    )
    assert [title(), title(summary), title(generated, summary), title(chosen, generated)] == [
        "Ask",
        "Summed",
        "Made",
        "Mine",
    ]


def test_a_title_never_ends_inside_a_word():
    assert (
        one(piped(lines(row("a", "user", "word " * 14 + "sk-" + "A1b2" * 10)))).title
        == "word " * 13 + "word…"
    )


def test_a_compaction_keeps_what_came_before_and_marks_its_summary():
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s", "uuid": "b"}
    session = one(
        piped(
            lines(
                row("a", "user", "Before"),
                boundary,
                row("c", "user", "So far", isCompactSummary=True),
                row("d", "user", "After"),
            )
        )
    )
    assert shown(session) == [("user", "Before"), ("user", "After")]
    assert [json.loads(m.metadata_json)["compaction"] for m in session.messages[1:3]] == [
        "boundary",
        "summary",
    ]


def test_inline_subagents_are_told_apart():
    def side(uuid, parent):
        return row(uuid, "user", uuid, isSidechain=True, parentUuid=parent)

    found = sessions(
        piped(
            lines(
                row("m", "user", "main"),
                side("a1", None),
                side("b1", None),
                side("a2", "a1"),
                side("b2", "b1"),
            )
        )
    )
    assert [(s.parent, texts(s)) for s in found] == [
        (None, ["main"]),
        ("s", ["a1", "a2"]),
        ("s", ["b1", "b2"]),
    ]


def test_a_project_folder_with_a_subagent_and_saved_outputs(tmp_path):
    def result(name, **more):
        preview = (
            f"<persisted-output>\nFull output saved to: /home/x/s/tool-results/{name}.txt\n"
            "</persisted-output>"
        )
        return lines(
            row("r", "user", [{"type": "tool_result", "tool_use_id": "t", "content": preview}], **more)
        )

    write(
        tmp_path,
        {
            "s.jsonl": result("one"),
            "s/subagents/agent-a1.jsonl": result("two", isSidechain=True, agentId="a1"),
            "s/tool-results/one.txt": "all of one",
            "s/tool-results/two.txt": "all of two",
        },
    )
    found = [(s.id, s.parent, hidden(s)[-1]) for s in sessions(read(tmp_path))]
    assert found == [("s", None, "all of one"), ("agent-a1-s", "s", "all of two")]


def test_answers_and_refusals_are_the_users_words_and_relayed_text_is_not():
    def result(uuid, text, **more):
        return row(uuid, "user", [{"type": "tool_result", "content": text, "is_error": not more}], **more)

    rows = [
        result("a", "Answered", toolUseResult={"questions": [], "answers": {"Which clay?": "The red one"}}),
        result("b", "The tool use was rejected. To tell you how to proceed, the user said:\nNot\nthat file"),
        result("c", "Exit code 1\nlog: the user said:\nhello"),
        row("d", "user", "Build finished", origin={"kind": "some-robot"}),
    ]
    assert shown(one(piped(lines(*rows)))) == [
        ("model", "Which clay?"),
        ("user", "The red one"),
        ("user", "Not\nthat file"),
    ]


def test_a_slash_command_is_no_title():
    def title(*prompts):
        return one(piped(lines(*(row(text, "user", text) for text in prompts)))).title

    assert title("/review the kiln code", "/model big", "Why?") == "Why?"
    assert title("/model big", "/review the kiln code", "/review something else") == "the kiln code"
    assert title("/etc/hosts is empty") == "/etc/hosts is empty"


def test_a_row_written_again_shows_only_where_its_original_is_missing():
    boundary = {"type": "system", "subtype": "compact_boundary", "sessionId": "s", "uuid": "x"}
    before, again = (
        [row("a", "assistant", "Hi"), row("b", "user", "Ask")],
        row("c", "user", "Ask", copyOf="b"),
    )
    assert shown(one(piped(lines(*before, boundary, again)))) == [("model", "Hi"), ("user", "Ask")]
    assert shown(one(piped(lines(boundary, again)))) == [("user", "Ask")]


def test_a_subagent_is_named_after_its_task(tmp_path):
    rows = lines(row("a", "user", "You are to count", isSidechain=True, agentId="x"))
    path = write(tmp_path, {"agent-x.meta.json": {"description": "Count shelves"}, "agent-x.jsonl": rows})
    assert one(read(path)).title == "Count shelves"


def test_only_new_rows_that_may_hold_words_are_reported():
    state, words = {"type": "new-latch", "sessionId": "s", "on": True}, row("b", "new-speaker", "Hello")
    findings = piped(lines(row("a", "user", "Ask"), state, words))
    assert only(Skipped, findings) == [Skipped("input, line 3", "rows of unknown kinds")]


@pytest.mark.parametrize(
    "opening",
    [
        "<some-new-event>build failed</some-new-event>",
        "<first_note>a</first_note>\n<second_note>b</second_note>",
        "<system_instruction>\nBe brief\n</system_instruction>",
        "This session is being continued from a previous conversation that ran out of context. In short: a",
    ],
)
def test_a_program_s_text_is_hidden_though_the_row_has_no_flag(opening):
    session = one(piped(lines(row("a", "user", opening), row("b", "user", "Fire the kiln"))))
    assert (session.title, shown(session)) == ("Fire the kiln", [("user", "Fire the kiln")])
    assert hidden(session) == [opening]


def test_tags_that_the_user_typed_show():
    typed = ["<my_notes>a</my_notes>", "<my_notes>a</my_notes> Compare <old_notes>b</old_notes>"]
    rows = row("a", "user", typed[0], origin={"kind": "human"}), row("b", "user", typed[1])
    assert shown(one(piped(lines(*rows)))) == [("user", text) for text in typed]


def test_the_reason_for_rejecting_a_plan_is_the_user_s():
    text = "The tool use was rejected. The user provided the following reason for the rejection:  use pnpm"
    result = {"type": "tool_result", "tool_use_id": "t", "is_error": True, "content": text}
    assert shown(one(piped(lines(row("a", "user", [result]))))) == [("user", "use pnpm")]


def test_an_image_alone_gives_way_to_the_next_prompt_as_title():
    rows = row("a", "user", [{"type": "image"}]), row("b", "user", "What glaze is this")
    assert one(piped(lines(*rows))).title == "What glaze is this"
