"""Zed's, Goose's and Cursor's databases. All are invented."""

import json
import sqlite3
from contextlib import closing

import pytest
import zstandard

from cryo_daemon.ingest.findings import Checkpoint, Failed, Skipped
from cryo_protocol.errors import BadInput
from tests.ingest.support import hidden, one, only, piped, read, sessions, shown, write

ZED = "create table threads (id primary key, summary, updated_at, data_type, data, parent_id, folder_paths)"
CURSOR = "create table cursorDiskKV (key text unique on conflict replace, value blob)"
GOOSE = """
    create table sessions (id primary key, name, working_dir, created_at, updated_at, parent_session_id);
    create table messages (
        id integer primary key, message_id, session_id, role, content_json, created_timestamp, metadata_json
    )
"""


def insert(db, table, *rows):
    for row in rows:
        values = [json.dumps(value) if isinstance(value, dict | list) else value for value in row]
        db.execute(f"insert into {table} values ({','.join('?' * len(row))})", values)
    db.commit()


def database(path, schema, **tables):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(schema)
        for table, rows in tables.items():
            insert(db, table, *rows)
    return path


def thread(name, *messages, title="Kilns", parent=None):
    data = zstandard.compress(json.dumps({"messages": messages, "model": {"model": "m"}}).encode())
    return name, title, "2026-01-01T00:00:00+00:00", "zstd", data, parent, "/srv/kiln\n/srv/other"


def typed(text):
    return {"User": {"id": "u", "content": [{"Text": text}]}}


def test_zed_s_two_layouts_give_the_same_messages(tmp_path):
    use = {"id": "t", "name": "grep", "input": {"regex": "cone"}}
    result = {"tool_use_id": "t", "content": {"Text": "cone six"}}
    reply = {"content": [{"Thinking": {"text": "Hmm"}}, {"Text": "Six"}, {"ToolUse": use}]}
    new = thread("new", typed("Which cone?"), {"Agent": reply | {"tool_results": {"t": result}}}, "Resume")
    segments = [{"type": "thinking", "text": "Hmm"}, {"type": "text", "text": "Six"}]
    old = [
        {"role": "user", "text": "Which cone?"},
        {"role": "assistant", "segments": segments, "tool_uses": [use], "tool_results": [result]},
    ]
    rows = [new, ("old", "Kilns", "2025-01-01T00:00:00+00:00", "json", {"messages": old}, None, None)]
    first, second = sessions(read(database(tmp_path / "threads.db", ZED, threads=rows)))
    assert first.messages == second.messages
    assert shown(first) == [("user", "Which cone?"), ("model", "Six")]
    assert hidden(first) == ["Hmm", '{"regex":"cone"}', "cone six"]
    assert (first.title, first.model, first.project) == ("Kilns", "m", "/srv/kiln")


def test_zed_s_mentions_and_summaries_are_hidden_and_a_damaged_thread_fails_alone(tmp_path):
    mention = {"Mention": {"uri": {"File": {"abs_path": "/a.md"}}, "content": "cone six"}}
    prompt = {"User": {"content": [{"Text": "Read "}, mention, {"Text": " now"}]}}
    good = thread("good", prompt, {"Compaction": {"Summary": "So far"}}, title="", parent="p")
    rows = [good, ("bad", *good[1:4], good[4][:-9], None, None), thread("empty")]
    findings = read(database(tmp_path / "threads.db", ZED, threads=rows))
    (session,) = sessions(findings)
    assert (session.title, session.parent) == ("Read @/a.md now", "p")
    assert hidden(session) == ["cone six", "So far"]
    assert [each.where for each in only(Failed, findings)] == ["threads.db (id bad)"]
    assert [each.cause for each in only(Skipped, findings)] == ["records that are no conversations: 1"]


def goose_message(session, role, time, *blocks, **flags):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return None, f"m{time}", session, role, content, time, flags


def test_goose_s_tools_summaries_and_subagents(tmp_path):
    call = {"status": "success", "value": {"name": "shell", "arguments": {"command": "ls"}}}
    outcome = {"status": "success", "value": {"content": [{"type": "text", "text": "plan.md"}] * 2}}
    messages = [
        goose_message("1_1", "user", 1, "Fire it"),
        goose_message("1_1", "assistant", 2, "Looking", {"type": "toolRequest", "id": "t", "toolCall": call}),
        goose_message("1_1", "user", 3, {"type": "toolResponse", "id": "t", "toolResult": outcome}),
        goose_message("1_1", "user", 4, "So far", userVisible=False),
        goose_message("1_2", "user", 5, "Glaze it"),
        goose_message("1_3", "user", 6, "Count the shelves"),
    ]
    day = "2026-01-01 00:00:00"
    heads = [("1_1", "Firing", None), ("1_2", "CLI Session", None), ("1_3", "", "1_1")]
    heads = [(name, title, "/srv/kiln", day, day, parent) for name, title, parent in heads]
    main, unnamed, helper = sessions(
        read(database(tmp_path / "a.db", GOOSE, sessions=heads, messages=messages))
    )
    assert shown(main) == [("user", "Fire it"), ("model", "Looking")]
    assert hidden(main) == ['{"command":"ls"}', "plan.md", "So far"]
    assert (main.title, unnamed.title, helper.title) == ("Firing", "Glaze it", "Count the shelves")
    assert helper.parent == main.id
    elsewhere = [("1_1", "Other", "/", "2026-01-01 09:00:00", day, None)]
    assert one(read(database(tmp_path / "b.db", GOOSE, sessions=elsewhere, messages=messages))).id != main.id


def chat(name, listed, **bubbles):
    headers = [{"bubbleId": bubble} for bubble in listed]
    return [
        (f"composerData:{name}", {"name": name.title(), "fullConversationHeadersOnly": headers}),
        *((f"bubbleId:{name}:{key}", bubble) for key, bubble in bubbles.items()),
    ]


def test_cursor_shows_the_listed_bubbles_and_keeps_rewound_ones_as_a_branch(tmp_path):
    tool = {"name": "grep", "rawArgs": '{"q":"cone"}', "result": "cone six"}
    rows = chat(
        "kilns",
        "abde",
        a={"type": 1, "text": "Which cone?", "workspaceUris": ["file:///srv/my%20kiln"]},
        b={"type": 2, "text": "Six", "thinking": {"text": "Hmm"}, "toolFormerData": tool},
        c={"type": 1, "text": "A wrong turn"},
        stale={"type": 1, "text": "Which cone?"},
        d={"type": 1, "text": "A task has ended", "isSimulatedMsg": True},
        e={"type": 1, "text": "Thanks"},
    )
    rows += [
        ("composerData:early", {"conversation": [{"type": 1, "text": "Inline"}]}),
        ("composerData:x", None),
    ]
    early, session = sessions(read(database(tmp_path / "state.vscdb", CURSOR, cursorDiskKV=rows)))
    assert shown(session) == [("user", "Which cone?"), ("model", "Six"), ("user", "Thanks")]
    assert hidden(session) == ["Hmm", '{"q":"cone"}', "cone six", "A task has ended", "A wrong turn"]
    assert (session.title, session.project, early.title) == ("Kilns", "/srv/my kiln", "Inline")


@pytest.mark.parametrize("apps", [".config", "Library/Application Support"])
def test_a_cursor_chat_that_has_a_transcript_is_left_to_it(tmp_path, apps):
    rows = [row for name in ("both", "only") for row in chat(name, "a", a={"type": 1, "text": name})]
    path = database(tmp_path / apps / "Cursor/User/globalStorage/state.vscdb", CURSOR, cursorDiskKV=rows)
    write(tmp_path, {".cursor/projects/kiln/agent-transcripts/both/both.jsonl": ""})
    findings = read(path)
    assert one(findings).id == "only" and "transcripts" in only(Skipped, findings)[0].cause
    assert len(sessions(read(path, importer="cursor-ide"))) == 2


def test_a_database_in_use_is_read_from_its_log_and_then_only_where_it_changed(tmp_path):
    path = tmp_path / "state.vscdb"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"pragma journal_mode = wal; {CURSOR}")
        for name in ("still", "busy"):
            insert(db, "cursorDiskKV", *chat(name, "a", a={"type": 1, "text": "Fire"}))
        assert b"cursorDiskKV" not in path.read_bytes()
        findings = read(tmp_path)
        (checkpoint,) = only(Checkpoint, findings)
        assert (len(sessions(findings)), sessions(read(path, checkpoint.resume))) == (2, [])
        insert(db, "cursorDiskKV", ("bubbleId:busy:a", {"type": 1, "text": "Fire it"}))
        db.execute("delete from cursorDiskKV")
        assert shown(one(read(path, checkpoint.resume))) == [("user", "Fire it")]


def test_a_database_of_an_unknown_shape_is_reported(tmp_path):
    path = database(tmp_path / "zed/threads/threads.db", "create table threads (id, body)")
    assert [each.cause for each in only(Failed, read(tmp_path))] == [
        "it is a SQLite database of an unknown shape"
    ]
    with pytest.raises(BadInput, match="not piped or zipped"):
        piped(path.read_bytes())
