"""What sync and a repeated merge cost.

    python -m tests.bench.sync SOURCE [--chats N]

SOURCE is anything that `cryo add` reads. The remote is a folder. CPU time is that of the daemon
and its workers, and memory is their sum. With --chats, an idle sync is timed on N generated chats and on ten
times as many.
"""

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

from tests.bench.compare.ours import LAUNCHER, Cryo
from tests.bench.compare.timing import in_turns, megabytes_on_disk, peak_memory
from tests.bench.large_import import cpu_seconds


class Machine(Cryo):
    def __init__(self, home):
        super().__init__(home)
        with (self.db / "config.toml").open("a") as settings:
            settings.write("[sync]\nautomatic = false\n")

    def feed(self, text, *arguments):
        subprocess.run(
            [LAUNCHER, *arguments], env=self.env, input=text.encode(), check=True, capture_output=True
        )

    def measure(self, label, *arguments):
        """It includes the merging of segments that follows."""
        before = cpu_seconds(pid := self.pid())
        with peak_memory(pid) as samples:
            self.cryo(*arguments)
        self.settle()
        spent = cpu_seconds(pid) - before
        print(f"{label}: {spent:.2f} s of CPU, {max(samples):.0f} MB", flush=True)
        return spent

    def uploaded(self):
        return json.loads(self.cryo("sync", "--json"))["uploaded_bytes"]


def chat(id, *texts):
    return json.dumps({"id": id, "messages": [{"role": "user", "content": text} for text in texts]}) + "\n"


def on_a_source(machine, folder, source, optimise):
    first, second, third = map(machine, ("first", "second", "third"))
    imported = first.measure("import", "add", source)
    stored, remote = megabytes_on_disk(first.db), folder / "remote"
    [key] = re.findall(r"AGE-SECRET-KEY-\S+", first.cryo("sync", "init", remote).decode())
    first.measure("first push", "sync")
    size = megabytes_on_disk(remote)
    print(f"remote: {size:.1f} MB, {size / stored:.2f} of the store's {stored:.1f} MB")
    second.feed(key, "sync", "join", remote)
    print(f"  {second.measure('first pull', 'sync') / imported:.2f} of the import")
    print(f"  it added {1e6 * (megabytes_on_disk(remote) - size):.0f} bytes to the remote")
    print(
        "  both export the same:",
        len({hash(frozenset(one.cryo("export").splitlines())) for one in (first, second)}) == 1,
    )

    texts = [f"message {number} of a long chat" for number in range(500)]
    for count in (499, 500):
        first.feed(chat("growing", *texts[:count]), "add")
        cost = first.uploaded()
    print(f"one new message: {cost} bytes")
    first.cryo("flush")
    first.settle()
    full = third.measure("full merge", "merge", first.db)
    print(f"  {third.measure('merge that changes nothing', 'merge', first.db) / full:.3f} of the full one")
    if optimise:
        first.cryo("optimise", "--yes")
        print(f"after optimise: {first.uploaded()} bytes")


def idle(machine, folder, chats):
    machines = [machine("few"), machine("many")]
    for one, count in zip(machines, (chats, 10 * chats), strict=True):
        one.feed("".join(chat(str(number), f"chat {number}") for number in range(count)), "add")
        one.cryo("sync", "init", folder / f"remote-{count}")
        one.settle()
        one.cryo("sync")
    actions = [lambda _, one=one: one.cryo("sync") for one in machines]
    few, many = map(statistics.median, in_turns(actions, range(60), step=5))
    print(
        f"idle sync: {few:.1f} ms for {chats:,} chats, {many:.1f} ms for ten times as many: {many / few:.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--chats", type=int, metavar="N")
    parser.add_argument("--no-optimise", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)

        def machine(name):
            return stack.enter_context(contextlib.closing(Machine(folder / name)))

        on_a_source(machine, folder, options.source.resolve(), not options.no_optimise)
        if options.chats:
            idle(machine, folder, options.chats)


if __name__ == "__main__":
    main()
