"""The shim's own answers to a client's opening are the daemon's.

After changing a tool, write them again with `python -m tests.mcp.test_opening`.
"""

import json
import os
import signal
import tempfile
from pathlib import Path

import pytest

import cryo_client
from tests.conftest import Cryo
from tests.mcp.rig import Shim, shared_store

RECORDED = Path(cryo_client.__file__).with_name("mcp_opening.json")
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
# What Codex sends with each request, in place of a handshake.
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    yield from shared_store(tmp_path_factory)


def opening(cryo, *flags, revision="2025-06-18", from_daemon):
    with Shim(cryo, *flags, revision=None) as shim:
        if from_daemon:
            # After anything unusual, the shim leaves every line to the daemon.
            shim.send({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
        shim.greet(revision)
        return shim.hello["result"], shim.ask("tools/list")["result"]


def discovery(cryo, meta=META, *, from_daemon):
    with Shim(cryo, revision=None) as shim:
        if from_daemon:
            shim.send({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"})
        return {method: shim.ask(method, _meta=meta) for method in ("server/discover", "tools/list")}


@pytest.mark.parametrize("meta", [META, META | {"io.modelcontextprotocol/protocolVersion": "2031-01-01"}, {}])
def test_the_shim_answers_a_discovery_as_the_daemon_would(store, meta):
    assert discovery(store, meta, from_daemon=False) == discovery(store, meta, from_daemon=True)


def test_a_discovery_does_not_wait_for_the_daemon(cryo):
    with Shim(cryo, revision=None) as shim:
        assert "2026-07-28" in shim.ask("server/discover", _meta=META)["result"]["supportedVersions"]
        assert cryo.status() is None
        assert shim.ask("tools/list", _meta=META)["result"]["tools"]
        assert shim.ask("tools/call", name="stats", _meta=META)["result"]["structuredContent"]


@pytest.mark.parametrize(
    ("flags", "revision"),
    [
        *(([], revision) for revision in [*REVISIONS, "2031-01-01"]),
        (["--tools", "memory", "--tier", "T1"], REVISIONS[-1]),
        (["--tools", "all", "--sources", "codex"], REVISIONS[-1]),
        (["--read-only", "--tools", "all"], REVISIONS[-1]),
    ],
)
def test_the_shim_answers_as_the_daemon_would(store, flags, revision):
    ours, daemons = (opening(store, *flags, revision=revision, from_daemon=way) for way in (False, True))
    assert ours == daemons, "Run `python -m tests.mcp.test_opening`."


def test_the_opening_does_not_wait_for_the_daemon(cryo):
    with Shim(cryo) as shim:
        assert cryo.status() is None
        assert "search" in [tool["name"] for tool in shim.ask("tools/list")["result"]["tools"]]
        assert shim.json("stats")["session_count"] == 0


@pytest.mark.skipif(os.name == "nt", reason="It pauses the daemon with a signal.")
@pytest.mark.parametrize("revision", [None, REVISIONS[-1]])
def test_headless_claude_gets_no_resources_rather_than_wait_for_the_daemon(cryo, revision):
    client = {"name": "claude-code", "version": "2"}
    meta = {} if revision else {"_meta": META | {"io.modelcontextprotocol/clientInfo": client}}
    cryo.add({"id": "s", "messages": [{"role": "user", "content": "kiln"}]})
    cryo.env["CLAUDE_CODE_ENTRYPOINT"] = "sdk-cli"
    pid = cryo.status().pid
    with Shim(cryo, revision=None) as shim:
        os.kill(pid, signal.SIGSTOP)
        try:
            if revision:
                shim.ask("initialize", protocolVersion=revision, capabilities={}, clientInfo=client)
                shim.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
            shim.request("resources/list", **meta)
            assert shim.ask("tools/list", **meta)["result"]["tools"]
            assert shim.receive()["result"]["resources"] == []
        finally:
            os.kill(pid, signal.SIGCONT)
        # The daemon's own answer to the first request must not come as well.
        assert len(shim.ask("resources/list", **meta)["result"]["resources"]) == 1


@pytest.mark.parametrize("flags", [["--tier", "T9"], ["--sources", ","], ["--tools", "none"], ["--what"]])
def test_wrong_flags_are_refused_before_any_answer(store, flags):
    shim = Shim(store, *flags, revision=None)
    shim.request("initialize", protocolVersion=REVISIONS[-1])
    out, err = shim.process.communicate(timeout=30)
    assert (shim.process.returncode, out) == (2, b"") and flags[0].encode() in err


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        cryo = Cryo(Path(home))
        cryo.env["HOME"] = home
        try:
            answers = {
                name: opening(cryo, "--tools", name, from_daemon=True) for name in ("archive", "memory")
            }
            discovered = discovery(cryo, from_daemon=True)
        finally:
            cryo.stop()
    hello = answers["archive"][0]
    del hello["protocolVersion"], hello["serverInfo"]["version"]
    tools = {name: listed["tools"] for name, (_, listed) in answers.items()}
    recorded = {"revisions": REVISIONS, "initialize": hello, "tools": tools}
    for method, reply in discovered.items():
        recorded[method] = {
            key: value for key, value in reply["result"].items() if key not in ("tools", "_meta")
        }
    RECORDED.write_text(json.dumps(recorded, indent=1) + "\n", encoding="ascii")
