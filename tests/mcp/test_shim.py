import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from mcp import Client, StdioServerParameters

from cryo_protocol import lite
from tests.mcp.rig import Shim
from tests.server.rig import chat, preloading

# A search for "forever" runs until it is cancelled, and says when it starts and ends.
ENDLESS_SEARCH = """
import sys
if "--on-demand" in sys.orig_argv:
    import pathlib, time
    from cryo_daemon.mcp import toolbox
    from cryo_daemon.vault.query import api
    real_search, real_reader, tasks = api.search_archive, toolbox.Call.reader, {}
    def reader(call):
        made = real_reader(call)
        tasks[id(made)] = call.task
        return made
    def search(reader, query):
        if query.text != "forever":
            return real_search(reader, query)
        mark = pathlib.Path.home() / "searching"
        mark.touch()
        try:
            while True:
                tasks[id(reader)].check()
                time.sleep(0.01)
        finally:
            mark.unlink()
    api.search_archive, toolbox.Call.reader = search, reader
"""


def test_the_sdks_client_in_both_eras(cryo):
    async def use(mode):
        server = StdioServerParameters(command=str(cryo.bin / "cryo-vault-mcp"), env=cryo.env)
        async with Client(server, mode=mode) as client:
            assert "search" in [tool.name for tool in (await client.list_tools()).tools]
            await client.call_tool("add_log", {"data": chat(mode, f"quokka {mode}")})
            await trio.to_thread.run_sync(cryo.stop)
            found = await client.call_tool("search", {"query": f"quokka {mode}"})
            assert [hit["id"] for hit in json.loads(found.content[0].text)] == [mode]
            assert (await client.call_tool("read_session", {"id": "absent"})).is_error
            assert "quokka" in (await client.read_resource(f"cryo://session/{mode}")).contents[0].text
            return client.protocol_version

    assert trio.run(use, "auto") == "2026-07-28"
    assert trio.run(use, "legacy") == "2025-11-25"


def test_twenty_shims_lose_nothing(cryo):
    def work(n):
        revision = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")[n % 4]
        with Shim(cryo, revision=revision) as shim:
            assert shim.hello["result"]["protocolVersion"] == revision
            for turn in range(4):
                word = f"word{n}x{turn}z"
                # Without waiting for the write: the search must see it all the same.
                shim.request("tools/call", name="add_log", arguments={"data": chat(word, word)})
                search = shim.request("tools/call", name="search", arguments={"query": word})
                replies = {reply["id"]: reply for reply in (shim.receive(), shim.receive())}
                assert word in replies[search]["result"]["content"][0]["text"]

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(work, range(20)))
    cryo.until(lambda: cryo.status().clients == 0)
    assert cryo.client().stats().session_count == 80


def test_calls_in_flight_when_they_are_cancelled_or_either_end_dies(cryo):
    cryo.env |= preloading(cryo, ENDLESS_SEARCH)
    mark = cryo.home / "searching"

    def search_forever(shim):
        id = shim.request("tools/call", name="search", arguments={"query": "forever"})
        cryo.until(mark.exists)
        return id

    with Shim(cryo) as shim:
        id = search_forever(shim)
        assert shim.json("stats")["session_count"] == 0
        shim.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
        cryo.until(lambda: not mark.exists())

        id = search_forever(shim)
        os.kill(cryo.status().pid, signal.SIGKILL)
        failed = shim.receive()
        assert failed["id"] == id and "daemon went away" in failed["error"]["message"]
        mark.unlink()
        # An `isError` result shows that the new daemon has heard the handshake.
        assert "not found" in shim.refusal("read_session", id="absent")

    abandoned = Shim(cryo)
    search_forever(abandoned)
    abandoned.process.stdin.close()
    abandoned.process.stdout.close()
    abandoned.process.wait(30)
    cryo.until(lambda: not mark.exists())


def test_a_daemon_that_cannot_start_fails_the_call_and_not_the_shim(cryo):
    with Shim(cryo) as shim:
        shim.blocks("add_log", data=chat("big", "word " * 400_000))
        shim.send(b"x" * (lite.MAX_MCP_LINE + 200_000))
        assert "at most 64 MB" in shim.receive()["error"]["message"]
        cryo.stop()
        cryo.configure("[daemon]\nmax_clients = 0\n")
        assert "max_clients" in shim.call("stats")["error"]["message"]
        cryo.configure("")
        assert shim.json("stats")["session_count"] == 1


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_the_launcher_explains_itself_without_a_daemon(cryo, flag):
    process = cryo.popen(flag, program="cryo-vault-mcp")
    assert b"cryo" in process.communicate()[0] and process.returncode == 0
    assert cryo.status() is None
