"""Cryo Vault as its users reach it: the launcher and the Python client, on a throwaway store."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cryo_client import Client
from cryo_protocol.sessions import Message, Session, StreamMessage, StreamStart
from tests.bench.compare.timing import latencies, seconds

LAUNCHER = Path(sysconfig.get_path("scripts")) / "cryo"


class Cryo:
    name = "Cryo Vault"

    def __init__(self, home):
        self.db = home / "db"
        self.db.mkdir(parents=True, exist_ok=True)
        # Packing in the background would disturb whatever is measured three minutes in.
        (self.db / "config.toml").write_text("[store]\npack_after_seconds = 86400\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "CRYO_DB_PATH": str(self.db)}
        self.client = Client(self.db)

    def close(self):
        self.cryo("daemon", "stop")

    def cryo(self, *arguments):
        return subprocess.run([LAUNCHER, *arguments], env=self.env, check=True, capture_output=True).stdout

    def empty_python(self, _=None):
        subprocess.run([sys.executable, "-c", "pass"], env=self.env, check=True, capture_output=True)

    def pid(self):
        self.cryo("daemon", "start")
        return json.loads(self.cryo("daemon", "status", "--json"))["pid"]

    def fill(self, path):
        """Import what `path()` gives, unless an earlier run has."""
        if not self.client.stats().session_count:
            self.cryo("add", path())
        self.settle()

    @contextlib.contextmanager
    def mcp(self):
        """Yields a function that calls a tool through the shim."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen([LAUNCHER.with_name("cryo-vault-mcp")], env=self.env, **pipes) as shim:

            def ask(method, **params):
                request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
                print(json.dumps(request), file=shim.stdin, flush=True)
                result = json.loads(shim.stdout.readline())["result"]
                assert not result.get("isError"), result

            ask("initialize", protocolVersion="2025-11-25")
            ask("ping")
            yield lambda name, **arguments: ask("tools/call", name=name, arguments=arguments)

    def settle(self):
        """Wait for the merges that follow an import."""
        time.sleep(0.5)
        while b'"working":true' in self.cryo("daemon", "status", "--json").replace(b" ", b""):
            time.sleep(0.5)

    def run(self, query):
        self.cryo("search", "--limit", "10", "--", query.text)

    def search(self, query):
        return self.client.search(query.text, limit=10, snippets=False, count=False)

    def cold_start(self, query):
        self.cryo("daemon", "stop")
        return 1000 * seconds(self.run, query)

    def latencies_during(self, command, queries, longest):
        """Of searches while the command runs. It is cancelled after `longest` seconds."""
        measured, deadline = [], time.monotonic() + longest
        with subprocess.Popen([LAUNCHER, *command], env=self.env, stdout=subprocess.DEVNULL) as running:
            for query in itertools.cycle(queries):
                measured += latencies(self.search, [query])
                if running.poll() is not None or time.monotonic() > deadline:
                    break
                time.sleep(0.02)
            running.terminate()
        return measured

    def adds_a_second(self, sessions, clients):
        with ThreadPoolExecutor(clients) as pool:
            return len(sessions) / seconds(lambda: list(pool.map(self.client.add, sessions)))

    def growing_conversation(self, said, messages, step=100):
        """Milliseconds for each `step` messages streamed to one conversation, and for reading five back."""
        self.client.stream(StreamStart(Session("long")))
        texts, writes, reads = itertools.cycle(said), [], []
        for count in range(0, messages, step):
            events = [StreamMessage("long", Message("user", next(texts)[:200])) for _ in range(step)]
            writes += latencies(self.client.stream, [events])
            if count % (10 * step) == 0:
                reads.append(
                    1000 * seconds(self.client.read, "long", first=count // 2 + 1, last=count // 2 + 5)
                )
        return writes, reads


@contextlib.contextmanager
def throwaway(home):
    with contextlib.closing(Cryo(home)) as cryo:
        yield cryo


def small_sessions(said, count, prefix):
    return [
        Session(
            f"{prefix}{number}",
            text[:40],
            messages=[Message("user", text[:500]), Message("model", text[:2000])],
        )
        for number, text in zip(range(count), itertools.cycle(said))
    ]
