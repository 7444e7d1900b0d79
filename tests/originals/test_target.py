"""Whatever an id, a path or a name holds, nothing is overwritten or written outside the target."""

import pytest

from cryo_daemon.vault.originals.attachments import attachments_of, save_attachment
from cryo_daemon.vault.originals.restore import Destination, restore_sessions
from cryo_daemon.vault.query import listing
from tests.originals import sources
from tests.originals.sources import chatgpt, row

NAMES = [
    "..",
    ".",
    "../../../x",
    "..\\..\\x",
    "C:\\x",
    "a/b",
    "a_b",
    "NUL",
    "a\x00b",
    "\x1b[2J",
    "é" * 400,
    "x. ",
    "/",
]


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("to_folder", [True, False])
def test_odd_ids_and_projects_stay_inside(to_folder, vault, tmp_path):
    names = [*NAMES, str(tmp_path / "absolute")]
    for name in names:
        sources.pipe(vault, [row(0, "A prompt", name, cwd=name)])
        sources.pipe(vault, [row(0, "A task", name, cwd=name, isSidechain=True, agentId=name)])
        sources.pipe(vault, [[chatgpt(f"{name}/.", "A prompt")]])
    target = tmp_path / "a" / "b" / "c" / "target"
    destination = Destination({"claude-code": target}, target if to_folder else None)
    ids = listing.select_ids(vault.reader())
    results = list(restore_sessions(vault.reader(), ids, destination))
    written = files_in(tmp_path)
    assert all(path.is_relative_to(target) for path in written)
    assert len(written) == sum(one.outcome == "written" for one in results) >= len(names) * (1 + to_folder)
    for path in written:
        path.write_bytes(b"mine")
    assert {one.outcome for one in restore_sessions(vault.reader(), ids, destination)} == {"failed"}
    assert files_in(tmp_path) == dict.fromkeys(written, b"mine")


def test_a_link_in_the_target_is_not_followed_out_of_it(vault, tmp_path):
    for id, rows in (("s", [row(0, "A prompt", cwd="/p")]), ("t", [[chatgpt("t", "A prompt")]])):
        assert sources.pipe(vault, rows).new, id
    target, outside = tmp_path / "target", tmp_path / "outside"
    for folder in (target / "projects" / "-p", outside):
        folder.mkdir(parents=True)
    (target / "chatgpt").symlink_to(outside)
    (target / "projects" / "-p" / "s.jsonl").symlink_to(outside / "dangling")
    results = restore_sessions(vault.reader(), ["s", "t"], Destination({}, target))
    assert [one.outcome for one in results] == ["failed"] * 2 and not files_in(tmp_path)


def test_attachments_with_odd_names_are_saved_inside(vault, tmp_path):
    files = [(name, sources.picture(name)) for name in ["", *NAMES, str(tmp_path / "absolute")]]
    sources.pipe(vault, [[chatgpt("s", "See the files")]], files=files)
    reader, target = vault.reader(), tmp_path / "a" / "b" / "c" / "target"
    for one in attachments_of(reader, "s"):
        save_attachment(reader, "s", one, target)
    saved = files_in(tmp_path)
    assert {path.parent for path in saved} == {target} and {*saved.values()} == {data for _, data in files}
