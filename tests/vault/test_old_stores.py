"""A store of Cryo Vault 0.2 in our folder: all of it shows at once, and its files never change."""

import json
import os
import shutil
from pathlib import Path

import pytest

from cryo_daemon.vault.admin import merge, verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write import legacy_import
from cryo_daemon.vault.write.open_vault import open_vault
from tests.ingest.legacy import writing
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk, laid_out

STORES = Path(writing.__file__).parent / "stores"


def copied(name, folder):
    """Returns, by id, the title and texts that the store holds."""
    shutil.copytree(STORES / name, folder, ignore=shutil.ignore_patterns("*.json"))
    listed = [one for path in (STORES / name).glob("*.json") for one in json.loads(path.read_bytes())]
    return {one["id"]: (one["title"], tuple(said["content"] for said in one["messages"])) for one in listed}


def shown(vault):
    reader = vault.reader()
    sessions = (reader.session(id, branches=False) for id in listing.select_ids(reader))
    return {one.id: (one.title, tuple(said.content for said in one.messages)) for one in sessions}


def theirs(folder):
    paths = [*folder.glob("*.cryo"), *folder.glob("pending.bin")]
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


@pytest.mark.parametrize("name", sorted(path.name for path in STORES.iterdir() if path.is_dir()))
def test_everything_shows_with_or_without_a_writer_and_through_a_merge(name, tmp_path):
    expected = copied(name, folder := tmp_path / "old")
    before = theirs(folder)
    assert shown(open_vault(folder, read_only=True)) == expected
    merge.merge_store(new := rig.opened(tmp_path / "new"), folder, UNATTENDED)
    assert shown(new) == expected and not (folder / "store.manifest").exists()
    vault = rig.opened(folder)
    assert shown(vault) == expected
    do.optimise.do(vault)
    assert theirs(folder) == before
    for name in before:
        (folder / name).unlink()
    assert shown(rig.opened(folder)) == expected


def test_later_additions_are_picked_up_and_torn_records_reported(cryo):
    expected = copied("v1-single", cryo.db)
    gone = next(iter(expected))
    assert len(cryo.ok("export").splitlines()) == len(expected)
    assert "data_001.cryo, a file of Cryo Vault 0.2" in cryo.ok("delete", gone, "--purge", "--yes")

    with (cryo.db / "data_001.cryo").open("ab") as file:
        file.write(writing.block(writing.chat("torn", "half written"))[:-4])
        file.write(writing.block(writing.chat("packed", "kumquat")))
    (cryo.db / "pending.bin").write_bytes(writing.added(writing.chat("pending", "kumquat")))
    before = theirs(cryo.db)
    done = cryo.run("search", "kumquat")
    assert done.returncode == 0 and sorted(line.split()[0] for line in done.stdout.splitlines()) == [
        "[packed]",
        "[pending]",
    ]
    assert "Stepped over" in done.stderr and "data_001.cryo" in done.stderr
    assert cryo.run("search", "kumquat").stderr == ""
    assert "Stepped over in a file of Cryo Vault 0.2" in cryo.ok("verify")
    cryo.ok("repair")
    assert gone not in shown(open_vault(cryo.db, read_only=True)) and theirs(cryo.db) == before


def test_a_power_cut_while_taking_it_in_loses_nothing(tmp_path):
    expected = copied("mixed-multi-segment", folder := tmp_path / "old")
    vault, found = rig.opened(folder), {}
    vault.disk.watch = lambda *_: found.update(vault.disk.images())
    shown(vault)
    assert any(legacy_import.NOTE in image for image in found.values())
    for image in list(found.values())[::2]:
        cut = laid_out(image, tmp_path / "cut")
        for name, (_, changed) in theirs(folder).items():
            os.utime(cut.folder / name, ns=(changed, changed))
        assert shown(open_vault(cut.folder, cut)) == expected


def test_a_file_that_cannot_be_opened_is_read_once_it_can(tmp_path, monkeypatch):
    expected = copied("mixed-multi-segment", folder := tmp_path / "old")
    vault = rig.opened(folder)

    def forbidding(name):
        if name == "data_001.cryo":
            raise PermissionError(13, "Permission denied")
        return FaultyDisk.open(vault.disk, name)

    with monkeypatch.context() as patch:
        patch.setattr(vault.disk, "open", forbidding)
        assert "data_001.cryo: Permission denied" in vault.reader().damage[0]
        assert set() < shown(vault).keys() < expected.keys()
    assert shown(vault) == expected


def test_on_a_full_disk_reads_say_what_is_left_out_until_there_is_room(tmp_path):
    expected = copied("with-pending", folder := tmp_path / "old")
    disk = FaultyDisk(folder)
    disk.fails = lambda *_: True
    vault = open_vault(folder, disk)
    assert "No space left" in vault.reader().damage[0]
    assert verify.verify_store(vault, UNATTENDED).left_out == vault.reader().damage
    disk.fails = lambda *_: False
    assert shown(vault) == expected and not vault.reader().damage
