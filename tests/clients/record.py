"""Refills each folder `recorded/CLIENT/SCENARIO` with the transcripts of a run, without vendors' prose.

usage: python -m tests.clients.record FOLDER, the CLIENT_TRANSCRIPTS of that run.

A line of text stays only if the scenario wrote it, or if it is a short tag, path or label.
"""

import itertools
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tests.clients.expected import PROMPTS
from tests.clients.mock_model import SUMMARY, TITLE

RECORDED = Path(__file__).with_name("recorded")
LEFT_OUT = "[vendor text left out]"
_OURS = re.compile("|".join([*PROMPTS.values(), SUMMARY, TITLE, r"A\d done", "tenmoku", "wollastonite"]))
_MAX_WORDS, _MAX_BYTES = 3, 500
_OPENCODE_TABLES = ("session", "message", "part")


def scrubbed(value, depth=0):
    if isinstance(value, str):
        return _scrubbed_text(value)
    if isinstance(value, list):
        kept = [scrubbed(each, depth + 1) for each in value]
    elif isinstance(value, dict):
        kept = {key: scrubbed(each, depth + 1) for key, each in value.items()}
    else:
        return value
    # Whatever is this large and deep in a row, without a word of ours, describes tools, skills or settings.
    is_bulk = depth > 1 and len(text := json.dumps(kept)) > _MAX_BYTES and not _OURS.search(text)
    return type(value)() if is_bulk else kept


def _scrubbed_text(text):
    lines = text.split("\n")

    def stays(line):
        is_short = len(line.split()) <= _MAX_WORDS
        return _OURS.search(line) or (is_short and (len(lines) == 1 or re.match(r"\s*<|[\w ]+:|$", line)))

    return "\n".join(
        line for line, _ in itertools.groupby(line if stays(line) else LEFT_OUT for line in lines)
    )


def _scrubbed_json(text):
    return json.dumps(scrubbed(json.loads(text)), ensure_ascii=False, separators=(",", ":"))


def _opencode_script(path):
    with closing(sqlite3.connect(":memory:")) as copy, closing(sqlite3.connect(path)) as db:
        db.backup(copy)
        copy.create_function("scrubbed", 1, _scrubbed_json)
        for (table,) in copy.execute("select name from sqlite_master where type = 'table'").fetchall():
            if table not in _OPENCODE_TABLES and not table.startswith("sqlite_"):
                copy.execute(f'drop table "{table}"')
        copy.executescript("update message set data = scrubbed(data); update part set data = scrubbed(data)")
        return list(copy.iterdump())


def main(source):
    for target in sorted(RECORDED.glob("*/*")):
        if not (folder := source / target.relative_to(RECORDED)).is_dir():
            continue
        shutil.rmtree(target)
        for path in folder.rglob("*"):
            name = path.relative_to(folder)
            if path.suffix == ".jsonl" or path.name.endswith(".meta.json"):
                lines = map(_scrubbed_json, path.read_text().splitlines())
            elif path.name == ".project_root":
                lines = [path.read_text()]
            elif path.name == "opencode.db":
                name, lines = name.with_suffix(".sql"), _opencode_script(path)
            else:
                continue
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (target / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
