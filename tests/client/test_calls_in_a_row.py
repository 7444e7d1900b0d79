"""Calls that follow each other closely share a connection, and nothing else about them changes."""

import itertools
import os
import pickle
import signal
import socket
import threading
import time
from contextlib import closing

import msgspec
import pytest
from msgspec import msgpack

from cryo_daemon.server.connection import Connection
from cryo_daemon.server.keepalive import KeepAlive
from cryo_protocol import link, lite, requests
from cryo_protocol.errors import Cancelled, NotFound
from cryo_protocol.frames import Call
from cryo_protocol.sessions import Message, Session, StreamMessage, StreamStart
from tests.server.rig import HELLO, dial, is_alive, read_to_end


def call(request):
    return lite.framed(msgpack.encode(Call(msgspec.Raw(msgpack.encode(request)))))


def kinds(received):
    while received:
        end = 4 + int.from_bytes(received[:4])
        yield msgpack.decode(received[4:end])[0]
        received = received[end:]


def test_each_call_on_a_connection_is_welcomed_and_answered_until_there_is_a_pause(cryo):
    cryo.client().stats()
    with closing(dial(cryo)) as connection:
        connection.sendall(HELLO + call(requests.GetStats()))
        first = link.Link(connection)
        assert [msgpack.decode(first.receive_payload())[0] for _ in range(2)] == [lite.WELCOME, lite.REPLY]
        connection.sendall(call(requests.ReadSession("none")) + call(requests.GetStats()))
        assert list(kinds(read_to_end(connection))) == [lite.WELCOME, lite.FAILURE, lite.WELCOME, lite.REPLY]
    cryo.until(lambda: cryo.status().clients == 0)


def test_a_failure_or_a_killed_daemon_does_not_spoil_the_next_call(cryo, monkeypatch):
    # However long the daemon takes to die, the client tries the connection that it has.
    monkeypatch.setattr("cryo_protocol.calls.LINGER", 1000)
    client = cryo.client()
    with pytest.raises(NotFound):
        client.read("none")
    pid = cryo.status().pid
    client.add(Session("kept", messages=[Message("user", "quokka")]))
    os.kill(pid, signal.SIGKILL)
    cryo.until(lambda: not is_alive(pid))
    assert client.search("quokka").total == 1


def test_a_daemon_stops_under_a_busy_client_and_no_call_is_lost_or_runs_twice(cryo):
    client, sent, enough = cryo.client(), [], threading.Event()
    client.stream(StreamStart(Session("live")))

    def keep_calling():
        for number in itertools.takewhile(lambda _: not enough.is_set(), itertools.count()):
            client.stream(StreamMessage("live", Message("user", f"said {number}")))
            sent.append(f"said {number}")

    caller = threading.Thread(target=keep_calling)
    caller.start()
    try:
        cryo.until(lambda: len(sent) > 5)
        first = cryo.status().pid
        cryo.ok("daemon", "stop")
        before = len(sent)
        cryo.until(lambda: len(sent) > before + 5)
    finally:
        enough.set()
        caller.join()
    assert cryo.status().pid != first
    assert [message.content for message in client.read("live").messages] == sent


def test_a_client_can_be_handed_to_another_process(cryo):
    client = cryo.client()
    client.add(Session("kept", messages=[Message("user", "quokka")]))
    assert pickle.loads(pickle.dumps(client)).search("quokka").total == 1


def test_a_call_is_cancelled_when_its_client_goes():
    ours, theirs = socket.socketpair()
    line = KeepAlive(Connection(None), ours)
    with ours:
        time.sleep(0.03)
        line.check()
        theirs.close()
        time.sleep(0.03)
        with pytest.raises(Cancelled):
            line.check()


def test_a_connection_that_the_daemon_has_closed_raises_no_signal(cryo, monkeypatch):
    """A program that is meant for pipelines restores SIGPIPE, and would die of it."""
    monkeypatch.setattr("cryo_protocol.calls.LINGER", 1000)
    client, raised = cryo.client(), []
    client.add(Session("kept", messages=[Message("user", "quokka")]))
    cryo.until(lambda: cryo.status().clients == 0)
    before = signal.signal(signal.SIGPIPE, lambda number, _: raised.append(number))
    try:
        assert client.search("quokka").total == 1
    finally:
        signal.signal(signal.SIGPIPE, before)
    assert not raised
