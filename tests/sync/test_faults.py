"""A remote that is damaged, late or wrong, interruptions, and stores that were copied."""

import itertools
import shutil
from unittest import mock

import pytest
from msgspec import structs

from cryo_daemon.store.frames import Kind
from cryo_daemon.store.originals.lookup import Located
from cryo_daemon.vault.admin.repair import repair_store
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.sync import api, packs
from cryo_daemon.vault.sync.packs import Key
from cryo_daemon.vault.sync.records import FORMAT, Manifest
from cryo_daemon.vault.sync.remotes import Folder
from cryo_daemon.vault.sync.state import SyncFolder
from cryo_protocol.errors import BadInput, Damaged, Refused, StoreFailure
from tests.store.rig import chat, flip, harm, import_all
from tests.sync.rig import Fleet, failing_at, settle
from tests.vault.importing.transcripts import append, row


def three_packs(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    for id in "abc":
        desktop.add(chat(id, f"about {id}"))
        desktop.sync()
    return desktop, laptop


@pytest.mark.parametrize(
    ("spoil", "may_pass"),
    [
        (lambda path, other: flip(path, path.stat().st_size - 30), False),
        (lambda path, other: path.write_bytes(other.read_bytes().ljust(path.stat().st_size)), False),
        (lambda path, other: path.write_bytes(path.read_bytes() + bytes(1 << 20)), False),
        (lambda path, other: path.write_bytes(path.read_bytes()[:-1]), True),
        (lambda path, other: path.unlink(), True),
    ],
    ids=["changed", "swapped", "grown", "cut", "missing"],
)
@pytest.mark.parametrize("which", [1, 2])
def test_a_bad_pack_is_named_and_the_rest_goes_on(fleet, spoil, may_pass, which):
    desktop, laptop = three_packs(fleet)
    path = fleet.packs()[which]
    sound = path.read_bytes()
    spoil(path, fleet.packs()[0])
    for _ in range(2):
        [trouble] = laptop.try_sync().troubles
        assert path.name in trouble.message and trouble.may_pass == may_pass
    assert laptop.held().keys() == set("abc") - {"abc"[which]}
    assert laptop.status.troubles == [trouble] and laptop.status.machines[1].waiting_packs == 1
    path.write_bytes(sound)
    assert laptop.sync().new == 1 and laptop.held() == desktop.held()


def test_a_change_waits_for_the_pack_that_it_builds_on(fleet):
    desktop, laptop, third = fleet("desktop", "laptop", "third")
    desktop.add(chat("a", "one"))
    settle(desktop, laptop)
    laptop.add(chat("a", "one", "two"))
    laptop.sync()
    late = (fleet.remote / desktop.id).rename(fleet.folder / "late")
    [trouble] = third.try_sync().troubles
    assert f"{desktop.id}/manifest.age: it is missing" in trouble.message and third.held() == {}
    late.rename(fleet.remote / desktop.id)
    third.sync()
    assert third.held() == laptop.held()


def test_compacting_replaces_a_lost_pack(fleet):
    desktop, laptop = three_packs(fleet)
    fleet.packs()[0].unlink()
    assert "sync compact" in desktop.try_sync().troubles[0].message
    desktop.sync(compact=True)
    laptop.sync()
    assert laptop.held() == desktop.held()


def test_an_old_manifest_is_refused_and_its_machine_writes_it_again(fleet):
    desktop, laptop = three_packs(fleet)
    old = (path := fleet.remote / desktop.id / "manifest.age").read_bytes()
    desktop.add(chat("d", "late"))
    settle(desktop, laptop)
    path.write_bytes(old)
    assert "older than one that was read" in laptop.try_sync().troubles[0].message
    settle(desktop, laptop)


def test_a_newer_format_asks_for_an_upgrade(fleet):
    desktop, laptop = three_packs(fleet)
    key, path = Key(fleet.key), fleet.remote / desktop.id / "manifest.age"
    manifest = packs.open_document(key, path.read_bytes(), Manifest)
    path.write_bytes(packs.seal_document(key, structs.replace(manifest, format=FORMAT + 1, packs="other")))
    assert "Upgrade" in laptop.try_sync().troubles[0].message and laptop.held() == {}


def test_unpacking_stops_at_the_stated_size():
    key = Key.generate()
    with pytest.raises(Damaged, match="more than it may"):
        next(key.lines(key.seal(bytes(20 << 20)), 1000))


def test_an_emptied_or_foreign_remote_changes_nothing(fleet):
    desktop, _ = three_packs(fleet)
    before = desktop.held()
    shutil.rmtree(fleet.remote)
    with pytest.raises(Refused, match="holds no archive"):
        desktop.sync()
    assert not fleet.remote.exists() and "holds no archive" in desktop.status.troubles[0].message
    other_key = api.create_remote(fleet.folder / "stranger", str(fleet.remote))
    objects = fleet.objects()
    with pytest.raises(Refused, match="does not open"):
        desktop.sync()
    assert desktop.held() == before and fleet.objects() == objects
    with pytest.raises(Refused, match="does not open"):
        api.join_remote(fleet.folder / "new", str(fleet.remote), fleet.key)
    with pytest.raises(BadInput, match="typing mistake"):
        api.join_remote(fleet.folder / "new", str(fleet.remote), other_key[:-1])
    with pytest.raises(Refused, match="already holds"):
        api.create_remote(fleet.folder / "new", str(fleet.remote))


@pytest.mark.parametrize("after", [False, True])
def test_an_interruption_at_any_step_loses_and_repeats_nothing(fleet, after):
    desktop, laptop = fleet("desktop", "laptop")
    settle(desktop, laptop)
    for step in itertools.count():
        laptop.add(chat(f"l{step}", f"<laptop {step}>"))
        laptop.sync()
        desktop.add(chat(f"d{step}", f"<desktop {step}>"))
        try:
            with failing_at(step, after=after):
                desktop.sync()
            break
        except StoreFailure:
            desktop.restart()
        settle(desktop, laptop)
        text = fleet.plain_text()
        assert (text.count(f"<laptop {step}>"), text.count(f"<desktop {step}>")) == (1, 1)
        assert desktop.held() == laptop.held()
    assert step > 10


def test_a_checkpoint_that_is_interrupted_leaves_a_whole_archive(fleet):
    desktop, laptop = three_packs(fleet)
    for step in itertools.count():
        try:
            with failing_at(step, after=True):
                laptop.sync(compact=True)
            break
        except StoreFailure:
            newcomer = fleet.join(f"new{step}")
            newcomer.sync()
            assert newcomer.held() == desktop.held()
            shutil.rmtree(fleet.remote / newcomer.id)
            settle(laptop)
    assert step > 8 and fleet.packs(desktop) == []


@pytest.mark.parametrize("is_cloned_disk", [False, True])
def test_a_copied_store_takes_a_new_id(fleet, is_cloned_disk):
    desktop, laptop = three_packs(fleet)
    shutil.copytree(desktop.folder, fleet.folder / "copy")
    copy = fleet.open("copy")
    if is_cloned_disk:
        folder = SyncFolder(copy.folder)
        folder.save(structs.replace(folder.state(), anchor=folder.anchor()))
        desktop.add(chat("first", "to write"))
        desktop.sync()
    before = fleet.objects()
    copy.add(chat("copy's", "own"))
    assert copy.sync().sent == 1
    assert copy.id != desktop.id and before.items() <= fleet.objects().items()
    desktop.add(chat("desktop's", "own"))
    settle(desktop, copy, laptop)
    assert desktop.held() == copy.held() == laptop.held() and "copy's" in laptop.held()


def test_a_forgotten_machine_leaves_its_conversations_and_may_return(fleet):
    desktop, laptop = three_packs(fleet)
    third = fleet.join("third")
    settle(desktop, laptop, third)
    laptop.sync(forget="desktop")
    assert list((fleet.remote / desktop.id).iterdir()) == []
    third.sync()
    assert [machine.name for machine in third.status.machines] == ["third", "laptop"]
    desktop.add(chat("a", "about a", "a year later"))
    newcomer = fleet.join("newcomer")
    settle(desktop, newcomer)
    assert newcomer.held() == desktop.held()


def test_a_machine_with_unread_packs_is_forgotten_only_by_force(fleet):
    _, laptop = three_packs(fleet)
    fleet.packs()[0].unlink()
    laptop.try_sync()
    with pytest.raises(Refused, match="--force"):
        laptop.try_sync(forget="desktop")
    laptop.try_sync(forget="desktop", force=True)
    laptop.sync()
    assert laptop.held().keys() == {"b", "c"}


def test_a_damaged_store_replaces_no_pack_and_is_mended_from_the_remote(fleet):
    [desktop] = fleet("desktop")
    import_all(desktop.vault, [chat("a", "precious")])
    desktop.sync()
    before, objects = desktop.held(), fleet.packs()
    harm(next(desktop.folder.glob("*.seg")), Kind.BLOCK)
    desktop.restart()
    done = desktop.try_sync(compact=True)
    assert "Old packs are kept" in done.troubles[0].message and fleet.packs() == objects
    repair_store(desktop.vault, UNATTENDED)
    desktop.sync()
    assert desktop.held() == before


def test_moving_to_a_new_key_sends_everything_again(fleet):
    desktop, laptop = three_packs(fleet)
    settle(desktop, laptop)
    api.leave(laptop.vault, UNATTENDED)
    assert laptop.status is None and not (laptop.folder / "sync").exists()
    moved = Fleet(fleet.folder, str(fleet.folder / "second"))
    moved.key = api.create_remote(laptop.folder, str(fleet.folder / "second"))
    laptop.sync()
    newcomer = moved.join("newcomer")
    newcomer.sync()
    assert newcomer.held() == desktop.held()
    moved.close()


@pytest.mark.parametrize(
    "spoil", [lambda path: path.unlink(), lambda path: flip(path, 250)], ids=["lost", "changed"]
)
def test_a_dead_machines_packs_are_read_without_its_manifest(fleet, spoil):
    desktop, laptop = three_packs(fleet)
    desktop.add(chat("a", "about a", "more"))
    desktop.sync()
    spoil(fleet.remote / desktop.id / "manifest.age")
    [trouble] = laptop.try_sync().troubles
    assert f"`cryo sync forget {desktop.id}`" in trouble.message
    laptop.sync(forget=desktop.id)
    newcomer = fleet.join("newcomer")
    newcomer.sync()
    assert newcomer.held() == desktop.held() and list((fleet.remote / desktop.id).iterdir()) == []


def test_without_a_manifest_a_swapped_pack_is_still_not_used(fleet):
    desktop, laptop = three_packs(fleet)
    desktop.add(chat("b", "about b", "more"))
    desktop.sync()
    (fleet.remote / desktop.id / "manifest.age").unlink()
    fleet.packs()[0].write_bytes(fleet.packs()[2].read_bytes())
    with pytest.raises(Refused, match="--force"):
        laptop.try_sync(forget=desktop.id)
    laptop.sync(forget=desktop.id, force=True)
    assert laptop.held().keys() == {"b", "c"} and laptop.texts("b") == ["about b", "more"]


def test_giving_up_a_pack_keeps_the_messages_that_came_after_it(fleet):
    desktop, laptop = three_packs(fleet)
    desktop.add(chat("a", "about a", "later"))
    desktop.sync()
    fleet.packs()[0].unlink()
    laptop.try_sync()
    laptop.try_sync(forget="desktop", force=True)
    assert laptop.texts("a") == ["later"]


def test_a_pack_that_is_lost_after_it_was_read_is_reported_and_replaced(fleet):
    desktop, laptop = three_packs(fleet)
    laptop.sync()
    (path := fleet.packs()[1]).unlink()
    [trouble] = laptop.try_sync().troubles
    assert path.name in trouble.message and "`cryo sync compact` here" in trouble.message
    laptop.sync(compact=True)
    newcomer = fleet.join("newcomer")
    newcomer.sync()
    assert newcomer.held() == desktop.held()


def test_a_pack_that_arrives_after_the_listing_is_no_trouble(fleet, monkeypatch):
    _, laptop = three_packs(fleet)
    real, early = (
        Folder.sizes,
        [{path: size for path, size in Folder(fleet.remote).sizes().items() if "/00000003" not in path}],
    )
    monkeypatch.setattr(Folder, "sizes", lambda remote: early.pop() if early else real(remote))
    assert laptop.sync().new == 3


def test_a_store_whose_older_files_were_put_back_reads_the_remote_again(fleet):
    [desktop] = fleet("desktop")
    desktop.add(chat("a", "one"))
    desktop.sync()
    shutil.copytree(desktop.folder, fleet.folder / "older", ignore=shutil.ignore_patterns("sync"))
    desktop.add(chat("a", "one", "two"), chat("b", "precious"))
    desktop.sync()
    before = desktop.held()
    desktop.vault.close()
    (desktop.folder / "sync").rename(fleet.folder / "older/sync")
    restored = fleet.open("older")
    restored.sync(compact=True)
    assert restored.held() == before and "precious" in fleet.plain_text()


def test_cloned_disks_that_have_both_written_under_one_id_lose_nothing(fleet):
    desktop, laptop = three_packs(fleet)
    shutil.copytree(desktop.folder, fleet.folder / "clone")
    clone, folder = fleet.open("clone"), SyncFolder(fleet.folder / "clone")
    folder.save(structs.replace(folder.state(), anchor=folder.anchor()))
    # Each writes into its own copy of a synced drive, and the drive keeps the desktop's.
    own = fleet.remote / desktop.id
    shutil.copytree(own, fleet.folder / "offline")
    clone.add(chat("clone's", "own"))
    clone.sync()
    laptop.sync()
    shutil.rmtree(own)
    (fleet.folder / "offline").rename(own)
    for id in "de":
        desktop.add(chat(id, "own"))
        desktop.sync()
    newcomer = fleet.join("newcomer")
    settle(clone, desktop, laptop, newcomer)
    for machine in (clone, desktop, laptop, newcomer):
        assert machine.held().keys() == {*"abcde", "clone's"}


def test_joining_again_does_not_pass_over_a_new_name(fleet):
    [desktop] = fleet("desktop")
    with pytest.raises(BadInput, match="has joined as desktop"):
        api.join_remote(desktop.folder, str(fleet.remote), fleet.key, name="tower")


def test_a_purge_takes_off_the_remote_what_was_sent_of_a_damaged_conversation(fleet, tmp_path):
    [desktop] = fleet("desktop")
    desktop.add(chat("other", "hello"))
    desktop.sync()
    desktop.read(append(tmp_path / "a.jsonl", row(1, "wombat", "a")))
    with mock.patch.object(Located, "load", side_effect=Damaged("its original fails a checksum")):
        assert "Not sent" in desktop.try_sync().troubles[0].message
    assert "wombat" in fleet.plain_text()
    desktop.purge("a")
    desktop.sync()
    assert "wombat" not in fleet.plain_text()


def lost_checkpoint(fleet):
    """The laptop has dropped its first pack for the desktop's checkpoint, whose manifest is then lost."""
    desktop, laptop = fleet("desktop", "laptop")
    laptop.add(chat("a", "early"))
    settle(laptop, desktop)
    desktop.sync(compact=True)
    laptop.add(chat("b", "wombat"))
    laptop.sync()
    (fleet.remote / desktop.id / "manifest.age").unlink()
    return desktop, laptop, fleet.join("newcomer")


def test_packs_that_a_lost_manifest_replaced_are_not_waited_for(fleet):
    desktop, laptop, newcomer = lost_checkpoint(fleet)
    newcomer.sync(forget=desktop.id)
    assert newcomer.held() == laptop.held()
    newcomer.purge("b")
    newcomer.sync()
    assert "wombat" not in fleet.plain_text()


def test_a_machine_sends_again_what_a_lost_checkpoint_replaced(fleet):
    desktop, laptop, newcomer = lost_checkpoint(fleet)
    shutil.rmtree(fleet.remote / desktop.id)
    assert not laptop.try_sync().wrote_checkpoint  # It may still be on its way.
    newcomer.sync(forget=desktop.id, force=True)
    settle(laptop, newcomer)
    assert newcomer.held().keys() == {"a", "b"}


@pytest.mark.parametrize(("which", "is_missing"), [(0, False), (1, True), (2, True)])
def test_a_machine_sends_again_what_a_lost_checkpoint_has_only_in_part(fleet, which, is_missing):
    desktop, laptop = fleet("desktop", "laptop")
    laptop.add(*(chat(id, f"about {id}") for id in "abc"))
    settle(laptop, desktop)
    with mock.patch.object(packs, "_TARGET_PACK_BYTES", 1):
        desktop.sync(compact=True)
    laptop.sync()
    (fleet.remote / desktop.id / "manifest.age").unlink()
    spoilt = fleet.packs(desktop)[which]
    spoilt.unlink() if is_missing else flip(spoilt, spoilt.stat().st_size - 30)
    newcomer = fleet.join("newcomer")
    newcomer.sync(forget=desktop.id, force=True)
    settle(laptop, newcomer)
    assert newcomer.held().keys() == {"a", "b", "c"}


def test_a_store_that_must_read_all_again_replaces_a_lost_checkpoint_only_once(fleet):
    desktop, laptop, newcomer = lost_checkpoint(fleet)
    shutil.rmtree(fleet.remote / desktop.id)
    newcomer.sync(forget=desktop.id, force=True)
    folder = SyncFolder(laptop.folder)
    folder.save(structs.replace(folder.state(), read={}, read_ahead={}))
    assert [laptop.sync().wrote_checkpoint for _ in range(2)] == [True, False]
    newcomer.sync()
    assert newcomer.held().keys() == {"a", "b"}


def test_a_machine_that_a_lost_manifest_had_forgotten_can_be_forgotten_again(fleet):
    desktop, laptop, old = fleet("desktop", "laptop", "old")
    old.add(chat("a", "early"))
    settle(old, desktop, laptop)
    desktop.sync(forget="old")
    laptop.add(chat("b", "later"))
    laptop.sync()
    (fleet.remote / desktop.id / "manifest.age").unlink()
    newcomer = fleet.join("newcomer")
    [trouble] = newcomer.try_sync(forget=desktop.id, force=True).troubles
    assert f"`cryo sync forget {old.id}`" in trouble.message
    newcomer.sync(forget=old.id, force=True)
    newcomer.sync()
    assert newcomer.held() == laptop.held()


def test_a_store_that_only_seems_a_copy_sends_nothing_again_and_can_still_purge(fleet):
    desktop, laptop = three_packs(fleet)
    settle(desktop, laptop)
    folder, old_id = SyncFolder(desktop.folder), desktop.id
    before = folder.anchor()
    while folder.anchor() == before:  # The clock of a file system is coarse.
        (folder.disk.folder / "anchor").chmod(0o600)
    done = desktop.sync()
    assert desktop.id != old_id and (done.sent, done.downloaded_bytes, done.wrote_checkpoint) == (0, 0, False)
    desktop.purge("a")
    desktop.sync()
    assert "about a" not in fleet.plain_text()
    desktop.sync(forget=old_id)
    settle(desktop, laptop)
    assert laptop.held().keys() == {"b", "c"} and len(laptop.status.machines) == 2
