"""Transcripts that the real clients wrote in `make test-clients`, held to the same checks."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.cli.conftest import shell  # noqa: F401
from tests.clients import expected
from tests.clients.record import LEFT_OUT, RECORDED, scrubbed

FOLDERS = sorted(RECORDED.glob("*/*"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_recorded_scenario(shell, tmp_path, folder):  # noqa: F811
    check = getattr(expected, folder.name)
    if (script := folder / "opencode.sql").exists():
        folder = tmp_path
        with closing(sqlite3.connect(folder / "opencode.db")) as db:
            db.executescript(script.read_text(encoding="utf-8"))
    if check is expected.tools:
        shell.ok("add", stdin=json.dumps(expected.SEED))
    done = shell.run("add", folder)
    assert (done.code, done.err) == (0, "")
    check(expected.Archive(shell.ok))


def test_recording_leaves_out_prose_that_the_scenario_did_not_write():
    text = (
        f"<context>\nYou are a careful assistant.\nAlways answer in full.\n</context>\n{expected.PROMPTS[1]}"
    )
    row = {"id": "a", "text": text, "shape": {"tools": [{"name": f"tool{n}"} for n in range(200)]}}
    kept = f"<context>\n{LEFT_OUT}\n</context>\n{expected.PROMPTS[1]}"
    assert scrubbed(row) == {"id": "a", "text": kept, "shape": {"tools": []}}
