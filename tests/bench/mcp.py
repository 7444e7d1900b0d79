"""A `search` call through the MCP shim, beside an empty Python; and the memory of the shim and the daemon.

    .venv/bin/python tests/bench/mcp.py CHATS

CHATS is anything that `cryo add` reads. It goes into a throwaway store, and timing starts once the daemon has
merged what it imported. Memory is read from /proc, from the daemon that did the import.
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

BIN = Path(sysconfig.get_path("scripts"))
QUERIES = ("nginx", "python", "docker compose", "how do I sort a list in python", "东京")
RUNS = 100
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
HELLO = {"protocolVersion": "2025-11-25"}


def milliseconds(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - start)


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def measure(shim, cryo):
    def ask(method, params):
        shim.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n")
        shim.stdin.flush()
        result = json.loads(shim.stdout.readline())["result"]
        assert not result.get("isError"), result

    def search(query):
        ask("tools/call", {"name": "search", "arguments": {"query": query}})

    ask("initialize", HELLO)
    print(f"{'first ping, loading the SDK':36}{milliseconds(ask, 'ping', {}):8.1f} ms")
    empty = [milliseconds(subprocess.run, [sys.executable, "-c", "pass"]) for _ in range(30)]
    print(f"{'python -c pass':36}{statistics.median(empty):8.1f} ms")
    print(f"{'ping':36}{statistics.median(milliseconds(ask, 'ping', {}) for _ in range(RUNS)):8.1f} ms")
    for query in QUERIES:
        first, *rest = (milliseconds(search, query) for _ in range(RUNS))
        worst = statistics.quantiles(rest, n=20)[-1]
        print(f"{query!r:36}{statistics.median(rest):8.1f} ms   95%: {worst:.1f}   first: {first:.1f}")
    daemon = json.loads(cryo("daemon", "status", "--json"))["pid"]
    print(f"resident: shim {resident_mb(shim.pid):.1f} MB, daemon {resident_mb(daemon):.0f} MB")


def time_opening(env, cryo):
    """From starting the shim, with the daemon stopped, to the list of tools."""
    cryo("daemon", "stop")
    start = time.perf_counter()
    with subprocess.Popen([BIN / "cryo-vault-mcp"], env=env, encoding="utf-8", **PIPES) as shim:
        for method, params in (("initialize", HELLO), ("tools/list", {})):
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(request), file=shim.stdin, flush=True)
            reply = json.loads(shim.stdout.readline())
        assert reply["result"]["tools"]
        return 1000 * (time.perf_counter() - start)


def main(chats):
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home}

        def cryo(*arguments):
            return subprocess.run(
                [BIN / "cryo", *arguments], env=env, check=True, stdout=subprocess.PIPE
            ).stdout

        try:
            cryo("add", chats)
            time.sleep(2)
            while json.loads(cryo("daemon", "status", "--json"))["services"]["upkeep"]["working"]:
                time.sleep(1)
            with subprocess.Popen([BIN / "cryo-vault-mcp"], env=env, encoding="utf-8", **PIPES) as shim:
                measure(shim, cryo)
            opening = statistics.median(time_opening(env, cryo) for _ in range(7))
            print(f"{'tools listed, from a stopped daemon':36}{opening:8.1f} ms")
        finally:
            cryo("daemon", "stop")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
