"""How long the questions about agents' work take, as whole processes, beside an empty Python.

    python -m tests.bench.activity TRANSCRIPTS

TRANSCRIPTS is a folder of coding agents' transcripts. "First" is the first run after the daemon has started
and answered `stats`. "After a write" is a run straight after a session with token counts was added.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

LAUNCHER = Path(sysconfig.get_path("scripts"), "cryo")
RUNS = 21


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path)
    source = parser.parse_args().transcripts.resolve()
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "PATH": os.environ["PATH"], "CRYO_DB_PATH": f"{home}/db"}

        def run(*command, stdin=b""):
            start = time.perf_counter()
            done = subprocess.run(command, env=env, input=stdin, capture_output=True, check=True)
            return (time.perf_counter() - start) * 1000, done.stdout

        try:
            print(f"import: {run(LAUNCHER, 'add', source)[0] / 1000:.0f} s")
            path = json.loads(run(LAUNCHER, "files", "-n", "1", "--json")[1])["path"]
            for question in (
                ("usage",),
                ("usage", "--by", "model", "--json"),
                ("usage", "--by", "session", "-n", "20"),
                ("last", "--edited", path),
                ("files", path, "-n", "20"),
                ("commands", "git"),
                ("fixes", "failed"),
                ("projects",),
            ):
                measure(run, question)
        finally:
            run(LAUNCHER, "daemon", "stop")


def measure(run, question):
    run(LAUNCHER, "daemon", "stop")
    run(LAUNCHER, "stats")
    first, answer = run(LAUNCHER, *question)
    assert answer, question
    pairs = [(run(sys.executable, "-c", "pass")[0], run(LAUNCHER, *question)[0]) for _ in range(RUNS)]
    empty, warm = map(statistics.median, zip(*pairs, strict=True))
    after = []
    for _ in range(5):
        now = str(time.time())
        session = {"metadata_json": "", "messages": [{"role": "user", "content": now}]}
        session["token_usage"] = [{"reply": now, "model": "claude-sonnet-4-5", "output_tokens": 1}]
        run(LAUNCHER, "add", stdin=json.dumps(session).encode())
        after.append(run(LAUNCHER, *question)[0])
    print(
        f"{' '.join(question)[:32]:32} {warm:6.1f} ms, {warm / empty:4.1f} x {empty:.1f} ms;",
        f"after a write {statistics.median(after):.0f} ms; first {first:.0f} ms",
    )


if __name__ == "__main__":
    main()
