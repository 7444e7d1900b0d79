"""A merged purge erases what the purging store had, and only hides the rest."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cryo_daemon.store import identity
from cryo_daemon.store.disk import Disk
from cryo_daemon.vault.admin import verify
from cryo_daemon.vault.admin.backup import back_up
from cryo_daemon.vault.admin.merge import merge_store
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete.delete import WITH_DELETED
from cryo_daemon.vault.write import add
from cryo_protocol.errors import StoreFailure
from tests.store import model as do
from tests.store import rig
from tests.store.rig import merge


def texts(vault, id="x"):
    seen = do.seen_in(vault).get(id)
    return sorted(path[-1] for path in seen.paths) if seen else []


def diverge(laptop, desktop, *, flushes=True):
    """The laptop purges a conversation that went on at the desktop."""
    for vault in (laptop, desktop):
        add.add_sessions(vault, [rig.chat("x", "swordfish", "noted", title="Pelican", project="/heron")])
    if flushes:
        do.flush.do(desktop)
    do.stream("x", "afterwards").do(desktop)
    do.purge("x").do(laptop)


@pytest.mark.parametrize("flushes", [False, True])
@pytest.mark.parametrize("first", [0, 1])
def test_only_what_the_purging_store_had_is_erased(first, flushes):
    with rig.vaults(2) as (laptop, desktop):
        diverge(laptop, desktop, flushes=flushes)
        for into, other in [(laptop, desktop), (desktop, laptop)][:: 1 - 2 * first]:
            done = merge(into, other)
            assert (done.deleted, done.purged) == (1, 0)
        assert rig.exported(laptop) == rig.exported(desktop)
        for vault in (laptop, desktop):
            assert texts(vault) == ["afterwards"] and not rig.hits(vault, "afterwards")
            for word in ("swordfish", "noted", "Pelican", "heron"):
                assert not rig.places_holding(vault.folder, word)
            do.maintain.do(vault)
            assert verify.verify_store(vault, UNATTENDED).is_sound
        do.undelete("x").do(desktop)
        merge(laptop, desktop)
        assert rig.hits(laptop, "afterwards") == rig.hits(desktop, "afterwards") == {"x"}
        assert desktop.reader().numbers("x") == [3]


def test_adding_the_source_again_brings_back_the_erased_messages_once():
    with rig.vaults(2) as (laptop, desktop):
        diverge(laptop, desktop)
        merge(desktop, laptop)
        whole = rig.chat("x", "swordfish", "noted", "afterwards")
        add.add_sessions(desktop, [whole])
        merge(desktop, laptop)
        assert [message.content for message in desktop.reader().session("x").messages] == [
            "swordfish",
            "noted",
            "afterwards",
        ]


def test_what_is_hidden_survives_a_backup_and_a_restore():
    with rig.vaults(4) as (laptop, desktop, backup, restored):
        diverge(laptop, desktop)
        backup.close()
        back_up(desktop, backup.folder, UNATTENDED)
        merge(desktop, laptop)
        back_up(desktop, backup.folder, UNATTENDED)
        merge(restored, backup)
        assert texts(restored) == ["afterwards"] and not rig.places_holding(backup.folder, "swordfish")


def test_a_purge_by_release_0_3_1_hides_other_copies_and_does_not_get_them_back():
    with rig.vaults(3) as (laptop, desktop, restored):
        do.add("x", "swordfish", "afterwards").do(desktop)
        key = identity.purged_key("cx")
        laptop.commit(
            lambda transaction: transaction.add(transaction.tree(key).amend(deleted=1 << 52, purged=1 << 52))
        )
        for into, other in [(laptop, desktop), (desktop, laptop), (laptop, desktop), (restored, desktop)]:
            merge(into, other)
        assert not texts(laptop)
        for vault in (desktop, restored):
            assert texts(vault) == ["afterwards", "swordfish"] and not rig.hits(vault, "swordfish")


def test_the_next_merge_finishes_one_that_failed_at_any_step():
    class Failing(Disk):
        renames = 0

        def rename(self, *names):
            self.renames -= 1
            if self.renames == 0:
                raise OSError(28, "No space left on device")
            super().rename(*names)

    failures = 0
    for step in range(1, 100):
        with rig.vaults(2) as (laptop, desktop):
            diverge(laptop, desktop)
            desktop.close()
            desktop = Vault.open(desktop.folder, disk := Failing(desktop.folder))
            disk.renames = step
            try:
                merge(desktop, laptop)
            except StoreFailure:
                failures += 1
            if disk.renames > 0:
                break
            desktop = rig.opened(desktop.folder)
            merge(desktop, laptop)
            merge(laptop, desktop)
            assert texts(desktop) == texts(laptop) == ["afterwards"]
            assert not rig.places_holding(desktop.folder, "swordfish")
    assert failures > 4


_words = st.lists(st.sampled_from(["ant", "bee", "cow"]), min_size=1, max_size=3)


@rig.QUICK
@given(st.lists(st.lists(_words, min_size=1, max_size=3), min_size=3, max_size=3), st.permutations(range(3)))
def test_every_store_ends_with_just_the_messages_that_the_purge_never_saw(histories, order):
    with rig.vaults(3) as vaults:
        for vault, copies in zip(vaults, histories, strict=True):
            for at, words in enumerate(copies, 1):
                do.add("x", *words, at=at).do(vault)
        purged, *others = (do.seen_in(vault)["x"].paths for vault in vaults)
        expected = sorted(path[-1] for path in (others[0] | others[1]) - purged)
        do.purge("x").do(vaults[0])
        hub, *rest = (vaults[which] for which in order)
        for into, other in [*((hub, other) for other in rest), *((other, hub) for other in rest)]:
            foreseen = merge_store(into, other.folder, UNATTENDED, dry_run=True)
            done = merge(into, other)
            assert (foreseen.deleted, foreseen.purged) == (done.deleted, done.purged)
        for vault in vaults:
            reader = vault.reader(audience=WITH_DELETED)
            left = reader.session("x").messages if rig.exported(vault) else []
            assert sorted(message.content for message in left) == expected


def test_a_dry_run_says_what_a_merge_would_do_and_writes_nothing(cryo):
    other = rig.opened(cryo.home / "other")
    do.import_({id: ["first"] for id in ("new", "whole", "part", "binned")}).do(other)
    for operation in (do.purge("whole"), do.purge("part"), do.delete("binned")):
        operation.do(other)
    do.import_({"whole": ["first"], "part": ["first", "more"], "binned": ["first"]}).do(rig.opened(cryo.db))
    before = rig.exported(Vault.open_read_only(cryo.db))
    counts = f"{other.folder}: 1 new, 0 grown, 0 unchanged, 2 deleted, 1 purged, 0 failed."
    assert cryo.ok("merge", other.folder, "--dry-run").splitlines() == [
        "Would purge:",
        "[whole] copy1",
        "Would purge in part, and hide:",
        "[part] copy1",
        f"Would merge {counts}",
    ]
    assert rig.exported(Vault.open_read_only(cryo.db)) == before
    done = cryo.run("merge", other.folder)
    assert done.stdout == f"Merged {counts}\n" and "`cryo undelete` lists them" in done.stderr
    cryo.ok("undelete", "part")
    assert "more" in (shown := cryo.ok("show", "part")) and "first" not in shown
