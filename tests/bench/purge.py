"""CPU time of purging one small conversation from a large, densely packed store.

    python -m tests.bench.purge TRANSCRIPTS DENSE_STORE [--repack]

If DENSE_STORE does not exist, it is built from the folder TRANSCRIPTS, which takes minutes. The purge runs
on a copy, so it can be used again. The conversation is the smallest in the segment that has the most text.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from cryo_daemon.store.records import CONVERSATION, id_of
from cryo_daemon.vault.core.vault import Vault
from tests.bench.compare.ours import throwaway
from tests.bench.large_import import cpu_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("dense_store", type=Path)
    parser.add_argument("--repack", action="store_true", help="also measure packing it again afterwards")
    options = parser.parse_args()
    if not options.dense_store.exists():
        build(options.transcripts, options.dense_store)
    id = smallest_in_largest_segment(options.dense_store)
    with tempfile.TemporaryDirectory() as home, throwaway(Path(home)) as cryo:
        shutil.copytree(options.dense_store, cryo.db, dirs_exist_ok=True)
        print(f"before: {stored_mb(cryo):.2f} MB")
        measure(cryo, "delete", id, "--purge", "--yes")
        if options.repack:
            measure(cryo, "optimise", "--yes")


def build(transcripts, dense_store):
    with tempfile.TemporaryDirectory() as home:
        with throwaway(Path(home)) as cryo:
            cryo.cryo("add", transcripts)
            cryo.cryo("optimise", "--yes")
        shutil.copytree(cryo.db, dense_store)


def smallest_in_largest_segment(store):
    segment = max(Vault.open_read_only(store).snapshot.segments, key=lambda segment: segment.text_bytes)
    sizes = Counter()
    for key, size in zip(segment.table.keys, segment.table.rows.text_bytes.tolist(), strict=True):
        if key.startswith(CONVERSATION):
            sizes[key] += size
    key = min(sizes, key=sizes.get)
    print(f"purging {sizes[key] / 1e3:.0f} KB from a segment of {segment.text_bytes / 1e6:.0f} MB of text")
    return id_of(key)


def measure(cryo, *command):
    before = cpu_seconds(pid := cryo.pid())
    cryo.cryo(*command)
    print(f"{command[0]}: {cpu_seconds(pid) - before:.1f} s of CPU, {stored_mb(cryo):.2f} MB", flush=True)


def stored_mb(cryo):
    return sum(path.stat().st_size for path in cryo.db.iterdir()) / 1e6


if __name__ == "__main__":
    main()
