"""A plug-in importer learns a new kind of row after the files are gone."""

import json

import pytest

from tests.ingest.support import lines, write

PLUG_IN = """
from cryo_daemon.ingest.transcript import Transcript
from cryo_protocol.sessions import Message

class Parrot(Transcript):
    name, description, source, version = "parrot", "What the parrot said", "aviary", {version}
    def recognises(self, head):
        return head.has("squawk")
    def take(self, row, log):
        log.enter("polly")
        if kind := next((kind for kind in {kinds} if kind in row), None):
            log.add([Message("model", row[kind])], None, row["at"])
        else:
            log.rows.unknown()

IMPORTER = Parrot()
"""
ROWS = [
    {"squawk": "Pretty Polly", "at": 1},
    {"whistle": "A sea shanty", "at": 2},
    {"squawk": "Crackers", "at": 3},
]


def install(cryo, version, *kinds):
    cryo.stop()
    files = {
        "parrot.py": PLUG_IN.format(version=version, kinds=kinds),
        "parrot-1.dist-info/METADATA": "Name: parrot\n",
        "parrot-1.dist-info/entry_points.txt": "[cryo_vault.importers]\nparrot = parrot:IMPORTER\n",
    }
    write(cryo.home / f"site-{version}", files)
    cryo.env["PYTHONPATH"] = str(cryo.home / f"site-{version}")


def said(cryo):
    return [message["content"] for message in json.loads(cryo.ok("export"))["messages"]]


@pytest.mark.parametrize("by_hand", [True, False], ids=["by-hand", "by-the-daemon"])
def test_the_rows_that_were_passed_over_are_read(cryo, by_hand):
    cryo.configure(f"[store]\nflush_after_seconds = {3600 if by_hand else 0.2}\n")
    install(cryo, 1, "squawk")
    cryo.ok("add", path := write(cryo.home, {"polly.jsonl": lines(*ROWS)}))
    path.unlink()
    assert said(cryo) == ["Pretty Polly", "Crackers"]

    install(cryo, 2, "squawk", "whistle")
    if by_hand:
        assert "1 changed" in cryo.ok("reread")
    else:
        cryo.until(lambda: len(said(cryo)) == 3)
    assert said(cryo) == ["Pretty Polly", "A sea shanty", "Crackers"]
    assert "[polly]" in cryo.ok("search", "shanty")
    assert "Crackers" in cryo.ok("show", "polly#2")
    assert "1 unchanged" in cryo.ok("reread")
