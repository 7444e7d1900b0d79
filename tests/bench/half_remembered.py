"""How often a half-remembered query finds its conversation, by words, by meaning and by both.

    python tests/bench/half_remembered.py DATA [--meaning] [--store DIR] [--part dev|test]

DATA is a folder with `corpus/chats.jsonl.xz` and `agents/claude-code.tar.xz`. The store gets the agents'
sessions and a fifth of the corpus, chosen by id, so that embedding takes minutes.

`half_remembered.tsv` has 150 queries, each with its part and its conversation's id. They are model-labelled:
a model read excerpts of a conversation and wrote what its owner might type months later. Only that one
counts, although others may fit. Tune on `dev`, and keep `test` for the end.

Those queries favour meaning. The *details* favour words: each is four words from deep in a reply, which has
no vector. Blending should gain on the first without losing on the second.
"""

import argparse
import csv
import json
import lzma
import random
import re
import subprocess
import sysconfig
import tarfile
import tempfile
import zlib
from pathlib import Path

from cryo_client import Client
from cryo_daemon.text.stems import STOP_WORDS
from cryo_protocol import calls

DEPTH = 50
DETAILS = 200
# A reply's vector covers about this many characters.
EMBEDDED_CHARACTERS = 600


def cryo(client, *arguments):
    program = Path(sysconfig.get_path("scripts"), "cryo")
    subprocess.run([program, "--db", client.store, *arguments], check=True)


def sampled_lines(data):
    with lzma.open(data / "corpus/chats.jsonl.xz", "rt", encoding="utf-8") as lines:
        return [line for line in lines if zlib.crc32(json.loads(line)["id"].encode()) % 5 == 0]


def fill(client, data, lines, scratch):
    (scratch / "chats.jsonl").write_text("".join(lines), encoding="utf-8")
    with tarfile.open(data / "agents/claude-code.tar.xz") as packed:
        packed.extractall(scratch / "agents", filter="data")
    cryo(client, "add", scratch / "chats.jsonl", scratch / "agents")


def details(lines, part):
    rng, found = random.Random(part), []
    for session in rng.sample(list(map(json.loads, lines)), len(lines)):
        replies = [one["content"] for one in session["messages"] if one["role"] == "model"] or [""]
        words = re.findall("[a-z]{3,}", rng.choice(replies)[EMBEDDED_CHARACTERS:].lower())
        words = [word for word in words if word not in STOP_WORDS]
        if len(words) > 30 and session["source"] in ("sharegpt", "ultrachat"):
            start = rng.randrange(len(words) - 14)
            found.append((session["id"], " ".join(rng.sample(words[start : start + 14], 4))))
    return found[:DETAILS]


def report(name, client, queries, **how):
    ranks = []
    for wanted, text in queries:
        hits = client.search(text, limit=DEPTH, snippets=False, count=False, **how).hits
        ranks.append(next((n for n, hit in enumerate(hits, 1) if hit.session.id == wanted), float("inf")))
    shares = "".join(f"{100 * sum(rank <= top for rank in ranks) / len(ranks):8.1f}" for top in (1, 5, 10))
    print(f"  {name:<22}{shares}{sum(1 / rank for rank in ranks) / len(ranks):8.3f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--meaning", action="store_true", help="embed the store first, which is slow")
    parser.add_argument("--store", type=Path, help="keep the store here, and use what it already holds")
    parser.add_argument("--part", choices=("dev", "test"), default="dev")
    options = parser.parse_args()
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as file:
        labelled = [(id, text) for part, id, text in csv.reader(file, delimiter="\t") if part == options.part]
    lines = sampled_lines(options.data)
    ways = {"words": {"mode": "words"}, "words, forgiving": {"mode": "words", "fuzzy": True}}

    with tempfile.TemporaryDirectory() as scratch:
        client = Client(options.store or Path(scratch, "store"))
        try:
            if not client.stats().session_count:
                fill(client, options.data, lines, Path(scratch))
            if options.meaning:
                cryo(client, "embed")
                ways |= {"meaning": {"mode": "meaning"}, "both": {}, "both, forgiving": {"fuzzy": True}}
            for title, queries in (("Half-remembered", labelled), ("Details", details(lines, options.part))):
                print(f"\n{f'{title}: {len(queries)}':<24}{'hit@1':>8}{'hit@5':>8}{'hit@10':>8}{'MRR':>8}")
                for name, how in ways.items():
                    report(name, client, queries, **how)
        finally:
            calls.stop(client.store)


if __name__ == "__main__":
    main()
