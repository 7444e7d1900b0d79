"""Harm anywhere in a segment costs one block at most, is reported, and never comes back as text."""

import pytest

from cryo_daemon.store import frames
from cryo_daemon.store.copy import Copy
from cryo_daemon.store.disk import Disk, MemoryFile
from cryo_daemon.store.frames import Kind
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.segment import Segment
from cryo_daemon.store.segment_writer import Packing, write_segment
from cryo_daemon.store.tree import Tree
from cryo_protocol.errors import Damaged
from tests.store import rig


def packed(folder, count, size, packing):
    """The deltas, each about a block, and the segment's bytes."""
    chats = [rig.chat(f"id{n}", rig.noise("shared", 300) + rig.noise(n, size)) for n in range(count)]
    deltas = [Tree("c" + chat.id).merge(Copy.of(chat)) for chat in chats]
    write_segment(Disk(folder), "segment", deltas, packing=packing)
    return deltas, (folder / "segment").read_bytes()


def read_back(content, deltas):
    """How many deltas are lost, and whether anything said so."""
    segment = Segment(1, MemoryFile("segment", bytes(content)), ConversationNumbers())
    found, told = [], bool(segment.losses)
    for row in range(len(segment.table.keys)):
        try:
            found.append(segment.delta(row))
        except Damaged:
            told = True
    assert all(delta in deltas for delta in found)
    return len(deltas) - len(found), told


@pytest.fixture
def small(tmp_path):
    return packed(tmp_path, 3, 3000, Packing(1, rig.noise("shared", 300).encode()))


def test_a_flip_in_any_part_of_any_frame(small):
    deltas, content = small
    scanned = list(frames.scan(MemoryFile("segment", content)))
    assert [frame.kind for frame in scanned].count(Kind.BLOCK) == 3
    for frame in scanned:
        for offset in (*range(frame.offset, frame.offset + frames.HEADER_SIZE, 4), frame.end - 1):
            damaged = bytearray(content)
            damaged[offset] ^= 4
            assert read_back(damaged, deltas) == ((1, True) if frame.kind == Kind.BLOCK else (0, False))


def test_a_file_cut_anywhere_keeps_its_whole_blocks_and_reports_the_rest(small):
    deltas, content = small
    scanned = list(frames.scan(MemoryFile("segment", content)))
    for cut in (offset for frame in scanned for offset in (frame.offset, frame.end - 1)):
        lost, told = read_back(content[:cut], deltas)
        assert told or not lost
        if not any(frame.kind == Kind.STRIPE and frame.end > cut for frame in scanned):
            assert lost == sum(frame.kind == Kind.BLOCK and frame.end > cut for frame in scanned)


def test_a_bad_sector_anywhere_leaves_the_dictionary_whole(tmp_path):
    deltas, content = packed(tmp_path, 18, 12_000, Packing(4, rig.noise("shared", 300).encode()))
    for start in range(0, len(content), 4096):
        damaged = content[:start] + bytes(4096) + content[start + 4096 :]
        lost, told = read_back(damaged[: len(content)], deltas)
        assert lost <= 2 and (told or not lost)  # It may straddle two blocks.


def test_a_dictionary_beyond_its_parity_is_reported(small):
    deltas, content = small
    damaged = bytearray(content)
    for stripe in [frame for frame in frames.scan(MemoryFile("", content)) if frame.kind == Kind.STRIPE][:2]:
        damaged[stripe.end - 1] ^= 1
    assert read_back(damaged, deltas) == (3, True)
