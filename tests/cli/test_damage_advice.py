"""What a person is told about a damaged segment."""

import json

import pytest

from cryo_daemon.store.frames import Kind
from tests.originals.sources import jsonl, row
from tests.store.rig import harm


@pytest.fixture
def segment(shell, home):
    """A purge has rewritten it since the backup."""
    shell.add(shell.chat("a", "a question"), shell.chat("b", "another question"))
    shell.ok("backup", home / "backup")
    shell.ok("delete", "b", "--purge", "--yes")
    shell.vault().close()
    shell.opened = None
    return max((home / "db").glob("*.seg"), key=lambda path: path.stat().st_size)


def test_a_backup_does_not_take_damaged_messages_for_missing_ones(shell, home, segment):
    harm(segment, Kind.BLOCK)
    done = shell.run("backup", home / "backup")
    assert done.code == 1 and "cryo repair" in done.err and "--force" not in done.err


def test_a_missing_segment_is_said_to_take_conversations_with_it(shell, segment):
    segment.unlink()
    assert "Whole conversations may be gone" in shell.run("repair", terminal=True).out


def test_the_originals_of_a_missing_segment_outlive_the_repair(shell, home):
    (home / "s.jsonl").write_bytes(source := jsonl([row(0, "The first prompt")]))
    shell.ok("add", home / "s.jsonl")
    shell.ok("flush")
    shell.vault().close()
    shell.opened = None
    (found := home / "found").mkdir()
    (segment,) = (home / "db").glob("*.seg")
    segment.rename(found / segment.name)
    shell.ok("repair")
    for copy in (home / "db").glob("*.damaged"):
        copy.rename(found / f"{copy.stem}.org")
    shell.ok("merge", found)
    shell.ok("restore", "--all", "--to", home / "out")
    assert [json.loads(path.read_bytes()) for path in (home / "out").rglob("*.jsonl")] == [json.loads(source)]
