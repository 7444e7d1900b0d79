import http.client
import json
import socket
import stat

import httpx2
import pytest
import trio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.mcp.rig import shared_store
from tests.search.test_costly_expressions import ENDLESS, letters
from tests.server.rig import chat, children, is_alive


def http_status(store):
    return store.status().services.get("mcp_http", {})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    for store in shared_store(tmp_path_factory):
        store.add(chat("a", "quokka"))
        store.until(lambda store=store: "mcp_http" in store.status().services)
        assert http_status(store) == {} and not (store.db / "mcp-token").exists()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            store.port = probe.getsockname()[1]
        store.configure(f'[mcp_http]\nport = {store.port}\norigins = ["http://localhost:6274"]\n')
        store.until(lambda store=store: "url" in http_status(store))
        yield store


def token(store):
    return (store.db / "mcp-token").read_text().strip()


def send(store, tool="stats", arguments=None, **headers):
    usual = {
        "Authorization": f"Bearer {token(store)}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    request = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": tool, "arguments": arguments},
    }
    connection = http.client.HTTPConnection("127.0.0.1", store.port, timeout=30)
    connection.request("POST", "/mcp", json.dumps(request), {k: v for k, v in (usual | headers).items() if v})
    return connection


def post(store, *call, **headers):
    connection = send(store, *call, **headers)
    response = connection.getresponse()
    answer = response.status, response.read().decode()
    connection.close()
    return answer


def test_a_client_that_only_stops_sending_gets_its_answer(store):
    assert post(store)[0] == 200
    connection = send(store)
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.getresponse().status == 200
    connection.close()


def test_a_search_ends_when_its_client_goes(store):
    store.add(chat("long", letters(900_000) + " c"))
    connection = send(store, "search", {"query": ENDLESS, "mode": "regex"})
    workers = store.until(lambda: children(store.status().pid))
    connection.close()
    store.until(lambda: not any(map(is_alive, workers)))
    store.ok("delete", "long", "--yes")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_sdks_client(store, mode):
    async def use():
        headers = {"Authorization": f"Bearer {token(store)}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as web,
            Client(streamable_http_client(http_status(store)["url"], http_client=web), mode=mode) as client,
        ):
            await client.call_tool("add_log", {"data": chat(mode, "word " * 50_000)})
            return (await client.call_tool("search", {"query": "quokka"})).content[0].text

    assert json.loads(trio.run(use))[0]["id"] == "a"
    assert f"Session: {mode}" in store.ok("show", mode)


def test_half_a_surrogate_pair_is_mended_as_over_stdio(store):
    assert post(store, "add_log", {"data": chat("cut", "word " * 50_000 + "\U0001f3fa \ud83d")})[0] == 200
    assert "word \U0001f3fa \ufffd" in store.ok("show", "cut")


def test_host_origin_and_token_are_checked(store):
    assert stat.S_IMODE((store.db / "mcp-token").stat().st_mode) == 0o600
    assert post(store)[0] == post(store, Origin="http://localhost:6274")[0] == 200
    for wrong in ("", "Bearer ", "Bearer wrong", "Bearer caf\xe9", f"Basic {token(store)}"):
        assert post(store, Authorization=wrong)[0] == 401
    for origin in ("https://site.example", "null", "http://localhost:1"):
        assert post(store, Origin=origin)[0] == 403
    assert post(store, Host="site.example")[0] == 421

    old = token(store)
    (store.db / "mcp-token").write_text("another-token-of-enough-length")
    assert (post(store, Authorization=f"Bearer {old}")[0], post(store)[0]) == (401, 200)


def test_no_file_is_read_and_garbage_harms_nobody(store):
    (store.home / "chat.json").write_text(json.dumps(chat("file", "x")))
    arguments = {"data": str(store.home / "chat.json"), "is_file_path": True}
    assert "not taken over HTTP" in post(store, "add_log", arguments)[1]
    half_a_body = f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token(store)}\r\n"
    for garbage in (b"\0\xff\r\n\r\n", half_a_body.encode() + b"Content-Length: 99\r\n\r\n{"):
        with socket.create_connection(("127.0.0.1", store.port)) as connection:
            connection.sendall(garbage)
    assert post(store)[0] == 200
    assert "ERROR" not in (store.db / "daemon.log").read_text()


def test_narrowing_applies_without_a_restart_and_a_readable_token_closes_the_port(store):
    store.configure(f"[mcp_http]\nport = {store.port}\nread_only = true\n")

    def refuses_writes():
        try:
            return "Unknown tool" in post(store, "add_log", {})[1]
        except (ConnectionError, http.client.IncompleteRead):  # Narrowing cuts off requests that are running.
            return False

    store.until(refuses_writes)
    (store.db / "mcp-token").chmod(0o644)
    assert post(store)[0] == 503
    assert "Others can read" in store.until(lambda: http_status(store).get("problem"))
    with pytest.raises(ConnectionError):
        post(store)
