"""What keeping originals costs: room, import CPU and memory, and a search beside them.

    python -m tests.bench.originals SOURCE [--against BIN] [--no-optimise]

SOURCE is anything that `cryo add` reads. It is imported with originals and without, and also by the release
whose launchers are in BIN. CPU time is that of the daemon and its workers, and memory is their sum.
"""

import argparse
import contextlib
import statistics
import subprocess
import tempfile
from pathlib import Path

from cryo_daemon.ingest import registry
from tests.bench.compare.ours import LAUNCHER, Cryo
from tests.bench.compare.timing import in_turns, megabytes_on_disk, peak_memory, resident_mb
from tests.bench.large_import import cpu_seconds

WORDS = ["error", "test", "function", "config", "docker", "python", "request", "commit", "file", "build"]


class Installed(Cryo):
    def __init__(self, home, launcher):
        super().__init__(home)
        self.launcher = launcher

    def cryo(self, *arguments):
        return subprocess.run([self.launcher, *arguments], env=self.env, capture_output=True).stdout

    def find(self, word):
        assert self.cryo("search", "--limit", "10", word)

    def find_from_cold(self, word):
        self.find(word)
        self.cryo("daemon", "stop")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--against", type=Path, metavar="BIN")
    parser.add_argument("--no-optimise", action="store_true")
    options = parser.parse_args()
    launchers = {"with": LAUNCHER, "without": LAUNCHER}
    launchers |= {"release": options.against / "cryo"} if options.against else {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stores = {}
        for name, launcher in launchers.items():
            stores[name] = cryo = stack.enter_context(
                contextlib.closing(Installed(Path(folder, name), launcher))
            )
            if name == "without":
                with (cryo.db / "config.toml").open("a") as settings:
                    settings.write("[originals]\nattachments = false\n[originals.keep]\n")
                    settings.writelines(f"{one.name} = false\n" for one in registry.importers())
            measure_import(
                name, cryo, options.source.resolve(), not options.no_optimise and name != "release"
            )
        compare_searches(stores)


def measure_import(name, cryo, source, optimises):
    before = cpu_seconds(pid := cryo.pid())
    with peak_memory(pid) as samples:
        cryo.cryo("add", source)
    line = f"{name:8} import {cpu_seconds(pid) - before:.1f} s of CPU, peak {max(samples):.0f} MB;"
    cryo.settle()
    line += f" on disk {megabytes_on_disk(cryo.db):.2f} MB"
    if optimises:
        cryo.cryo("optimise", "--yes")
        line += f", optimised {megabytes_on_disk(cryo.db):.2f} MB"
    cryo.cryo("daemon", "stop")
    print(line, flush=True)


def compare_searches(stores):
    cold = in_turns([cryo.find_from_cold for cryo in stores.values()], WORDS, step=1)
    warm = in_turns([cryo.find for cryo in stores.values()], WORDS * 10, step=1)
    for (name, cryo), starts, searches in zip(stores.items(), cold, warm, strict=True):
        print(
            f"{name:8} start, search and stop {statistics.median(starts):.0f} ms; "
            f"warm search {statistics.median(searches):.1f} ms; idle {resident_mb(cryo.pid()):.0f} MB"
        )


if __name__ == "__main__":
    main()
