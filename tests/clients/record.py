"""Copies the transcripts of a run into `recorded/`, without the vendors' prose.

usage: python -m tests.clients.record FOLDER, the CLIENT_TRANSCRIPTS of that run.

A line of text stays only if the scenario wrote it, or if it is as short as a tag, a path or a label.
"""

import itertools
import json
import re
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from tests.clients.expected import CHECKS, PROMPTS
from tests.clients.mock_model import SUMMARY, TITLE

RECORDED = Path(__file__).with_name("recorded")
LEFT_OUT = "[vendor text left out]"
_OURS = re.compile("|".join([*PROMPTS.values(), SUMMARY, TITLE, r"A\d done", "tenmoku", "wollastonite"]))
_MAX_WORDS, _MAX_LINES, _MAX_BYTES = 3, 12, 1500
_OPENCODE_TABLES = ("session", "message", "part")


def scrubbed(value):
    if isinstance(value, str):
        return _scrubbed_text(value)
    if not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        kept = [scrubbed(each) for each in value]
        # A long list without a word of ours holds tools or skills.
        return [] if len(text := json.dumps(kept)) > _MAX_BYTES and not _OURS.search(text) else kept
    return {key: scrubbed(each) for key, each in value.items()}


def _scrubbed_text(text):
    lines = text.split("\n")
    longest = _MAX_WORDS if len(lines) <= _MAX_LINES else 0

    def stays(line):
        return (
            _OURS.search(line) or re.fullmatch(r"\s*</?[\w-]+>\s*", line) or 0 < len(line.split()) <= longest
        )

    if all(stays(line) or not line.strip() for line in lines):
        return text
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
    for folder in sorted(source.glob("*/*")):
        # opencode deletes what is rewound, so its database alone does not show that scenario.
        if folder.name not in CHECKS or folder.match("opencode/rewind"):
            continue
        target = RECORDED / folder.relative_to(source)
        shutil.rmtree(target, ignore_errors=True)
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
