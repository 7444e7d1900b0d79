"""How text is laid out in blocks and segments, and what maintenance does to it."""

import random

import pytest

from cryo_daemon.store import frames, segment, store
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core import battery
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.rewrite import compaction
from tests.store import model as do
from tests.store import rig


def numbers(vault):
    return [held.number for held in vault.snapshot.segments]


@pytest.mark.parametrize(
    "operation",
    [do.flush, do.Operation(lambda vault: maintenance.optimise_store(vault, 8))],
    ids=["fast", "dense"],
)
def test_five_messages_of_a_long_conversation_decode_only_their_blocks(operation, tmp_path, monkeypatch):
    texts = [rig.noise(number, 1000) for number in range(450)]
    vault = rig.opened(tmp_path)
    rig.import_all(vault, [rig.chat("long", *texts[:1]), rig.chat("long", *texts)])
    operation.do(vault)
    assert vault.snapshot.segments[0].block_count > 5
    segment.BLOCKS.clear()
    read, blocks = frames.read, []
    monkeypatch.setattr(frames, "read", lambda *what: blocks.append(what[2] == Kind.BLOCK) or read(*what))
    found = vault.reader().messages("long", first=401, last=405)
    assert [message.content for message in found] == texts[400:405]
    assert 1 <= sum(blocks) <= 2


@pytest.mark.parametrize(("limit", "value"), [("LOG_BYTES", 600), ("LOG_DELTAS", 5)])
def test_a_log_that_is_full_becomes_a_segment(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(store, limit, value)
    vault = rig.opened(tmp_path)
    for number in range(20):
        do.add(f"id{number}", "text").do(vault)
    assert len(numbers(vault)) >= 2 and vault.snapshot.memtable.count < 12
    assert len(list(tmp_path.glob("*.wal"))) == 1 and len(do.seen_in(rig.opened(tmp_path))) == 20


def test_segments_rotate_at_the_size_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "SEGMENT_TEXT_BYTES", 2500)
    vault = rig.opened(tmp_path)
    for number in range(5):
        do.import_({"spread": [rig.noise(n, 1000) for n in range(number + 1)]}, at=number + 1).do(vault)
    before = do.seen_in(vault)
    do.optimise.do(vault)
    assert sorted(held.text_bytes for held in vault.snapshot.segments) == [1000, 2000, 2000]
    assert do.seen_in(rig.opened(tmp_path)) == before


def test_a_quiet_store_flushes_merges_and_packs_and_then_leaves_it_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "_WORTH_PACKING_BYTES", 8000)
    monkeypatch.setattr(battery, "on_battery", lambda: True)
    vault = rig.opened(tmp_path)

    def maintain(settings):
        (tmp_path / "config.toml").write_text(f"[store]\n{settings}")
        return maintenance.maintain(vault, UNATTENDED), [
            held.origin.chunk_kb > 0 for held in vault.snapshot.segments
        ]

    for number in range(7):
        do.import_({f"id{number}": [rig.noise(number, 1000)]}).do(vault)
    do.add("logged", rig.noise(9, 1000)).do(vault)
    wait, dense = maintain("")
    assert 0 < wait <= 60 and dense == [False] * 7
    wait, dense = maintain("flush_after_seconds = 0")
    assert 0 < wait <= 180 and dense == [False]
    assert maintain("pack_after_seconds = 0")[1] == [False]
    eager = "pack_after_seconds = 0\npack_on_battery = true"
    assert maintain(eager) == (None, [True])

    packed = numbers(vault)
    do.import_({"more": [rig.noise(10, 9000)]}).do(vault)
    assert maintain(eager) == (None, [True, True]) and numbers(vault)[:1] == packed
    steps = len(vault.disk.steps)
    assert maintain(eager) == (None, [True, True]) and len(vault.disk.steps) == steps
    assert len(do.seen_in(vault)) == 9


@pytest.mark.parametrize("size", [2_000, 100_000, 600_000])
def test_a_small_archive_does_not_grow_by_a_dictionary(size, tmp_path):
    choose = random.Random(size)
    words = ["".join(choose.choices("etaoinshrdlu", k=choose.randint(2, 9))) for _ in range(3000)]
    vault = rig.opened(tmp_path)
    rig.import_all(
        vault, [rig.chat(f"id{n}", " ".join(choose.choices(words, k=300))) for n in range(size // 2000)]
    )
    done = maintenance.optimise_store(vault, None)
    assert done.bytes_after <= done.bytes_before + 16  # The stamp of the segment that it replaces.
    packed = numbers(vault)
    maintenance.optimise_store(vault, None)
    assert numbers(vault) == packed
