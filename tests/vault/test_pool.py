"""Large reads share a few warm workers, each of which sees its caller's snapshot and nothing else."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_daemon.store import files
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import maintenance, verify
from cryo_daemon.vault.core import worker_pool
from cryo_daemon.vault.core.audience import AI_CLIENT
from cryo_daemon.vault.core.task import UNATTENDED, CancelWhen
from cryo_daemon.vault.core.workers import Worker
from cryo_daemon.vault.query import export as exporting
from cryo_daemon.vault.query import search
from cryo_protocol.archive import Query
from cryo_protocol.errors import Cancelled, DaemonFailure
from tests.conftest import Cryo
from tests.store import model as do
from tests.store import rig


@pytest.fixture
def workers(monkeypatch):
    """Those that the pool has started. Every search and export goes to one."""
    started = []
    monkeypatch.setattr(worker_pool, "Worker", lambda: started.append(Worker()) or started[-1])
    monkeypatch.setattr(search, "MAX_READS_IN_DAEMON", 0)
    monkeypatch.setattr(exporting, "_MAX_JSON_IN_THE_DAEMON", 0)
    return started


@pytest.fixture
def vault(tmp_path, workers):
    vault = rig.opened(tmp_path)
    do.import_({"packed": ["a quokka"]}).do(vault)
    do.import_({"other": ["no quokka"]}).do(vault)
    do.add("logged", "the quokka").do(vault)
    yield vault
    vault.close()
    assert not any(worker.is_alive for worker in workers)


def found(reader):
    hits = search.search_archive(reader, Query("quokka", "exact", snippets=True)).hits
    assert not reader.damage
    return {hit.session.id for hit in hits}


ALL = {"packed", "other", "logged"}


def test_one_worker_serves_search_after_search_and_follows_each_snapshot(vault, workers):
    first = vault.reader()
    assert found(first) == ALL
    do.add("later", "quokka").do(vault)
    do.private("packed").do(vault)
    assert found(vault.reader()) == {*ALL, "later"}
    assert found(vault.reader(audience=AI_CLIENT)) == {"other", "logged", "later"}
    assert found(first) == ALL
    assert len(workers) == 1


def test_a_warm_worker_does_not_open_the_store_again(vault, tmp_path):
    assert found(vault.reader()) == ALL
    # Opened again, this segment would be rebuilt with a loss.
    segment = tmp_path / vault.snapshot.segments[0].file.name
    rig.harm(segment, Kind.TABLE)
    rig.harm(segment, Kind.BLOCK)
    assert found(vault.reader()) == ALL


@pytest.mark.parametrize("change", ["flush", "optimise", "purge"])
def test_a_worker_reads_a_snapshot_whose_files_have_gone_and_is_then_ended(vault, workers, change):
    reader = vault.reader()
    do.add("later", "quokka").do(vault)
    if change == "flush":
        vault.store.flush()
    elif change == "optimise":
        maintenance.optimise_store(vault, None, UNATTENDED)
        assert not {segment.file.name for segment in reader.snapshot.segments} & set(vault.disk.names())
    else:
        do.purge("packed").do(vault)
    assert found(reader) == ALL
    assert [worker.is_alive for worker in workers] == [False]


@pytest.mark.parametrize("id", ["packed", "logged"])
def test_no_worker_that_has_read_a_conversation_outlives_its_purge(vault, workers, id, monkeypatch):
    monkeypatch.setattr(worker_pool, "_SWEEP_SECONDS", 1000)
    assert found(vault.reader()) == ALL and workers[0].is_alive
    do.purge(id).do(vault)
    assert not workers[0].is_alive
    assert found(vault.reader()) == ALL - {id}


def test_a_worker_lets_go_of_a_replaced_index(vault, workers):
    assert found(vault.reader()) == ALL
    vault.indexes.rebuild(vault.snapshot.segments[0], UNATTENDED)
    vault.changed()
    assert not workers[0].is_alive


def test_an_idle_worker_exits_and_a_dead_one_is_replaced(vault, workers, monkeypatch):
    found(vault.reader())
    workers[0]._process.kill()
    workers[0]._process.wait()
    monkeypatch.setattr(worker_pool, "IDLE_SECONDS", 0.2)
    assert found(vault.reader()) == ALL
    Cryo.until(lambda: not workers[1].is_alive)


def test_many_searches_at_once_share_the_pool(vault, workers, monkeypatch):
    monkeypatch.setattr(worker_pool, "MAX_WORKERS", 2)
    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(lambda _: found(vault.reader()), range(12))) == [ALL] * 12
    assert len(workers) <= 2


def test_a_queued_search_can_be_cancelled_and_a_stuck_export_holds_up_nobody(vault, workers, monkeypatch):
    monkeypatch.setattr(worker_pool, "MAX_WORKERS", 1)
    monkeypatch.setattr(worker_pool, "MAX_BLOCKED_SECONDS", 1000)
    is_stuck, resume = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as threads:
        export = threads.submit(
            exporting.export_sessions, vault.reader(), ["packed"], lambda _: (is_stuck.set(), resume.wait(30))
        )
        assert is_stuck.wait(30)
        with pytest.raises(Cancelled):
            found(vault.reader(CancelWhen(UNATTENDED, lambda: vault.pool._queue, "Gone.")))
        assert len(workers) == 1
        monkeypatch.setattr(worker_pool, "MAX_BLOCKED_SECONDS", 0.01)
        assert found(vault.reader()) == ALL and not export.done()
        resume.set()
        export.result()
    assert sum(worker.is_alive for worker in workers) == 1


def test_verifying_still_reads_the_disk(vault, monkeypatch):
    monkeypatch.setattr(verify, "INLINE_BYTES", 0)
    found(vault.reader())
    name = files.numbered(vault.snapshot.segments[0].number, files.SEGMENT)
    vault.disk.remove(name)
    assert name in verify.verify_store(vault, UNATTENDED).faults


def test_a_dead_worker_fails_every_call_instead_of_leaving_the_second_waiting():
    """An import gives one worker segment after segment to index, and cannot end until each call has."""
    worker, deadline = Worker(), time.monotonic() + 10
    task = CancelWhen(UNATTENDED, lambda: time.monotonic() > deadline, "It is still waiting.")
    worker._process.kill()
    for _ in range(2):
        with pytest.raises(DaemonFailure, match="A worker process ended"):
            worker.call(print, task=task)
    worker.close()
