"""`recall` and `commit` through the MCP shim, on one project of 10,000 records, without a model.

    .venv/bin/python tests/bench/memory.py CHATS

CHATS is JSON Lines in the shape of `cryo export`. It is archived first, so memory shares its index with a
real archive. Summaries are its sentences, and each query is a few words of one. The store is a throwaway one.
"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

BIN = Path(sysconfig.get_path("scripts"))
RECORDS, RUNS = 10_000, 400


def sentences(chats, choose):
    with open(chats, encoding="utf-8") as lines:
        texts = [message["content"][:1000] for line in lines for message in json.loads(line)["messages"]]
    found = sorted({one for text in texts for one in re.findall(r"[A-Z][\w ,'-]{60,240}\.", text)})
    return choose.sample(found, RECORDS + RUNS + 1000)


def report(label, times):
    cuts = statistics.quantiles(times, n=100)
    print(f"{label:32}median {cuts[49]:6.1f} ms   95% {cuts[94]:6.1f}   99% {cuts[98]:6.1f}")


def measure(shim, cryo, summaries, choose):
    def ask(method, params):
        start = time.perf_counter()
        shim.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n")
        shim.stdin.flush()
        result = json.loads(shim.stdout.readline())["result"]
        assert not result.get("isError"), result
        return result, 1000 * (time.perf_counter() - start)

    def call(tool, **arguments):
        result, took = ask("tools/call", {"name": tool, "arguments": arguments})
        return json.loads(result["content"][0]["text"]), took

    def commit():
        summary = summaries.pop()
        reply, took = call("commit", layer="episodic", payload={"summary": summary})
        if reply["status"] == "committed":
            stored[reply["id"]] = summary
        return took

    def recall():
        id = choose.choice(ids)
        words = stored[id].split()
        reply, took = call(
            "recall", query=" ".join(choose.sample(words, min(len(words), choose.randint(2, 8))))
        )
        found.append(id in (record["id"] for record in reply["records"]))
        return took

    stored, found, commits = {}, [], []
    ask("initialize", {"protocolVersion": "2025-11-25"})
    while len(stored) < RECORDS:
        commits.append(commit())
    ids = list(stored)
    report("commit, the first 1,000", commits[:1000])
    report("commit, the last 1,000", commits[-1000:])
    cryo("daemon", "stop")
    ask("ping", {})
    print(f"{'first recall of a new daemon':32}{recall():13.1f} ms")
    report("ping", [ask("ping", {})[1] for _ in range(RUNS)])
    report("recall", [recall() for _ in range(RUNS)])
    print(f"{'first commit of a new daemon':32}{commit():13.1f} ms")
    report("recall, each after a commit", [(commit(), recall())[1] for _ in range(RUNS)])
    print(f"the query's own record was returned {100 * statistics.mean(found):.0f}% of the time")
    daemon = json.loads(cryo("daemon", "status", "--json"))["pid"]
    print("daemon:", re.search(r"VmRSS:\s*(.*)", Path(f"/proc/{daemon}/status").read_text())[1])


def main(chats):
    choose = random.Random(0)
    summaries = sentences(chats, choose)
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home}

        def cryo(*arguments):
            return subprocess.run(
                [BIN / "cryo", *arguments], env=env, check=True, stdout=subprocess.PIPE
            ).stdout

        try:
            cryo("add", chats)
            Path(home, ".cryo/config.toml").write_text("[memory]\ncalls_per_minute = 1000000\n")
            command = [BIN / "cryo-vault-mcp", "--tools", "memory", "--project", "bench"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            with subprocess.Popen(command, env=env, encoding="utf-8", **pipes) as shim:
                measure(shim, cryo, summaries, choose)
        finally:
            cryo("daemon", "stop")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
