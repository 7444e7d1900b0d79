import json
import sqlite3
from contextlib import closing

from cryo_daemon.ingest.findings import Found, Skipped
from tests.ingest.support import hidden, lines, one, only, piped, read, sessions, shown, texts, write

GEMINI = {"sessionId": "g", "projectHash": "00", "startTime": "2026-01-01T00:00:00Z"}


def said(name, kind="user", **more):
    return {"id": name, "type": kind, "content": name, **more}


def test_gemini_keeps_what_was_rewound_or_removed_as_branches():
    patch = {
        "updates": [{"id": "b", "content": "B", "toolCalls": [{"id": "t", "result": "out"}]}],
        "removeIds": ["e"],
    }
    reply = said("b", "gemini", toolCalls=[{"id": "t", "name": "ls", "args": {}}])
    rows = [GEMINI, said("a"), reply, said("c"), {"$rewindTo": "c"}, said("d"), said("e"), {"$patch": patch}]
    session = one(piped(lines(*rows)))
    assert shown(session) == [("user", "a"), ("model", "B"), ("user", "d")]
    assert hidden(session) == ["{}", "out", "c", "e"]


def test_gemini_s_two_forms_agree_and_name_their_project(tmp_path):
    records = [
        said("a", content=[{"text": "@file expanded"}], displayContent="@file"),
        said("b", "gemini", model="m"),
    ]
    write(
        tmp_path,
        {
            "projects.json": {"projects": {"/srv/kiln": "kiln"}},
            "tmp/kiln/chats/session-1.json": GEMINI | {"messages": records},
            "tmp/kiln/chats/session-1.jsonl": lines(GEMINI, *records),
            "tmp/kiln/chats/g/sub.jsonl": lines(GEMINI | {"sessionId": "sub"}, said("c")),
        },
    )
    whole, replayed, sub = sessions(read(tmp_path))
    assert whole == replayed
    assert (whole.project, whole.model, whole.title, sub.parent, sub.project) == (
        "/srv/kiln",
        "m",
        "@file",
        "g",
        "/srv/kiln",
    )


def test_vscode_s_log_replays_to_its_export(tmp_path):
    response = [
        {"value": "See "},
        {"kind": "inlineReference", "inlineReference": {"path": "/a/b.py"}},
        {"value": " now"},
        {"kind": "toolInvocationSerialized", "toolId": "read", "invocationMessage": "Reading"},
    ]
    request = {
        "requestId": "r",
        "message": {"text": "Where?"},
        "timestamp": 1_700_000_000_000,
        "modelId": "copilot/m",
    }
    log = lines(
        {"kind": 0, "v": {"sessionId": "v", "requests": [], "customTitle": "Gone"}},
        {"kind": 2, "k": ["requests"], "v": [request | {"response": [response[0], {"value": "half"}]}]},
        {"kind": 2, "k": ["requests", 0, "response"], "v": response[1:], "i": 1},
        {"kind": 3, "k": ["customTitle"]},
    )
    session = one(piped(log))
    assert session == one(piped({"sessionId": "v", "requests": [request | {"response": response}]}))
    assert shown(session) == [("user", "Where?"), ("model", "See `b.py` now")]
    assert (session.title, session.model, session.created_at, hidden(session)) == (
        "Where?",
        "m",
        1_700_000_000,
        ["Reading"],
    )
    path = write(
        tmp_path, {"workspace.json": {"folder": "file:///srv/my%20kiln"}, "chatSessions/v.jsonl": log}
    )
    assert one(read(path)).project == "/srv/my kiln"
    on_windows = {"workspace.json": {"folder": "file:///c%3A/src/kiln"}, "chatSessions/v.jsonl": log}
    assert one(read(write(tmp_path / "windows", on_windows))).project == "c:\\src\\kiln"


def test_cursor_in_both_layouts(tmp_path):
    name = "0a1b2c3d-0000-4000-8000-000000000001"
    asked = "<attached>x</attached>\n<user_query>\nList it\n</user_query>"
    rows = [
        {"role": "user", "message": {"content": asked}},
        {"role": "assistant", "message": {"content": "Listed"}},
    ]
    for suffix, text in (("jsonl", lines(*rows)), ("txt", f"user:\n{asked}\n\nassistant:\nListed\n")):
        path = write(tmp_path, {f"kiln/agent-transcripts/{name}.{suffix}": text})
        session = one(read(path))
        assert (session.id, session.project, session.created_at) == (name, "kiln", int(path.stat().st_mtime))
        assert shown(session) == [("user", "List it"), ("model", "Listed")]
        assert [message.id for message in session.messages] == ["row-1", "row-1/1", "row-2"]


def test_opencode_s_database_reads_as_its_export_and_is_left_as_it_was(tmp_path):
    info = {
        "id": "o",
        "title": "Notes",
        "directory": "/srv",
        "parentID": "p",
        "time": {"created": 5, "updated": 9},
    }
    message = {"role": "assistant", "modelID": "m", "time": {"created": 6}}
    parts = [
        {
            "id": "p1",
            "type": "tool",
            "tool": "glob",
            "callID": "c",
            "state": {"input": "*", "output": "plan.md"},
        },
        {"id": "p2", "type": "text", "text": "Found"},
    ]
    with closing(sqlite3.connect(tmp_path / "opencode.db")) as db:
        db.executescript("""
            pragma journal_mode = wal;
            create table `session` (id, title, directory, parent_id, `time_created`, time_updated);
            create table `message` (id, `session_id`, time_created, data);
            create table `part` (id, `message_id`, session_id, data);
            insert into session values ('o', 'Notes', '/srv', 'p', 5, 9);
        """)
        db.execute("insert into message values ('m1', 'o', 6, ?)", [json.dumps(message)])
        db.executemany("insert into part values (?, 'm1', 'o', ?)", [(p["id"], json.dumps(p)) for p in parts])
        db.commit()
    session = one(read(tmp_path))
    assert session == one(piped({"info": info, "messages": [{"info": message, "parts": parts}]}))
    assert (shown(session), hidden(session), session.parent) == ([("model", "Found")], ["*", "plan.md"], "p")
    assert [path.name for path in tmp_path.iterdir()] == ["opencode.db"]


def test_aider_tells_its_own_lines_from_a_reply_s():
    run = (
        "\n# aider chat started at 2026-01-01 01:00:00\n\n> Model: gpt-4o with diff edit format  \n\n"
        "#### add a retry  \n#### please  \n\nPlan:\n\n#### Step 1\n> quoted\n\n#### thanks  \n\n"
        "> Applied edit  \n"
    )
    empty = "# aider chat started at 2026-01-02 00:00:00\n\n> Aider v1  \n"
    session = one(piped(run + empty, timezone="Europe/Paris"))
    assert shown(session) == [
        ("user", "add a retry\nplease"),
        ("model", "Plan:\n\n#### Step 1\n> quoted"),
        ("user", "thanks"),
    ]
    assert (session.model, session.created_at, hidden(session)[-1]) == ("gpt-4o", 1767225600, "Applied edit")
    assert one(piped(run + "\n#### more  \n")).id == session.id


def test_chronicle_s_days_and_memories_extend_one_conversation(tmp_path):
    def entry(text, **more):
        return {
            "t": 1741986300000,
            "sid": "s",
            "uuid": text,
            "role": "user",
            "door": "prompt",
            "text": text,
            **more,
        }

    first = lines(
        entry("typed"), entry("typed"), entry("plugin", origin="plugin"), entry("marker", chronicle=1)
    )
    second = lines(
        entry("reply", role="assistant", tools=["Bash ls"], results=["a.txt"]),
        entry("queued", queued="prompt", door="x"),
        entry("peer", origin="peer"),
        {"t": 2, "event": "compaction", "session": "s", "summary": "So far"},
        {"t": 3, "event": "other"},
    )
    memory = lines(
        {"t": 4, "event": "memory", "sid": "s", "level": 1, "text": "I compared", "from_uuid": "typed"}
    )
    write(
        tmp_path,
        {"2025-03-14/s.jsonl": first, "2025-03-15/s.jsonl": second, "2025-03-15/s.memories.jsonl": memory},
    )
    findings = read(tmp_path)
    assert {(found.session.id, found.extends) for found in only(Found, findings)} == {("chronicle-s", True)}
    assert [text for each in sessions(findings) for _, text in shown(each)] == [
        "typed",
        "reply",
        "queued",
        "peer",
    ]
    assert [text for each in sessions(findings) for text in hidden(each)] == [
        "plugin",
        "marker",
        "Bash ls",
        "a.txt",
        "So far",
        "I compared",
    ]
    assert texts(sessions(findings)[2]) == ["I compared"]


def test_chronicle_s_memories_of_one_moment_are_all_kept_and_once(tmp_path):
    rows = [
        {"t": 1741986500000, "event": "memory", "sid": "s", "level": 1, "ordinal": ordinal, "text": text}
        for ordinal, text in enumerate(["I compared kilns", "I chose a glaze"])
    ]
    write(tmp_path, {"2025-03-14/s.memories.jsonl": lines(*rows, rows[0] | {"t": 1741986500000.0})})
    [session] = sessions(read(tmp_path))
    assert texts(session) == ["I compared kilns", "I chose a glaze"]


def test_vscode_s_undone_requests_are_branches_and_each_undo_is_a_newer_copy():
    def asked(name, second, at=None):
        request = {
            "requestId": name,
            "timestamp": 1_700_000_000_000 + 1000 * second,
            "message": {"text": name},
        }
        return {"kind": 2, "k": ["requests"], "v": [request]} | ({} if at is None else {"i": at})

    rows = [
        {"kind": 0, "v": {"sessionId": "v", "requests": []}},
        asked("a", 0),
        asked("b", 10),
        {"kind": 1, "k": ["requests", 1, "response"], "v": [{"value": "B"}]},
        asked("c", 20, at=1),
        {"kind": 2, "k": ["requests"], "i": 1},
        {"kind": 2, "k": ["requests"], "i": 0},
    ]
    replaced, undone, emptied = (one(piped(lines(*rows[:count]))) for count in (5, 6, 7))
    assert (shown(replaced), hidden(replaced)) == ([("user", "a"), ("user", "c")], ["b", "B"])
    assert (shown(undone), shown(emptied), len(emptied.messages)) == ([("user", "a")], [], 4)
    assert replaced.updated_at < undone.updated_at < emptied.updated_at


def test_vscode_s_answers_to_questions_are_the_user_s():
    carousel = {
        "kind": "questionCarousel",
        "questions": [{"id": "q", "title": "Font?", "options": [{"label": "Serif", "value": "s"}]}],
        "data": {"q": {"selectedValues": ["s"], "freeformValue": "and big"}},
    }
    request = {"message": {"text": "A sign"}, "response": [carousel, {"value": "Done"}]}
    session = one(piped({"sessionId": "v", "requests": [request]}))
    assert shown(session)[1:] == [("model", "Font?"), ("user", "Serif\n\nand big"), ("model", "Done")]


def test_cursor_s_times_context_and_ends_of_turns():
    stamp = "<timestamp>Thursday, Jan 1, 1970, 2:20 PM (UTC+5:30)</timestamp>"
    blocks = [
        {"text": "<open_files>\na.py\n</open_files>"},
        {"text": f"{stamp}\n<user_query>Plot</user_query>"},
    ]
    rows = [
        {"role": "user", "message": {"content": blocks}},
        {"role": "assistant", "message": {"content": "Plotted"}},
        {"type": "turn_ended", "status": "success"},
    ]
    findings = piped(lines(*rows))
    session = one(findings)
    assert (shown(session), only(Skipped, findings)) == ([("user", "Plot"), ("model", "Plotted")], [])
    assert {session.created_at, *(message.created_at for message in session.messages)} == {8 * 3600 + 50 * 60}
