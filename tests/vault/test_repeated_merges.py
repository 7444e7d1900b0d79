"""A merge passes over what it has merged before, but never over what the store lacks."""

from cryo_daemon.store.frames import Kind
from cryo_daemon.store.segment import Segment
from cryo_daemon.vault.admin.repair import repair_store
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.write.add import add_sessions
from tests.store.rig import chat, exported, harm, import_all, merge, opened, vaults


def test_a_merge_that_changes_nothing_decodes_nothing(monkeypatch):
    with vaults(2) as (ours, theirs):
        import_all(theirs, [chat("a", "one"), chat("b", "two")])
        merge(ours, theirs)
        with monkeypatch.context() as patched:
            patched.setattr(Segment, "delta", None)
            assert merge(ours, theirs).tally.unchanged == 2
        add_sessions(theirs, [chat("a", "one", "more")])
        delete.set_private(theirs, ["b"], True)
        assert merge(ours, theirs).tally.grown == 2 and exported(ours) == exported(theirs)


def test_after_a_repair_it_brings_back_what_was_lost():
    with vaults(2) as (ours, theirs):
        import_all(theirs, [chat("a", "one"), chat("b", "two")])
        merge(ours, theirs)
        ours.close()
        harm(next(ours.folder.glob("*.seg")), Kind.BLOCK)
        repair_store(ours := opened(ours.folder), UNATTENDED)
        merge(ours, theirs)
        assert exported(ours) == exported(theirs)
