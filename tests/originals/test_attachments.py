"""Attachments, the switches in `[originals]`, and what the commands say of them."""

import json
import threading
import zipfile

import pytest

from cryo_daemon.ingest import reading
from cryo_daemon.ingest.findings import Attached, Options
from cryo_daemon.vault.core.settings import BadSettings
from cryo_daemon.vault.originals.attachments import attachments_of
from cryo_daemon.vault.query import listing
from tests.originals import sources
from tests.originals.sources import add, attached, chatgpt, note, picture, pictured, restored, row
from tests.store import rig

SMALL, LARGE = picture(0), picture(1, 3000)
ROWS = [
    pictured(0, "The first prompt", SMALL),
    row(1, "Nice", role="assistant"),
    pictured(2, "And this", LARGE),
]


@pytest.mark.parametrize(
    ("setting", "options", "kept"),
    [
        ("max_attachment_mb = 0.001", Options(), [SMALL, None]),
        ("attachments = false", Options(), [None, None]),
        ("", Options(attachments=False), [None, None]),
    ],
)
def test_an_attachment_that_is_left_out_is_named_and_can_be_added_later(setting, options, kept, vault, path):
    sources.configure(vault, f"[originals]\n{setting}")
    tally = add(vault, path, ROWS, options)
    assert attached(vault) == kept and tally.attachments_left_out == kept.count(None)
    assert (tally.attachments, tally.attachment_bytes) == ((1, len(SMALL)) if kept[0] else (0, 0))
    assert LARGE not in rig.bytes_of(vault.folder) and "[attachment left out]" in str(restored(vault)[2])
    sources.configure(vault, "")
    add(vault, path)
    add(vault, path, options=Options(attachments=False))
    assert attached(vault) == [SMALL, LARGE] and restored(vault) == ROWS


def test_an_importers_originals_can_be_turned_off_and_are_added_when_turned_on(vault, path, home):
    sources.configure(vault, '[originals.keep]\n"claude-code" = false')
    add(vault, path, rows := [*ROWS, note("swordfish")])
    add(vault, home / "conversations.json", [[chatgpt("t", "Hello")]])
    assert not restored(vault) and restored(vault, "t") and not rig.places_holding(vault.folder, "swordfish")
    before = rig.exported(vault)
    sources.configure(vault, "")
    assert add(vault, path).unchanged == 1
    assert restored(vault) == rows and list(rig.exported(vault).items()) == list(before.items())
    sources.configure(vault, "[originals.keep]\nclod = false")
    with pytest.raises(BadSettings, match=r"originals\.keep is wrong"):
        add(vault, path)


def test_files_of_one_name_and_size_are_all_kept_and_the_same_bytes_once(vault):
    files = [("a.png", picture(n, 5000)) for n in range(2)]
    tallies = [sources.pipe(vault, [[chatgpt(id, "See the files")]], files=files) for id in "sst"]
    assert [tally.attachments for tally in tallies] == [2, 0, 0]
    assert sorted(attached(vault)) == sorted(attached(vault, "t")) == sorted(data for _, data in files)
    assert 10_000 < listing.archive_stats(vault.reader()).attachment_bytes < 10_200


def test_an_image_that_a_later_row_repeats_is_listed_the_same_however_the_file_was_read(vault, other, path):
    repeat = {"type": "progress", "parentUuid": ROWS[1]["uuid"], "data": sources.image(picture(2))}
    for one in (*ROWS[:2], repeat):
        sources.append(vault, path, [one])
    add(other, path)
    rig.merge(vault, other)
    assert [one.number for one in attachments_of(vault.reader(), "s")] == [None, 1]


def test_the_commands_count_list_and_save_them(cryo, path):
    sources.write(path, ROWS)
    assert "Kept 2 new attachments" in cryo.run("add", path).stderr
    listed = [json.loads(line) for line in cryo.ok("attachments", "s", "--json").splitlines()]
    assert [(one["size"], one["type"]) for one in listed] == [
        (len(SMALL), "image/png"),
        (len(LARGE), "image/png"),
    ]
    assert "And this" in cryo.ok("show", listed[1]["address"])
    (folder := cryo.home / "saved").mkdir()
    (folder / listed[1]["name"]).write_bytes(b"mine")
    for _ in range(2):
        cryo.ok("attachments", listed[1]["address"], "--save", folder)
        assert {file.read_bytes() for file in folder.iterdir()} == {b"mine", LARGE}
    stats = json.loads(cryo.ok("stats", "--json"))
    [file] = cryo.db.glob("*.org")
    assert stats["original_bytes"] + stats["attachment_bytes"] == file.stat().st_size
    assert stats["attachment_bytes"] > len(SMALL + LARGE) and stats["source_bytes"] == path.stat().st_size
    assert all(f"{label} Size:" in cryo.ok("stats") for label in ("Originals", "Attachments", "Sources"))


def test_no_member_of_a_zip_is_opened_while_another_is_being_read_ahead(home, monkeypatch):
    first, padding = chatgpt("a", "See the file"), [chatgpt(f"p{n}", "x" * 700_000) for n in range(3)]
    for node in first["mapping"].values():
        if node.get("message"):
            node["message"]["metadata"] = {"attachments": [{"id": "file-abc", "name": "a.png"}]}
    with zipfile.ZipFile(path := home / "export.zip", "w") as archive:
        archive.writestr("conversations.json", json.dumps([padding[0], first, *padding[1:], *padding[:2]]))
        archive.writestr("file-abc-a.png", picture(0))
    read, open_member, overlapped = zipfile.ZipExtFile.read, zipfile.ZipFile.open, threading.Event()
    reader, is_reading = threading.current_thread(), threading.Event()

    def slow_read(*arguments):
        if threading.current_thread() is reader:
            return read(*arguments)
        is_reading.set()
        overlapped.wait(0.03)
        try:
            return read(*arguments)
        finally:
            is_reading.clear()

    def watched_open(*arguments):
        if is_reading.is_set():
            overlapped.set()
        return open_member(*arguments)

    monkeypatch.setattr(zipfile.ZipExtFile, "read", slow_read)
    monkeypatch.setattr(zipfile.ZipFile, "open", watched_open)
    found = reading.read_path(path, path.name, Options(max_attachment=1000), None)
    assert {one.data for one in found if isinstance(one, Attached)} == {picture(0)}
    assert not overlapped.is_set()
