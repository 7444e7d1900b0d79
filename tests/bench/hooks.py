"""Each warm hook as a whole process, beside an empty Python, for a short transcript and a long one.

    .venv/bin/python tests/bench/hooks.py [--chats CHATS] [MEGABYTES]...

The transcripts are invented, and the store is a throwaway one, filled first with CHATS if that is given.
Before each archiving hook a turn of 6 KB is added. The two programs run in turn, so that they meet the same
noise. CPU is the shim's plus the daemon's. It needs Linux. Compile the bytecode first.
"""

import argparse
import json
import os
import random
import resource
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
SUMMARY_SECONDS = 3.0
CHANCE = random.Random(0)
WORDS = ["".join(CHANCE.choices("etaoinshrdlu", k=CHANCE.randint(2, 9))) for _ in range(5000)]


def prose(words):
    return " ".join(CHANCE.choices(WORDS, k=words))


def turn(transcript):
    path = f"/work/{CHANCE.choice(WORDS)}/{CHANCE.choice(WORDS)}.py"
    transcript.user(prose(40))
    transcript.tool("Read", {"file_path": path}, prose(550))
    transcript.assistant(f"In {path}, at {CHANCE.getrandbits(40):010x}: {prose(150)}")


def clocks(daemon):
    """Seconds on the wall, of our children's CPU, and of the daemon's, whose clock Linux names so."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter(), children.ru_utime + children.ru_stime, time.clock_gettime(~daemon << 3 | 2)


def measure(home, megabytes, env):
    def timed(*command, payload=b""):
        start = clocks(daemon)
        done = subprocess.run(command, input=payload, env=env, capture_output=True, check=True)
        assert not done.stderr, done.stderr
        return [1000 * (after - before) for before, after in zip(start, clocks(daemon), strict=True)]

    def hook(*arguments, **fields):
        common = {"session_id": transcript.id, "transcript_path": str(transcript.path)}
        return timed(CRYO, *arguments, payload=json.dumps(common | fields).encode())

    def report(label, arguments, before=lambda: None, runs=RUNS, **fields):
        pairs = []
        for _ in range(runs + 1):
            before()
            pairs.append(timed(sys.executable, "-c", "pass") + hook(*arguments, **fields))
        empty, empty_cpu, _, ours, shim_cpu, daemon_cpu = map(statistics.median, zip(*pairs[1:], strict=True))
        wall = f"{ours:6.1f} ms against {empty:5.1f}: {ours / empty:5.2f}x"
        ratio = (shim_cpu + daemon_cpu) / empty_cpu
        cpu = f"{shim_cpu:4.1f} + {daemon_cpu:4.1f} against {empty_cpu:4.1f}: {ratio:.2f}x"
        print(f"  {label:36}{wall}   CPU {cpu}", flush=True)

    def grow():
        turn(transcript)

    def pause():
        time.sleep(SUMMARY_SECONDS)

    def grow_after_a_pause():
        pause()
        grow()

    def compact():
        grow()
        hook("hook", "PreCompact")
        pause()

    transcript = Transcript(home)
    grow()
    while transcript.path.stat().st_size < megabytes * 1e6:
        grow()
    subprocess.run([CRYO, "add", transcript.path], env=env, check=True, capture_output=True)
    daemon = json.loads(subprocess.check_output([CRYO, "daemon", "status", "--json"], env=env))["pid"]
    print(f"{megabytes:g} MB")
    part = ["hook", "SessionStart", "--part", "2", "--of", "6"]
    report("statusline", ["statusline"], context_window={"used_percentage": 40})
    report("UserPromptSubmit", ["hook", "UserPromptSubmit"], prompt="Go on.")
    report("PostToolUse", ["hook", "PostToolUse"], tool_response=prose(550))
    report("SessionStart", ["hook", "SessionStart"], source="startup")
    report("Stop", ["hook", "Stop"], grow)
    report("SessionEnd", ["hook", "SessionEnd"], grow)
    report("PostCompact", ["hook", "PostCompact"], pause, runs=7, compact_summary=prose(1000))
    report("PreCompact", ["hook", "PreCompact"], grow_after_a_pause, runs=7)
    report("SessionStart after a compaction", part, compact, runs=7, source="compact")
    report("the same, with no PreCompact before", part, grow, runs=9, source="compact")


def main(sizes, chats):
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home}
        try:
            if chats:
                subprocess.run([CRYO, "add", chats], env=env, check=True, capture_output=True)
            for megabytes in sizes:
                measure(Path(home), megabytes, env)
        finally:
            subprocess.run([CRYO, "daemon", "stop"], env=env, capture_output=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("sizes", nargs="*", type=float, default=[0.5, 100])
    parser.add_argument("--chats")
    main(**vars(parser.parse_args()))
