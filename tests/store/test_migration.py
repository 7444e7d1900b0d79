"""Format 1 becomes format 2 whole, wherever the power is cut, and the release before then keeps out."""

import shutil

import pytest

from cryo_daemon.store import files, frames, manifest, recovery
from cryo_daemon.vault.admin import backup, verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import StoreFailure
from tests.originals import sources
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import laid_out
from tests.store.test_released_formats import FIRST

FORMAT_1 = {path.name: path.read_bytes() for path in (FIRST / "store").iterdir()}
TRANSCRIPT = do.transcript("t", 1, watched=True)


def is_format_1(disk):
    """Release 0.3.1 takes such a store, and would drop its originals. So it must have none."""
    if manifest.is_of_this_format(disk):
        return False
    snapshot = recovery.load(disk)
    assert not snapshot.originals_files and not snapshot.memtable.originals
    return True


def test_a_power_cut_at_any_step_of_a_stores_migration(tmp_path):
    disk, found = laid_out(FORMAT_1, tmp_path / "db"), {}
    old = do.seen_in(Vault.open_read_only(disk.folder))
    assert is_format_1(disk) and len(old) == 8
    disk.watch = lambda *_: found.update(disk.images())
    TRANSCRIPT.do(Vault.open(disk.folder, disk))
    formats = set()
    for image in (found | disk.images()).values():
        cut = laid_out(image, tmp_path / "cut")
        formats.add(is_format_1(cut))
        vault = Vault.open(cut.folder, cut)
        assert do.seen_in(vault) in (old, TRANSCRIPT.expect(old)) and not is_format_1(cut)
        assert verify.verify_store(vault, UNATTENDED).is_sound
    assert formats == {True, False} and do.seen_in(vault) == TRANSCRIPT.expect(old)


def test_a_store_that_cannot_be_migrated_is_read_and_takes_no_write(tmp_path):
    disk = laid_out(FORMAT_1, tmp_path)
    disk.fails = lambda _, kind: kind == "rename"
    vault = Vault.open(disk.folder, disk)
    with pytest.raises(StoreFailure):
        TRANSCRIPT.do(vault)
    assert rig.hits(vault, "tenmoku") == {"logged"} and is_format_1(disk)


def test_a_power_cut_at_any_step_of_a_backups_migration(tmp_path):
    vault = rig.opened(laid_out(FORMAT_1, tmp_path / "db").folder)
    old, target, found = do.seen_in(vault), laid_out(FORMAT_1 | {"daemon.lock": b""}, tmp_path / "backup"), {}
    TRANSCRIPT.do(vault)
    target.watch = lambda *_: found.update(target.images())
    assert backup.back_up(vault, target.folder, UNATTENDED, disk=target).kept_files == 3
    for image in (found | target.images()).values():
        cut = laid_out(image, tmp_path / "cut")
        expected = old if is_format_1(cut) else TRANSCRIPT.expect(old)
        assert do.seen_in(Vault.open_read_only(cut.folder)) == expected
    assert len(found) > 3 and expected != old


def test_a_backup_in_format_1_is_merged_whole_and_not_changed(tmp_path):
    vault, old = (
        rig.opened(tmp_path / "db"),
        Vault.open_read_only(laid_out(FORMAT_1, tmp_path / "old").folder),
    )
    rig.merge(vault, old)
    assert rig.exported(vault) == rig.exported(old)
    assert {path.name: path.read_bytes() for path in old.folder.iterdir()} == FORMAT_1


def test_a_conversation_that_format_1_stored_gains_its_original(tmp_path):
    released = FIRST.parents[2] / "vault" / "importing" / "released"
    vault = rig.opened(shutil.copytree(released / "store", tmp_path / "db"))
    for name in ("27-claude-code-answers.jsonl", "31-codex-rollback.jsonl"):
        before, path = (
            {id: sources.restored(vault, id) for id in rig.exported(vault)},
            released / "sources" / name,
        )
        assert sources.add(vault, path).new == 0
        gained = [rows for id in before if (rows := sources.restored(vault, id)) != before[id]]
        assert gained == [sources.parsed(path.read_bytes())]


def test_a_reader_of_format_1_refuses_a_migrated_store_untouched(tmp_path, monkeypatch):
    disk = laid_out(FORMAT_1, tmp_path)
    Vault.open(tmp_path, disk)
    steps = len(disk.steps)
    monkeypatch.setattr(frames, "FORMAT", 1)
    with pytest.raises(StoreFailure, match=f"{files.MANIFEST} has format version 2"):
        Vault.open(tmp_path, disk)
    assert len(disk.steps) == steps
