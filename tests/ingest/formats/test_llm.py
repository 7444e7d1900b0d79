import sqlite3
from contextlib import closing
from pathlib import Path

from tests.ingest.support import hidden, one, read, sessions, shown

LOGS = Path(__file__).with_name("llm_logs.sql").read_text()


def database(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def test_an_upgraded_database_gives_each_message_once(tmp_path):
    database(tmp_path / "logs.db", LOGS)
    continued, new = sessions(read(tmp_path))
    assert shown(continued) == [
        ("user", "Old first\n\n[attachment: dot.png]"),
        ("model", "Answer to: Old first"),
        ("user", "Old version please"),
        ("model", "Answer to: 0.27.1"),
        ("user", "New goes on"),
        ("model", "Answer to: New goes on"),
    ]
    assert hidden(continued) == ["Be brief", "Fragment about glaze.", "{}", "0.27.1"]
    assert shown(new) == [
        ("user", "New first\n\n[attachment: dot.png]"),
        ("model", "Answer to: New first"),
        ("user", "New version please"),
        ("model", "Answer to: 0.36"),
    ]
    assert hidden(new) == ["Be kind", "Fragment about glaze.", "{}", "0.36"]
    assert new.model == "mock" and all(message.created_at for message in new.messages)


def test_the_upgrade_changes_no_older_message(tmp_path):
    newer = ("threads", "turns", "messages", "parts", "part_fragments", "part_attachments")
    before = one(read(database(tmp_path / "old.db", LOGS + "".join(f"drop table {name};" for name in newer))))
    after = sessions(read(database(tmp_path / "new.db", LOGS)))[0]
    assert (after.id, after.messages[:-2]) == (before.id, before.messages)
