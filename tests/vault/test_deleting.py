"""Deleting, undeleting, the private mark, and purging down to the last byte."""

import random

import pytest

from cryo_daemon.store import dictionary
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import maintenance, repair
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.delete import delete
from cryo_protocol.errors import Damaged
from tests.store import model as do
from tests.store import rig

DAY = 86_400
SECRET = "xylophonist"


def listed(output):
    return sorted(line[1 : line.index("]")] for line in output.splitlines() if line.startswith("["))


def test_delete_previews_hides_and_can_be_undone(cryo):
    straddling = rig.chat("straddles", "word", "word", source="chat", created_at=DAY)
    straddling.messages[1].created_at = 9 * DAY
    sessions = [
        rig.chat("early", "word", source="chat", created_at=DAY),
        rig.chat("undated", "word", source="chat"),
        rig.chat("main", "word", source="agent", created_at=9 * DAY),
        rig.chat("helper", "word", source="agent", parent="main"),
        straddling,
    ]
    everyone = sorted(session.id for session in sessions)
    cryo.ok("add", stdin=rig.lines(sessions))
    assert listed(cryo.ok("delete", "--before", "1970-01-05", "--dry-run")) == ["early"]
    preview = cryo.ok("delete", "--source", "chat", stdin="n\n")
    assert listed(preview) == ["early", "straddles", "undated"] and "Cancelled" in preview
    for wrong in ((), ("--purge",), ("early", "nobody")):
        assert cryo.run("delete", *wrong, "--yes").returncode != 0
    assert listed(cryo.ok("search", "word")) == everyone

    assert "Deleted 2 sessions" in cryo.ok("delete", "mai", stdin="y\n")
    assert listed(cryo.ok("search", "word")) == ["early", "straddles", "undated"]
    assert listed(cryo.ok("undelete")) == ["helper", "main"]
    assert "Restored 2 sessions" in cryo.ok("undelete", "main")
    assert listed(cryo.ok("search", "word")) == everyone

    cryo.ok("private", "main")
    assert listed(cryo.ok("private")) == ["helper", "main"]
    assert listed(cryo.ok("search", "word", "--masked")) == ["early", "straddles", "undated"]
    cryo.ok("private", "main", "--off")
    assert listed(cryo.ok("search", "word", "--masked")) == everyone

    cryo.ok("delete", "early", "--yes")
    assert "Purged 1 session" in cryo.ok("delete", "--deleted", "--purge", "--yes")
    assert cryo.run("undelete", "early").returncode == 1


def test_a_purge_leaves_no_word_and_no_id_anywhere(cryo, monkeypatch):
    monkeypatch.setattr(dictionary, "_MIN_BYTES", 1024)
    choose = random.Random(1)
    phrases = [rig.noise(number, 400) for number in range(20)]
    others = [rig.chat(f"other{n}", " ".join(choose.sample(phrases, 10))) for n in range(50)]
    told = [f"{SECRET} {rig.noise('secret', 200)} {' '.join(choose.sample(phrases, 10))}" for _ in range(50)]
    vault = rig.opened(cryo.db)
    rig.import_all(vault, [*others, rig.chat(f"{SECRET}-id", *told, title=SECRET)])
    maintenance.optimise_store(vault, 2)
    rig.import_all(vault, [rig.chat(f"{SECRET}-id", f"{SECRET} branch"), rig.chat("beside", "text")])
    rig.harm(cryo.db / vault.snapshot.segments[-1].file.name, Kind.TRAILER)
    repair.repair_store(vault, UNATTENDED)
    do.stream(f"{SECRET}-id", f"{SECRET} logged").do(vault)
    kept = {id: found for id, found in rig.exported(vault).items() if SECRET not in id}
    places = " ".join(rig.places_holding(cryo.db, SECRET))
    assert all(kind in places for kind in ("block", "table", "dictionary", "vocabulary", ".wal", ".damaged"))

    cryo.ok("backup", "copy")
    said = cryo.ok("delete", SECRET, "--purge", "--yes")
    assert "Removed the set-aside damage" in said and f"the backup {cryo.home / 'copy'}" in said
    assert rig.places_holding(cryo.db, SECRET) == []
    assert rig.exported(Vault.open_read_only(cryo.db)) == kept
    assert listed(cryo.ok("search", SECRET, "--mode", "exact")) == [] and cryo.ok("verify")
    assert rig.places_holding(cryo.home / "copy", SECRET)
    cryo.ok("backup", "copy")
    assert rig.places_holding(cryo.home / "copy", SECRET) == []


def test_a_purge_that_meets_damage_says_so_and_is_finished_after_the_repair(tmp_path):
    vault = rig.opened(tmp_path)
    rig.import_all(vault, [rig.chat(id, f"{id} {rig.noise(id, 50_000)}") for id in (SECRET, "lost", "kept")])
    rig.harm(next(tmp_path.glob("*.seg")), Kind.BLOCK, 1)
    with pytest.raises(Damaged, match="cryo repair"):
        do.purge(SECRET).do(vault)
    assert do.seen_in(vault)[SECRET].deleted
    repair.repair_store(vault, UNATTENDED)
    do.maintain.do(vault)
    assert do.seen_in(vault).keys() == {"kept"} and not rig.places_holding(tmp_path, SECRET)


def test_a_purge_spares_set_aside_damage_that_cannot_hold_it(tmp_path):
    vault = rig.opened(tmp_path)
    do.import_({"lost": ["text"]}).do(vault)
    rig.harm(next(tmp_path.glob("*.seg")), Kind.BLOCK)
    repair.repair_store(vault, UNATTENDED)
    do.add("gone", SECRET).do(vault)
    assert delete.purge_sessions(vault, ["gone"], UNATTENDED).set_aside == []
    assert len(list(tmp_path.glob("*.damaged"))) == 1
