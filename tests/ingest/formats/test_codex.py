import pytest
import zstandard

from tests.ingest.support import hidden, lines, one, piped, read, shown, write


def line(envelope, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": envelope, "payload": payload}


def item(role, text):
    return line("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


HEADER = line("session_meta", id="abc", cwd="/srv/seed")


def test_copies_are_paired_and_a_second_yes_is_kept():
    event = line("event_msg", type="user_message", message="yes")
    completed = line(
        "event_msg", type="item_completed", item={"type": "UserMessage", "content": [{"text": "yes"}]}
    )
    rows = [HEADER, item("user", "yes"), event, event, item("user", "yes"), item("user", "yes"), completed]
    assert shown(one(piped(lines(*rows)))) == [("user", "yes")] * 3


def test_context_tools_models_and_a_replayed_parent():
    rows = [
        line("session_meta", id="child", source={"subagent": {"thread_spawn": {"parent_thread_id": "abc"}}}),
        HEADER,
        line("turn_context", model="first", cwd="/srv/own"),
        item("user", "# Context\n## My request for Codex:\nSort them\n"),
        line("response_item", type="custom_tool_call", name="patch", input="+x", call_id="c"),
        line("response_item", type="custom_tool_call_output", output={"output": "ok"}, call_id="c"),
        line("compacted", message="", replacement_history=[item("user", "Sort them")["payload"]]),
        line("turn_context", model="second"),
        item("assistant", "Sorted"),
    ]
    session = one(piped(lines(*rows)))
    assert (session.id, session.parent, session.project, session.title) == (
        "child",
        "abc",
        "/srv/own",
        "Sort them",
    )
    assert shown(session) == [("user", "Sort them"), ("model", "Sorted")]
    assert hidden(session) == ["# Context", "+x", "ok"]
    assert (session.model, session.messages[-1].model) == ("first", "second")


def test_a_packed_rollout_is_the_same_session_and_takes_its_title_from_the_index(tmp_path):
    data, name = lines(HEADER, item("user", "Hello")).encode(), "sessions/2026/01/01/rollout.jsonl"
    index = lines({"id": "abc", "thread_name": "Old"}, {"id": "abc", "thread_name": "Seeds"}, {"id": "other"})
    write(tmp_path, {"session_index.jsonl": index, name: data, f"{name}.zst": zstandard.compress(data)})
    plain = one(read(tmp_path / name))
    assert plain.title == "Seeds"
    assert one(read(tmp_path / f"{name}.zst")) == plain


def test_kinds_or_events_say_what_was_typed():
    mixed = item("user", "Plain words from a hook")
    mixed["payload"]["content"].append({"text": "<my_notes>typed</my_notes>"})
    mixed["payload"]["internal_chat_message_metadata_passthrough"] = {
        "content_item_kinds": ["hook.x", "user.text"]
    }
    rows = [
        HEADER,
        item("user", '<some_new_context id="1">injected</some_new_context>'),
        mixed,
        line("event_msg", type="user_message", message="<my_notes>typed</my_notes>"),
        item("user", "<my_page>pasted</my_page>"),
        line("event_msg", type="user_message", message="<my_page>pasted</my_page>"),
        line("response_item", type="function_call", name="request_user_input", call_id="q"),
        line(
            "response_item",
            type="function_call_output",
            call_id="q",
            output='{"answers":{"a":{"answers":["Red"]}}}',
        ),
    ]
    typed = ["<my_notes>typed</my_notes>", "<my_page>pasted</my_page>", "Red"]
    assert shown(one(piped(lines(*rows)))) == [("user", text) for text in typed]


def test_a_summary_is_no_reply():
    rows = [
        HEADER,
        item("assistant", "Done"),
        item("assistant", "So far"),
        line("compacted", message="Read this:\nSo far"),
    ]
    assert shown(one(piped(lines(*rows)))) == [("model", "Done")]


def uuid7(time):
    return f"0000000{time}-0000-7000-8000-000000000000"


@pytest.mark.parametrize(
    "boundary", [{}, {"subagent_history_start_ordinal": 4}, {"subagent_history_start_ordinal": 99}]
)
def test_a_fork_inherits_the_turns_that_began_before_it(boundary):
    rows = [
        line("session_meta", id=uuid7(5), forked_from_id="abc", **boundary),
        HEADER,
        line("event_msg", type="task_started", turn_id=uuid7(4)),
        item("user", "Theirs"),
        line("event_msg", type="task_started", turn_id=uuid7(6)),
        item("user", "Mine"),
    ]
    session = one(piped(lines(*rows)))
    assert [(m.content, m.inherited) for m in session.messages] == [("Theirs", True), ("Mine", False)]
    assert (session.title, session.forked_from) == ("Mine", "abc")


def test_an_encrypted_task_gives_its_name_as_the_title():
    content = [{"text": "Message Type: NEW_TASK\nSender: /root\nPayload:\n"}, {"encrypted_content": "gAAAAB"}]
    task = line("response_item", type="agent_message", recipient="/root/count_shelves", content=content)
    session = one(piped(lines(HEADER, task)))
    assert (session.title, shown(session)) == ("count shelves", [])


def test_a_rename_is_seen_by_a_resumed_read(tmp_path):
    path = write(tmp_path, {"sessions/2026/01/01/rollout.jsonl": lines(HEADER, item("user", "Hello"))})
    resume = read(path)[-1].resume
    write(tmp_path, {"session_index.jsonl": lines({"id": "abc", "thread_name": "Seeds"})})
    assert one(read(path, resume)).title == "Seeds"


def test_unlabelled_warnings_and_runs_of_tags_are_not_the_user_s():
    given = [
        "Warning: apply_patch was requested via shell.",
        "<one_tag>a</one_tag><next_tag>b</next_tag>",
        "Hi",
    ]
    items = ({"type": "message", "role": "user", "content": [{"text": text}]} for text in given)
    session = one(piped(lines(*({"type": "response_item", "payload": each} for each in items))))
    assert (session.title, shown(session), hidden(session)) == ("Hi", [("user", "Hi")], given[:2])
