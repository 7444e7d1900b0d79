"""`export -o DIR/`: a folder of notes that the user may work in."""

import base64
import json
import os
import re
from urllib.parse import unquote

import pytest

from cryo_daemon.vault.obsidian import folder
from tests.cli.test_taking_out import SECRET


def export(shell, *more):
    return shell.ok("export", "--format", "md", "-o", "notes/", *more)


def notes(home):
    return sorted((home / "notes").rglob("*.md"))


@pytest.mark.parametrize("in_worker", [False, True])
def test_only_what_changed_is_rewritten_and_names_stay(shell, home, monkeypatch, in_worker):
    monkeypatch.setattr(folder, "MAX_DOCUMENT_IN_THE_DAEMON", 0 if in_worker else 10**9)
    shell.add(shell.chat("a", "one\r\ntwo\r", created_at=86_400, model="big"), shell.chat("b", "x"))
    assert export(shell).endswith(": 2 new.\n")
    a, b = notes(home)
    assert re.fullmatch(r"1970-01-02 Chat a [0-9a-f]{8}\.md", a.name)
    assert a.read_text().startswith('---\ntitle: "Chat a"\n') and '\nmodel: "big"\n' in a.read_text()
    untouched = b.stat().st_ino
    shell.add(shell.chat("a", "one\r\ntwo\r", "more", created_at=86_400, title="Another title"))
    assert export(shell).endswith(": 0 new, 1 updated, 1 unchanged.\n")
    assert notes(home) == [a, b] and "more" in a.read_text() and b.stat().st_ino == untouched


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text + "mine",
        lambda text: text.replace("---\n", "---\nrating: 5\n", 1),
        lambda text: text.rpartition("---\n")[2],
        lambda text: "",
    ],
)
def test_an_edited_note_is_never_rewritten(shell, home, edit):
    shell.add(shell.chat("a", "one"))
    export(shell)
    [note] = notes(home)
    note.write_text(mine := edit(note.read_text()))
    shell.add(shell.chat("a", "one", "two", title="Another title"))
    report = export(shell)
    assert "1 edited by you" in report and note.name in report
    assert os.listdir(home / "notes") == [note.name] and note.read_text() == mine


def test_a_note_is_followed_when_it_is_moved_and_its_line_ends_change(shell, home):
    shell.add(shell.chat("a", "one"))
    export(shell)
    [note], moved = notes(home), home / "notes" / "work" / "Mine.md"
    os.renames(note, moved)
    moved.write_bytes(moved.read_bytes().replace(b"\n", b"\r\n"))
    shell.add(shell.chat("a", "one", "two"))
    export(shell)
    assert notes(home) == [moved] and "two" in moved.read_text()


def test_names_are_safe_and_distinct_and_titles_stay_text(shell, home):
    titles = ["../../up", "CON", "con", "a:b|c#d^[e]?", "я" * 300, ".", "x\n---\ny: \x1b\x85\u202e", ""]
    shell.add(*(shell.chat(f"../{n}", "x", title=title) for n, title in enumerate(titles)))
    export(shell)
    names = os.listdir(home / "notes")
    assert len({name.lower() for name in names}) == len(titles)
    assert all(re.fullmatch(r"Undated [\w .-]+\.md", name) and len(name.encode()) < 110 for name in names)
    lines = [note.read_bytes().decode().splitlines()[1] for note in notes(home)]
    assert {json.loads(line[7:]) for line in lines if line.startswith("title: ")} == set(titles) - {""}


@pytest.mark.parametrize("text", ["50%% hidden", "```dataviewjs\nrun()\n```", "`$= run()`"])
def test_what_obsidian_would_hide_or_run_is_fenced(shell, home, text):
    shell.add(shell.chat("a", text, "```\n%%time\n```"))
    export(shell)
    note = notes(home)[0].read_text()
    assert f"```\n{text}\n```" in note and note.endswith("#2\n\n```\n%%time\n```\n\n")


def test_marks_are_in_the_front_matter_and_are_not_shared(shell, home):
    shell.add(shell.chat("a", "x"))
    export(shell)
    for words in (("star", "a"), ("tag", "a", "kilns"), ("note", "a", "ask: why?"), ("rename", "a", "Mine")):
        shell.ok(*words)
    assert "1 updated" in export(shell)
    [note] = notes(home)
    assert note.read_text().startswith('---\ntitle: "Mine"\n')
    assert '\nstarred: true\ntags: ["kilns"]\nnote: "ask: why?"\n' in note.read_text()
    shell.ok("export", "--share", "-o", "shared/")
    for shared in (next((home / "shared").iterdir()).read_text(), shell.ok("export", "--share", "--json")):
        assert "Mine" in shared and not re.search("starred|kilns|why", shared)


def test_a_shared_note_never_gains_what_was_masked(shell, home):
    shell.add(shell.chat("a", f"use {SECRET}"))
    export(shell, "--share")
    [shared] = notes(home)
    export(shell)
    assert [SECRET in note.read_text() for note in notes(home) if note != shared] == [True]
    assert SECRET not in shared.read_text()


def test_attachments_are_saved_and_linked_unless_masked(shell, home):
    image = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(image).decode()}
    content = [{"type": "text", "text": "see"}, {"type": "image", "source": source}]
    row = {"type": "user", "uuid": "u", "parentUuid": None, "sessionId": "s", "cwd": "/p"}
    (home / "s.jsonl").write_text(json.dumps(row | {"message": {"role": "user", "content": content}}) + "\n")
    assert shell.run("add", "s.jsonl").code == 0
    shell.ok("export", "-o", "masked/", "--masked")
    assert len(os.listdir(home / "masked")) == 1
    assert "Saved 1 attachment" in export(shell)
    [link] = re.findall(r"!\[.*\]\((.+)\)", notes(home)[0].read_text())
    assert (home / "notes" / unquote(link)).read_bytes() == image
    assert export(shell).endswith("1 unchanged.\n")


@pytest.mark.parametrize(("target", "cause"), [("db/notes/", "inside the store"), ("file/", "not a folder")])
def test_a_wrong_folder_is_refused(shell, home, target, cause):
    shell.add(shell.chat("a", "x"))
    (home / "file").write_text("mine")
    done = shell.run("export", "-o", target)
    assert done.code == 1 and cause in done.err
