"""pi, Qwen Code, Copilot CLI, Cline, Roo and Antigravity: what the real programs wrote, and invented rows."""

import json
from pathlib import Path

import pytest

from cryo_daemon.ingest.findings import Failed, Found, Opened, Skipped
from tests.ingest.support import hidden, lines, one, only, piped, read, sessions, shown, write, zipped

RECORDED = Path(__file__).with_name("recorded")
IMPORTERS = ("pi", "qwen-code", "copilot-cli", "cline")


def by_title(importer):
    return {session.title: session for session in sessions(read(RECORDED / importer))}


def muted(session):
    return {message.content for message in session.messages if message.muted}


def prompts(session):
    return [text for role, text in shown(session) if role == "user"]


@pytest.mark.parametrize("importer", IMPORTERS)
def test_real_files_are_recognised_and_have_no_unknown_rows(importer):
    findings = read(RECORDED / importer)
    assert {each.importer for each in only(Opened, findings)} == {importer}
    assert not only(Failed, findings)
    assert all("in no known format" in each.cause for each in only(Skipped, findings))
    for session in sessions(findings):
        assert session.project == "/srv/kiln"
        assert not any("vendor text" in text or "Thinking" in text for _, text in shown(session))


@pytest.mark.parametrize("importer", IMPORTERS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_and_zipped_give_the_same(importer, encoding, tmp_path):
    files = {
        f"{importer}/{path.relative_to(RECORDED / importer).as_posix()}": path.read_text()
        for path in sorted((RECORDED / importer).rglob("*.*"))
    }
    resaved = {name: text.replace("\n", "\r\n\r\n").encode(encoding) for name, text in files.items()}
    write(tmp_path, resaved)
    expected = {session.id: session for session in sessions(read(RECORDED / importer))}
    for findings in (read(tmp_path), piped(zipped(resaved))):
        assert {session.id: session for session in sessions(findings)} == expected


@pytest.mark.parametrize(
    ("importer", "title"),
    [
        ("qwen-code", "Check the shelves"),
        ("copilot-cli", "Check the shelves"),
        ("cline", "Q9 count the shelves"),
    ],
)
def test_a_subagent_is_a_conversation_of_its_own_titled_with_its_task(importer, title):
    found = by_title(importer)
    (parent,) = (session for session in found.values() if session.id == found[title].parent)
    assert prompts(found[title]) == ["Q9 count the shelves"]
    assert prompts(parent)[-1] == "Q2 ask a helper"
    assert ("model", "A9 the kiln is ready") not in shown(parent)


def test_pi_s_first_layout_has_no_links_and_hides_what_a_skill_expands_to():
    header = {"type": "session", "id": "p", "timestamp": "2026-01-01T00:00:00Z", "cwd": "/k"}
    said = ['<skill name="glaze" location="/s">\nSieve it\n</skill>\n\nMix a celadon', "Thanks"]
    rows = [{"type": "message", "message": {"role": "user", "content": text}} for text in said]
    findings = piped(
        lines(header, rows[0], {"type": "compaction", "summary": "Mixed"}, rows[1], {"type": "new"})
    )
    session = one(findings)
    assert (session.title, prompts(session)) == ("Mix a celadon", ["Mix a celadon", "Thanks"])
    assert "Sieve it" in hidden(session)[0] and hidden(session)[1] == "Mixed"
    assert [each.cause for each in only(Skipped, findings)] == ["rows of unknown kinds"]


def qwen(uuid, parent, kind, text="", **more):
    message = {"message": {"parts": [{"text": text}]}} if text else {}
    return {"uuid": uuid, "parentUuid": parent, "sessionId": "q", "type": kind, **message, **more}


def test_qwen_hides_attached_files_and_summaries():
    session = by_title("qwen-code")["Q1 what cone is @glaze.txt"]
    assert prompts(session) == ["Q1 what cone is @glaze.txt", "Q2 ask a helper"]
    assert "cone six" in hidden(session)[0] and hidden(session)[-1].startswith("A2 the kiln is ready\n\n")


def test_qwen_s_titles_notifications_and_answers():
    answers = {"resultDisplay": {"answers": [{"question": "Which kiln?", "answer": "The small one"}]}}
    rows = [
        qwen("a", None, "user", "A task has ended", subtype="notification"),
        qwen("b", "a", "user", "Fire it"),
        qwen("c", "b", "tool_result", toolCallResult=answers),
        qwen("f", "c", "user", "Review these files closely", systemPayload={"displayText": "/review"}),
        qwen("g", "f", "system", subtype="custom_title", systemPayload={"customTitle": "Firing"}),
    ]
    session = one(piped(lines(*rows)))
    assert (session.title, prompts(session)) == ("Firing", ["Fire it", "The small one", "/review"])


def test_copilot_takes_an_answer_as_the_user_s_words_and_its_system_prompt_is_no_hit():
    session = by_title("copilot-cli")["Firing: day one's plan"]
    assert shown(session)[1:3] == [("model", "Looking.\n\nWhich kiln?"), ("user", "use the small kiln")]
    assert muted(session) == {"[vendor text left out]"}


def test_copilot_tells_a_refusal_from_a_prompt_of_its_own():
    events = [
        ("session.start", {"sessionId": "c"}),
        ("user.message", {"content": "How to glaze", "source": "skill-glaze"}),
        ("user.message", {"content": "Fire it", "attachments": [{"displayName": "plan.md"}]}),
        ("permission.completed", {"result": {"kind": "denied-interactively-by-user", "feedback": "Not yet"}}),
        ("user.message", {"content": "Go on", "isAutopilotContinuation": True}),
    ]
    session = one(piped(lines(*({"type": kind, "data": data} for kind, data in events))))
    assert prompts(session) == ["Fire it\n\n[attachment: plan.md]", "Not yet"]


def test_cline_shows_the_reply_that_it_gives_through_a_tool():
    session = by_title("cline")["Q1 what cone is the glaze"]
    assert prompts(session) == ["Q1 what cone is the glaze"]
    assert shown(session)[-1] == ("model", "Looking.\n\nIt is cone six, as the file says.")


def turn(role, *blocks):
    return {
        "role": role,
        "content": [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks],
    }


def test_the_cline_extension_s_tags_say_who_spoke(tmp_path):
    context = "<environment_details>\n# Current Working Directory (/srv/kiln) Files\n</environment_details>"
    example = "Like this:\n```xml\n<kiln_plan>\n<cone>6</cone>\n</kiln_plan>\n```"
    records = [
        turn("user", "<task>\nFire it\n</task>", context),
        turn("assistant", f"<thinking>Hmm</thinking>\n{example}\n<read_file>\n<path>a</path>\n</read_file>"),
        turn("user", "[read_file for 'a'] Result:", "<answer>42</answer>", context),
        turn("assistant", "<ask_followup_question>\n<question>Which?</question>\n</ask_followup_question>"),
        turn("user", "[ask_followup_question for 'Which?'] Result:", "<answer>\nThe small one\n</answer>"),
        turn("user", "[execute_command for 'fire'] Result:\nDenied:\n<feedback>\nNot yet\n</feedback>"),
        turn("user", "[ERROR] Use a tool"),
        turn("assistant", "<attempt_completion>\n<result>\nLeft cold."),
    ]
    session = one(read(write(tmp_path, {"tasks/1767225600000/api_conversation_history.json": records})))
    assert shown(session) == [
        *(("user", "Fire it"), ("model", example), ("model", "Which?")),
        *(("user", "The small one"), ("user", "Not yet"), ("model", "Left cold.")),
    ]
    assert (session.id, session.created_at, session.project) == ("1767225600000", 1767225600, "/srv/kiln")
    assert {"Hmm", "<path>a</path>", "<answer>42</answer>", "[ERROR] Use a tool"} <= set(hidden(session))
    assert {context, "[ERROR] Use a tool"} <= muted(session)


def test_roo_s_subtasks_summaries_and_refusals(tmp_path):
    refusal = json.dumps({"status": "denied", "feedback": "Not yet"}, separators=(",", ":"))
    records = [
        turn("user", "<user_message>\nFire it\n</user_message>"),
        turn("assistant", "So far, nothing") | {"isSummary": True},
        turn("user", {"type": "tool_result", "tool_use_id": "t", "content": refusal}),
        7,
    ]
    task = "rooveterinaryinc.roo-cline/tasks/r"
    files = {
        f"{task}/history_item.json": {"parentTaskId": "p"},
        f"{task}/api_conversation_history.json": records,
    }
    findings = read(write(tmp_path, files))
    (session,) = sessions(findings)
    assert (session.source, session.parent) == ("roo-code", "p")
    assert shown(session) == [("user", "Fire it"), ("user", "Not yet")]
    assert only(Failed, findings)[0].where.endswith("element 4")


def step(index, source, kind, **fields):
    return {
        "step_index": index,
        "source": source,
        "type": kind,
        "created_at": "2026-01-01T00:00:00Z",
        **fields,
    }


def test_antigravity_is_read_once_from_its_whole_transcript(tmp_path):
    call = {"name": "run_command", "args": {"CommandLine": '"ls"', "Cwd": '"/srv/kiln"'}}
    prompt = "<USER_REQUEST>\nFire it\n</USER_REQUEST>\n<ADDITIONAL_METADATA>Noon</ADDITIONAL_METADATA>"
    steps = [
        step(0, "USER_EXPLICIT", "USER_INPUT", content=prompt),
        step(1, "MODEL", "PLANNER_RESPONSE", thinking="Hmm", tool_calls=[call]),
        step(2, "MODEL", "RUN_COMMAND", content="plan.md"),
        step(3, "SYSTEM", "CHECKPOINT", content="So far"),
    ]
    whole, cut = (
        lines(*steps, step(4, "MODEL", "PLANNER_RESPONSE", content=text)) for text in ("Fired", "Fi")
    )
    logs = tmp_path / "brain/a1/.system_generated/logs"
    write(logs, {"transcript.jsonl": cut, "chunks/transcript/0.jsonl": cut})
    assert shown(one(read(tmp_path)))[-1] == ("model", "Fi")
    write(logs, {"transcript_full.jsonl": whole})
    findings = read(tmp_path)
    session = one(findings)
    assert (session.id, session.project) == ("a1", "/srv/kiln")
    assert muted(session) == {"<ADDITIONAL_METADATA>Noon</ADDITIONAL_METADATA>"}
    assert shown(session) == [("user", "Fire it"), ("model", "Fired")]
    assert hidden(session)[1:] == ["Hmm", '{"CommandLine":"ls","Cwd":"/srv/kiln"}', "plan.md", "So far"]
    assert (len(only(Found, findings)), len(only(Skipped, findings))) == (1, 2)
