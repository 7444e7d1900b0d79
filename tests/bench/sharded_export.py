"""The corpus as a sharded ChatGPT zip: whether all of it goes in, comes out again and is found.

    python -m tests.bench.sharded_export CORPUS.jsonl[.xz] [--cryo PATH]

Every shard begins with the corpus's longest non-Latin conversation, with its messages repeated until
it is longer than the head from which formats are recognised. Each copy is shifted by one more byte, so that
the head of each shard ends at another place among its escapes. The exit status is 1 if anything is missing.
"""

import argparse
import json
import subprocess
import tempfile
import time
import zipfile
from pathlib import Path

from cryo_daemon.ingest import limits
from tests.bench.compare import corpus
from tests.bench.compare.ours import LAUNCHER, Cryo
from tests.bench.compare.timing import megabytes_on_disk

SHARD_CONVERSATIONS = 100
SEARCHES = 60


def non_latin_characters(session):
    text = "".join(corpus.texts([session]))
    return 0 if text.isascii() else sum(character > "\u036f" for character in text)


def write_shards(path, sessions, first):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, start in enumerate(range(0, len(sessions), SHARD_CONVERSATIONS)):
            shard = [
                first,
                *(one for one in sessions[start : start + SHARD_CONVERSATIONS] if one is not first),
            ]
            content = " " * number + json.dumps(list(map(corpus.as_chatgpt, shard)))
            archive.writestr(f"conversations-{number:03}.json", content)
    return number + 1


def said(session):
    return [text for text in corpus.texts([session]) if text]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cryo", type=Path, default=LAUNCHER, help="the launcher of another installation")
    options = parser.parse_args()
    sessions = corpus.load(options.corpus)
    first = max(sessions, key=non_latin_characters)
    first["messages"] *= limits.HEAD // len(json.dumps(first["messages"])) + 2
    with tempfile.TemporaryDirectory() as name:
        export, store = Path(name, "export.zip"), Cryo(Path(name))
        shards = write_shards(export, sessions, first)
        print(f"{shards} shards, each begun by {len(json.dumps(corpus.as_chatgpt(first))) >> 10} KB of JSON")

        def cryo(*arguments):
            return subprocess.run([options.cryo, *arguments], env=store.env, capture_output=True)

        def is_found(session):
            line = max((line for text in said(session) for line in text.splitlines()), key=len)
            hits = cryo("search", "--mode", "exact", "--", line[:40].strip())
            return f"[{session['id']}]".encode() in hits.stdout

        try:
            start, added = time.perf_counter(), cryo("add", export)
            print(f"add: exit {added.returncode} in {time.perf_counter() - start:.1f} s", end=", ")
            print(f"{megabytes_on_disk(store.db):.1f} MB on disk:", *added.stdout.decode().splitlines()[-1:])
            stored = {one["id"]: said(one) for one in map(json.loads, cryo("export").stdout.splitlines())}
            whole = sum(stored.get(session["id"]) == said(session) for session in sessions)
            sought = [first, *sessions[:: len(sessions) // SEARCHES + 1]]
            found = sum(map(is_found, sought))
        finally:
            cryo("daemon", "stop")
    print(f"{whole} of {len(sessions)} exported word for word; {found} of {len(sought)} found by their text")
    raise SystemExit(added.returncode or whole < len(sessions) or found < len(sought))


if __name__ == "__main__":
    main()
