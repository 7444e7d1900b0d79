import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from cryo_daemon.ingest import transcript
from cryo_daemon.ingest.findings import Options
from cryo_daemon.store import segment, tree
from cryo_daemon.vault.admin import repair
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.write import file_cache, import_coordinator, importer_fingerprint
from cryo_daemon.vault.write.import_path import import_path
from cryo_daemon.vault.write.incremental import catch_up
from cryo_protocol.archive import Filters
from cryo_protocol.errors import BadInput
from tests.server.rig import chat
from tests.store import rig
from tests.vault.importing.transcripts import append, call, result, row, said, save


def add(store, path, force=False, **options):
    report = import_path(store.vault, path, path.name, Options(**options), force=force)
    return report.tally.new, report.tally.grown, report.tally.unchanged


@pytest.fixture
def workers(monkeypatch):
    started, real = [], import_coordinator.ImportCoordinator.in_worker
    monkeypatch.setattr(
        import_coordinator.ImportCoordinator, "in_worker", lambda *a, **k: started.append(1) or real(*a, **k)
    )
    return started


def test_unchanged_files_are_counted_without_being_opened(store, home, reads):
    save(home / "in/a.json", [chat("one", "quokka"), chat("two", "wombat")])
    save(home / "in/b.json", [chat("two", "wombat"), chat("three", "numbat")])
    save(home / "in/package.json", {"name": "unrelated"})
    first = import_path(store.vault, home / "in", "in", Options())
    store.restart()
    reads.clear()
    again = import_path(store.vault, home / "in", "in", Options())
    assert not reads
    assert (first.tally.new, again.tally.new, again.tally.unchanged) == (3, 0, 3)
    assert (again.importers, again.skipped) == (first.importers, first.skipped)

    save(home / "in/b.json", [chat("two", "wombat", "more"), chat("three", "numbat")])
    assert add(store, home / "in") == (0, 1, 2)
    assert reads == [("b.json", False)]


def test_one_session_again_still_gives_its_id(store, home, reads):
    path = save(home / "a.json", chat("one", "quokka"))
    reports = [import_path(store.vault, path, "a.json", Options()) for _ in range(2)]
    assert [(r.single, r.tally.ids) for r in reports] == [(True, ["one"])] * 2
    assert len(reads) == 1


@pytest.mark.parametrize("change", ["force", "source", "version", "redaction", "setting", "content"])
def test_what_decides_the_result_makes_it_read_again(store, home, reads, monkeypatch, change):
    path = save(home / "a.json", [chat("one", "quokka")])
    add(store, path)
    if change == "version":
        monkeypatch.setattr(importer_fingerprint, "VERSION", "99")
    elif change == "redaction":
        monkeypatch.setattr(importer_fingerprint, "REDACTION_VERSION", 99)
    elif change == "setting":
        store.configure("[privacy.redact]\nnative = true")
    elif change == "content":
        before = path.stat()
        save(home / "b.json", [chat("one", "quokkb")]).replace(path)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    add(store, path, force=change == "force", source="mine" if change == "source" else None)
    assert len(reads) == 2


def test_a_transcript_is_resumed_in_this_process_across_a_restart(store, home, reads, workers):
    path = append(home / "t.jsonl", *(row(n, f"line {n} " + "x" * 5000) for n in range(300)))
    assert catch_up(store.vault, path).tally.new == 1
    store.restart()
    append(path, row(300, "bilby"), row(301, "dunnart")[:30])
    assert catch_up(store.vault, path).tally.grown == 1
    append(path, row(301, "dunnart")[30:])
    assert add(store, path) == (0, 1, 0)
    assert catch_up(store.vault, path).tally.unchanged == 1
    assert said(store.vault)["live"][299:] == ["line 299 " + "x" * 5000, "bilby", "dunnart"]
    assert (reads, len(workers)) == ([("t.jsonl", True)] * 2, 1)


def test_a_rewritten_transcript_is_read_whole_and_nothing_is_removed(store, home, workers, monkeypatch):
    path = append(home / "t.jsonl", row(0, "first"), row(1, "second " + "x" * 9000))
    catch_up(store.vault, path)
    monkeypatch.setattr(import_coordinator, "INLINE_BYTES", 1000)
    path.write_text(row(0, "other", "next") + row(1, "longer " + "y" * 9100, "next"))
    catch_up(store.vault, path)
    assert len(workers) == 1
    path.write_text(row(0, "short", "third"))
    catch_up(store.vault, path)
    assert {name: len(texts) for name, texts in said(store.vault).items()} == {
        "live": 2,
        "next": 2,
        "third": 1,
    }


@pytest.mark.parametrize("between", ["restart", "window"])
def test_a_result_is_withheld_though_its_call_came_earlier(store, home, monkeypatch, between):
    path = append(home / "t.jsonl", row(0, "hi"), call(1, "cat .env"), call(2, "ls", "call-2"))
    append(path, *(row(n, "meanwhile") for n in range(3, 100)))
    if between == "restart":
        catch_up(store.vault, path)
        store.restart()
    else:
        monkeypatch.setattr(transcript, "WINDOW", 1)
    catch_up(store.vault, append(path, result(100, "colour=teal"), result(101, "kiln.txt", "call-2")))
    assert said(store.vault)["live"][-2:] == ["[redacted:secret-source]", "kiln.txt"]
    assert b"teal" not in rig.bytes_of(store.vault.folder)


@pytest.mark.parametrize("purge", [False, True])
def test_only_the_user_brings_back_what_was_deleted(store, home, purge):
    path = append(home / "live.jsonl", row(0, "first"))
    catch_up(store.vault, path)
    delete.purge_sessions(store.vault, ["live"], UNATTENDED) if purge else delete.delete_sessions(
        store.vault, ["live"]
    )
    catch_up(store.vault, append(path, row(1, "second")))
    assert said(store.vault) == {}
    assert add(store, path) == (1, 0, 0)
    assert said(store.vault) == {"live": ["first", "second"]}


def test_lines_written_while_it_was_deleted_come_once_it_is_undeleted(store, home):
    path = append(home / "t.jsonl", row(0, "first"))
    catch_up(store.vault, path)
    delete.delete_sessions(store.vault, ["live"])
    catch_up(store.vault, append(path, row(1, "second")))
    delete.undelete_sessions(store.vault, ["live"])
    catch_up(store.vault, append(path, row(2, "third")))
    assert said(store.vault) == {"live": ["first", "second", "third"]}


@pytest.mark.parametrize("purge", [False, True])
def test_a_subagent_that_starts_after_a_deletion_goes_with_it(store, home, purge):
    (folder := home / "in").mkdir()
    catch_up(store.vault, append(folder / "live.jsonl", row(0, "first")))
    delete.purge_sessions(store.vault, ["live"], UNATTENDED) if purge else delete.delete_sessions(
        store.vault, ["live"]
    )
    for n, text in enumerate(["bandicoot", "dugong"]):
        late = row(n, text).replace("{", '{"isSidechain": true, "agentId": "a", ', 1)
        catch_up(store.vault, append(folder / "agent-a.jsonl", late))
        assert said(store.vault) == {}
    if purge:
        assert b"bandicoot" not in rig.bytes_of(store.vault.folder)
        store.restart()
        add(store, folder)
    else:
        reader = store.vault.reader(audience=delete.WITH_DELETED)
        delete.undelete_sessions(
            store.vault, [one.id for one in delete.select_with_subagents(reader, ["live"], Filters())]
        )
        catch_up(store.vault, folder / "agent-a.jsonl")
    assert said(store.vault) == {"live": ["first"], "agent-a-live": ["bandicoot", "dugong"]}


@pytest.mark.parametrize("name", ["store.manifest", "data_001.cryo"])
def test_a_store_that_is_added_is_sent_to_merge(store, home, name):
    with pytest.raises(BadInput, match=r"old is a store or a backup\. Take it in with `cryo merge`"):
        add(store, save(home / "old" / name, "").parent)


def test_a_purge_names_the_source_and_leaves_no_id(store, home):
    path = append(home / "c0ffee-id.jsonl", row(0, "first", "c0ffee-id"))
    catch_up(store.vault, path)
    assert b"c0ffee-id" in rig.bytes_of(store.vault.folder)
    assert delete.purge_sessions(store.vault, ["c0ffee-id"], UNATTENDED).sources == [str(path)]
    for n in (1, 2):
        assert b"c0ffee-id" not in rig.bytes_of(store.vault.folder)
        catch_up(store.vault, append(path, row(n, "more", "c0ffee-id")))
        store.restart()
    assert b"c0ffee-id" not in rig.bytes_of(store.vault.folder)


@pytest.mark.parametrize("repaired", [False, True])
def test_adding_again_brings_back_what_damage_took(store, home, repaired):
    path = save(home / "a.json", [chat("one", random.Random(1).randbytes(2000).hex(), "wombat")])
    add(store, path)
    before = said(store.vault)
    (file,) = store.vault.folder.glob("*.seg")
    data = bytearray(file.read_bytes())
    data[len(data) // 3] ^= 1
    file.write_bytes(data)
    segment.BLOCKS.clear()
    store.restart()
    if repaired:
        repair.repair_store(store.vault, UNATTENDED)
    assert said(store.vault) != before
    add(store, path)
    assert said(store.vault) == before


def test_conversations_that_arrived_in_one_microsecond_are_told_apart(store, home, reads, monkeypatch):
    monkeypatch.setattr(tree, "now", lambda: 1_700_000_000_000_000)
    path = save(home / "a.json", [chat("one", "quokka"), chat("two", "wombat")])
    assert [add(store, path), add(store, path), len(reads)] == [(2, 0, 0), (0, 0, 2), 1]


def test_any_damage_to_the_file_cache_costs_only_a_read(store, home):
    path, choose = home / "t.jsonl", random.Random(5)
    for n in range(30):
        catch_up(store.vault, append(path, row(n, f"line {n}")))
        file = store.vault.folder / file_cache.NAME
        data = bytearray(file.read_bytes())
        if n % 3 == 1:
            data[choose.randrange(len(data))] ^= 4
        file.write_bytes(data[: choose.randrange(len(data))] if n % 3 == 2 else data)
        store.restart()
    assert said(store.vault) == {"live": [f"line {n}" for n in range(30)]}


def test_the_file_cache_stays_small_and_holds_no_text(store, home, monkeypatch):
    monkeypatch.setattr(file_cache, "_MAX_SPARE_RECORDS", 4)
    for n in range(40):
        catch_up(store.vault, append(home / "t.jsonl", row(n, "quokka")))
    frames = (store.vault.folder / file_cache.NAME).read_bytes().count(b"\xffCV\xfe")
    assert frames < 10
    assert "quokka" not in repr(file_cache.FileCache(store.vault.disk).records())


def test_catching_up_from_many_threads_stores_each_line_once_and_in_order(store, home):
    path = append(home / "t.jsonl", row(0, "line 0"))
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(catch_up, store.vault, append(path, row(n, f"line {n}"))) for n in range(1, 80)]
    assert not [problem for done in calls for problem in done.result().tally.problems]
    catch_up(store.vault, path)
    assert said(store.vault) == {"live": [f"line {n}" for n in range(80)]}


def test_catching_up_with_an_empty_or_missing_transcript(store, home):
    assert catch_up(store.vault, append(home / "t.jsonl")).importers == {}
    with pytest.raises(BadInput, match="absent"):
        catch_up(store.vault, home / "absent.jsonl")
