import json
import os
from pathlib import Path

import msgspec
import pytest

from cryo_daemon.ingest.legacy import pending
from cryo_daemon.ingest.legacy.files import legacy_state
from cryo_daemon.ingest.legacy.reader import read_legacy
from tests.ingest.legacy.writing import HEADER, added, block, chat, event, framed, say

STORES = Path(__file__).parent / "stores"
ASKED, ANSWERED = "Which glaze suits a reduction firing?", "Celadon, or a copper red if the kiln is tight."


def read(folder, data=None, log=None):
    if data is not None:
        (folder / "data_001.cryo").write_bytes(HEADER + data)
    if log is not None:
        (folder / "pending.bin").write_bytes(log)
    return list(read_legacy(folder))


def as_listed(item, keys):
    fields = msgspec.to_builtins(item)
    fields["metadata"] = json.loads(item.metadata_json or "{}")
    if "messages" in keys:
        message_keys = ("role", "content", "tool_calls", "tool_outputs", "id", "parent_id", "metadata")
        fields["messages"] = [as_listed(message, message_keys) for message in item.messages]
    return {key: fields[key] for key in keys}


@pytest.mark.parametrize("store", [path.parent.name for path in sorted(STORES.glob("*/expected.json"))])
def test_a_store_that_the_original_wrote_is_read_whole_and_left_alone(store):
    folder = STORES / store
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}
    wanted = [want for listing in folder.glob("expected*.json") for want in json.loads(listing.read_bytes())]
    last_copies = {session.id: as_listed(session, wanted[0]) for session in read_legacy(folder)}
    assert last_copies == {want["id"]: want for want in wanted}
    assert before == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_files_come_in_numeric_order_and_can_be_chosen(tmp_path):
    (tmp_path / "pending.bin").write_bytes(added(chat("pending")))
    for name in ("data_1000.cryo", "data_999.cryo", "data_001.cryo.tmp", "index_001.cryo", "data_x.cryo"):
        (tmp_path / name).write_bytes(HEADER + block(chat(name)))
    (tmp_path / "data_002.cryo").mkdir()
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "data_003.cryo")
    state = legacy_state(tmp_path)
    assert list(state) == ["data_999.cryo", "data_1000.cryo", "pending.bin"]
    status = (tmp_path / "pending.bin").stat()
    assert state["pending.bin"] == (status.st_size, status.st_mtime_ns)
    assert [session.id for session in read_legacy(tmp_path)] == ["data_999.cryo", "data_1000.cryo", "pending"]
    assert list(read_legacy(tmp_path, {"pending.bin", "gone"})) == [chat("pending")]
    assert list(read_legacy(tmp_path, ())) == []


def test_a_folder_without_a_store_has_nothing(tmp_path):
    assert legacy_state(tmp_path) == legacy_state(tmp_path / "missing") == {}
    assert read(tmp_path, b"", b"") == []


def test_only_fields_whose_type_fits_are_moved_back(tmp_path):
    hidden = {"title": 7, "source": "cli", "model": None, "created_at": True, "project": "kiln"}
    [session] = read(tmp_path, block(chat("s", metadata_json=json.dumps(hidden))))
    assert (session.title, session.source, session.created_at, session.project) == (None, "cli", None, "kiln")
    assert json.loads(session.metadata_json) == {
        "title": 7,
        "model": None,
        "created_at": True,
        "project": "kiln",
    }


@pytest.mark.parametrize(("stored", "shown"), [(1_700_000_000_123, 1_700_000_000), (2**64 - 1, None)])
def test_a_time_out_of_range_stays_in_the_metadata(tmp_path, stored, shown):
    [session] = read(tmp_path, block(chat("s", created_at=stored)))
    assert (session.created_at, json.loads(session.metadata_json)) == (shown, {"created_at": stored})


def test_a_session_reads_the_same_before_and_after_a_flush(tmp_path):
    fields = {"title": "Kilns", "created_at": 5, "updated_at": 9, "tag": [1]}
    extra = {"hidden": True, "timestamp": 7, "model": "small"}
    flushed = chat("s", "hello", metadata_json=json.dumps(fields))
    flushed.messages[0].metadata_json = json.dumps(extra)
    log = event("session_start", "s", **fields)
    log += event("message", "s", message={"role": "user", "content": "hello", **extra})
    after, before = read(tmp_path, block(flushed), log)
    assert after == before
    assert (after.title, after.updated_at, after.messages[0].hidden) == ("Kilns", 9, True)


def test_repeated_structural_keys_of_a_start_are_metadata(tmp_path):
    start = framed(
        b'{"type":"session_start","session_id":"a\\"b","type":"note","session_id":"mine","title":"T"}'
    )
    [session] = read(tmp_path, log=start + say('a"b', "hello"))
    assert (session.id, session.title, len(session.messages)) == ('a"b', "T", 1)
    assert json.loads(session.metadata_json) == {"type": "note", "session_id": "mine"}


def test_each_pending_run_is_a_copy_and_late_messages_belong_to_it(tmp_path):
    log = say("s", "too early") + added(chat("s", "a", "b")) + added(chat("s", "a", "c")) + say("s", "late")
    assert read(tmp_path, log=log) == [chat("s", "a", "b"), chat("s", "a", "c", "late")]


def test_a_second_start_carries_a_stream_on_or_repeats_a_killed_add(tmp_path):
    opening = event("session_start", "s", title="First") + say("s", "a")
    carried_on = opening + event("session_start", "s", title="Second") + say("s", "b", "model")
    assert read(tmp_path, log=carried_on) == [chat("s", "a", "b", title="First")]
    assert read(tmp_path, log=opening + added(chat("s", "a", "b"))) == [chat("s", "a", "b", title="First")]


def test_a_long_log_is_given_out_as_it_is_read_and_loses_no_late_message(tmp_path, monkeypatch):
    monkeypatch.setattr(pending, "MAX_BUFFERED_BYTES", 100)
    log = added(chat("s", "a")) + added(chat("t", "b")) + say("s", "late")
    assert read(tmp_path, log=log) == [chat("s", "a"), chat("t", "b"), chat("s", "late")]


def test_readds_that_a_flush_joined_become_the_last_copy(tmp_path):
    copies = [(ASKED, ANSWERED), (ASKED, ANSWERED), (ASKED, ANSWERED, "And in oxidation?", "Tenmoku.")]
    joined = chat("s", *(content for copy in copies for content in copy))
    joined.messages[0].metadata_json = joined.messages[2].metadata_json = '{"a":1,"b":2}'
    joined.messages[4].metadata_json = '{"b":2,"a":1}'
    [session] = read(tmp_path, block(joined))
    assert tuple(message.content for message in session.messages) == copies[-1]
    assert json.loads(session.metadata_json) == {"cryo_0_2_copies": [2, 2, 4]}


@pytest.mark.parametrize(
    "session",
    [
        chat("short enough to be real", "ping", "pong", "ping", "pong"),
        chat("another answer", ASKED, ANSWERED, ASKED, "Shino."),
        chat("the first copy says more", ASKED, ANSWERED, "Why?", "Iron.", ASKED, ANSWERED),
        chat("never flushed", ASKED, ANSWERED, ASKED, ANSWERED, title="From an array"),
    ],
    ids=lambda session: session.id,
)
def test_other_repetition_stays(tmp_path, session):
    assert read(tmp_path, block(session)) == [session]
