"""The watcher's turns, taken by hand, so that no test waits for a clock."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

from cryo_daemon.ingest import reading
from cryo_daemon.ingest.findings import Options
from cryo_daemon.ingest.formats import cursor_ide, native
from cryo_daemon.machine import watches as editing
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.watch import registry as watching
from cryo_daemon.vault.watch import watched_folder as watched
from cryo_daemon.vault.watch import watches
from cryo_daemon.vault.watch.watches import Watch
from cryo_daemon.vault.write import batch_import, importer_fingerprint, incremental
from cryo_daemon.vault.write.import_path import import_path
from cryo_protocol.errors import Cancelled, DaemonFailure
from tests.ingest.formats import test_agent_databases as databases
from tests.ingest.support import zipped
from tests.originals.sources import restored
from tests.server.rig import chat
from tests.vault.importing.transcripts import append, row, said, save

WHATSAPP = "13/01/2025, 10:00 - Ann: hello\n13/01/2025, 10:01 - Bo: hi\n"


def watch(store, folder, **options):
    folder.mkdir(parents=True, exist_ok=True)
    editing.add(store.vault.settings, Watch(str(folder), **options))
    return watching.read_now(store.vault, folder, UNATTENDED)


def turn(store, folder, *hints):
    found = watching.watched_folders(store.vault)[folder]
    found.hint([str(hint) for hint in hints])
    found.step(store.vault, UNATTENDED)
    return found


def aged(path):
    os.utime(path, (time.time() - 60,) * 2)
    return path


def test_it_takes_ai_conversations_alone_and_changes_no_file(store, home, reads):
    folder = home / "in"
    save(folder / "deep/er/a.json", [chat("one", "quokka")])
    save(folder / "package.json", {"name": "unrelated"})
    for name in (
        "b.json.crdownload",
        "b.json.part",
        "b.zip.download/b.json",
        "node_modules/b.json",
        "film.mkv",
    ):
        save(folder / name, [chat("partial", "wombat")])
    (folder / "link.json").symlink_to(save(home / "outside.json", [chat("outside", "bilby")]))
    (folder / "WhatsApp Chat with Bo.txt").write_text(WHATSAPP)
    before = {path: path.lstat().st_ctime_ns for path in folder.rglob("*")}
    standing = watch(store, folder)
    turn(store, folder, *before)
    assert (said(store.vault), standing.conversations) == ({"one": ["quokka"]}, {"native": 1})
    assert [(one.where, "is a link" in one.cause) for one in standing.failed] == [("link.json", True)]
    assert sorted(name for name, _ in reads) == ["WhatsApp Chat with Bo.txt", "a.json", "package.json"]
    assert {path: path.lstat().st_ctime_ns for path in folder.rglob("*")} == before

    reads.clear()
    assert watch(store, folder, people=True).conversations == {"native": 1, "whatsapp": 1}
    assert "a.json" not in dict(reads)


def test_add_and_a_watch_share_what_they_have_read(store, home, reads):
    append((home / "in").mkdir() or home / "in/t.jsonl", row(0, "bilby"))
    (home / "in/chat.txt").write_text(WHATSAPP)
    watch(store, home / "in")
    reads.clear()
    tally = import_path(store.vault, home / "in", "in", Options()).tally
    watch(store, home / "in")
    assert (tally.new, tally.unchanged, reads) == (1, 1, [("chat.txt", False)])


@pytest.mark.parametrize("by", ["sweep", "events"])
def test_patterns_links_inner_watches_and_the_store_are_kept_out(store, home, by):
    watch(store, home / "inner", source="inner")
    watch(store, home, exclude=("Skip/", "*.old.json", "a/b"), include=("*.json",))
    (home / "door").symlink_to(home / "skip")
    names = [
        "skip/x/1.json",
        "c/skip/2.json",
        "3.old.json",
        "a/b/4.json",
        "db/5.json",
        "inner/6.json",
        "7.ndjson",
    ]
    paths = [aged(save(home / name, [chat(name, "x")])) for name in [*names, "a/c/kept.json"]]
    if by == "sweep":
        watching.read_now(store.vault, home, UNATTENDED)
    else:
        turn(store, home, *paths[:-1], home / "a", home / "c", home / "door", home / "door/x/1.json")
    assert list(said(store.vault)) == ["a/c/kept.json"]


def test_a_download_is_waited_out_and_a_transcript_is_not(store, home, monkeypatch):
    watch(store, folder := home / "in")
    (folder / "a.zip").write_bytes(zipped({"a.json": [chat("one", "quokka")]})[:50])
    found = turn(store, folder, folder / "a.zip", append(folder / "t.jsonl", row(0, "bilby")))
    assert (list(said(store.vault)), watching.watch_status(store.vault, found).failed) == (["live"], [])
    assert 0 < found.due_at - time.monotonic() <= watched.SETTLE_SECONDS
    (folder / "a.zip").write_bytes(zipped({"a.json": [chat("one", "quokka")]}))
    aged(folder / "a.zip")
    turn(store, folder)
    assert said(store.vault)["one"] == ["quokka"]
    assert found.due_at - time.monotonic() > 60


def test_a_failed_file_is_left_until_it_or_the_program_changes(store, home, reads, monkeypatch):
    path = save(home / "in/a.json", [chat("one", "quokka"), {"messages": [{"role": "oracle"}]}])
    (failure,) = watch(store, home / "in").failed
    assert failure.where == "a.json" and "role" in failure.cause and list(said(store.vault)) == ["one"]
    store.restart()
    assert (watch(store, home / "in").failed, len(reads)) == ([failure], 1)
    monkeypatch.setattr(importer_fingerprint, "VERSION", "99")
    assert (watch(store, home / "in").failed, len(reads)) == ([failure], 2)
    save(path, [chat("one", "quokka")])
    assert watch(store, home / "in").failed == []


def test_a_file_that_meets_a_bug_fails_alone(store, home, monkeypatch):
    real = native.IMPORTER.convert

    def convert(document, source):
        assert document["id"] != "3"
        return real(document, source)

    monkeypatch.setattr(native.IMPORTER, "convert", convert)
    for n in range(6):
        save(home / f"in/{n}.json", [chat(str(n), "x")])
    standing = watch(store, home / "in")
    assert [(one.where, one.cause) for one in standing.failed] == [
        ("3.json", "it met a bug (AssertionError)")
    ]
    assert (sorted(said(store.vault)), standing.problem) == (list("01245"), None)


def test_a_change_that_no_event_announced_turns_on_polling(store, home):
    store.configure("[watch]\nrescan_seconds = 1000\npoll_seconds = 2\n")
    watch(store, folder := home / "in")
    found = turn(store, folder, aged(save(folder / "a.json", [chat("one", "x")])))
    aged(folder)
    found.check_folder()
    assert not turn(store, folder).is_polled
    aged(save(folder / "b.json", [chat("two", "x")]))
    aged(folder)
    found.check_folder()
    assert turn(store, folder).is_polled and sorted(said(store.vault)) == ["one", "two"]
    assert found.due_at - time.monotonic() < 100


def test_a_database_is_read_again_when_only_its_log_changes(store, home, reads):
    save(home / "in/opencode.db", "not one")
    watch(store, folder := home / "in")
    aged(folder / "opencode.db")
    turn(store, folder, folder / "opencode.db")
    turn(store, folder, aged(save(folder / "opencode.db-wal", "more")))
    assert [name for name, _ in reads] == ["opencode.db"] * 3


def test_a_store_that_cannot_be_written_breaks_the_watch_and_blames_no_file(store, home, monkeypatch):
    watch(store, folder := home / "in")
    with monkeypatch.context() as patch:
        patch.setattr("cryo_daemon.store.disk.WriteFile.write", lambda *_: os.write(-1, b""))
        found = turn(store, folder, append(folder / "t.jsonl", row(0, "bilby")))
    assert (
        "Cannot write to the store" in found.problem and not watching.watch_status(store.vault, found).failed
    )
    assert found.due_at > time.monotonic() + 10
    assert (turn(store, folder).problem, said(store.vault)) == (None, {"live": ["bilby"]})


def test_problems_are_known_without_a_watcher(store, home):
    watch(store, home / "in")
    assert watches.watch_warning(store.vault.settings) is None
    (home / "in").rmdir()
    assert watches.watch_warning(store.vault.settings) == f"cannot watch {home / 'in'}: the folder is missing"


def test_a_passing_fault_does_not_condemn_a_file(store, home, monkeypatch):
    save(home / "in/a.json", [chat("one", "quokka")])
    with monkeypatch.context() as patch:
        patch.setattr(reading, "read_source", lambda *_, **__: os.read(-1, 1))
        assert "cannot be read" in watch(store, home / "in").failed[0].cause
    store.restart()
    faults, real = [DaemonFailure("A worker process ended with status -15")], incremental.run_import

    def killed_once(*arguments, **how):
        if faults:
            raise faults.pop()
        return real(*arguments, **how)

    monkeypatch.setattr(incremental, "run_import", killed_once)
    assert (watch(store, home / "in").failed, list(said(store.vault)), faults) == ([], ["one"], [])


def test_a_removed_watch_reads_nothing_more_though_an_event_was_on_its_way(store, home):
    watch(store, folder := home / "in")
    found = watching.watched_folders(store.vault)[folder]
    editing.remove(store.vault.settings, folder)
    watching.watched_folders(store.vault)
    found.hint([str(append(folder / "t.jsonl", row(0, "bilby")))])
    with pytest.raises(Cancelled):
        found.step(store.vault, UNATTENDED)
    assert said(store.vault) == {}


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
def test_the_days_of_one_conversation_come_in_order(store, home, monkeypatch, batch_bytes):
    monkeypatch.setattr(batch_import, "_BATCH_BYTES", batch_bytes)
    days = [f"2025-03-{day}" for day in (14, 15, 16)]
    for number, day in enumerate(days):
        sent = 1741946300 + 86400 * number
        mirror = {"t": sent * 1000, "sid": "s", "uuid": day, "door": "prompt", "role": "user", "text": day}
        posted = {"type": "message", "user": "U1", "ts": f"{sent}.0001", "text": day}
        for path in save(home / f"in/{day}/s.jsonl", mirror), save(home / f"in/kilns/{day}.json", [posted]):
            os.utime(path, (sent, sent))
    watch(store, home / "in", people=True)
    assert said(store.vault) == {"chronicle-s": days, "slack-kilns": days}


def test_a_folder_inside_that_can_be_read_again_is_no_longer_listed(store, home, monkeypatch):
    shut, scandir = save(home / "in/shut/a.json", [chat("one", "quokka")]).parent, os.scandir

    def refusing(path):  # Permissions do not bind root.
        if os.fspath(path) == str(shut):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    aged(shut / "a.json")
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert [problem.where for problem in watch(store, home / "in").failed] == ["shut"]
    folder = turn(store, home / "in", shut)
    assert (watching.watch_status(store.vault, folder).failed, said(store.vault)) == ([], {"one": ["quokka"]})
    assert not folder.is_polled


def test_a_database_in_use_gives_its_changes_and_is_not_read_whole_again(store, home, monkeypatch):
    monkeypatch.setattr(watched, "_BACKOFF_FACTOR", 0)
    (folder := home / "in").mkdir()
    with closing(sqlite3.connect(folder / "state.vscdb")) as db:
        db.executescript(f"pragma journal_mode = wal; {databases.CURSOR}")
        for name in ("still", "busy"):
            databases.insert(db, "cursorDiskKV", *databases.chat(name, "a", a={"type": 1, "text": "bilby"}))
        watch(store, folder)
        converted, convert = [], cursor_ide.IMPORTER.convert
        monkeypatch.setattr(cursor_ide.IMPORTER, "convert", lambda *it: converted.append(it) or convert(*it))
        databases.insert(db, "cursorDiskKV", *databases.chat("busy", "ab", b={"type": 2, "text": "quokka"}))
        aged(folder / "state.vscdb")
        turn(store, folder, aged(folder / "state.vscdb-wal"))
    assert said(store.vault) == {"still": ["bilby"], "busy": ["bilby", "quokka"]}
    assert len(converted) == 1


@pytest.mark.parametrize("has_event", [True, False])
def test_a_subagents_details_that_change_after_its_last_row_are_kept(store, home, reads, has_event):
    folder, task = home / "in", {"description": "Look into it", "finished": False}
    details = save(folder / "agent-a.meta.json", task)
    append(folder / "agent-a.jsonl", row(1, "quokka", "s", isSidechain=True, agentId="a"))
    watch(store, folder, include=("*.jsonl",))
    save(details, task := task | {"finished": True})
    reads.clear()
    for _ in range(2):
        turn(store, folder, details) if has_event else watching.read_now(store.vault, folder, UNATTENDED)
        assert restored(store.vault, "agent-a-s")[1:] == [task] and len(reads) == 1
    assert said(store.vault) == {"agent-a-s": ["quokka"]}
