import random
import tracemalloc

import msgspec
import pytest
import zstandard

from cryo_daemon.ingest.legacy import bincode, segments
from cryo_daemon.ingest.legacy.reader import Torn, read_legacy
from cryo_protocol.sessions import Message, Session
from tests.ingest.legacy.test_reader import STORES, read
from tests.ingest.legacy.writing import (
    HEADER,
    added,
    block,
    chat,
    encoded,
    event,
    framed,
    number,
    packed,
    say,
    text,
)

FIRST, TORN, LAST = (
    chat(name, f"Is {name} the café's kiln? " * 3, "It is.") for name in ("first", "torn", "last")
)


def test_a_data_record_torn_anywhere_costs_only_itself(tmp_path):
    record = block(TORN)
    start = len(HEADER + block(FIRST))
    for cut in range(1, len(record)):
        first, torn = read(tmp_path, block(FIRST) + record[:cut])
        assert (first, torn.where) == (FIRST, f"{tmp_path / 'data_001.cryo'}, bytes {start} to {start + cut}")
        first, torn, last = read(tmp_path, block(FIRST) + record[:cut] + block(LAST))
        assert (first, type(torn), last) == (FIRST, Torn, LAST)


def test_a_torn_frame_is_not_completed_from_the_next_record(tmp_path):
    payload = number(0, 4) + encoded(Session("torn", messages=[Message("user", "hi", metadata_json="{}")]))
    stored_raw = b"\x28\xb5\x2f\xfd\0\0" + number(len(payload) << 3 | 1, 3) + payload
    assert [session.id for session in read(tmp_path, framed(stored_raw))] == ["torn"]
    torn, last = read(tmp_path, framed(stored_raw)[:-1] + block(chat("last")))
    assert (type(torn), last) == (Torn, chat("last"))


def test_an_event_torn_anywhere_costs_only_itself(tmp_path):
    record = event("message", "first", message={"role": "user", "content": "x", "part": {"type": "text"}})
    for cut in range(1, len(record)):
        torn, *sessions = read(tmp_path, log=added(FIRST) + record[:cut] + added(LAST))
        assert isinstance(torn, Torn)
        assert sessions == [FIRST, LAST]


def test_a_tear_that_the_next_length_happens_to_close_hides_nothing(tmp_path):
    padding = "x" * (ord("}") + 4 - len(say("s", "")))
    log = event("session_start", "s") + say("s", "torn")[:-1] + say("s", padding)
    [session] = read(tmp_path, log=log)
    assert [message.content for message in session.messages] == ["torn", padding]


def test_messages_outlive_a_torn_start(tmp_path):
    torn, session = read(tmp_path, log=added(FIRST)[9:])
    assert (torn.cause, session) == ("no record starts here", FIRST)


def test_records_outlive_a_damaged_header(tmp_path):
    (tmp_path / "data_001.cryo").write_bytes(bytes(100_000) + block(FIRST))
    torn, session = read_legacy(tmp_path)
    assert torn.where.endswith("bytes 0 to 100000")
    assert session == FIRST


@pytest.mark.parametrize("held", [0, segments.MAX_BUFFERED_BYTES])
def test_a_block_is_given_out_whole_or_not_at_all(tmp_path, monkeypatch, held):
    monkeypatch.setattr(segments, "MAX_BUFFERED_BYTES", held)
    claims_three = packed(number(1, 4) + number(3) + encoded(TORN) * 2)
    torn, *sessions = read(tmp_path, claims_three + block(FIRST, LAST))
    assert (torn.cause, sessions) == ("a record is cut short", [FIRST, LAST])


def test_a_file_shortened_while_it_is_read_is_reported(tmp_path):
    (tmp_path / "data_001.cryo").write_bytes(HEADER + block(FIRST) * 2000)
    reading = read_legacy(tmp_path)
    assert next(reading) == FIRST
    (tmp_path / "data_001.cryo").write_bytes(b"")
    assert isinstance(list(reading)[-1], Torn)


def zeros_after(opening, megabytes):
    frame = zstandard.ZstdCompressor().compressobj()
    pieces = [frame.compress(opening), *(frame.compress(bytes(1 << 20)) for _ in range(megabytes))]
    return framed(b"".join([*pieces, frame.flush()]))


@pytest.mark.parametrize(
    "opening",
    [
        number(0, 4) + number(2**40),
        number(0, 4) + text("id") + bytes(12) + number(2**40),
        number(0, 4) + encoded(TORN),
        number(1, 4) + number(2**60),
    ],
    ids=["text", "messages", "padding", "sessions"],
)
def test_a_bomb_is_stepped_over_in_little_memory(tmp_path, monkeypatch, opening):
    monkeypatch.setattr(bincode, "MAX_RECORD_BYTES", 1 << 20)
    data = zeros_after(opening, 400) + block(LAST)
    tracemalloc.start()
    try:
        torn, last = read(tmp_path, data)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()
    assert isinstance(torn, Torn)
    assert last == LAST


def test_overlapping_false_records_are_given_up_on(tmp_path):
    false_record = number(4_000_000, 4) + b'{"type":"'
    [torn] = read(tmp_path, log=false_record * 600_000)
    assert torn.where.endswith("bytes 0 to 7800000")


@pytest.mark.parametrize("name", ["block/data_001.cryo", "with-pending/pending.bin"])
def test_any_damage_gives_only_valid_sessions_and_reports(tmp_path, name):
    rng = random.Random(4)
    original = (STORES / name).read_bytes()
    reports = 0
    for _ in range(500):
        data = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            place = rng.randrange(len(data))
            data[place : place + rng.choice([0, 1, 1, 30])] = rng.randbytes(rng.choice([0, 1, 1, 5]))
        (tmp_path / name.partition("/")[2]).write_bytes(data)
        for item in read_legacy(tmp_path):
            if isinstance(item, Torn):
                reports += 1
            else:
                assert msgspec.json.decode(msgspec.json.encode(item), type=Session) == item
    assert reports > 400
