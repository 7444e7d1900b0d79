"""What a release has stored opens whole in every later one."""

import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from cryo_daemon.store import files
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import maintenance, verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.query import search
from cryo_daemon.vault.write import add
from cryo_daemon.vault.write.admission import Sender
from cryo_protocol.archive import Query
from tests.originals import sources
from tests.store import rig

FIRST = Path(__file__).parent / "formats" / "1"


def parsed(text):
    return [json.loads(line) for line in text.split("\n") if line]


def recorded(name):
    return parsed((FIRST / name).read_text(encoding="utf-8"))


def holds(found, wanted):
    """Later releases may print more keys."""
    if isinstance(wanted, dict):
        return all(key in found and holds(found[key], value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(holds, found, wanted))
    return found == wanted


@pytest.fixture
def folder(home):
    return shutil.copytree(FIRST / "store", home / "db")


def test_the_commands_give_all_that_version_1_stored(folder, cryo):
    assert holds(parsed(cryo.ok("export")), recorded("export.jsonl"))
    assert holds(parsed(cryo.ok("memory", "export")), recorded("memories.jsonl"))
    assert "1 event is whole" in cryo.ok("memory", "audit")
    assert cryo.ok("undelete") == "[deleted] Mistake\n"
    assert cryo.ok("search", "thermocouple") == "[tools] Firing log\n"
    assert "no damage" in cryo.ok("verify")


@pytest.mark.parametrize("with_indexes", [True, False])
def test_version_1_is_searched_and_takes_changes(folder, with_indexes):
    for index in () if with_indexes else list(folder.glob(f"*{files.INDEX}")):
        index.unlink()
    vault = rig.opened(folder)
    assert vault.snapshot.memtable.by_key.keys() == {"clogged", "cdense", "cdeleted"}
    for word, id in {"陶器": "dense", "plates": "dense", "electric": "forked", "tenmoku": "logged"}.items():
        assert rig.hits(vault, word) == {id}
    before = rig.exported(vault)
    assert {id: marks for id, (_, *marks) in before.items() if any(marks)} == {
        "deleted": [True, False],
        "private": [False, True],
    }

    # Messages are known by the same keys, and the tombstone by the same hash.
    again = [
        rig.chat("logged", "Why did tenmoku run?"),
        rig.chat("redacted", "The kiln's API_KEY=abcDEF123456789 works"),
        rig.chat("purged", "A wombat that is purged"),
    ]
    tally = add.add_sessions(vault, again, Sender.AUTOMATIC)
    assert tally.new == 0 and [vault.reader().conversation(id).head.count for id in tally.ids[:2]] == [2, 1]

    maintenance.optimise_store(vault, 8)
    delete.undelete_sessions(vault, ["deleted"])
    assert rig.hits(vault, "teapot") == {"deleted"} and not verify.verify_store(vault, UNATTENDED).faults
    assert {id: line for id, (line, *_) in rig.exported(vault).items()} == {
        id: line for id, (line, *_) in before.items()
    }
    vault.close()


def test_an_earlier_releases_index_is_no_damage_and_is_made_again(home):
    folder = shutil.copytree(FIRST / "with-dictionary", home / "db")
    earlier = (folder / "00000004.idx").read_bytes()
    vault = Vault.open(folder)
    assert not verify.verify_store(vault, UNATTENDED).faults
    told = []
    waiting = SimpleNamespace(check=lambda: None, progress=lambda *where: told.append(where))
    assert [
        hit.session.id for hit in search.search_archive(vault.reader(waiting), Query("batch17")).hits
    ] == ["firing-17"]
    assert set(told) == {("Indexing", 0, 1)}
    assert (folder / "00000004.idx").read_bytes() != earlier
    vault.close()


@pytest.mark.parametrize("lost_stripe", [None, 3])
def test_version_1_with_a_trained_dictionary_gives_every_word(home, lost_stripe):
    folder = shutil.copytree(FIRST / "with-dictionary", home / "db")
    if lost_stripe is not None:
        rig.harm(folder / "00000004.seg", Kind.STRIPE, lost_stripe)
    vault = Vault.open(folder)
    [segment], reader = vault.snapshot.segments, vault.reader()
    assert segment.trained_dictionary() and not segment.rebuilt
    sessions = map(reader.session, sorted(rig.exported(vault)))
    said = json.dumps([[one.id, one.title, [m.content for m in one.messages]] for one in sessions])
    # Taken from the text before it was stored.
    digest = "2b6d92f368c9d703985be646e945772ea385d9e31c8edae13a4ac492516f4a87"
    assert hashlib.sha256(said.encode()).hexdigest() == digest
    assert rig.hits(vault, "batch17") == {"firing-17"}
    vault.close()


def test_version_2_gives_its_messages_originals_and_attachments(home):
    second = FIRST.with_name("2")
    vault = rig.opened(shutil.copytree(second / "store", home / "db"))
    assert len(vault.snapshot.originals_files) == 2 and vault.snapshot.memtable.originals.blobs
    for _ in range(2):
        messages = [json.loads(line) for line, *_ in rig.exported(vault).values()]
        assert holds(messages, parsed((second / "export.jsonl").read_text(encoding="utf-8")))
        for id, name in (("s", "s.jsonl"), ("export", "export.json")):
            assert sources.restored(vault, id) == sources.parsed((second / name).read_bytes())
        assert sources.attached(vault, "s") == [sources.picture(0), sources.picture(1)]
        assert sources.attached(vault, "export") == [b"six, ten"]
        assert verify.verify_store(vault, UNATTENDED).is_sound
        maintenance.optimise_store(vault, None)
