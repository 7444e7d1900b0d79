"""Searching coding agents' transcripts, beside tantivy: phrases, identifiers, scans, and typing.

    python -m tests.bench.compare.transcripts FOLDER [--keep FOLDER] [--without-tantivy]

The queries suit transcripts about Python code. Each is asked once, of a daemon that has not seen it. tantivy
has no search for a substring or an expression across words, so it is given the literal's words as a phrase.
"""

import argparse
import contextlib
import functools
import json
import re
import statistics
import tempfile
import threading
import time
import uuid
from pathlib import Path

from cryo_daemon.vault.core.vault import Vault
from tests.bench.compare import ours, peers
from tests.bench.compare.timing import in_turns, latencies, percentile, table_head, table_row

QUERIES = {
    '`"self return"`': ("auto", ['"self return"']),
    "other phrases of two common words": (
        "auto",
        ['"if not"', '"return self"', '"none def"', '"for if"', '"is in"'],
    ),
    "phrases of three": ("auto", ['"none if self"', '"is not none"', '"if not self"', '"self is not"']),
    "an identifier": (
        "auto",
        ["_check_closed", "max_size", "os.path.join", "getLogger", "__init_subclass__"],
    ),
    "an exact string": (
        "exact",
        ["raise ValueError(", "self._lock.acquire()", "import socket", "return self.name", "is not a valid"],
    ),
    "a regex with a literal": (
        "regex",
        [
            r"def \w+_cache\(",
            r"class \w+Error\(Exception",
            r"timeout=\d+",
            r"import \w+ as _\w+",
            r"errno\.E\w+",
        ],
    ),
}
TYPED = (
    "socket timeout",
    "decode the header",
    "threading lock",
    "how is a temporary file closed",
    "parse_args",
)
GROWING, SECONDS_BETWEEN_ROWS, SECONDS_BETWEEN_KEYS = 20, 1.0, 0.12


def stored_texts(db):
    for part in Vault.open_read_only(db).snapshot.parts:
        for row in range(len(part.convs)):
            yield from (entry.text() for entry in part.delta(row).entries)


def median_and_worst(milliseconds):
    return f"{statistics.median(milliseconds):.0f} / {max(milliseconds):.0f}"


def ask_each(search):
    search("warm up", "auto")
    search("warm up", "regex")
    return [
        median_and_worst(latencies(functools.partial(search, mode=mode), texts))
        for mode, texts in QUERIES.values()
    ]


def searching(cryo, tantivy):
    def as_phrase(text, mode):
        tantivy.top_ten('"{}"'.format(" ".join(re.findall("[A-Za-z]+", re.sub(r"\\[a-z]", " ", text)))))

    through_socket = ask_each(lambda text, mode: cryo.client.search(text, mode=mode, limit=10, count=False))
    cryo.cryo("daemon", "stop")
    with cryo.mcp() as call:
        through_mcp = ask_each(lambda text, mode: call("search", query=text, mode=mode, limit=10))
    theirs = ask_each(as_phrase) if tantivy else [""] * len(QUERIES)
    for label, *cells in zip(QUERIES, through_socket, through_mcp, theirs, strict=True):
        table_row(f"{label}, ms", *cells)


def grow(folder, texts, stop):
    """Add a turn to each of some Claude Code transcripts in turn."""
    tips = dict.fromkeys(str(uuid.uuid4()) for _ in range(GROWING))
    while True:
        for session, parent in tips.items():
            if stop.wait(SECONDS_BETWEEN_ROWS / GROWING):
                return
            tips[session] = str(uuid.uuid4())
            row = {"type": "user", "sessionId": session, "uuid": tips[session], "parentUuid": parent}
            row |= {"timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "cwd": "/project"}
            with open(folder / f"{session}.jsonl", "a", encoding="utf-8") as file:
                print(json.dumps(row | {"message": {"role": "user", "content": next(texts)}}), file=file)


def typing(cryo, folder):
    def keystroke(text):
        cryo.client.search(text, limit=20, count=False, as_you_type=True, fold_subagents=True)

    stop, texts = threading.Event(), filter(str.strip, stored_texts(cryo.db))
    writer = threading.Thread(target=grow, args=(folder, texts, stop))
    before = cryo.client.stats().message_count
    cryo.cryo("watch", "add", folder)
    writer.start()
    try:
        keys, empty = [], []
        for prefix in (text[:end] for text in TYPED for end in range(1, len(text) + 1)):
            time.sleep(SECONDS_BETWEEN_KEYS)
            key, python = in_turns([keystroke, cryo.empty_python], [prefix])
            keys, empty = keys + key, empty + python
    finally:
        stop.set()
        writer.join()
        cryo.cryo("watch", "remove", folder)
    written, python = cryo.client.stats().message_count - before, statistics.median(empty)
    assert written, "the watch took in nothing"
    figures = f"{statistics.median(keys) / python:.1f} / {percentile(keys, 95) / python:.1f}"
    print(f"\nA keystroke against an empty Python ({python:.0f} ms), median / 95th percentile: {figures}.")
    print(f"Meanwhile {GROWING} transcripts grew by {written:,} messages.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("transcripts", type=Path)
    parser.add_argument("--keep", type=Path, help="keep the stores in this folder, for the next run")
    parser.add_argument("--without-tantivy", action="store_true")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = (options.keep or scratch).absolute()
        cryo = stack.enter_context(ours.throwaway(folder / "home"))
        cryo.fill(options.transcripts.absolute)
        if tantivy := None if options.without_tantivy else peers.Tantivy(folder / "tantivy"):
            tantivy.open(stored_texts(cryo.db))
        print("\nThe top ten, with snippets: the median / the slowest.\n")
        table_head(ours.Cryo.name, "through MCP", peers.Tantivy.name)
        searching(cryo, tantivy)
        (scratch / "growing").mkdir()
        typing(cryo, scratch / "growing")


if __name__ == "__main__":
    main()
