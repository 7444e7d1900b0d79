import json
import os
import zipfile

import pytest
import zstandard

from cryo_daemon.ingest import limits
from cryo_daemon.ingest.findings import Failed, Opened, Options, Progress, Skipped, Unrecognised
from cryo_daemon.ingest.folders import files_under
from cryo_daemon.ingest.reading import read_path, read_stream
from cryo_protocol.errors import BadInput
from tests.ingest.support import Pipe, chatgpt, lines, native, one, only, piped, read, sessions, write, zipped


def ids(findings):
    return [session.id for session in sessions(findings)]


def test_an_empty_array_is_an_empty_chatgpt_export():
    assert piped(" [ ]\n") == [Opened("input", "chatgpt")]


def test_shards_are_read_and_their_neighbours_are_not(tmp_path):
    members = {
        "conversations-001.json": [chatgpt("b", "x")],
        "conversations-000.json": [chatgpt("a", "x")],
        "shared_conversations.json": [{"id": "s", "conversation_id": "a", "title": "A"}],
        "message_feedback.json": [],
        "file-AbCdEfGhIjKlMnOpQrStUv-upload.json": native("upload", "x"),
        "__MACOSX/._conversations-000.json": b"\0\5",
    }
    write(tmp_path / "unpacked", members)
    for findings in (read(tmp_path / "unpacked"), read(write(tmp_path, {"e.zip": zipped(members)}))):
        assert ids(findings) == ["a", "b"]
        assert [len(only(kind, findings)) for kind in (Opened, Skipped, Failed)] == [2, 2, 0]
        assert "no message refers to, and that were not kept: 1" in str(only(Skipped, findings))


def test_a_piped_zip_in_a_zip():
    inner = zipped({"conversations.json": [chatgpt("a", "x")]})
    findings = piped(zipped({"Files.zip": zipped({"a.txt": "no"}), "Activity/Conversations.zip": inner}))
    assert findings[0] == Opened("input:Activity/Conversations.zip:conversations.json", "chatgpt")
    assert ids(findings) == ["a"]


def test_a_broken_shard_is_reported_and_spares_the_rest():
    cut = json.dumps([chatgpt("b", "x"), chatgpt("c", "y")])[:-30]
    members = {
        "conversations-0.json": "\0\0",
        "conversations-1.json": cut,
        "conversations-2.json": [chatgpt("d")],
    }
    findings = piped(zipped(members))
    assert ids(findings) == ["b", "d"]
    failures = {(failed.where, failed.conversation) for failed in only(Failed, findings)}
    assert failures == {("input:conversations-0.json", False), ("input:conversations-1.json", False)}


def test_damaged_zips():
    whole = zipped({"conversations.json": [chatgpt("a", "quince")]}, zipfile.ZIP_STORED)
    for data in (whole[:-40], whole.replace(b"quince", b"medlar")):
        with pytest.raises(BadInput, match=r"^Failed to parse input: input: .*damaged") as caught:
            piped(data)
        assert not isinstance(caught.value, Unrecognised)


def test_zips_nested_too_deep():
    data = zipped({"conversations.json": [chatgpt("a")]})
    for _ in range(limits.ZIP_DEPTH - 1):
        data = zipped({"inner.zip": data})
    assert ids(piped(data)) == ["a"]
    with pytest.raises(BadInput, match="nested over 3 deep"):
        piped(zipped({"inner.zip": data}))


@pytest.mark.parametrize("pack", [lambda data: zipped({"conversations.json": data}), zstandard.compress])
def test_a_bomb_is_refused(monkeypatch, pack):
    monkeypatch.setattr(limits, "EXPANSION_FLOOR", limits.MB)
    with pytest.raises(BadInput, match="zip bomb"):
        piped(pack(json.dumps([chatgpt("a", "x" * 8 * limits.MB)]).encode()))


def test_zstd_frames_follow_one_another_and_a_cut_one_is_noticed():
    packed = b"".join(zstandard.compress(lines(native(name, "x")).encode()) for name in "ab")
    assert ids(piped(packed)) == ["a", "b"]
    with pytest.raises(BadInput, match="cut short"):
        piped(packed[:-3])


def test_a_message_over_the_limit_fails_its_conversation_alone(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE", 10)
    findings = piped([native("a", "x" * 11), native("b", "x" * 10)])
    assert ids(findings) == ["b"]
    assert only(Failed, findings) == [Failed("input (id a)", "a message is over the limit of 128 MB")]


def test_an_unrelated_input_costs_only_its_head(tmp_path):
    pipe = Pipe(json.dumps([{"price": n} for n in range(200_000)]).encode())
    with pytest.raises(Unrecognised):
        list(read_stream(pipe, "prices", Options()))
    assert pipe.consumed <= limits.HEAD
    members = {f"src/{n}.json": {"mapping": {"a": "b"}} for n in range(200)} | {
        "tool.zip": zipped({"a": "b"})
    }
    with pytest.raises(Unrecognised):
        read(write(tmp_path, {"code.zip": zipped(members)}))


def test_a_folder(tmp_path):
    members = {
        "z.json": native("z", "x"),
        "a/b.JSON": native("b", "x"),
        "a/bad.json": '{"messages": [{"role": "user", "content": "x"',
        "package.json": {"name": "unrelated"},
        "e.json.crdownload": native("partial", "x"),
        "node_modules/m.json": native("module", "x"),
    }
    write(tmp_path, members)
    (tmp_path / "link.json").symlink_to(tmp_path / "z.json")
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe.json")
    found = [file.name for file in files_under(tmp_path, ".")[0]]
    assert found == ["package.json", "z.json", "a/b.JSON", "a/bad.json"]
    findings = read(tmp_path)
    assert ids(findings) == ["z", "b"]
    assert [failed.where for failed in only(Failed, findings)] == [f"{tmp_path.name}/a/bad.json"]


def test_a_missing_file_and_unknown_options(tmp_path):
    with pytest.raises(BadInput, match=r"^Failed to parse input: gone\.json: .*No such file"):
        read(tmp_path / "gone.json")
    with pytest.raises(BadInput, match=r"Unknown importer.*chatgpt"):
        piped([], importer="nope")
    with pytest.raises(BadInput, match="Unknown time zone"):
        piped([], timezone="Mars/Olympus")


def test_source_project_and_people_options():
    listed = [native("a", "x") | {"project": "/srv/Kiln"}, native("b", "x") | {"project": "/srv/kiln2"}]
    for project in ("kiln", "/srv/Kiln/"):
        session = one(piped(listed, project=project, source="mine"))
        assert (session.id, session.source) == ("a", "mine")
    assert ids(piped({"id": "p", "metadata_json": "", "people": True, "messages": []}, people=False)) == []


def test_progress_rises_to_no_more_than_the_size(tmp_path):
    path = write(tmp_path, {"big.json": [native(str(n), "x" * 5000) for n in range(700)]})
    steps = only(Progress, read(path))
    assert len(steps) > 1
    assert [step.done for step in steps] == sorted({step.done for step in steps})
    assert steps[-1].done <= steps[-1].total == path.stat().st_size


def test_a_folder_without_the_named_format_says_which(tmp_path):
    (tmp_path / "a.json").write_text('{"messages": [{"role": "user", "content": "Hello"}]}')
    with pytest.raises(Unrecognised, match=r"no file in this folder is in the chatgpt format$"):
        list(read_path(tmp_path, "it", Options(importer="chatgpt")))


def test_links_that_lead_out_of_a_folder_are_reported(tmp_path):
    write(tmp_path, {"out/a.json": native("a", "x"), "out/film.mkv": "", "in/.keep": ""})
    folder = tmp_path / "in"
    for name, target in {
        "door": "out",
        "a.json": "out/a.json",
        "film.mkv": "out/film.mkv",
        "loop": "in",
    }.items():
        (folder / name).symlink_to(tmp_path / target)
    with pytest.raises(Unrecognised, match=r"a\.json \(and 1 more\): it is a link"):
        read(folder)
    write(folder, {"b.json": native("b", "x")})
    findings = read(folder)
    assert ids(findings) == ["b"]
    assert [skipped.where[3:] for skipped in only(Skipped, findings)] == ["a.json", "door"]
