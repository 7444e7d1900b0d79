"""The ways out of the store: sync, the page, restored transcripts and notes."""

import json
import re

from tests.conftest import Cryo
from tests.originals.sources import jsonl, picture, pictured, row
from tests.ui.rig import Port
from tests.windows.support import chat


def test_two_stores_sync_through_a_folder(cryo):
    remote = cryo.home / "Ünï drive"
    cryo.add([chat("kept", "a wombat"), chat("doomed", "a quokka")])
    [key] = re.findall(r"AGE-SECRET-KEY-\S+", cryo.ok("sync", "init", remote, "--name", "desktop"))
    cryo.ok("sync")
    (cryo.home / "laptop").mkdir()
    laptop = Cryo(cryo.home / "laptop")
    try:
        laptop.ok("sync", "join", remote, "--name", "laptop", stdin=f"{key}\r\n")
        laptop.ok("sync")
        assert laptop.ok("search", "wombat") == "[kept] Kept\n"
        laptop.add(chat("reply", "a heron"))
        laptop.ok("delete", "doomed", "--purge", "--yes")
        laptop.ok("sync")
    finally:
        laptop.stop()
    cryo.ok("sync")
    assert {json.loads(line)["id"] for line in cryo.ok("export").splitlines()} == {"kept", "reply"}
    cryo.ok("verify")


def test_the_page_finds_and_shows_a_conversation(cryo):
    reply = {"role": "model", "content": "Привет, **glaze**\n\n$$x^2$$\n\n```python\nimport os\n```"}
    cryo.add([{"id": "kiln", "messages": [reply]}, chat("other", "a heron")])
    port = Port(cryo).sign_in()
    assert port.data("/", q="привет")["results"]["total"] == 1
    assert port.ask("GET", "/?q=glaze").status == 200
    page = port.ask("GET", "/c/kiln").text
    assert "Привет" in page and "<strong>glaze</strong>" in page and "<math" in page
    assert port.ask("GET", "/static/main.js").getheader("Content-Type").startswith("text/javascript")


def test_a_deleted_transcript_comes_back_with_its_attachment(cryo):
    transcript = cryo.home / ".claude/projects/C--work/s.jsonl"
    transcript.parent.mkdir(parents=True)
    rows = [row(0, "Привет\r\nkiln", cwd=r"C:\work"), pictured(1, "this pot", picture(1), cwd=r"C:\work")]
    transcript.write_bytes(jsonl(rows))
    cryo.ok("add", transcript)
    transcript.unlink()
    cryo.ok("restore", "s")
    assert [json.loads(line) for line in transcript.read_bytes().splitlines()] == rows
    cryo.ok("attachments", "s", "--save", "saved")
    assert [path.read_bytes() for path in (cryo.home / "saved").iterdir()] == [picture(1)]


def test_notes_get_names_that_windows_allows(cryo):
    titles = ["CON", 'What: "a/b\\c" <d>|e*?', "Ends with a dot."]
    cryo.add([chat(f"n{n}", f"text{n}") | {"title": title} for n, title in enumerate(titles)])
    for _ in range(2):
        cryo.ok("export", "--format", "md", "-o", "notes\\")
        notes = [path.read_text(encoding="utf-8") for path in (cryo.home / "notes").rglob("*.md")]
        assert [sum(f"text{n}" in note for note in notes) for n in range(3)] == [1, 1, 1]
