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
