import json
import sqlite3
from contextlib import closing

from cryo_daemon.ingest.findings import Failed
from tests.ingest.support import hidden, one, only, piped, read, sessions, shown

OLD = """
    create table session (id, title, directory, parent_id, time_created, time_updated);
    create table message (id, session_id, time_created, data);
    create table part (id, message_id, session_id, data);
    insert into session values ('s', 'Old', '/srv', null, 1, 9);
"""
NEW = """
    create table session_v2
        (id, title, directory, parent_id, fork_session_id, revert, time_created, time_updated);
    create table session_message (id, session_id, type, seq, time_created, data);
    insert into session_v2
        values ('s', 'New session - 2026-01-01T00:00:00.000Z', '/srv', null, null, null, 1, 50);
"""


def change(path, script="", old=(), new=()):
    """`old` and `new` are messages of versions 1 and 2, as (id, role, time, text or fields)."""
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(script)
        for name, role, time, text in old:
            header, part = {"role": role, "time": {"created": time}}, {"type": "text", "text": text}
            db.execute("insert into message values (?, 's', ?, ?)", [name, time, json.dumps(header)])
            db.execute("insert into part values (?, ?, 's', ?)", [f"p-{name}", name, json.dumps(part)])
        for name, kind, time, fields in new:
            if isinstance(fields, str):
                fields = (
                    {"content": [{"type": "text", "text": fields}]}
                    if kind == "assistant"
                    else {"text": fields}
                )
            data = json.dumps(fields | {"time": {"created": time}})
            db.execute(
                "insert into session_message values (?, 's', ?, ?, ?, ?)", [name, kind, time, time, data]
            )
    return path


FIRST = [("1", "user", 2, "Ends?"), ("2", "assistant", 3, "Many")]
SECOND = [("3", "user", 4, "Fringe?"), ("4", "assistant", 5, "Some")]


def test_an_upgrade_keeps_the_old_messages_as_they_were_and_adds_the_new(tmp_path):
    path = change(tmp_path / "opencode.db", OLD, old=FIRST)
    before = one(read(path))
    after = one(read(change(path, NEW, new=[*FIRST, ("x", "synthetic", 2, "moved"), *SECOND])))
    assert after.messages[:2] == before.messages
    assert [message.content for message in after.messages[2:]] == ["Fringe?", "Some"]
    assert (before.title, after.title) == ("Old", "Ends?")


def test_what_was_undone_after_an_upgrade_is_a_branch(tmp_path):
    path = change(tmp_path / "opencode.db", OLD + NEW, FIRST + SECOND, [*FIRST, ("5", "user", 20, "Hem?")])
    session = one(read(path))
    assert ([text for _, text in shown(session)], hidden(session)) == (
        ["Ends?", "Many", "Hem?"],
        ["Fringe?", "Some"],
    )


def test_a_staged_undo_is_a_branch_and_a_fork_s_history_is_no_hit(tmp_path):
    path = change(tmp_path / "opencode.db", NEW, new=FIRST + SECOND)
    session = one(read(change(path, """update session_v2 set revert = '{"messageID": "3"}'""")))
    assert [message.branch for message in session.messages] == [False, False, True, True]
    forked = "update session_v2 set revert = null, fork_session_id = 'p', time_created = 4"
    assert len(shown(one(read(change(path, forked))))) == 4  # Without its origin, this is the only copy.
    origin = "insert into session_v2 values ('p', '', '', null, null, null, 1, 3)"
    fork = sessions(read(change(path, origin)))[0]
    assert [message.inherited for message in fork.messages] == [True, True, False, False]
    assert (fork.title, fork.forked_from) == ("Fringe?", "p")


def test_version_2_s_tools_summaries_and_typed_answers(tmp_path):
    refusal = (
        "The user rejected permission to use this specific tool call with the following feedback: Use wool"
    )
    answered = {
        "input": "ask",
        "content": [{"type": "text", "text": "Done"}],
        "metadata": {"answers": [["Blue"]]},
    }
    content = [
        {"type": "reasoning", "text": "Hmm"},
        {"type": "tool", "id": "a", "name": "question", "state": answered},
        {
            "type": "tool",
            "id": "b",
            "name": "edit",
            "state": {"input": "silk", "error": {"message": refusal}},
        },
    ]
    new = [
        ("1", "assistant", 2, {"model": {"id": "m"}, "content": content}),
        ("2", "compaction", 3, {"summary": "So far"}),
        ("3", "shell", 4, {"command": "ls", "output": {"output": "a.txt"}}),
    ]
    session = one(read(change(tmp_path / "opencode.db", NEW, new=new)))
    assert (shown(session), session.model) == ([("user", "Blue"), ("user", "Use wool")], "m")
    assert hidden(session) == ["Hmm", "ask", "Done", "silk", refusal, "So far", "ls", "a.txt"]


def test_version_2_s_export():
    export = {"info": {"id": "s", "time": {}}, "messages": [{"id": "1", "type": "user", "text": "Ends?"}]}
    assert shown(one(piped(export))) == [("user", "Ends?")]


def test_tables_of_an_unknown_version_are_reported_in_a_folder(tmp_path):
    change(tmp_path / "opencode.db", OLD + "create table session_v3 (id);", old=FIRST)
    findings = read(tmp_path)
    assert len(sessions(findings)) == 1
    assert "newer opencode" in only(Failed, findings)[0].cause
    change(tmp_path / "opencode.db", "drop table part")
    assert "unknown shape" in only(Failed, read(tmp_path))[0].cause
