"""How often the right conversation comes first: LongMemEval through the shipped search, beside SQLite FTS5.

    python tests/bench/retrieval.py FILE [--meaning] [--store DIR]

FILE is longmemeval_s.json as published (Wu et al., MIT), or its packed form: `questions`, each with `id`,
`type`, `question`, `haystack` (session: time) and `gold`, and `sessions`. It may be compressed with xz. All
histories go into one store, and each question is filtered to its own. FTS5 gets a table for each history.
"""

import argparse
import json
import lzma
import re
import sqlite3
import subprocess
import sysconfig
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from cryo_client import Client
from cryo_protocol import calls
from cryo_protocol.archive import Filters
from cryo_protocol.sessions import Message, Session

DEPTH = 50


def load(path):
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
        data = json.load(file)
    if isinstance(data, dict):
        return data["questions"], data["sessions"]
    sessions = {
        key: said
        for one in data
        for key, said in zip(one["haystack_session_ids"], one["haystack_sessions"], strict=True)
    }
    questions = [
        {
            "id": one["question_id"],
            "type": one["question_type"],
            "question": one["question"],
            "haystack": dict.fromkeys(one["haystack_session_ids"]),
            "gold": one["answer_session_ids"],
        }
        for one in data
        if not one["question_id"].endswith("_abs")  # These have no answer to find.
    ]
    return questions, sessions


def histories(questions, sessions):
    for question in questions:
        for key, time in question["haystack"].items():
            said = [
                Message("user" if one["role"] == "user" else "model", one["content"]) for one in sessions[key]
            ]
            yield Session(f"{question['id']}-{key}", source=question["id"], created_at=time, messages=said)


def by_cryo(client, question, mode):
    filters = Filters(sources=(question["id"],))
    hits = client.search(question["question"], mode=mode, filters=filters, limit=DEPTH, snippets=False).hits
    return [hit.session.id.removeprefix(f"{question['id']}-") for hit in hits]


def by_fts5(sessions, question):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create virtual table chats using fts5(key unindexed, text, tokenize='porter unicode61')")
        texts = [(key, "\n".join(one["content"] for one in sessions[key])) for key in question["haystack"]]
        db.executemany("insert into chats values (?, ?)", texts)
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question["question"]))
        found = db.execute(
            "select key from chats where chats match ? order by rank limit ?", (any_word, DEPTH)
        )
        return [key for (key,) in found]


def report(name, questions, search):
    by_type = defaultdict(list)
    for question in questions:
        found, gold = search(question), set(question["gold"])
        first = next((rank for rank, key in enumerate(found, 1) if key in gold), float("inf"))
        by_type[question["type"]].append((first == 1, first <= 5, gold <= set(found[:5]), 1 / first))
    rows = [*sorted(by_type.items()), ("all", [one for ones in by_type.values() for one in ones])]
    print(f"\n{name:<28}{'n':>5}{'hit@1':>8}{'any@5':>8}{'all@5':>8}{'MRR':>8}")
    for kind, outcomes in rows:
        *shares, mrr = (sum(column) / len(outcomes) for column in zip(*outcomes, strict=True))
        print(f"  {kind:<26}{len(outcomes):>5}{''.join(f'{100 * share:8.1f}' for share in shares)}{mrr:8.3f}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    parser.add_argument("--meaning", action="store_true", help="embed the store first, which is slow")
    parser.add_argument("--store", type=Path, help="keep the store here, and use what it already holds")
    options = parser.parse_args()
    questions, sessions = load(options.file)

    report("SQLite FTS5, BM25", questions, lambda question: by_fts5(sessions, question))
    with tempfile.TemporaryDirectory() as scratch:
        client = Client(options.store or Path(scratch, "store"))
        try:
            if not client.stats().session_count:
                client.add(histories(questions, sessions))
                client.flush()
            modes = {"words": "words"}
            if options.meaning:
                subprocess.run(
                    [Path(sysconfig.get_path("scripts"), "cryo"), "--db", client.store, "embed"], check=True
                )
                modes |= {"meaning": "meaning", "both": "auto"}
            for name, mode in modes.items():
                report(f"Cryo Vault, {name}", questions, lambda one, mode=mode: by_cryo(client, one, mode))
        finally:
            calls.stop(client.store)


if __name__ == "__main__":
    main()
