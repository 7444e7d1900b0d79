"""Every kind of client gives up on a daemon that does not answer, and on no other."""

import json
import os
import signal
import socket
import sys
import time
from contextlib import contextmanager

import pytest

from cryo_daemon.machine import doctor
from cryo_protocol import link
from cryo_protocol.errors import DaemonFailure, Unresponsive
from cryo_protocol.sessions import Message, Session
from tests.mcp.rig import Shim
from tests.server.rig import chat, open_stream, preloading

PROBE_INTERVAL, RESPONSE_TIMEOUT = 0.05, 0.5
# A search for "slow" says nothing until the file `go` appears.
SLOW_SEARCH = """
import sys
if "--on-demand" in sys.orig_argv:
    import pathlib, time
    from cryo_daemon.vault.query import api
    real = api.search_archive
    def search(reader, query):
        if query.text == "slow":
            (pathlib.Path.home() / "searching").touch()
            while not (pathlib.Path.home() / "go").exists():
                reader.task.check()
                time.sleep(0.01)
        return real(reader, query)
    api.search_archive = search
"""


@pytest.fixture
def pid(cryo):
    """The process of a running daemon."""
    cryo.ok("add", stdin=json.dumps(chat("a", "slow quokka")), env=preloading(cryo, SLOW_SEARCH))
    return cryo.status().pid


def impatient(cryo, timeout=RESPONSE_TIMEOUT):
    """An environment in which clients have short time limits."""
    limits = f"link.PROBE_INTERVAL, link.RESPONSE_TIMEOUT = {PROBE_INTERVAL}, {timeout}"
    return cryo.env | preloading(cryo, f"from cryo_protocol import link; {limits}")


@contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_commands_give_up_and_say_what_to_do(cryo, pid):
    commands = [
        ("search", "quokka"),
        ("daemon", "status"),
        ("daemon", "stop"),
        ("doctor", "--json"),
        ("mcp",),
    ]
    with suspended(pid):
        for process in [cryo.popen(*command, env=impatient(cryo)) for command in commands]:
            said = b"".join(process.communicate(timeout=60)).decode()
            assert process.returncode == 1 and "Traceback" not in said
            assert said.count(f"kill -CONT {pid}") == 1, said


@pytest.mark.parametrize("socket_is_gone", [False, True])
def test_a_command_that_has_begun_gives_up_too(cryo, pid, socket_is_gone):
    address = cryo.status().address
    search = cryo.popen("search", "slow", env=impatient(cryo, 1))
    cryo.until((cryo.home / "searching").exists)
    with suspended(pid):
        if socket_is_gone:
            os.unlink(address)
        assert search.wait(30) == 1 and f"kill -9 {pid}" in search.stderr.read().decode()
    cryo.until(lambda: (status := cryo.status()) and status.clients == 0)


def test_silent_work_and_slow_input_are_not_cut_off(cryo, pid):
    cryo.env = impatient(cryo, 1)
    stream, search = open_stream(cryo), cryo.popen("search", "slow")
    cryo.until((cryo.home / "searching").exists)
    time.sleep(1.5)
    (cryo.home / "go").touch()
    assert search.communicate(timeout=30) == (b"[a] Chat a\n", b"")
    stream.stdin.close()
    assert stream.wait(30) == 0


def test_mcp_calls_fail_together_and_the_shim_recovers(cryo, pid):
    with Shim(cryo):  # Loading the SDK could outlast the short limits.
        pass
    with Shim(cryo, env=impatient(cryo, 1)) as shim:
        asked = [shim.request("tools/call", name="search", arguments={"query": "slow"})]
        cryo.until((cryo.home / "searching").exists)
        with suspended(pid):
            asked += [shim.request("tools/list") for _ in range(3)]
            errors = {reply["id"]: reply["error"]["message"] for reply in (shim.receive() for _ in asked)}
        assert list(errors) == asked and all(f"kill -CONT {pid}" in error for error in errors.values())
        cryo.until(lambda: "result" in shim.call("search", query="quokka"))


@pytest.mark.parametrize("words", [1, 1_000_000])
def test_the_python_client_gives_up_and_its_request_does_not_run_later(cryo, pid, words, monkeypatch):
    client = cryo.client()
    with suspended(pid), monkeypatch.context() as patch:
        patch.setattr(link, "PROBE_INTERVAL", PROBE_INTERVAL)
        patch.setattr(link, "RESPONSE_TIMEOUT", RESPONSE_TIMEOUT)
        with pytest.raises(DaemonFailure, match=f"kill -CONT {pid}"):
            client.add(Session("late", messages=[Message("user", "wombat " * words)]))
    assert [summary.id for summary in client.last()] == ["a"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a full queue refuses connections")
def test_a_full_queue_of_connections_is_not_waited_on_for_ever(cryo, pid):
    address = cryo.status().address
    with suspended(pid):
        # Hooks that have given up stay in the queue.
        with pytest.raises(BlockingIOError):
            for _ in range(100_000):
                with socket.socket(socket.AF_UNIX) as connection:
                    connection.setblocking(False)
                    connection.connect(address)
        done = cryo.run("stats", env=impatient(cryo))
        assert done.returncode == 1 and "has not answered in 0.5 s" in done.stderr


def test_doctor_waits_for_a_hung_daemon_only_once(cryo, monkeypatch):
    asked = []

    def hung(store):
        asked.append(store)
        raise Unresponsive("No answer.")

    monkeypatch.setattr("cryo_protocol.calls.status", hung)
    assert [finding.area for finding in doctor.examine(cryo.db) if finding.message == "No answer."] == [
        "daemon"
    ]
    assert len(asked) == 1
