"""What clients of Cryo Vault 0.2 send, and what they expect back."""

import json

import pytest

from tests.mcp.rig import Shim, shared_store
from tests.server.rig import chat


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    yield from shared_store(tmp_path_factory)


def test_a_piped_script_is_answered_in_order_with_no_handshake(store):
    def call(id, tool, /, **arguments):
        return {
            "jsonrpc": "2.0",
            "id": id,
            "method": "tools/call",
            "params": {"name": tool, "arguments": arguments},
        }

    script = [
        call(1, "add_log", input=chat("piped", "a bilby", "yes", created_at=1_700_000_000)),
        call("two", "search", query="bilby", unknown_argument=1),
        {"jsonrpc": "2.0", "method": "tools/list"},
        call(1, "read_session", id="piped"),
        {"jsonrpc": "2.0", "id": 1.5, "method": "ping"},
        call(0, "get_recent_sessions", count=100),
        call(6, "stats"),
    ]
    replies = [
        json.loads(line)
        for line in store.ok("mcp", stdin="\r\n\n".join(map(json.dumps, script))).splitlines()
    ]
    assert [reply["id"] for reply in replies] == [1, "two", 1, 1.5, 0, 6]
    assert replies.pop(3)["result"] == {}
    assert all(list(reply["result"]) == ["content"] for reply in replies)
    saved, *rest = (reply["result"]["content"][0]["text"] for reply in replies)
    (hit,), session, recent, stats = map(json.loads, rest)
    assert saved == "Session saved."
    assert list(hit.items())[:4] == [
        ("created_at", 1_700_000_000),
        ("id", "piped"),
        ("message_count", 2),
        ("title", "Chat piped"),
    ]
    assert session == json.loads(store.ok("search", "bilby", "--json")) and session in recent
    original = "file_name session_count message_count total_size_bytes data_compressed_bytes"
    assert list(stats)[:8] == [*original.split(), "data_uncompressed_bytes", "min_time", "max_time"]


def test_the_handshake_needs_no_params_and_may_come_late(store):
    with Shim(store, revision=None) as shim:
        assert len(shim.ask("tools/list")["result"]["tools"]) >= 5
        shim.send({"jsonrpc": "2.0", "id": 7, "method": "initialize"})
        result = shim.receive()["result"]
        assert (result["protocolVersion"], result["serverInfo"]["name"]) == ("2024-11-05", "cryo-vault-mcp")
        assert "tools" in result["capabilities"]
        shim.send({"jsonrpc": "2.0", "id": 8, "method": "notifications/initialized"})
        assert shim.receive() == {"jsonrpc": "2.0", "id": 8}


def test_add_log_takes_four_forms(store):
    export = [{"id": "gpt", "title": "T", "mapping": {}}]
    (store.home / "saved.json").write_text(json.dumps([chat("f1", "x"), chat("f2", "y")]))
    with Shim(store, revision="2024-11-05") as shim:
        assert shim.blocks("add_log", data=json.dumps(chat("text", "x")))[0] == "Session saved."
        assert shim.blocks("add_log", data=[chat("one", "x")])[0] == "Imported 1 sessions."
        assert shim.blocks("add_log", data=export)[0] == "Imported 1/1 conversations from ChatGPT export."
        assert shim.blocks("add_log", data="saved.json", is_file_path=True)[0] == "Imported 2 sessions."
        partly = shim.blocks("add_log", data=[*export, {"id": "broken", "mapping": 7}])
        assert partly[0] == "Imported 1/2 conversations from ChatGPT export." and "broken" in partly[1]


@pytest.mark.parametrize("revision", [None, "2024-11-05"])
def test_failures_have_the_original_codes(store, revision):
    with Shim(store, revision=revision) as shim:

        def error(tool, **arguments):
            return tuple(shim.call(tool, **arguments)["error"].values())[:2]

        for line in (b"{not json", b"[]", b'"\xff\xfe"', b"[" * 100_000):
            shim.send(line)
            reply = shim.receive()
            assert (reply["id"], reply["error"]["code"]) == (None, -32700)
        assert shim.ask("no/such")["error"]["code"] == -32601
        assert shim.ask("tools/call")["error"]["code"] == -32602
        assert error("no_such_tool")[0] == -32601
        assert error("add_log") == (-32602, "Missing required argument: data")
        assert error("search", query=["x"])[0] == -32602
        assert error("read_session", id="absent") == (1, "Session not found")
        for code, message in (
            error("add_log", data="{bad"),
            error("add_log", data="absent", is_file_path=True),
        ):
            assert code == 1 and message.startswith("Input processing failed:")
        code, message = error("search", query="(", mode="regex")
        assert code == 1 and message.startswith("Search failed:")
