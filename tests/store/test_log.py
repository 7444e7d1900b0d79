"""A torn end is routine. Any other harm to the log is a loss, and costs only its own record."""

import pytest

from cryo_daemon.store import files, frames, log
from cryo_daemon.store.disk import MemoryFile
from cryo_daemon.store.frames import Kind
from tests.store import model as do
from tests.store import rig


@pytest.fixture
def written(tmp_path):
    """A log of three records, and where each ends."""
    vault = rig.opened(tmp_path)
    for id in "abc":
        # Text that looks as much like a frame as text can.
        do.add(id, frames.frame(Kind.RECORD, b"\x92\x90\xc3").decode("latin-1")).do(vault)
    [path] = tmp_path.glob(f"*.{files.LOG}")
    return path.read_bytes(), [record.end for record in rig.frames_of(path, Kind.RECORD)]


def replayed(content):
    replay = log.replay(MemoryFile("log", bytes(content)))
    return "".join(delta.key[1:] for delta in replay.deltas), bool(replay.losses)


@pytest.mark.parametrize("zeros", [0, 500])
def test_a_record_torn_at_any_byte_is_ignored(written, zeros):
    content, ends = written
    for cut in range(log.EMPTY_SIZE, len(content) + 1):
        assert replayed(content[:cut] + bytes(zeros)) == ("abc"[: sum(end <= cut for end in ends)], False)


def test_any_flipped_bit_is_reported_and_costs_one_record(written):
    content, ends = written
    for offset in range(len(content)):
        hit = "abc"[sum(end <= offset for end in ends)] if offset >= log.EMPTY_SIZE else ""
        for bit in range(8):
            damaged = bytearray(content)
            damaged[offset] ^= 1 << bit
            assert replayed(damaged) == ("abc".replace(hit, ""), bool(hit)), (offset, bit)
