"""Cryo Vault beside SQLite FTS5, tantivy and ripgrep, as one Markdown table.

    make bench CORPUS=chats.jsonl.xz [SCALE=10]

docs/internals/performance.md has the method. Run it on a machine that is otherwise idle.
"""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from tests.bench.compare import corpus, ours, peers
from tests.bench.compare.timing import (
    in_turns,
    latencies,
    megabytes_on_disk,
    peak_memory,
    resident_mb,
    seconds,
    spread,
)

COLUMNS = [ours.Cryo.name, peers.Fts5.name, peers.Tantivy.name, peers.Ripgrep.name]
PATTERNS = (r"\d{3}-\d{4}", r"def \w+\(self", r"https?://\S+\.pdf")


def row(label, cells):
    """Printed as soon as it is known. `cells` maps whoever was measured to the figure."""
    by_name = {who.name: f"{cell:.2f}" if isinstance(cell, float) else cell for who, cell in cells.items()}
    print("|", " | ".join([label, *(str(by_name.get(name, "")) for name in COLUMNS)]), "|", flush=True)


def loading(cryo, indexes, export, said):
    with peak_memory(cryo.pid()) as samples:
        took = {cryo: seconds(cryo.cryo, "add", export)}
    grown = {}
    for peer in indexes:
        with peak_memory(os.getpid()) as own:
            took[peer] = seconds(peer.load, said)
        grown[peer] = f"+{max(own) - own[0]:.0f}"
    row("import, s", took)
    row("peak memory in the import, MB", {cryo: f"{max(samples):.0f}", **grown})
    cryo.settle()
    row(
        "on disk as imported, MB",
        {cryo: megabytes_on_disk(cryo.db), **{peer: peer.megabytes() for peer in indexes}},
    )


def searching(cryo, indexes, sessions, count):
    everyone = [cryo, *indexes]
    fresh, launched = (corpus.ranked_queries(sessions, count, seed) for seed in (1, 2))
    for label in ("top ten, new queries", "top ten, asked again"):
        times = dict(zip(everyone, in_turns([who.search for who in everyone], fresh), strict=True))
        row(f"{label}, ms", {who: spread(times[who]) for who in everyone})
        row(f"{label}, geometric mean", {who: statistics.geometric_mean(times[who]) for who in everyone})
    typed = [corpus.Ranked(query.text, keeps_stop_words=True) for query in fresh]
    times = {who: latencies(who.search, typed) for who in indexes}
    row("the same with stop words, geometric mean", {w: statistics.geometric_mean(times[w]) for w in indexes})
    runs = {"python": cryo.empty_python, **{who: who.run for who in everyone}}
    times = dict(zip(runs, in_turns(runs.values(), launched), strict=True))
    row("`python -c pass`, ms", {cryo: spread(times.pop("python"))})
    row("top ten, whole process, ms", {who: spread(times[who]) for who in everyone})
    ids = [session["id"] for session in random.Random(3).choices(sessions, k=100)]
    row("`show`, whole process, ms", {cryo: spread(latencies(lambda id: cryo.cryo("show", id), ids))})
    row("idle memory, MB", {cryo: f"{resident_mb(cryo.pid()):.0f}"})
    row("cold start, ms", {cryo: f"{statistics.median(map(cryo.cold_start, fresh[:7])):.0f}"})


def scanning(cryo, ripgrep, sessions):
    for mode, texts, flags in (
        ("exact", corpus.substrings(sessions, 50, 4), ["-F"]),
        ("regex", PATTERNS, []),
    ):
        cells = {
            cryo: spread([1000 * seconds(cryo.cryo, "search", "--mode", mode, "--", text) for text in texts])
        }
        if ripgrep:
            cells[ripgrep] = spread([1000 * seconds(ripgrep.count, text, *flags) for text in texts])
        row(f"{mode}, every hit, whole process, ms", cells)


def under_load(cryo, folder, sessions, is_scaled):
    queries = corpus.ranked_queries(sessions, 300, 5)
    if not is_scaled:  # Repeated text would flatter the compressor.
        with peak_memory(cryo.pid()) as samples:
            row("`optimise`, s", {cryo: seconds(cryo.cryo, "optimise", "--yes")})
        row("peak memory in `optimise`, MB", {cryo: f"{max(samples):.0f}"})
        row("on disk after `optimise`, MB", {cryo: megabytes_on_disk(cryo.db)})
        row("top ten after `optimise`, new queries, ms", {cryo: spread(latencies(cryo.search, queries))})
    corpus.write_export(
        folder / "more.zip", ({**session, "id": f"more-{session['id']}"} for session in sessions)
    )
    for label, command in (
        ("an import", ["add", folder / "more.zip"]),
        ("`optimise`", ["optimise", "--yes"]),
    ):
        row(f"top ten during {label}, ms", {cryo: spread(cryo.latencies_during(command, queries, 20))})
        if command[0] == "add":
            cryo.settle()


def writing(cryo, said):
    def first_and_last_tenth(times):
        tenth = len(times) // 10
        return f"{statistics.mean(times[:tenth]):.1f} → {statistics.mean(times[-tenth:]):.1f}"

    times = latencies(cryo.client.add, ours.small_sessions(said, 5000, "row"))
    row("durable adds a second, one client", {cryo: f"{1000 / statistics.mean(times):.0f}"})
    rate = cryo.adds_a_second(ours.small_sessions(said, 5000, "crowd"), 16)
    row("durable adds a second, sixteen clients", {cryo: f"{rate:.0f}"})
    row("one of 5,000 adds, first → last tenth, ms", {cryo: first_and_last_tenth(times)})
    writes, reads = cryo.growing_conversation(said, 200_000)
    row("100 more of 200,000 messages, first → last tenth, ms", {cryo: first_and_last_tenth(writes)})
    row("reading five of them, first → last tenth, ms", {cryo: first_and_last_tenth(reads)})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path, help="native sessions, one a line; may be under xz")
    parser.add_argument("--scale", type=int, default=1, help="repeat it, for time and memory only")
    parser.add_argument("--queries", type=int, default=300)
    options = parser.parse_args()
    sessions = corpus.load(options.corpus)
    said = list(corpus.texts(corpus.scaled(sessions, options.scale)))
    print(f"{len(said):,} messages, {sum(len(text.encode()) for text in said) / 1e6:.1f} MB of text.")
    print("Two figures are the median / the 99th percentile.\n")
    print("|", " | ".join(["", *COLUMNS]), "|\n|" + "---|" * (len(COLUMNS) + 1))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus.write_export(folder / "export.zip", corpus.scaled(sessions, options.scale))
        indexes = [peers.Fts5(folder / "fts5"), peers.Tantivy(folder / "tantivy")]
        ripgrep = peers.Ripgrep(folder / "plain") if shutil.which("rg") else None
        with ours.throwaway(folder / "home") as cryo:
            loading(cryo, indexes, folder / "export.zip", said)
            searching(cryo, indexes, sessions, options.queries)
            if ripgrep:
                ripgrep.load(said)
            scanning(cryo, ripgrep, sessions)
            under_load(cryo, folder, sessions, options.scale > 1)
        if options.scale == 1:
            with ours.throwaway(folder / "empty") as cryo:
                writing(cryo, said)
    if not ripgrep:
        print("ripgrep (rg) is not installed, so its column is empty.", file=sys.stderr)


main()
