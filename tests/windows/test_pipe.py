import _winapi
import ctypes
import os
from contextlib import closing
from pathlib import Path

import pytest
import trio

from cryo_daemon.server.windows import Endpoint
from cryo_protocol import link, lite, win32, windows
from cryo_protocol.errors import Refused, Unresponsive
from tests.windows.support import allowed

ADMINISTRATORS = "S-1-5-32-544"


@pytest.fixture
def store(tmp_path):
    return str(tmp_path)


def converse(store, client):
    """What `client(channel)` returns, run against a server that echoes."""
    endpoint = Endpoint(Path(store))
    endpoint.bind()

    async def echo(stream):
        async for data in stream:
            await stream.send_all(data)

    def connect():
        with closing(windows.connect(store)) as channel:
            return client(channel)

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(endpoint.serve, echo, nursery)
            result = await trio.to_thread.run_sync(connect)
            nursery.cancel_scope.cancel()
        return result

    return trio.run(main)


def say_hello(channel):
    channel.sendall(b"hello")
    return channel.recv(1 << 16)


def test_the_pipe_admits_its_owner_alone(store):
    assert converse(store, lambda channel: (allowed(channel.handle), say_hello(channel))) == (
        {win32.USER},
        b"hello",
    )


def test_a_client_of_another_name_is_not_heard(store, monkeypatch):
    # A test has only one account, so the system's answer is replaced.
    monkeypatch.setattr(win32, "sender", lambda _: ADMINISTRATORS)
    assert converse(store, say_hello) == b""


def test_a_silent_daemon_times_out(store):
    def listen(channel):
        channel.settimeout(0.05)
        with pytest.raises(TimeoutError):
            channel.recv(1 << 16)
        channel.settimeout(None)
        return say_hello(channel)

    assert converse(store, listen) == b"hello"


@pytest.fixture
def anothers_pipe(store):
    """Open to all, under our name, and not ours."""
    security = win32.Security(f"O:{ADMINISTRATORS}D:(A;;FA;;;WD)")
    name, duplex = windows.address(store), _winapi.PIPE_ACCESS_DUPLEX
    try:
        pipe = _winapi.CreateNamedPipe(name, duplex, 0, 255, 1 << 17, 1 << 17, 0, ctypes.addressof(security))
    except OSError:
        pytest.skip("only an administrator can make a pipe in another's name")
    yield pipe
    _winapi.CloseHandle(pipe)


def test_a_client_sends_nothing_to_anothers_pipe(store, anothers_pipe):
    with pytest.raises(Refused, match="another user holds the name"):
        link.try_request(store, b"private", patience=1)
    with pytest.raises(BrokenPipeError):
        _winapi.ReadFile(anothers_pipe, 1)


def test_a_daemon_does_not_join_anothers_pipe(store, anothers_pipe):
    with pytest.raises(PermissionError):
        Endpoint(Path(store)).bind()


def test_a_writer_learns_that_its_reader_has_gone():
    reading, writing = os.pipe()
    assert not windows.is_unread(writing)
    os.close(reading)
    assert windows.is_unread(writing)
    os.close(writing)


def test_spellings_of_a_store_share_a_pipe():
    assert (
        windows.address(r"C:\Chats\Élan") == windows.address("c:/chats/élan") != windows.address(r"C:\Chats")
    )


def test_a_client_outwaits_a_silent_request_and_gives_up_on_a_silent_daemon(store, monkeypatch):
    monkeypatch.setattr(link, "PROBE_INTERVAL", 0.05)
    monkeypatch.setattr(link, "RESPONSE_TIMEOUT", 1.0)
    endpoint, probes = Endpoint(Path(store)), []
    endpoint.bind()

    async def answer_some_probes(stream):
        welcome = lite.framed(lite.encode([lite.WELCOME]))
        if (await stream.receive_some()).endswith(b"request"):
            await stream.send_all(welcome)
        elif len(probes) < 6:
            probes.append(await stream.send_all(welcome))
        await trio.sleep_forever()

    def ask():
        with pytest.raises(Unresponsive, match=f"taskkill /F /PID {os.getpid()}"):
            link.try_request(store, b"request").receive()

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(endpoint.serve, answer_some_probes, nursery)
            await trio.to_thread.run_sync(ask)
            nursery.cancel_scope.cancel()

    trio.run(main)
    assert len(probes) == 6
