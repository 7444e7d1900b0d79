"""Text that repeats in a segment is stored once, and damage to it costs little more than its copies."""

import random

import pytest

from cryo_daemon.store import frames, repeats
from cryo_daemon.store import segment as segment_module
from cryo_daemon.store.disk import MemoryFile
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.segment import Segment
from cryo_daemon.vault.admin import maintenance, verify
from cryo_daemon.vault.admin.repair import repair_store
from cryo_daemon.vault.admin.verify import verify_store
from cryo_daemon.vault.core import indexes
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.rewrite import compaction
from cryo_daemon.vault.write import import_path
from cryo_protocol.errors import Damaged
from cryo_protocol.sessions import Message, Session
from tests.store import rig

HISTORY = [rig.noise(n, 2000) for n in range(100)]


@pytest.fixture(autouse=True)
def without_workers(monkeypatch):
    for module in (import_path, indexes, compaction, verify):
        monkeypatch.setattr(module, "INLINE_BYTES", 8 << 20)


def forks(count):
    """Each has an opening of another length, so their blocks do not line up."""
    return [rig.chat(f"fork{n}", rig.noise(f"own{n}", 900 * n + 9), *HISTORY) for n in range(count)]


def holding(folder, sessions):
    vault = rig.opened(folder)
    rig.import_all(vault, sessions)
    return vault


def room(vault):
    return sum(segment.file.size for segment in vault.snapshot.segments)


def texts(vault):
    """By id, the messages that can be read."""
    found = {}
    for segment in vault.snapshot.segments:
        for row, key in enumerate(segment.table.keys):
            try:
                entries = segment.delta(row).entries
            except Damaged:
                entries = []
            found.setdefault(key[1:], []).extend(entry.content for entry in entries)
    return found


def said(sessions):
    return {session.id: [message.content for message in session.messages] for session in sessions}


def bases_by_offset(path):
    blocks = rig.frames_of(path, Kind.BLOCK)
    return {block.offset: repeats.split_payload(block.offset, block.payload)[0] for block in blocks}


def test_forks_take_little_room_as_imported_and_packed(tmp_path):
    one, vault = holding(tmp_path / "one", forks(1)), holding(tmp_path / "eight", forks(8))
    for _ in range(2):
        assert room(vault) < 2 * room(one)
        assert texts(vault) == said(forks(8)) and verify_store(vault, UNATTENDED).is_sound
        maintenance.optimise_store(vault, None)


def test_copies_added_one_at_a_time_end_in_few_segments(tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "_BUSY_SECONDS", 0)
    monkeypatch.setattr(maintenance, "_MIN_TIER_BYTES", 72 << 10)
    vault = rig.opened(tmp_path)
    rooms = []
    for number in range(5):
        rig.import_all(vault, [rig.chat(f"copy{number}", *HISTORY)])
        maintenance.maintain(vault, UNATTENDED)
        rooms.append(room(vault))
    assert len(vault.snapshot.segments) == 1 and rooms[-1] < 1.2 * rooms[0]


def test_a_message_larger_than_the_usual_window_is_stored_once(tmp_path):
    long = rig.noise("long", 2_500_000)
    sessions = [rig.chat("first", long), rig.chat("second", long)]
    vault = rig.opened(tmp_path)
    for session in sessions:
        rig.import_all(vault, [session])
    apart = room(vault)
    compaction.replace_segments(vault, vault.snapshot.segments, compaction.RewriteOptions(), UNATTENDED)
    assert room(vault) < 0.55 * apart and texts(vault) == said(sessions)


@pytest.mark.parametrize("seed", range(3))
def test_forks_of_forks_read_back_and_no_base_has_bases(tmp_path, seed):
    choose, histories = random.Random(seed), [HISTORY[:50]]
    for number in range(12):
        parent = choose.choice(histories)
        own = [rig.noise(f"{number}.{n}", choose.randint(10, 9000)) for n in range(choose.randint(0, 12))]
        histories.append(parent[choose.randint(0, 5) : choose.randint(30, 200)] + own)
    sessions = [rig.chat(f"id{number}", *history) for number, history in enumerate(histories)]
    vault = holding(tmp_path, sessions)
    bases = bases_by_offset(next(tmp_path.glob("*.seg")))
    assert any(bases.values()) and not any(bases[base] for named in bases.values() for base in named)
    assert texts(vault) == said(sessions)


@pytest.mark.parametrize("table_too", [False, True])
def test_a_damaged_base_costs_its_copies_and_little_else(tmp_path, table_too):
    # One message in common does not make a block depend on another.
    quoting = rig.chat("quoting", *(rig.noise(f"quoting{n}", 2000) for n in range(60)), HISTORY[40])
    sessions = [*forks(4), quoting]
    holding(tmp_path, sessions)
    path = next(tmp_path.glob("*.seg"))
    rig.harm(path, Kind.BLOCK, 1)
    if table_too:
        rig.harm(path, Kind.TABLE)
    vault = rig.opened(tmp_path)
    found = texts(vault)
    lost = {id: set(all_said) - set(found[id]) for id, all_said in said(sessions).items()}
    assert HISTORY[40] in lost["fork0"] and not lost["quoting"]
    assert all(lost["fork0"] <= lost[f"fork{n}"] for n in range(4))
    assert all(len(gone) <= 2 * len(lost["fork0"]) + 2 for gone in lost.values())
    if not table_too:
        [segment] = vault.snapshot.segments
        rows = segment.damaged_rows(segment.table.rows.first.argsort())
        assert {segment.table.keys[row][1:] for row in rows} == {f"fork{n}" for n in range(4)}
    assert {one.key[1:] for one in repair_store(vault, UNATTENDED).found.damaged} == set(lost) - {"quoting"}
    assert texts(vault) == found and verify_store(vault, UNATTENDED).is_sound


def test_a_block_that_names_the_wrong_base_is_damage(tmp_path):
    holding(tmp_path, forks(3))
    path = next(tmp_path.glob("*.seg"))
    content, blocks = path.read_bytes(), rig.frames_of(path, Kind.BLOCK)
    last = blocks[-1]
    bases, compressed = repeats.split_payload(last.offset, last.payload)
    assert bases and blocks[0].offset not in bases
    chained = next(offset for offset, named in bases_by_offset(path).items() if named)
    for wrong in (blocks[0].offset, chained, last.offset, 0, -5):
        payload = repeats.join_payload(last.offset, [wrong] * len(bases), compressed)
        changed = content[: last.offset] + frames.frame(Kind.BLOCK, payload) + content[last.end :]
        segment = Segment(1, MemoryFile("segment", changed), ConversationNumbers())
        with pytest.raises(Damaged):
            segment.delta(len(segment.table.keys) - 1)


def test_purging_the_first_copy_leaves_the_others_whole(tmp_path):
    first = Session("first", messages=[Message("user", text) for text in ("xylophonist " * 9, *HISTORY)])
    vault = holding(tmp_path, [first, *forks(3)])
    assert rig.places_holding(tmp_path, "xylophonist")
    delete.purge_sessions(vault, ["first"], UNATTENDED)
    assert not rig.places_holding(tmp_path, "xylophonist")
    segment_module.BLOCKS.clear()
    assert said(forks(3)).items() <= texts(vault).items()
