"""Writers that meet each other, and workers that die."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_daemon.ingest.findings import Options
from cryo_daemon.store import disk, files
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core import workers
from cryo_daemon.vault.core.task import Unattended
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.rewrite import compaction
from cryo_daemon.vault.write import add, import_path, incremental
from cryo_daemon.vault.write.import_coordinator import ImportCoordinator
from cryo_protocol.errors import DaemonFailure, Refused, StoreFailure
from tests.conftest import Cryo
from tests.store import model as do
from tests.store import rig
from tests.store.faulty import laid_out


def grouped(vault, edits):
    """Commit the edits while the disk is busy with another write. Returns their futures."""
    is_syncing, may_go_on = threading.Event(), threading.Event()

    def hold(number, kind):
        if kind == "sync":
            is_syncing.set()
            may_go_on.wait()

    vault.disk.watch = hold
    with ThreadPoolExecutor(len(edits) + 1) as pool:
        try:
            first = pool.submit(do.add("first", "text").do, vault)
            assert is_syncing.wait(30)
            futures = [pool.submit(edit, vault) for edit in edits]
            Cryo.until(lambda: len(vault.store._waiting) == len(edits))
            assert not first.done() and not do.seen_in(vault)
        finally:
            may_go_on.set()
    return futures


def before_publishing(monkeypatch, vault, rivals):
    """Does the operations once an import has written its segment. The list is empty afterwards."""
    publish = ImportCoordinator.publish

    def after_the_rivals(*arguments):
        while rivals:
            rivals.pop(0).do(vault)
        return publish(*arguments)

    monkeypatch.setattr(ImportCoordinator, "publish", after_the_rivals)


def test_writers_that_wait_share_one_sync_and_nothing_shows_before_it(tmp_path):
    vault = rig.opened(tmp_path)
    vault.disk.steps.clear()
    for future in grouped(vault, [do.add(f"w{n}", "text").do for n in range(20)]):
        assert future.result().new == 1
    assert vault.disk.steps == ["write", "sync"] * 2
    assert len(do.seen_in(Vault.open(tmp_path, laid_out(vault.disk.harshest_image(), tmp_path)))) == 21


def test_an_edit_that_raises_fails_no_other_in_its_group(tmp_path):
    def half_done(transaction):
        transaction.add(transaction.tree("ca").stream(rig.chat("a", "never").messages))
        raise Refused("No.")

    vault = rig.opened(tmp_path)
    futures = grouped(vault, [lambda vault: vault.commit(half_done), do.add("a", "text").do])
    assert isinstance(futures[0].exception(), Refused)
    assert do.seen_in(vault)["a"].paths == {("text",)}


def test_a_failed_sync_fails_the_whole_group(tmp_path):
    vault = rig.opened(tmp_path)
    vault.disk.steps.clear()
    vault.disk.fails = lambda number, kind: number == 3
    futures = grouped(vault, [do.add(id, "text").do for id in "ab"])
    assert all(isinstance(future.exception(), StoreFailure) for future in futures)
    assert do.add("a", "text").do(vault).new == 1
    assert do.seen_in(rig.opened(tmp_path)).keys() == {"first", "a"}


@pytest.mark.parametrize(
    "rival",
    [
        do.add("a", "one", "rival", at=3),
        do.stream("a", "streamed"),
        do.add("b", "rival", at=3),
        do.purge("a"),
    ],
    ids=["add", "stream", "new id", "purge"],
)
def test_a_write_between_an_imports_reading_and_its_publishing_is_kept(rival, tmp_path, monkeypatch):
    vault, first = rig.opened(tmp_path), do.add("a", "one")
    first.do(vault)
    before_publishing(monkeypatch, vault, rivals := [rival])
    imported = do.import_({"a": ["one", "two"], "b": ["three"], "c": ["four"]}, at=2)
    imported.do(vault)
    assert not rivals
    assert do.seen_in(rig.opened(tmp_path)) == imported.expect(rival.expect(first.expect({})))


def test_an_unpublished_segment_is_stale_once_its_conversation_was_purged_and_added_again(
    tmp_path, monkeypatch
):
    vault, model = rig.opened(tmp_path), {}
    do.add("a", "one").do(vault)
    rivals = [do.purge("a"), do.add("a", "other", "words")]
    imported = do.import_({"a": ["one", "two"]}, at=2)
    for operation in (*rivals, imported):
        model = operation.expect(model)
    # Adding it again takes two revisions, so the import must build on the second too.
    vault.commit(lambda transaction: transaction.add(transaction.tree("ca").repeat_head()))
    before_publishing(monkeypatch, vault, rivals)
    imported.do(vault)
    assert not rivals and do.seen_in(rig.opened(tmp_path)) == model


def test_a_watched_file_does_not_bring_back_what_was_purged_while_it_was_read(tmp_path, monkeypatch):
    vault = rig.opened(tmp_path / "db")
    (path := tmp_path / "a.json").write_bytes(rig.lines([rig.chat("a", "secret " * 90_000)]))
    before_publishing(monkeypatch, vault, rivals := [do.add("a", "secret"), do.purge("a")])
    incremental.catch_up(vault, path)
    assert not rivals and not do.seen_in(vault) and not rig.places_holding(vault.folder, "secret")


@pytest.mark.parametrize(
    ("sync", "write"),
    [("sync", add.add_sessions), ("sync_folder", rig.import_all)],
    ids=["in the log", "in a segment"],
)
def test_an_imports_worker_does_not_count_on_a_write_that_then_fails(sync, write, tmp_path, monkeypatch):
    vault, chat, rivals = Vault.open(tmp_path), rig.chat("a", "one"), []
    real_sync, temp_name, publish = (
        getattr(disk.system, sync),
        ImportCoordinator.temp_name,
        ImportCoordinator.publish,
    )
    has_begun, is_unsynced, has_looked = (threading.Event() for _ in range(3))

    def failing_once_the_worker_has_looked(what):
        if is_unsynced.is_set() or not Vault.open_read_only(tmp_path).snapshot.revision("ca"):
            return real_sync(what)
        is_unsynced.set()
        assert has_looked.wait(30)
        raise OSError("The disk failed.")

    def after_the_rival_has_written(publisher):
        if not has_begun.is_set():
            has_begun.set()
            rivals.append(pool.submit(write, vault, [chat]))
            assert is_unsynced.wait(30)
        return temp_name(publisher)

    def noting_the_look(*arguments):
        if is_unsynced.is_set():
            has_looked.set()
        return publish(*arguments)

    monkeypatch.setattr(disk.system, sync, failing_once_the_worker_has_looked)
    monkeypatch.setattr(ImportCoordinator, "temp_name", after_the_rival_has_written)
    monkeypatch.setattr(ImportCoordinator, "publish", noting_the_look)
    with ThreadPoolExecutor(1) as pool:
        rig.import_all(vault, [chat, rig.chat("b", "word " * 240_000)])
    assert isinstance(rivals[0].exception(), StoreFailure)
    assert do.seen_in(Vault.open_read_only(tmp_path)).keys() == {"a", "b"}


def test_an_import_in_a_worker_races_adds_streams_and_compaction(tmp_path):
    vault, ids = Vault.open(tmp_path), [f"id{n}" for n in range(8)]
    content = rig.lines(rig.chat(id, f"imported {rig.noise(id, 150_000)}") for id in ids)
    expected = {id: {f"imported {rig.noise(id, 150_000)}"} for id in ids}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(import_path.import_stream, vault, io.BytesIO(content), "input", Options())
        turn = 0
        while turn < 3 or not running.done():
            id, text = ids[turn % 3], f"written {turn}"
            (do.stream(id, text) if turn % 2 else do.add(id, text, at=turn + 1)).do(vault)
            expected[id].add(text)
            if turn % 10 == 9:
                do.flush.do(vault)
                do.maintain.do(vault)
            turn += 1
            threading.Event().wait(0.02)
    assert not running.result().tally.problems
    seen = do.seen_in(Vault.open_read_only(tmp_path))
    assert {id: {path[-1] for path in chat.paths} for id, chat in seen.items()} == expected
    assert rig.hits(vault, "imported") == set(ids)


def test_reads_and_writes_go_on_during_a_rewrite_and_an_old_snapshot_outlives_it(tmp_path):
    vault, model = rig.opened(tmp_path), {}
    meanwhile = [do.add("a", "one", "two", at=2), do.flush, do.delete("b")]
    for operation in (first := do.import_({"a": ["one"], "b": ["one"]}), *meanwhile):
        model = operation.expect(model)
    first.do(vault)
    old = vault.reader()

    class Busy(Unattended):
        def progress(self, *_):
            with ThreadPoolExecutor(1) as pool:
                while meanwhile:
                    pool.submit(meanwhile.pop(0).do, vault).result(30)
                assert pool.submit(rig.hits, vault, "one").result(30) == {"a"}

    maintenance.optimise_store(vault, None, Busy())
    assert do.seen_in(rig.opened(tmp_path)) == model
    assert [message.content for message in old.session("b").messages] == ["one"]


def test_nothing_joins_a_conversation_while_it_is_being_purged(tmp_path, monkeypatch):
    vault, replace = rig.opened(tmp_path), compaction.replace_segments
    do.add("a", "secret").do(vault)

    def meanwhile(*arguments):
        for operation in (
            do.add("a", "secret", "more", at=2),
            do.import_({"a": ["secret"]}, 2),
            do.undelete("a"),
        ):
            with pytest.raises(Refused, match="purged"):
                operation.do(vault)
        replace(*arguments)

    monkeypatch.setattr(compaction, "replace_segments", meanwhile)
    do.purge("a").do(vault)
    assert not do.seen_in(vault) and not rig.places_holding(tmp_path, "secret")


@pytest.mark.parametrize("work", ["import", "optimise"])
def test_a_killed_worker_fails_its_job_clearly_and_harms_nothing(work, tmp_path, monkeypatch):
    vault, started = Vault.open(tmp_path), []
    do.import_({"a": ["word " * 120_000]}).do(vault)
    do.import_({"b": ["word " * 120_000]}).do(vault)
    before, start = do.seen_in(vault), workers.Worker.__init__

    def recording(worker, **how):
        start(worker, **how)
        started.append(worker)

    class Killer(Unattended):
        def progress(self, *_):
            """The worker is waiting for this to return, in the middle of its job."""
            started[0]._process.kill()
            started[0]._process.wait()

    monkeypatch.setattr(workers.Worker, "__init__", recording)
    with pytest.raises(DaemonFailure, match="A worker process ended"):
        if work == "import":
            content = io.BytesIO(rig.lines([rig.chat("c", "word " * 300_000)] * 2))
            import_path.import_stream(vault, content, "input", Options(), Killer())
        else:
            maintenance.optimise_store(vault, None, Killer())
    assert do.seen_in(vault) == before
    assert not any(map(files.is_temp, vault.disk.names()))
    assert do.add("d", "text").do(vault).new == 1


def large_import(vault, *last):
    """Its first batch is handed over to the indexer. Returns the tally."""
    return rig.import_all(vault, [rig.chat("a", "one", "two"), rig.chat("b", "word " * 900_000), *last])


def test_a_batch_that_the_indexer_writes_meets_a_rival_and_a_later_copy(tmp_path, monkeypatch):
    vault, handed_over = Vault.open(tmp_path), []
    take_over = ImportCoordinator.take_over
    monkeypatch.setattr(ImportCoordinator, "take_over", lambda *given: handed_over.append(take_over(*given)))
    before_publishing(monkeypatch, vault, rivals := [do.add("a", "one", "rival")])
    tally = large_import(vault, rig.chat("c", "three"), rig.chat("a", "one", "two", "later"))
    assert handed_over and not rivals and (tally.new, tally.grown) == (2, 1)
    seen = do.seen_in(Vault.open_read_only(tmp_path))
    assert seen.keys() == {"a", "b", "c"}
    assert {path[-1] for path in seen["a"].paths} == {"one", "two", "rival", "later"}
    assert rig.hits(vault, "word") == {"b"}


def test_an_import_fails_if_the_batch_that_it_handed_over_does(tmp_path, monkeypatch):
    def refuse(*_):
        raise StoreFailure("The disk is full.")

    vault = Vault.open(tmp_path)
    before = vault.disk.names()
    monkeypatch.setattr(ImportCoordinator, "publish", refuse)
    with pytest.raises(StoreFailure, match="full"):
        large_import(vault)
    assert not do.seen_in(vault) and vault.disk.names() == before


def test_a_write_between_two_batches_with_the_same_conversation_is_kept(tmp_path, monkeypatch):
    vault, publish, rivals = Vault.open(tmp_path), ImportCoordinator.publish, [do.add("a", "one", "rival")]

    def before_the_rival(*arguments):
        changed = publish(*arguments)
        while rivals:
            rivals.pop().do(vault)
        return changed

    monkeypatch.setattr(ImportCoordinator, "publish", before_the_rival)
    large_import(vault, rig.chat("a", "one", "two", "later"))
    seen = do.seen_in(Vault.open_read_only(tmp_path))
    assert not rivals and {path[-1] for path in seen["a"].paths} == {"one", "two", "rival", "later"}


def test_a_worker_that_cannot_open_a_segment_does_not_overwrite_its_conversations(tmp_path):
    vault = Vault.open(tmp_path)
    rig.import_all(vault, [rig.chat("a", "one", "earlier")])
    next(tmp_path.glob("*.seg")).unlink()  # The daemon still has it open.
    large_import(vault)
    assert {path[-1] for path in do.seen_in(vault)["a"].paths} == {"one", "two", "earlier"}
