"""Damage to originals costs no message, is named, and is healed by a backup or by the source."""

import shutil

import pytest

from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import backup, merge, repair, verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.originals.stored_files import files_of
from cryo_protocol.errors import Damaged, Refused
from tests.originals import sources
from tests.originals.sources import add, append, attached, note, picture, pictured, restored, row
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk
from tests.text.invented import GITHUB

ROWS = [row(0, "The first prompt"), note("a note"), pictured(1, "The second prompt", picture(0))]
HARMS = {
    "block": lambda path: rig.harm(path, Kind.BLOCK),
    "attachment": lambda path: rig.harm(path, Kind.ATTACHMENT),
    "table": lambda path: rig.harm(path, Kind.TABLE),
    "origin": lambda path: rig.harm(path, Kind.ORIGIN),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:300]),
    "missing": lambda path: path.unlink(),
}
# The rows that a repair can keep.
LEFT = {"attachment": ROWS[:2], "table": ROWS, "origin": ROWS}


def back_up(vault, **how):
    folder = vault.folder.parent / "backup"
    backup.back_up(vault, folder, UNATTENDED, disk=FaultyDisk(folder), **how)
    return Vault.open_read_only(folder)


@pytest.mark.parametrize("cure", ["source", "backup"])
@pytest.mark.parametrize("harm", HARMS)
def test_damage_is_named_repaired_and_healed(harm, cure, vault, path):
    add(vault, path, ROWS)
    copy, messages, [file] = back_up(vault), rig.exported(vault), vault.folder.glob("*.org")
    HARMS[harm](file)
    vault = rig.opened(vault.folder)
    assert rig.exported(vault) == messages and rig.hits(vault, "second") == {"s"}
    report = verify.verify_store(vault, UNATTENDED)
    assert [*report.faults, *(loss.file for loss in report.losses)] == [file.name]
    assert report.damaged_originals == ["cs"] * (harm in ("block", "attachment"))
    if harm in ("block", "attachment"):
        with pytest.raises(Damaged, match=file.name):
            restored(vault)
    with pytest.raises(Damaged, match="cryo repair"):
        backup.back_up(vault, vault.folder.parent / "new", UNATTENDED)

    assert len(repair.repair_store(vault, UNATTENDED).set_aside) == (harm != "missing")
    assert verify.verify_store(vault, UNATTENDED).is_sound and restored(vault) == LEFT.get(harm, [])
    if LEFT.get(harm) != ROWS:
        with pytest.raises(Refused, match="originals that this store lacks"):
            back_up(vault)
    add(vault, path) if cure == "source" else rig.merge(vault, copy)
    assert restored(vault) == restored(back_up(vault)) == ROWS and attached(vault) == [picture(0)]


@pytest.mark.parametrize("when", ["while open", "put back"])
def test_a_file_that_went_missing_can_come_back(when, vault, path, home):
    add(vault, path, ROWS)
    away = shutil.move(next(vault.folder.glob("*.org")), home)
    if when == "put back":
        vault = rig.opened(vault.folder)
        do.add("t", "Writes go on").do(vault)
        do.flush.do(vault)
        shutil.move(away, vault.folder)
    repair.repair_store(vault, UNATTENDED)
    assert restored(rig.opened(vault.folder)) == ROWS


@pytest.mark.parametrize("cure", ["source", "backup"])
@pytest.mark.parametrize("harm", ["block", "missing"])
def test_rows_whose_messages_are_lost_are_left_out_and_never_get_other_text(harm, cure, vault, path):
    for rows in (ROWS[:2], ROWS[2:]):
        append(vault, path, rows)
        do.flush.do(vault)
    copy = back_up(vault)
    HARMS[harm](max(vault.folder.glob("*.seg")))
    vault = rig.opened(vault.folder)
    repair.repair_store(vault, UNATTENDED)
    do.stream("s", "This may take the number of a lost message").do(vault)
    [file] = files_of(vault.reader(), "cs")
    assert restored(vault) == ROWS[:2] and file.missing_rows == 1
    add(vault, path) if cure == "source" else rig.merge(vault, copy)
    assert restored(vault) == ROWS and attached(vault) == [picture(0)]


def test_a_backup_that_has_only_partly_arrived_is_merged_as_far_as_it_goes(vault, other, path, home):
    for rows in (ROWS[:2], ROWS[2:]):
        append(vault, path, rows)
        do.flush.do(vault)
    folder = back_up(vault).folder
    for late in (max(folder.glob("*.seg")), max(folder.glob("*.org"))):
        away = shutil.move(late, home)
        assert late.name in str(merge.merge_store(other, folder, UNATTENDED).tally.problems)
        assert restored(other) == ROWS[:2]
        shutil.move(away, folder)
    rig.merge(other, Vault.open_read_only(folder))
    assert restored(other) == ROWS


def test_a_backup_follows_its_store_and_mends_its_own_damage(vault, path):
    sources.configure(vault, sources.VERBATIM)
    for one in [*ROWS, note(GITHUB)]:
        append(vault, path, [one])
        copy = back_up(vault)
    rig.harm(min(copy.folder.glob("*.org")), Kind.BLOCK)
    for change in (lambda _: None, do.optimise.do, sources.redact_all):
        change(vault)
        copy = back_up(vault)
        assert verify.verify_store(copy, UNATTENDED).is_sound and restored(copy) == restored(vault)
    assert not rig.places_holding(copy.folder, GITHUB)


@pytest.mark.parametrize("more", ["a row", "a redaction"])
def test_a_backup_is_not_replaced_by_a_store_with_less_of_an_original(more, vault, other):
    sources.configure(other, sources.VERBATIM)
    sources.pipe(vault, [*ROWS, note(GITHUB)])
    sources.pipe(other, ROWS if more == "a row" else [*ROWS, note(GITHUB)])
    copy = back_up(vault)
    with pytest.raises(Refused, match="originals that this store lacks, such as s"):
        back_up(other)
    rig.merge(other, copy)
    assert restored(back_up(other)) == restored(vault)
