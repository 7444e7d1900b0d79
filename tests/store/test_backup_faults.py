"""However a backup is interrupted, its folder is the old backup or the new one."""

import contextlib
import itertools

import pytest

from cryo_daemon.vault.admin import backup as backups
from cryo_daemon.vault.admin import verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_protocol.errors import StoreFailure
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk, laid_out


def back_up(vault, disk):
    backups.back_up(vault, disk.folder, UNATTENDED, disk=disk)


@pytest.fixture(params=["first", "later"])
def due(request, tmp_path):
    """A store, the files of its last backup, and what that held."""
    vault, target, old = rig.opened(tmp_path / "db"), FaultyDisk(tmp_path / "backup"), {}
    do.import_({"kept": ["word"]}).do(vault)
    do.import_({"a": ["word"], "gone": ["swordfish"]}).do(vault)
    do.transcript("t", 1, note="swordfish").do(vault)
    if request.param == "later":
        back_up(vault, target)
        old = do.seen_in(vault)
    for operation in (do.purge("gone"), do.purge("t"), do.transcript("s", 1, watched=True)):
        operation.do(vault)
    do.add("a", "word", "more", at=2).do(vault)
    return vault, target.harshest_image() | {"daemon.lock": b""}, old


def held(folder):
    backup = Vault.open_read_only(folder)
    assert verify.verify_store(backup, UNATTENDED).is_sound
    return do.seen_in(backup)


def test_a_power_cut_at_any_step(due, tmp_path):
    vault, image, old = due
    new, target, found = do.seen_in(vault), laid_out(image, tmp_path / "backup"), {}
    target.watch = lambda *_: found.update(target.images())
    back_up(vault, target)
    assert len(found) > 10
    for image in found.values():
        cut = laid_out(image, tmp_path / "cut")
        assert held(cut.folder) in (old, new)
        back_up(vault, cut)
        assert held(cut.folder) == new and not rig.places_holding(cut.folder, "swordfish")
    for image in target.images().values():
        cut = laid_out(image, tmp_path / "cut")
        assert held(cut.folder) == new and not rig.places_holding(cut.folder, "swordfish")


def test_a_failure_at_any_step(due, tmp_path):
    vault, image, old = due
    for failing in itertools.count():
        target = laid_out(image, tmp_path / "backup")
        target.fails = lambda number, _, failing=failing: number >= failing
        with contextlib.suppress(StoreFailure):
            back_up(vault, target)
            break
        assert held(target.folder) in (old, do.seen_in(vault))
    assert failing == len(target.steps) > 10
