"""A merged purge erases what the purging store had, and only hides the rest."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cryo_daemon.ingest.findings import Options
from cryo_daemon.store import identity
from cryo_daemon.store.disk import Disk
from cryo_daemon.vault.admin import verify
from cryo_daemon.vault.admin.backup import back_up
from cryo_daemon.vault.admin.merge import merge_store
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete.delete import WITH_DELETED
from cryo_daemon.vault.write import add, incremental
from cryo_daemon.vault.write.admission import Sender
from cryo_daemon.vault.write.import_path import import_path
from cryo_protocol.errors import Refused, StoreFailure
from tests.store import model as do
from tests.store import rig
from tests.store.rig import merge
from tests.vault.importing.transcripts import append, row


def texts(vault, id="x"):
    seen = do.seen_in(vault).get(id)
    return sorted(path[-1] for path in seen.paths) if seen else []


def purge_as_0_3_1(vault):
    key, at = identity.purged_key("cx"), 1 << 52
    vault.commit(lambda transaction: transaction.add(transaction.tree(key).amend(deleted=at, purged=at)))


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


def test_a_watched_file_does_not_bring_back_purged_words_but_adding_it_by_hand_does(tmp_path):
    title = '{"type": "custom-title", "customTitle": "Pelican", "sessionId": "x"}\n'
    path = append(tmp_path / "x.jsonl", row(1, "swordfish", "x"), title)
    with rig.vaults(2) as (laptop, desktop):
        incremental.catch_up(laptop, path)
        assert do.seen_in(laptop)["x"].title == "Pelican"
        incremental.catch_up(desktop, append(path, row(2, "afterwards", "x")))
        do.purge("x").do(laptop)
        merge(desktop, laptop)
        do.undelete("x").do(desktop)
        for rows in ([], [row(3, "later", "x")], ['{"type": "bookkeeping"}\n']):
            desktop.close()
            desktop = rig.opened(desktop.folder)
            incremental.catch_up(desktop, append(path, *rows))
            assert incremental.unread(desktop, path) is None
            merge(laptop, desktop)
        for vault in (laptop, desktop):
            assert texts(vault) == ["afterwards", "later"]
            assert not rig.places_holding(vault.folder, "swordfish")
            assert not rig.places_holding(vault.folder, "Pelican")
        import_path(desktop, path, path.name, Options())
        assert rig.hits(desktop, "swordfish") == {"x"}


@pytest.mark.parametrize("sender", [Sender.AUTOMATIC, Sender.AI_CLIENT])
def test_only_the_user_puts_purged_words_into_a_conversation_that_is_back(sender):
    with rig.vaults(1) as (vault,):
        add.add_sessions(vault, [rig.chat("x", "hello", "swordfish", title="Pelican")])
        do.purge("x").do(vault)
        add.add_sessions(vault, [rig.chat("x", "hello", title="Clean")])
        whole = rig.chat("x", "hello", "swordfish", "afterwards", title="Pelican", updated_at=9)
        assert [add.add_sessions(vault, [whole], sender).grown for _ in range(2)] == [1, 0]
        assert texts(vault) == ["afterwards", "hello"] and do.seen_in(vault)["x"].title == "Clean"
        add.add_sessions(vault, [whole])
        assert texts(vault) == ["afterwards", "hello", "swordfish"]


@pytest.mark.parametrize("first", [0, 1])
def test_a_title_that_the_purging_store_never_had_is_kept(first):
    with rig.vaults(2) as (laptop, desktop):
        for vault, title in ((laptop, "Pelican"), (desktop, "Heron")):
            add.add_sessions(vault, [rig.chat("x", "swordfish", title=title)])
        do.purge("x").do(laptop)
        with pytest.raises(Refused, match="titles"):
            desktop.close()
            back_up(laptop, desktop.folder, UNATTENDED)
        desktop = rig.opened(desktop.folder)
        for into, other in [(laptop, desktop), (desktop, laptop)][:: 1 - 2 * first]:
            merge(into, other)
        for vault in (laptop, desktop):
            do.maintain.do(vault)
            do.undelete("x").do(vault)
            assert rig.hits(vault, "Heron") == {"x"} and not rig.places_holding(vault.folder, "swordfish")


def test_a_backup_erases_nothing_for_a_purge_by_release_0_3_1():
    with rig.vaults(2) as (laptop, desktop):
        do.add("x", "swordfish").do(desktop)
        purge_as_0_3_1(laptop)
        with pytest.raises(Refused, match=r"0\.3\.1.*--force"):
            back_up(laptop, desktop.folder, UNATTENDED)
        assert texts(Vault.open_read_only(desktop.folder)) == ["swordfish"]


def test_a_merge_says_how_to_finish_a_purge_by_release_0_3_1(cryo):
    purge_as_0_3_1(other := rig.opened(cryo.home / "other"))
    do.add("x", "swordfish").do(rig.opened(cryo.db))
    assert cryo.ok("merge", other.folder, "--dry-run").startswith("Would hide:\n[x]")
    said = cryo.run("merge", other.folder).stderr
    assert "--purge" in said and "had more" not in said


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
        purge_as_0_3_1(laptop)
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
