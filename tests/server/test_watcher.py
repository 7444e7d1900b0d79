import json
import shutil

from tests.server.rig import chat, preloading
from tests.vault.importing.transcripts import KEY, append, row, save


def arrives(cryo, word):
    cryo.until(lambda: cryo.ok("search", word).startswith("["))


def folder_status(cryo):
    folders = cryo.status().services.get("watches", {}).get("folders")
    return folders[0] if folders else {}


def test_events_bring_downloads_transcripts_and_whole_folders(cryo):
    cryo.configure("[daemon]\nidle_seconds = 1\n")
    save(cryo.home / "in/old.json", [chat("old", "numbat")])
    assert "Found 1 conversation (native)." in cryo.ok("watch", "add", "in")
    pid = cryo.until(lambda: folder_status(cryo).get("latest") and cryo.status().pid)

    save(cryo.home / "in/a.json.part", [chat("one", "quokka")]).rename(cryo.home / "in/a.json")
    append(cryo.home / "in/t.jsonl", row(0, f"bilby {KEY}"))
    save(cryo.home / "away/deep/b.json", [chat("two", "wombat")])
    (cryo.home / "away").rename(cryo.home / "in/moved")
    (cryo.home / "in/cut.zip").write_bytes(b"PK\x03\x04 and no more")
    for word in ("bilby", "quokka", "wombat"):
        arrives(cryo, word)
    assert KEY not in cryo.ok("export")
    assert cryo.until(lambda: folder_status(cryo)["failed"]) == ["cut.zip: the zip is damaged or incomplete"]
    listed = json.loads(cryo.ok("watch", "list", "--json"))
    assert (listed["conversations"], listed["polled"]) == ({"native": 3, "claude-code": 1}, False)
    assert cryo.status().pid == pid

    cryo.ok("watch", "remove", "in")
    append(cryo.home / "in/t.jsonl", row(1, "dunnart"))
    cryo.until(lambda: cryo.status() is None)
    assert "bilby" in (kept := cryo.ok("export")) and "dunnart" not in kept


def test_a_missing_folder_is_reported_and_read_when_it_comes_back(cryo):
    cryo.configure('[[watch.folders]]\npath = "~/in"\n')
    assert "Broken:  the folder is missing" in cryo.ok("watch", "list")
    assert cryo.until(lambda: folder_status(cryo).get("problem")) == "the folder is missing"
    save(cryo.home / "in/a.json", [chat("one", "quokka")])
    arrives(cryo, "quokka")
    append(cryo.home / "in/t.jsonl", row(0, "bilby"))
    arrives(cryo, "bilby")
    assert folder_status(cryo)["problem"] is None

    shutil.rmtree(cryo.home / "in")
    (cryo.home / "in/deep").mkdir(parents=True)
    for n, word in enumerate(("wombat", "numbat")):
        append(cryo.home / "in/deep/t.jsonl", row(n, word, "other"))
        arrives(cryo, word)
    assert not folder_status(cryo)["polled"]


def test_without_events_it_polls(cryo):
    save(cryo.home / "broken/watchfiles/__init__.py", "").write_text("raise ImportError")
    cryo.env["PYTHONPATH"] = str(cryo.home / "broken")
    cryo.configure('[watch]\npoll_seconds = 0.2\n[[watch.folders]]\npath = "~/in"\n')
    (cryo.home / "in").mkdir()
    append(cryo.home / "in/t.jsonl", row(0, "bilby"))
    arrives(cryo, "bilby")
    append(cryo.home / "in/t.jsonl", row(1, "dunnart"))
    arrives(cryo, "dunnart")
    assert folder_status(cryo)["polled"]


# As FSEvents does for a file that stays open, this reports its creation and none of the writes.
DEAF_TO_WRITES = """
import cryo_daemon.server.services.open_files as open_files
import watchfiles._rust_notify as library

open_files.EVENTS_MISS_OPEN_FILES = True

class Notify:
    def __init__(self, *arguments, real=library.RustNotify):
        self.real = real(*arguments)
    def __enter__(self):
        pass
    def __exit__(self, *_):
        self.real.close()
    def watch(self, *arguments):
        changes = self.real.watch(*arguments)
        return {one for one in changes if one[0] != 2} if isinstance(changes, set) else changes

library.RustNotify = Notify
"""


def test_a_transcript_that_is_held_open_is_followed_without_events(cryo):
    cryo.env |= preloading(cryo, f"import sys\nif 'cryo_daemon' in sys.orig_argv: exec({DEAF_TO_WRITES!r})")
    (cryo.home / "in/day").mkdir(parents=True)
    for n in range(40):
        append(cryo.home / f"in/day/old{n}.jsonl", row(0, "numbat", f"old{n}"))
    cryo.ok("watch", "add", "in")
    cryo.until(lambda: folder_status(cryo).get("latest"))

    def is_read():
        return b"live.jsonl" in (cryo.db / "sources.ledger").read_bytes()

    (live := cryo.home / "in/day/live.jsonl").touch()
    cryo.until(is_read)
    for n, word in enumerate(("bilby", "quokka")):
        append(live, row(n, word))
        arrives(cryo, word)

    cryo.stop()
    cryo.ok("daemon", "start")
    cryo.until(lambda: folder_status(cryo).get("latest"))
    append(live, row(2, "wombat"))
    arrives(cryo, "wombat")
    assert not folder_status(cryo)["polled"]
