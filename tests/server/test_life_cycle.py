import json
import os
import shutil
import signal
import stat
from pathlib import Path

import pytest

from cryo_daemon.store.lock import StoreLock
from cryo_protocol.version import PROTOCOL, VERSION
from tests.server.rig import as_version, chat, is_alive, open_stream, preloading


def test_start_status_and_stop(cryo):
    assert json.loads(cryo.ok("daemon", "status", "--json")) == {"running": False}
    assert cryo.ok("daemon", "stop") == "The daemon is not running.\n"
    assert cryo.status() is None

    cryo.db.mkdir()
    assert cryo.ok("daemon", "start").startswith("Started")
    status = json.loads(cryo.ok("daemon", "status", "--json"))
    assert status["running"] and status["version"] == VERSION
    assert f"already running (process {status['pid']})" in cryo.ok("daemon", "start")
    assert status["store"] in cryo.ok("daemon", "status")
    assert os.getsid(status["pid"]) != os.getsid(0)
    assert stat.S_IMODE(Path(status["address"]).parent.stat().st_mode) == 0o700
    assert StoreLock.acquire(cryo.db) is None

    cryo.ok("daemon", "stop")
    lock = StoreLock.acquire(cryo.db)
    assert lock and not os.path.exists(status["address"])
    lock.release()


def test_reading_a_missing_store_creates_nothing_and_the_same_daemon_later_writes(cryo):
    assert cryo.ok("search", "anything") == "No matches found.\n"
    before = cryo.status()
    assert not before.store_is_open and not list(cryo.home.iterdir())
    cryo.add(chat("a", "quokka"))
    assert cryo.ok("search", "quokka") == "[a] Chat a\n"
    assert cryo.status().pid == before.pid
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (cryo.db, *cryo.db.rglob("*"))} == {0}


def test_a_store_that_is_moved_in_is_read_and_one_that_is_replaced_is_not_written_to(cryo):
    cryo.add(chat("old", "quokka"))
    first = cryo.status().pid
    aside = cryo.db.rename(cryo.home / "aside")
    cryo.db.mkdir()
    cryo.add(chat("new", "wombat"))
    assert cryo.status().pid != first
    assert [json.loads(line)["id"] for line in cryo.ok("export").splitlines()] == ["new"]

    shutil.rmtree(cryo.db)
    assert cryo.ok("export") == ""
    aside.rename(cryo.db)
    assert [json.loads(line)["id"] for line in cryo.ok("export").splitlines()] == ["old"]


def test_racing_writers_end_with_one_daemon_and_every_write(cryo):
    racers = [cryo.popen("add") for _ in range(8)]
    for n, racer in enumerate(racers):
        racer.stdin.write(json.dumps(chat(f"r{n}", "hello")).encode())
        racer.stdin.close()
    assert [racer.wait() for racer in racers] == [0] * 8
    assert len(cryo.ok("search", "hello").splitlines()) == 8
    assert (cryo.db / "daemon.log").read_text().count("serves this store") == 1


def test_a_killed_daemon_is_replaced(cryo):
    stream = open_stream(cryo)
    os.kill(pid := cryo.status().pid, signal.SIGKILL)
    assert stream.wait(30) == 1 and b"daemon went away" in stream.stderr.read()
    assert "[live]" in cryo.ok("search", "numbat")
    assert cryo.status().pid != pid


def test_stop_does_not_wait_for_a_client_that_never_ends(cryo):
    stream = open_stream(cryo)
    cryo.stop()
    assert stream.wait(30) == 1
    assert "[live]" in cryo.ok("search", "numbat")


def test_a_newer_client_retires_an_older_daemon_and_never_the_reverse(cryo):
    older = as_version(cryo, "0.0.1")
    cryo.ok("add", stdin=json.dumps(chat("a", "quokka")), env=older)
    assert cryo.status().version == "0.0.1"
    assert cryo.ok("search", "quokka") == "[a] Chat a\n"
    current = cryo.status()
    assert current.version == VERSION

    assert cryo.ok("search", "quokka", env=older) == "[a] Chat a\n"
    ancient = as_version(cryo, "0.0.1", PROTOCOL - 1)
    assert "too new for this client" in cryo.run("stats", env=ancient).stderr
    assert "newer daemon" in cryo.run("daemon", "run", env=older).stderr
    assert json.loads(cryo.ok("daemon", "status", "--json", env=ancient))["pid"] == current.pid


def test_an_idle_daemon_exits_but_not_while_it_has_a_client(cryo):
    cryo.configure("[daemon]\nidle_seconds = 0.2\n")
    stream = open_stream(cryo)
    pid = cryo.status().pid
    cryo.until(lambda: cryo.status().services)
    cryo.ok("daemon", "status")
    assert is_alive(pid)
    stream.stdin.close()
    assert stream.wait(30) == 0
    cryo.until(lambda: not is_alive(pid))
    assert "because it is idle" in (cryo.db / "daemon.log").read_text()


def test_a_vanished_socket_is_bound_again_and_a_vanished_store_ends_the_daemon(cryo):
    cryo.add(chat("a", "quokka"))
    status = cryo.status()
    os.unlink(status.address)
    assert cryo.ok("search", "quokka") == "[a] Chat a\n"
    assert cryo.status().pid == status.pid
    shutil.rmtree(cryo.db)
    cryo.until(lambda: not is_alive(status.pid))
    assert not cryo.db.exists() and not os.path.exists(status.address)


def test_run_takes_over_from_an_on_demand_daemon_and_obeys_sigterm(cryo):
    cryo.add(chat("a", "quokka"))
    service = cryo.popen("daemon", "run")
    cryo.until(lambda: (status := cryo.status()) and status.pid == service.pid)
    assert not cryo.status().on_demand
    second = cryo.run("daemon", "run")
    assert second.returncode == 1 and f"Process {service.pid} already serves" in second.stderr
    assert cryo.ok("search", "quokka") == "[a] Chat a\n"
    service.terminate()
    assert service.wait(30) == 0 and cryo.status() is None


def test_what_keeps_a_daemon_from_starting_reaches_the_user(cryo):
    def failure(**how):
        done = cryo.run("stats", **how)
        assert done.returncode == 1 and "Traceback" not in done.stderr and cryo.status() is None
        return done.stderr

    cryo.db.write_text("")
    assert "is a file" in failure()
    cryo.db.unlink()
    assert "trio" in failure(env=preloading(cryo, "import sys; sys.modules['trio'] = None"))
    cryo.configure("[daemon]\nidle_seconds = 'soon'\n")
    assert "idle_seconds" in failure()


def test_a_bad_edit_of_the_settings_is_reported_and_the_daemon_goes_on(cryo):
    cryo.add(chat("a", "quokka"))
    cryo.configure("[daemon]\nidle_secs = 1\n")
    assert "idle_secs" in cryo.until(lambda: cryo.status().problems)[0]
    assert cryo.ok("search", "quokka") == "[a] Chat a\n"


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="looks in /proc")
def test_replaced_segments_are_let_go(cryo):
    # As in a daemon that has run for long, where a full collection is rare.
    cryo.env |= preloading(cryo, "import gc; gc.set_threshold(0)")
    for id in "ab":
        cryo.add(chat(id, "quokka"))
        cryo.ok("flush")
    cryo.stop()
    cryo.ok("search", "quokka")
    cryo.until(lambda: "upkeep" in cryo.status().services)
    cryo.ok("optimise", "--yes")
    descriptors = Path(f"/proc/{cryo.status().pid}/fd")
    cryo.until(lambda: not any("(deleted)" in os.path.realpath(each) for each in descriptors.iterdir()))


def test_the_daemon_keeps_neither_the_callers_pipes_nor_its_modules(cryo):
    (cryo.home / "trio.py").write_text("raise SystemExit('imported from the working folder')")
    reading, writing = os.pipe()
    assert cryo.popen("stats", pass_fds=[writing]).wait(60) == 0
    os.close(writing)
    os.set_blocking(reading, False)
    assert os.read(reading, 1) == b""
    os.close(reading)
