"""Each warm hook as a whole process, beside an empty Python, for a short transcript and a long one.

    .venv/bin/python tests/bench/hooks.py [MEGABYTES]...

The transcripts are invented, and the store is a throwaway one. Before each archiving hook a turn of 6 KB is
added. The two programs run in turn, so that they meet the same noise. Compile the bytecode first.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))
from tests.hooks.rig import Transcript

CRYO = Path(sysconfig.get_path("scripts")) / "cryo"
RUNS = 30
# More than the daemon waits before it prepares a briefing, and far less than a model takes over a summary.
SUMMARY_SECONDS = 2.0
CHANCE = random.Random(0)
WORDS = ["".join(CHANCE.choices("etaoinshrdlu", k=CHANCE.randint(2, 9))) for _ in range(5000)]


def prose(words):
    return " ".join(CHANCE.choices(WORDS, k=words))


def turn(transcript):
    path = f"/work/{CHANCE.choice(WORDS)}/{CHANCE.choice(WORDS)}.py"
    transcript.user(prose(40))
    transcript.tool("Read", {"file_path": path}, prose(550))
    transcript.assistant(f"In {path}, at {CHANCE.getrandbits(40):010x}: {prose(150)}")


def measure(home, megabytes, env):
    def timed(*command, payload=b""):
        start = time.perf_counter()
        done = subprocess.run(command, input=payload, env=env, capture_output=True, check=True)
        assert not done.stderr, done.stderr
        return 1000 * (time.perf_counter() - start)

    def hook(*arguments, **fields):
        common = {"session_id": transcript.id, "transcript_path": str(transcript.path)}
        return timed(CRYO, *arguments, payload=json.dumps(common | fields).encode())

    def report(label, arguments, before=lambda: None, runs=RUNS, **fields):
        pairs = []
        for _ in range(runs + 1):
            before()
            pairs.append((timed(sys.executable, "-c", "pass"), hook(*arguments, **fields)))
        empty, ours = map(statistics.median, zip(*pairs[1:], strict=True))
        print(
            f"  {label:38}{ours:7.1f} ms   python -c pass {empty:5.1f} ms   {ours / empty:.2f}x", flush=True
        )

    def grow():
        turn(transcript)

    def compact():
        grow()
        hook("hook", "PreCompact")
        time.sleep(SUMMARY_SECONDS)

    transcript = Transcript(home)
    grow()
    while transcript.path.stat().st_size < megabytes * 1e6:
        grow()
    subprocess.run([CRYO, "add", transcript.path], env=env, check=True, capture_output=True)
    print(f"{megabytes:g} MB")
    part = ["hook", "SessionStart", "--part", "2", "--of", "6"]
    report("statusline", ["statusline"], context_window={"used_percentage": 40})
    report("UserPromptSubmit", ["hook", "UserPromptSubmit"], prompt="Go on.")
    report("PostToolUse", ["hook", "PostToolUse"], tool_response=prose(550))
    report("SessionStart", ["hook", "SessionStart"], source="startup")
    report("Stop", ["hook", "Stop"], grow)
    report("SessionEnd", ["hook", "SessionEnd"], grow)
    report("PostCompact", ["hook", "PostCompact"], compact_summary=prose(1000))
    report("PreCompact", ["hook", "PreCompact"], grow, runs=9)
    report("SessionStart after a compaction", part, compact, runs=7, source="compact")
    report("the same, with no PreCompact before", part, grow, runs=9, source="compact")


def main(sizes):
    for megabytes in sizes:
        with tempfile.TemporaryDirectory() as home:
            env = {"PATH": os.environ["PATH"], "HOME": home}
            try:
                measure(Path(home), megabytes, env)
            finally:
                subprocess.run([CRYO, "daemon", "stop"], env=env, capture_output=True)


if __name__ == "__main__":
    main([float(size) for size in sys.argv[1:]] or [0.5, 100])
