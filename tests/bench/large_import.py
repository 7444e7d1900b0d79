"""Time and peak memory of importing a large ChatGPT export, and redaction's share of an import.

    python -m tests.bench.large_import CORPUS.jsonl[.xz] [--megabytes 1000]

The export repeats the corpus under new ids until its JSON is that large. Memory is the sum of what the
daemon and its workers have resident, sampled five times a second. Redaction's share is the CPU time that
importing the corpus costs more with redaction than without.
"""

import argparse
import contextlib
import math
import tempfile
import zipfile
from pathlib import Path

import psutil

from tests.bench.compare import corpus
from tests.bench.compare.ours import Cryo
from tests.bench.compare.timing import peak_memory, resident_mb, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000, help="0 measures only redaction")
    options = parser.parse_args()
    sessions = corpus.load(options.corpus)
    with tempfile.TemporaryDirectory() as name:
        folder, export = Path(name), Path(name, "export.zip")
        corpus.write_export(export, sessions)
        verbatim, redacted = (cpu_of_import(folder / on, export, on) for on in ("false", "true"))
        share = 1 - verbatim / redacted
        print(
            f"verbatim {verbatim:.1f} s of CPU, redacted {redacted:.1f} s: redaction is {share:.0%}",
            flush=True,
        )
        if options.megabytes:
            corpus.write_export(
                export, corpus.scaled(sessions, math.ceil(options.megabytes / unpacked_mb(export)))
            )
            del sessions
            import_large(folder / "large", export)


def unpacked_mb(export):
    with zipfile.ZipFile(export) as archive:
        return sum(member.file_size for member in archive.infolist()) / 1e6


def cpu_seconds(pid):
    """With the workers that have ended."""
    return sum(psutil.Process(pid).cpu_times()[:4])


def cpu_of_import(home, export, redacted):
    with contextlib.closing(Cryo(home)) as cryo:
        with (cryo.db / "config.toml").open("a") as settings:
            settings.write(f"[privacy.redact]\nchatgpt = {redacted}\n")
        before = cpu_seconds(pid := cryo.pid())
        cryo.cryo("add", export)
        return cpu_seconds(pid) - before


def import_large(home, export):
    with contextlib.closing(Cryo(home)) as cryo:
        with peak_memory(pid := cryo.pid()) as samples:
            took = seconds(lambda: print(cryo.cryo("add", export).decode().splitlines()[-1]))
        print(f"{unpacked_mb(export):.0f} MB of JSON in {took:.0f} s, {cpu_seconds(pid):.0f} s of CPU")
        print(f"peak {max(samples):.0f} MB resident, and {resident_mb(pid):.0f} MB afterwards")
        print(f"again, unchanged: {seconds(cryo.cryo, 'add', export):.2f} s")


if __name__ == "__main__":
    main()
