"""`cryo backup` and `cryo merge`, and a disk that fills up under the real daemon."""

import os
import stat
import sys

import pytest

from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin.backup import back_up
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write.add import add_sessions
from cryo_protocol.errors import Refused
from tests.store import model as do
from tests.store import rig


def held(folder):
    return rig.exported(Vault.open_read_only(folder))


def refusal(cryo, *arguments, **how):
    done = cryo.run(*arguments, **how)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stderr


def test_a_backup_opens_as_a_store_and_copies_only_what_it_lacks(cryo):
    copy = cryo.home / "deep" / "copy"
    assert "There is no store" in refusal(cryo, "verify")
    cryo.ok("add", stdin=rig.lines([rig.chat("a", "alpha"), rig.chat("b", "beta")]))
    assert "copied 1 segment " in cryo.ok("backup", copy)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (copy, copy / "store.manifest")] == [0o700, 0o600]
    [first] = copy.glob("*.seg")
    inode = first.stat().st_ino
    try:
        assert cryo.ok("--db", copy, "search", "beta").startswith("[b]")
        cryo.ok("add", stdin=rig.lines([rig.chat("c", "logged")]))
        assert "copied 1 segment " in (said := cryo.ok("backup", copy)) and "kept 1, removed 0" in said
    finally:
        cryo.stop(copy)
    assert first.stat().st_ino == inode and held(copy) == held(cryo.db)

    rig.harm(first, Kind.BLOCK)
    assert "kept 1, removed 1" in cryo.ok("backup", copy)
    cryo.ok("optimise", "--yes")
    assert "kept 0, removed 2" in cryo.ok("backup", copy)
    assert held(copy) == held(cryo.db)


def test_neither_command_harms_a_folder_that_it_is_pointed_at_by_mistake(cryo):
    cryo.ok("add", stdin=rig.lines([rig.chat("a", "alpha")]))
    (papers := cryo.home / "papers").mkdir()
    (papers / "thesis.txt").write_text("mine")
    do.add("only there", "text").do(rig.opened(other := cryo.home / "other"))
    for command, path, cause in [
        ("backup", papers, "holds other files"),
        ("backup", papers / "thesis.txt", "is a file"),
        ("backup", cryo.db, "the store itself"),
        ("backup", other, "such as only there"),
        ("merge", papers, "not a store"),
        ("merge", papers / "thesis.txt", "cryo add"),
        ("merge", cryo.db, "the store itself"),
        ("merge", "nowhere", "does not exist"),
    ]:
        assert cause in refusal(cryo, command, path)
    assert os.listdir(papers) == ["thesis.txt"] and held(other).keys() == {"only there"}
    cryo.ok("backup", other, "--force")
    assert held(other).keys() == {"a"}


def test_merge_reads_a_large_damaged_store_without_changing_it(cryo):
    other = rig.opened(cryo.home / "other")
    rig.import_all(other, [rig.chat("big", "word " * 100_000), rig.chat("hit", "text " * 80_000)])
    rig.import_all(other, [rig.chat("more", "word " * 40_000)])
    for operation in (do.add("shared", "one", "two", at=2), do.add("d", "x"), do.delete("d")):
        operation.do(other)
    for operation in (do.add("p", "x"), do.purge("p")):
        operation.do(other)
    expected = rig.exported(other)
    del expected["hit"]
    rig.harm(min(other.folder.glob("*.seg")), Kind.BLOCK, 1)
    before = {path: path.read_bytes() for path in other.folder.iterdir()}
    do.import_({"shared": ["one"], "d": ["x"], "p": ["x"]}).do(rig.opened(cryo.db))
    done = cryo.run("merge", other.folder)
    assert done.returncode == 1 and "session hit" in done.stderr
    assert "2 new, 1 grown, 0 unchanged, 1 deleted, 1 purged, 1 failed" in done.stdout
    assert held(cryo.db) == expected
    assert {path: path.read_bytes() for path in other.folder.iterdir()} == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_daemon_that_cannot_write_refuses_serves_reads_and_recovers(cryo):
    import resource

    small, large = rig.chat("small", rig.noise(1, 9000)), rig.chat("large", rig.noise(2, 9000))
    cryo.ok("add", stdin=rig.lines([rig.chat("a", "alpha")]))
    pid, unlimited = cryo.status().pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (200, unlimited))
    for sessions in ([small], [small, large]):
        assert f"Cannot write to the store {cryo.db}" in refusal(cryo, "add", stdin=rig.lines(sessions))
    assert "Cannot write to the store" in refusal(cryo, "flush")
    assert cryo.ok("search", "alpha").startswith("[a]") and cryo.ok("verify")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    cryo.ok("add", stdin=rig.lines([small]))
    assert cryo.status().pid == pid and held(cryo.db).keys() == {"a", "small"}
    assert not list(cryo.db.glob("*.draft"))


TOKEN = "ghp_" + "Zr4Tq8Wm1Xc6Vb3Nk9Lp2Hs7Df5Gj0Ya4UeC"


@pytest.mark.parametrize(
    ("command", "lacked"),
    [
        (["private", "a"], "private marks"),
        (["delete", "a", "--yes"], "deletions"),
        (["delete", "a", "--purge", "--yes"], "purges"),
        (["redact", "a", "--yes"], "redactions"),
        (["memory", "add", "cone six"], "memories"),
    ],
)
def test_a_backup_onto_another_store_drops_nothing_that_was_decided_there(cryo, command, lacked):
    other = cryo.home / "other"
    try:
        for store in (cryo.db, other):
            cryo.ok("--db", store, "add", stdin=rig.lines([rig.chat("a", "deploy with " + TOKEN)]))
        cryo.ok("--db", other, *command)
        before = held(other)
        assert lacked in refusal(cryo, "backup", other) and held(other) == before
        cryo.ok("merge", other)
        cryo.ok("backup", other)
        assert held(other) == before
    finally:
        cryo.stop(other)


@pytest.mark.parametrize("was_a_backup", [False, True])
def test_a_backup_does_not_replace_a_title_that_a_merge_would_take(was_a_backup):
    with rig.vaults(2) as (store, other):
        add_sessions(store, [rig.chat("a", "alpha", title="Old", updated_at=1)])
        if was_a_backup:
            other.close()
            back_up(store, other.folder, UNATTENDED)
            other = rig.opened(other.folder)
        add_sessions(other, [rig.chat("a", "alpha", title="New", updated_at=2)])
        other.close()
        with pytest.raises(Refused, match="titles"):
            back_up(store, other.folder, UNATTENDED)
        rig.merge(store, other)
        back_up(store, other.folder, UNATTENDED)
        assert do.seen_in(Vault.open_read_only(other.folder))["a"].title == "New"


def test_a_purge_reaches_a_backup_that_has_an_earlier_title(tmp_path):
    with rig.vaults(1) as (store,):
        add_sessions(store, [rig.chat("a", "alpha", title="Pelican", project="/heron", updated_at=1)])
        back_up(store, tmp_path, UNATTENDED)
        add_sessions(store, [rig.chat("a", "alpha", title="New", updated_at=2)])
        do.purge("a").do(store)
        back_up(store, tmp_path, UNATTENDED)
        assert not held(tmp_path)


def test_backups_go_on_after_a_rebuild_removes_a_message(cryo):
    source = cryo.home / "chat.json"
    source.write_bytes(rig.lines([rig.chat("a", "alpha", "swordfish", title="Old")]))
    cryo.ok("add", source)
    cryo.ok("backup", "copy")
    source.write_bytes(rig.lines([rig.chat("a", "alpha", title="New")]))
    cryo.ok("add", source, "--rebuild", "--yes")
    cryo.ok("backup", "copy")
    assert held(cryo.home / "copy") == held(cryo.db)
    assert not rig.places_holding(cryo.home / "copy", "swordfish")


def test_a_store_with_settings_of_its_own_is_not_taken_for_a_backup(cryo):
    cryo.ok("add", stdin=rig.lines([rig.chat("a", "alpha")]))
    rig.opened(other := cryo.home / "other").close()
    (other / "config.toml").write_text("[privacy]\n")
    assert "a store in use" in refusal(cryo, "backup", other) and not held(other)


def test_backups_go_on_after_a_memory_is_redacted(cryo):
    cryo.ok("memory", "add", "deploy with " + TOKEN)
    cryo.ok("backup", "copy")
    cryo.ok("redact", "--yes")
    cryo.ok("backup", "copy")
    assert not rig.places_holding(cryo.home / "copy", TOKEN)


@pytest.mark.parametrize("place", ["host:/path", "me@host:backup", "s3://bucket/cryo", "remote:"])
def test_a_remote_address_is_not_taken_for_a_local_name(cryo, place):
    cryo.ok("add", stdin=rig.lines([rig.chat("a", "alpha")]))
    for command in (["backup", place], ["export", "-o", place]):
        assert "another machine" in refusal(cryo, *command)
    assert not [name for name in os.listdir(cryo.home) if ":" in name]


@pytest.mark.skipif(sys.platform == "win32", reason="a name cannot hold a colon")
def test_a_local_name_may_hold_a_colon(cryo):
    cryo.ok("add", stdin=rig.lines([rig.chat("a", "alpha")]))
    for name in ("cryo-2026-01-01T10:30", "./host:"):
        cryo.ok("backup", name)
        assert held(cryo.home / name).keys() == {"a"}


def test_an_export_is_not_written_under_the_name_of_another_format(cryo):
    cryo.ok("add", stdin=rig.lines([rig.chat("a", "alpha")]))
    for name in ("x.docx", "x.PDF", "x.jsonl.gz"):
        assert "would not hold what its name says" in refusal(cryo, "export", "-o", name)
        assert not (cryo.home / name).exists()
    for arguments in (["x.bak"], ["x.csv", "--format", "jsonl"]):
        cryo.ok("export", "-o", *arguments)
        assert (cryo.home / arguments[0]).read_text() == cryo.ok("export")


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_purge_on_a_full_disk_says_what_state_it_left(cryo):
    import resource

    cryo.ok("add", stdin=rig.lines([rig.chat("a", "swordfish"), rig.chat("b", rig.noise(1, 90_000))]))
    pid, unlimited = cryo.status().pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (10, unlimited))
    assert "Nothing was purged." in refusal(cryo, "delete", "a", "--purge", "--yes")
    assert cryo.ok("search", "swordfish").startswith("[a]")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (9000, unlimited))
    assert "The purge has begun" in refusal(cryo, "delete", "a", "--purge", "--yes")
    assert "[a]" not in cryo.run("search", "swordfish").stdout and rig.places_holding(cryo.db, "swordfish")
    cryo.stop()
    cryo.ok("flush")
    cryo.until(lambda: "a" not in held(cryo.db))
    cryo.stop()
    assert not rig.places_holding(cryo.db, "swordfish")
