"""What a watch costs while nothing happens, and how soon a transcript's new line is searchable.

    python -m tests.bench.idle_watch [--files 5000] [--seconds 330]

Half of the files are transcripts and half are unrelated JSON, so every one is looked at in a sweep. Sweeps
are spaced to take at most 0.02% of a core, so a short run may hold none.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from tests.bench.compare.ours import Cryo
from tests.bench.compare.timing import resident_mb, seconds
from tests.vault.importing.transcripts import append, row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--seconds", type=float, default=330)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, contextlib.closing(Cryo(Path(name))) as cryo:
        folder = Path(name, "watched")
        fill(folder, options.files)
        with (cryo.db / "config.toml").open("a") as settings:
            settings.write("flush_after_seconds = 1\n")
        pid = cryo.pid()
        print(f"watch add: {seconds(cryo.cryo, 'watch', 'add', folder):.1f} s", flush=True)
        time.sleep(10)
        cryo.settle()

        before = sum(psutil.Process(pid).cpu_times()[:4])
        time.sleep(options.seconds)
        used = sum(psutil.Process(pid).cpu_times()[:4]) - before
        print(f"idle: {used:.2f} s of CPU in {options.seconds:.0f} s, {used / options.seconds:.3%} of a core")
        print(f"resident: {resident_mb(pid):.0f} MB")
        waits = [seconds(arrive, cryo, folder / "0/0.jsonl", n) for n in range(1, 12)]
        print(f"new line searchable: {statistics.median(waits):.2f} s (median), {max(waits):.2f} s at most")


def fill(folder, count):
    for n in range(count):
        (inner := folder / str(n // 100)).mkdir(parents=True, exist_ok=True)
        if n % 2:
            (inner / f"{n}.json").write_text(json.dumps({"name": f"package {n}"}))
        else:
            append(inner / f"{n}.jsonl", row(0, f"hello {n}", f"session-{n}"))


def arrive(cryo, transcript, n):
    append(transcript, row(n, f"quokka{n}x", "session-0"))
    while not cryo.client.search(f"quokka{n}x", limit=1).hits:
        time.sleep(0.02)


if __name__ == "__main__":
    main()
