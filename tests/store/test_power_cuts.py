"""Cut the power at every step, and fail every step: whatever was acknowledged is there."""

import contextlib
import itertools
import sys
import traceback
from typing import NamedTuple

import pytest

from cryo_daemon.store import files, store
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import maintenance, merge, repair, verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import compaction, tombstones
from cryo_daemon.vault.write import add
from cryo_protocol.errors import StoreFailure
from tests.originals import sources
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import FaultyDisk, FaultyFile, laid_out
from tests.store.model import Operation, holders, seen_in


class Story(NamedTuple):
    before: list
    # The faults fall on these, and on opening the store for them.
    during: list


def _merge(vault):
    return merge.merge_store(vault, vault.folder.parent / "other", UNATTENDED)


def _set_the_log_aside(vault):
    files.set_aside(vault.disk, vault.snapshot.manifest.logs[0], files.LOG)


def _make_other(vault):
    other = rig.opened(vault.folder.parent / "other")
    for operation in (do.add("gone", "word x"), do.purge("gone"), _GROWN, _LOGGED):
        operation.do(other)


_GROWN = do.import_({"a": ["word a", "more"], "b": ["word b"]}, at=2)
_SEGMENT_AND_LOG = [do.add("a", "word a"), do.flush, do.add("c", "word c")]
_LOGGED = do.transcript("t", 1, watched=True)
STORIES = {
    "first write": Story([], [do.add("a", "word a")]),
    "add": Story(_SEGMENT_AND_LOG, [do.add("a", "word a", "grown", at=2), do.add("a", "edited", at=3)]),
    "stream": Story([], [do.stream("s", "word 1", finalize=False), do.stream("s", "word 2")]),
    "marks": Story(_SEGMENT_AND_LOG, [do.delete("a"), do.private("c"), do.undelete("a")]),
    "flush": Story(_SEGMENT_AND_LOG, [do.flush, do.add("d", "word d")]),
    "import": Story(_SEGMENT_AND_LOG, [_GROWN]),
    "rotation of a full log": Story(_SEGMENT_AND_LOG, [do.add("long", "word " + "a" * 4000)]),
    "compaction": Story([*_SEGMENT_AND_LOG, _GROWN], [do.optimise]),
    "purge": Story(
        [do.add("gone", "word x"), Operation(_set_the_log_aside), *_SEGMENT_AND_LOG], [do.purge("gone")]
    ),
    "purge when the oldest delta is in the newest segment": Story(
        [
            do.import_({"gone": ["word x"], "b": ["word b"]}),
            do.delete("gone"),
            do.flush,
            do.purge("b"),
        ],
        [do.purge("gone")],
    ),
    "originals in the log": Story([_LOGGED], [do.transcript("t", 2, watched=True), do.flush]),
    "import of originals": Story([_LOGGED], [do.transcript("t", 2)]),
    "packing of originals": Story([do.transcript("s", 1), do.transcript("t", 2)], [do.optimise]),
    "purge of originals": Story(
        [do.transcript("gone", 2, watched=True, note="word x"), _LOGGED], [do.purge("gone")]
    ),
    "merge": Story(
        [do.add("gone", "word x"), *_SEGMENT_AND_LOG, Operation(_make_other)],
        [Operation(_merge, lambda model: _LOGGED.expect(_GROWN.expect(do.purge("gone").expect(model))))],
    ),
}

# A failure costs a run of the whole story for each step, and these repeat the steps of others.
_REPEATING = ("merge", "purge when", "packing", "purge of")
FAILING = [name for name in STORIES if rig.THOROUGH or not name.startswith(_REPEATING)]


@pytest.fixture(autouse=True)
def small_log(monkeypatch):
    monkeypatch.setattr(store, "LOG_BYTES", 3000)


def prepared(story, folder):
    """The files that a killed daemon leaves after the story's first part, and the model of them."""
    vault, model = rig.opened(folder), {}
    for operation in story.before:
        operation.do(vault)
        model = operation.expect(model)
    return {path.name: path.read_bytes() for path in folder.iterdir()}, model


def check(vault, before, after, has_manifest=True):
    """Each conversation is as it was acknowledged, or as the interrupted operation would have left it."""
    assert not vault.snapshot.losses
    assert not vault.notices or not has_manifest
    seen = seen_in(vault)
    for id in seen.keys() | before.keys():
        if id == "gone" and id not in after and id in seen and seen[id].deleted:
            continue  # Its purge has begun.
        assert seen.get(id) in (before.get(id), after.get(id)), f"{id} is not as it was acknowledged"
    return seen


def check_all(found, folder):
    recovered = set()
    for image, before, after in found:
        disk = laid_out(image, folder)
        vault = Vault.open(folder, disk)
        seen = check(vault, before, after)
        assert not any(map(files.is_temp, disk.names()))
        # Many images recover to the very same files.
        if (state := frozenset(disk.harshest_image().items())) not in recovered:
            recovered.add(state)
            check_that_it_works(vault, seen, before)


def check_that_it_works(vault, seen, before):
    disk = vault.disk
    assert rig.hits(vault, "word") == holders(seen, "word")
    assert verify.verify_store(vault, UNATTENDED).is_sound
    if "gone" in seen and seen["gone"] != before["gone"]:
        add.flush_log(vault)
        maintenance.maintain(vault, UNATTENDED)
        del seen["gone"]
    if "gone" in before and "gone" not in seen:
        assert not rig.places_holding(disk.folder, "word x")
        assert sources.picture(1) not in rig.bytes_of(disk.folder)
    later = do.add("later", "word")
    later.do(vault)
    recovered = laid_out(disk.harshest_image(), disk.folder)
    assert seen_in(Vault.open(disk.folder, recovered)) == later.expect(seen)


def cuts(story, folder):
    """Every image that a power cut could leave, with the models that it must lie between."""
    image, before = prepared(story, folder)
    disk, after, found = laid_out(image, folder), before, {}

    def watch(*_):
        for telling, image in disk.images().items():
            found[telling, id(before), id(after)] = (image, before, after)

    disk.watch = watch
    vault = Vault.open(folder, disk)
    for operation in story.during:
        after = operation.expect(before)
        operation.do(vault)
        before = after
        watch()
    return list(found.values())


@pytest.mark.parametrize("name", STORIES)
def test_a_power_cut_at_any_step_loses_nothing(name, tmp_path):
    found = cuts(STORIES[name], tmp_path / "db")
    assert len(found) > 3
    check_all(found, tmp_path / "cut")


@pytest.mark.parametrize("name", ["first write", "flush", "compaction", "originals in the log"])
@pytest.mark.parametrize("manifest", ["kept", "lost"])
def test_a_second_power_cut_during_recovery_loses_nothing(name, manifest, tmp_path):
    tried = 0
    for image, before, after in cuts(STORIES[name], tmp_path / "db")[:: 1 if manifest == "kept" else 3]:
        if manifest == "lost":
            image = {name: data for name, data in image.items() if name != files.MANIFEST}
        disk, second = laid_out(image, tmp_path / "cut"), {}
        disk.watch = lambda *_, disk=disk, second=second: second.update(disk.images())
        check(Vault.open(disk.folder, disk), before, after, manifest == "kept")
        for image in second.values():
            again = laid_out(image, tmp_path / "again")
            check(Vault.open(again.folder, again), before, after, manifest == "kept")
            tried += 1
    assert tried > 3


def failures(story, folder, lasting):
    """For each step in turn: the disk and vault after it failed, and the models around the failure."""
    image, start = prepared(story, folder)
    for failing in itertools.count():
        disk, before, after = laid_out(image, folder), start, start
        disk.fails = lambda number, _, failing=failing: number == failing or (lasting and number > failing)
        vault = Vault.open(folder, disk)
        try:
            for operation in story.during:
                after = operation.expect(before)
                operation.do(vault)
                before = after
        except StoreFailure as failure:
            assert str(failure).startswith(f"Cannot write to the store {folder}: No space left on device")
        if len(disk.steps) <= failing:
            assert failing > 3
            return
        yield disk, vault, before, after


@pytest.mark.parametrize("name", FAILING)
def test_after_any_step_fails_once_the_store_carries_on(name, tmp_path):
    later = do.add("later", "word")
    for disk, vault, before, after in failures(STORIES[name], tmp_path / "db", lasting=False):
        disk.fails = lambda *_: False
        seen = check(vault, before, after)
        later.do(vault)
        for image in disk.images().values():
            cut = laid_out(image, tmp_path / "cut")
            assert seen_in(Vault.open(cut.folder, cut)) == later.expect(seen)


@pytest.mark.parametrize("name", FAILING)
def test_a_disk_that_stays_broken_serves_reads_and_a_restart_keeps_what_it_shows(name, tmp_path):
    searched = set()
    for disk, vault, before, after in failures(STORIES[name], tmp_path / "db", lasting=True):
        seen = check(vault, before, after)
        if (state := (vault.snapshot.manifest, vault.snapshot.memtable.count)) not in searched:
            searched.add(state)
            assert rig.hits(vault, "word") == holders(seen, "word")
        # From the disk's side, a process that can write nothing more has been killed.
        disk.fails = lambda *_: False
        seen = check(Vault.open(disk.folder, disk), before, after)
        cut = laid_out(disk.harshest_image(), tmp_path / "cut")
        assert seen_in(Vault.open(cut.folder, cut)) == seen


def damaged_store(folder):
    """The block that holds `lost` is damaged. Returns the image, the other conversations and that block."""
    vault = rig.opened(folder)
    rig.import_all(vault, [rig.chat("kept", "word " * 14_000), rig.chat("lost", "lose " * 14_000)])
    do.add("logged", "word").do(vault)
    model, path = seen_in(vault), folder / vault.snapshot.segments[0].file.name
    rig.harm(path, Kind.BLOCK, 1)
    del model["lost"]
    return {path.name: path.read_bytes() for path in folder.iterdir()}, model, path.read_bytes()


def test_an_interrupted_repair_keeps_the_damaged_bytes_and_still_reports_the_loss(tmp_path):
    image, model, damaged = damaged_store(tmp_path / "db")
    disk, found = laid_out(image, tmp_path / "db"), {}
    disk.watch = lambda *_: found.update(disk.images())
    told = []
    repair.repair_store(Vault.open(disk.folder, disk), UNATTENDED)
    for image in found.values():
        cut = laid_out(image, tmp_path / "cut")
        vault = Vault.open(cut.folder, cut)
        told.append(not repair.repair_store(vault, UNATTENDED).found.is_sound)
        assert seen_in(vault) == model
        assert verify.verify_store(vault, UNATTENDED).is_sound
        assert [path.read_bytes() for path in cut.folder.glob("*.damaged")] == [damaged]
    # Only the very last step, after which the report is printed, clears the loss.
    assert len(told) > 10 and all(told[:-1])


def test_a_repair_that_fails_at_any_step_can_be_run_again(tmp_path):
    image, model, damaged = damaged_store(tmp_path / "db")
    for failing in itertools.count():
        disk = laid_out(image, tmp_path / "db")
        disk.fails = lambda number, _, failing=failing: number == failing
        vault = Vault.open(disk.folder, disk)
        with contextlib.suppress(StoreFailure):
            repair.repair_store(vault, UNATTENDED)
        if len(disk.steps) <= failing:
            break
        repair.repair_store(vault, UNATTENDED)
        assert seen_in(vault) == model
        assert [path.read_bytes() for path in disk.folder.glob("*.damaged")] == [damaged]
    assert failing > 10


def test_what_is_added_after_an_interrupted_purge_is_not_purged_with_it(tmp_path, monkeypatch):
    vault = rig.opened(tmp_path)
    do.add("a", "old").do(vault)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(compaction, "replace_segments", lambda *_: 1 / 0)
        do.purge("a").do(vault)
    assert tombstones.unfinished(vault.snapshot) == ["ca"]
    for operation in (do.add("a", "new", at=2), do.delete("a"), do.flush, do.maintain, do.undelete("a")):
        operation.do(vault)
    assert seen_in(vault)["a"].thread == ("new",)


@pytest.mark.parametrize(
    ("name", "kind", "caller"),
    [
        ("add", "sync", "append"),
        ("flush", "sync", "write_segment"),
        ("flush", "sync", "replace"),
        ("flush", "sync_folder", "_switch"),
        ("import", "sync_folder", "replace"),
        ("import of originals", "sync", "write_originals"),
        ("purge of originals", "sync", "rewrite_originals"),
    ],
)
def test_the_harness_catches_a_sync_that_is_left_out(name, kind, caller, tmp_path, monkeypatch):
    def unless_called_from_there(sync):
        def maybe(self):
            callers = (frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe(1)))
            if next(name for name in callers if name not in ("temp_file", "__exit__")) != caller:
                sync(self)

        return maybe

    owner = FaultyDisk if kind == "sync_folder" else FaultyFile
    monkeypatch.setattr(owner, kind, unless_called_from_there(getattr(owner, kind)))
    with pytest.raises(AssertionError):
        check_all(cuts(STORIES[name], tmp_path / "db"), tmp_path / "cut")
