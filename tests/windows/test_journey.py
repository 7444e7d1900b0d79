"""The product as its users meet it: real launchers, a real daemon and real workers."""

import gc
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

from cryo_daemon.store.records import CONVERSATION
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.sessions import Message, Session
from tests.mcp.rig import Shim
from tests.windows.support import chat

SECRET = "a1b2c3d4e5f60718"


def segments_holding(vault, id):
    return {each.file.name for each in vault.snapshot.segments if CONVERSATION + id in each.table.keys}


def test_add_search_mcp_optimise_purge_and_restart(cryo):
    cryo.db = cryo.home / "Ünï 倉庫"
    cryo.env["CRYO_DB_PATH"] = str(cryo.db)
    assert cryo.ok("search", "anything", "--json") == "" and not cryo.db.exists()

    text = "Привет, 世界 🧊\r\nline\n\x1a after Ctrl-Z"
    cryo.add([chat("greeting", text), chat("doomed", f"my key is {SECRET}")])
    words = [f"word{number}" for number in range(5000)]
    pick = random.Random(1).choices
    bulk = [chat(f"bulk-{number}", " ".join(pick(words, k=1500))) for number in range(300)]
    (cryo.home / "чаты.json").write_text(json.dumps(bulk))
    assert "300 new" in cryo.ok("add", "ча*.json")
    assert "300 unchanged" in cryo.add(bulk)
    assert cryo.ok("search", "привет") == "[greeting] Greeting\n"
    assert cryo.client().read("greeting").messages[0].content == text
    assert cryo.client().add(Session(id="typed", messages=[Message("user", "from Python")])).new == 1

    with Shim(cryo) as shim:
        assert "greeting" in shim.blocks("search", query="世界")[0]
        shim.blocks("add_log", data=chat("by-mcp", "a heron stood"))
        first = cryo.status().pid
        assert cryo.ok("daemon", "stop") == "Stopped the daemon.\n" and cryo.status() is None
        assert "by-mcp" in shim.blocks("search", query="heron")[0]
        assert cryo.status().pid != first

    # A reader in another process, as in a sandbox, holds every segment open through both rewrites.
    cryo.ok("flush")
    first_reader = Vault.open_read_only(cryo.db)
    cryo.ok("optimise", "--yes")
    second_reader = Vault.open_read_only(cryo.db)
    holders = segments_holding(first_reader, "doomed") | segments_holding(second_reader, "doomed")
    assert len(holders) == 2
    cryo.ok("delete", "doomed", "--purge", "--yes")
    assert holders.isdisjoint(os.listdir(cryo.db))
    assert not segments_holding(Vault.open_read_only(cryo.db), "doomed")
    assert all(SECRET in str(vault.reader().session("doomed")) for vault in (first_reader, second_reader))
    del first_reader, second_reader
    gc.collect()
    cryo.until(lambda: not [name for name in os.listdir(cryo.db) if name.endswith((".removed", ".draft"))])

    cryo.add(chat("last", "acknowledged and then killed"))
    os.kill(cryo.status().pid, signal.SIGTERM)
    cryo.until(lambda: cryo.status() is None)
    ids = {json.loads(line)["id"] for line in cryo.ok("export").splitlines()}
    assert ids == {"greeting", "typed", "by-mcp", "last", *(each["id"] for each in bulk)}
    cryo.ok("reindex")
    cryo.ok("backup", "copy")
    cryo.ok("verify")

    with cryo.popen("export") as export:
        export.stdout.read(10)
        export.stdout.close()
        assert (export.wait(30), export.stderr.read()) == (141, b"")


def test_a_race_has_one_winner_and_a_logon_task_takes_over_from_it(cryo):
    racers = [cryo.popen("add") for _ in range(3)]
    for number, racer in enumerate(racers):
        racer.stdin.write(json.dumps(chat(f"racer{number}", "raced")).encode())
        racer.stdin.close()
    assert [(racer.stderr.read(), racer.wait()) for racer in racers] == [(b"", 0)] * 3
    assert cryo.status().on_demand

    windowless = Path(sys.executable).with_name("pythonw.exe")
    command = [windowless, "-P", "-X", "utf8", "-m", "cryo_daemon", "--foreground", cryo.db]
    with subprocess.Popen(command, creationflags=subprocess.DETACHED_PROCESS) as task:
        cryo.until(lambda: (status := cryo.status()) and not status.on_demand, 60)
        cryo.ok("optimise", "--yes")
        assert cryo.ok("search", "raced").count("\n") == 3
        cryo.stop()
        assert task.wait(30) == 0


def test_daemon_run_serves_until_it_is_stopped(cryo):
    with cryo.popen("daemon", "run") as foreground:
        assert foreground.stderr.readline().startswith(b"Serving ")
        assert not cryo.status().on_demand
        cryo.stop()
        assert foreground.wait(30) == 0


def test_a_daemon_that_cannot_start_says_why(cryo):
    cryo.configure("[daemon]\nidle_seconds = 'long'\n")
    done = cryo.run("stats")
    assert done.returncode == 1 and "idle_seconds" in done.stderr and "Traceback" not in done.stderr


def test_a_watched_folder_and_a_hook_fill_the_store(cryo):
    inbox = cryo.home / "in box"
    inbox.mkdir()
    cryo.ok("watch", "add", inbox)
    (inbox / "late.json").write_text(json.dumps(chat("late", "an osprey")))
    cryo.until(lambda: cryo.client().search("osprey").hits, 60)

    row = {"type": "user", "uuid": "u1", "sessionId": "s1", "timestamp": "2026-01-02T03:04:05Z"}
    row |= {"parentUuid": None, "cwd": r"C:\work", "message": {"role": "user", "content": "a kestrel"}}
    (transcript := cryo.home / "s1.jsonl").write_text(json.dumps(row) + "\n")
    payload = {"session_id": "s1", "transcript_path": str(transcript), "cwd": r"C:\work"}
    cryo.ok("hook", "PreCompact", stdin=json.dumps(payload | {"hook_event_name": "PreCompact"}))
    cryo.until(lambda: cryo.client().search("kestrel").hits)
