"""What a search costs on the corpus and on ten times the corpus, beside tantivy and SQLite FTS5.

    python -m tests.bench.compare.growth chats.jsonl.xz [--keep FOLDER]

All take turns, so the ratios hold even where the machine's speed drifts.
"""

import argparse
import contextlib
import itertools
import statistics
import tempfile
import time
from pathlib import Path

from cryo_daemon.vault.core.indexes import IDLE_SECONDS
from cryo_protocol.archive import Filters
from cryo_protocol.sessions import Message, Session
from tests.bench.compare import corpus, ours, peers
from tests.bench.compare.timing import in_turns, resident_mb, seconds, table_head, table_row

SCALES = (1, 10)
EVERYWHERE = corpus.Ranked("the")
RUNS = 60
# The daemon gives memory back at one of its checks, which come every two seconds.
CHECK_SECONDS = 5


class Archive:
    """One size of the corpus, in our store and in both peers."""

    def __init__(self, stack, folder, sessions, scale):
        def export():
            corpus.write_export(folder / "export.zip", corpus.scaled(sessions, scale))
            return folder / "export.zip"

        self.cryo = stack.enter_context(ours.throwaway(folder / "home"))
        self.cryo.fill(export)
        self.tantivy, self.fts5 = peers.Tantivy(folder / "tantivy"), peers.Fts5(folder / "fts5")
        for peer in (self.tantivy, self.fts5):
            peer.open(corpus.texts(corpus.scaled(sessions, scale)))
        self._later_half = Filters(
            after=statistics.median_low(one.get("created_at") or 0 for one in sessions)
        )
        self._ids = (f"written-{time.time_ns()}-{number}" for number in itertools.count())

    def ours_dated(self, query):
        self.cryo.client.search(query.text, filters=self._later_half, limit=10, snippets=False, count=False)

    def tantivy_dated(self, query):
        half = self.tantivy.searcher.num_docs // 2
        self.tantivy.top_ten(f"({self.tantivy.expression(query)}) AND place:[{half} TO *]")

    def after_writes(self, query):
        """Milliseconds for our search, and for tantivy's. Neither includes the write."""
        self.cryo.client.add(Session(next(self._ids), messages=[Message("user", query.text)]))
        ours_took = seconds(self.cryo.search, query)
        self.tantivy.add([query.text])
        return 1000 * ours_took, 1000 * seconds(self.tantivy.search, query)


def report(label, *columns, average=statistics.median):
    """Each column has the samples at both sizes."""
    averages = [[average(samples) for samples in column] for column in columns]
    cells = [f"{one:.1f} → {ten:.1f} ({ten / one:.1f}×)" for one, ten in averages]
    table_row(label, *cells, *[""] * (3 - len(cells)))


def side_by_side(archives, actions, inputs, step=20):
    times = in_turns([action(archive) for action in actions for archive in archives], inputs, step)
    return [times[at : at + 2] for at in range(0, len(times), 2)]


def measure(archives, sessions):
    fresh, launched, dated, written = (corpus.ranked_queries(sessions, 300, seed) for seed in (1, 2, 6, 7))
    searches = [lambda one: one.cryo.search, lambda one: one.tantivy.search, lambda one: one.fts5.search]
    for archive in archives:
        archive.cryo.search(corpus.Ranked("warm"))
    top_ten = side_by_side(archives, searches, fresh)
    report("top ten, new queries, geometric mean, ms", *top_ten, average=statistics.geometric_mean)
    report("a word that is everywhere, ms", *side_by_side(archives, searches[:2], [EVERYWHERE] * RUNS, 1))
    with_dates = [lambda one: one.ours_dated, lambda one: one.tantivy_dated]
    report("a lookup with a date filter, ms", *side_by_side(archives, with_dates, dated[: 2 * RUNS : 2], 1))

    *commands, python = side_by_side(
        archives,
        [lambda one: one.cryo.run, lambda one: one.tantivy.run, lambda one: one.cryo.empty_python],
        launched[:RUNS],
        1,
    )
    empty = statistics.median(python[0] + python[1])
    report(
        "a warm command, against an empty Python",
        *([[t / empty for t in own] for own in c] for c in commands),
    )
    for label, pause in (
        ("memory after these searches, MB", CHECK_SECONDS),
        ("idle memory, MB", IDLE_SECONDS),
    ):
        time.sleep(pause)
        report(label, [[resident_mb(archive.cryo.pid())] for archive in archives])
    starts = [[archive.cryo.cold_start(query) for archive in archives] for query in fresh[:18:2]]
    report("cold start, ms", list(zip(*starts, strict=True)))

    took = [[archive.after_writes(query) for archive in archives] for query in written[: 2 * RUNS : 2]]
    by_engine = ([[turn[size][engine] for turn in took] for size in range(2)] for engine in range(2))
    report("a lookup straight after a write, ms", *by_engine)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path, help="native sessions, one a line; may be under xz")
    parser.add_argument("--keep", type=Path, help="keep the stores in this folder, for the next run")
    options = parser.parse_args()
    sessions = corpus.load(options.corpus)
    with contextlib.ExitStack() as stack:
        folder = (options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        archives = [Archive(stack, folder / f"times-{scale}", sessions, scale) for scale in SCALES]
        print("\nThe corpus → ten times the corpus.\n")
        table_head(ours.Cryo.name, peers.Tantivy.name, peers.Fts5.name)
        measure(archives, sessions)


if __name__ == "__main__":
    main()
