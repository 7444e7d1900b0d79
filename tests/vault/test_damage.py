"""Damage, through the real `cryo`: said by every read that meets it, named by verify, mended by repair."""

import json
import shutil

import pytest

from cryo_daemon.index import builder
from cryo_daemon.store import dictionary, frames
from cryo_daemon.store.frames import Kind
from cryo_daemon.vault.admin import repair, verify
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.write import add
from cryo_protocol.errors import StoreFailure
from tests.store import model as do
from tests.store import rig

# One block each, so that harm to a block is harm to one of them.
PACKED = [rig.chat(id, f"{id}word {rig.noise(id, 50_000)}", title=id.title()) for id in ("ant", "bee", "cow")]
LOGGED = [rig.chat(id, f"{id}word", title=id.title()) for id in ("dog", "eel")]
ALL = {chat.id: chat.messages[0].content for chat in PACKED + LOGGED}
SEGMENT, INDEX, LOG, MANIFEST = "00000002.seg", "00000002.idx", "00000001.wal", "store.manifest"


@pytest.fixture
def db(cryo):
    """The store of a daemon that was killed: a segment, its index, and a log of two records."""
    vault = rig.opened(cryo.db)
    rig.import_all(vault, PACKED)
    for chat in LOGGED:
        add.add_sessions(vault, [chat])
    return cryo.db


def read(cryo):
    """The ids that come back whole, and the complaint. There is one if and only if it exits 1."""
    done = cryo.run("export")
    got = {chat["id"]: chat["messages"] for chat in map(json.loads, done.stdout.splitlines())}
    assert all(message["content"] == ALL[id] for id, messages in got.items() for message in messages)
    assert done.returncode == ("Error" in done.stderr) and "Traceback" not in done.stderr
    return {id for id, messages in got.items() if messages}, done.stderr


def failing(cryo, *arguments, **how):
    done = cryo.run(*arguments, **how)
    assert done.returncode == 1, done.stdout
    return done.stdout + done.stderr


def test_a_damaged_block_is_named_set_aside_and_healed_from_the_source(cryo, db):
    rig.harm(db / SEGMENT, Kind.BLOCK, 1)
    damaged = (db / SEGMENT).read_bytes()
    ids, complaint = read(cryo)
    assert ids == ALL.keys() - {"bee"} and SEGMENT in complaint and "bee" in complaint
    assert "antword" in cryo.ok("show", "ant") and SEGMENT in failing(cryo, "show", "bee")
    assert "Unreadable: [bee] Bee (1 of 1 message)" in failing(cryo, "verify")
    for command in (("optimise", "--yes"), ("backup", "copy")):
        assert "cryo repair" in failing(cryo, *command)

    assert "Lost: [bee] Bee (1 of 1 message)" in cryo.ok("repair")
    assert (db / "00000002.damaged").read_bytes() == damaged
    assert read(cryo) == (ALL.keys() - {"bee"}, "") and "no damage" in cryo.ok("verify")
    assert "1 new" in cryo.ok("add", stdin=rig.lines(PACKED))
    assert read(cryo) == (ALL.keys(), "")


def test_verify_sees_past_the_daemons_caches_and_a_backup_heals(cryo, db):
    cryo.ok("backup", "copy")
    assert read(cryo) == (ALL.keys(), "")
    rig.harm(db / SEGMENT, Kind.BLOCK, 0)
    verdict = json.loads(cryo.run("verify", "--json").stdout)
    assert not verdict["sound"] and verdict["harmed"] == [{"id": "ant", "title": "Ant", "lost_messages": 1}]
    cryo.ok("repair")
    assert "cryo merge" in failing(cryo, "backup", "copy")
    assert "1 new" in cryo.ok("merge", "copy")
    cryo.ok("backup", "copy")
    assert read(cryo) == (ALL.keys(), "")


def test_what_can_be_made_again_costs_nothing(cryo, db):
    rig.harm(db / SEGMENT, Kind.TABLE)
    rig.harm(db / MANIFEST, Kind.MANIFEST)
    ids, warning = read(cryo)
    assert ids == ALL.keys() and f"Warning: {MANIFEST} was missing or damaged" in warning
    assert "its table is damaged" in failing(cryo, "verify")
    assert "Nothing was lost" in cryo.ok("repair")
    assert cryo.ok("search", "beeword") == "[bee] Bee\n" and cryo.ok("verify")


def test_parity_stands_in_for_a_stripe_of_the_dictionary(cryo, db, monkeypatch):
    monkeypatch.setattr(dictionary, "train", lambda samples, size, **_known: samples[0][:4000])
    do.optimise.do(rig.opened(db))
    [path] = db.glob("*.seg")
    rig.harm(path, Kind.STRIPE, 5)
    assert read(cryo) == (ALL.keys(), "")
    assert f"Damaged: {path.name}" in failing(cryo, "verify")
    assert "Nothing was lost" in cryo.ok("repair") and cryo.ok("verify")


def test_a_running_daemon_puts_back_whatever_it_still_holds(cryo, db):
    def cut_short(path):
        with path.open("r+b") as file:
            file.truncate(path.stat().st_size - 5)

    assert read(cryo) == (ALL.keys(), "")
    for pattern, harm in [
        ("*.wal", cut_short),
        ("*.wal", lambda path: rig.harm(path, Kind.RECORD)),
        ("*.wal", lambda path: path.unlink()),
        (MANIFEST, lambda path: path.unlink()),
        (SEGMENT, lambda path: path.unlink()),
        (INDEX, lambda path: rig.harm(path, Kind.DERIVED)),
    ]:
        cryo.ok("private", "dog")
        cryo.ok("private", "dog", "--off")
        [path] = db.glob(pattern)
        harm(path)
        assert f"Damaged: {path.name}" in failing(cryo, "verify")
        assert "Nothing was lost" in cryo.ok("repair")
        cryo.ok("verify")
    cryo.stop()
    assert read(cryo) == (ALL.keys(), "")


def test_a_damaged_index_rebuilds_itself(cryo, db):
    for frame in rig.frames_of(db / INDEX, Kind.DERIVED):
        rig.flip(db / INDEX, frame.end - 1)
    assert cryo.ok("search", "beeword") == "[bee] Bee\n" and cryo.ok("verify")


@pytest.mark.parametrize("lost", ["dog", "eel"], ids=["middle", "end"])
def test_a_damaged_log_record_is_reported_until_a_repair(cryo, db, lost):
    rig.flip(db / LOG, (db / LOG).read_bytes().index(f"{lost}word".encode()))
    damaged = (db / LOG).read_bytes()
    ids, complaint = read(cryo)
    assert ids == ALL.keys() - {lost} and LOG in complaint
    assert Vault.open_read_only(db).snapshot.losses[0].file == LOG
    assert f"Lost: [{lost}] {lost.title()} (1 of 1 message)" in cryo.ok("repair")
    assert (db / "00000001.damaged").read_bytes() == damaged
    assert read(cryo) == (ALL.keys() - {lost}, "")


@pytest.mark.parametrize("content", [None, b"", bytes(300)], ids=["removed", "emptied", "zeroed"])
def test_a_log_that_is_gone_is_not_passed_over(db, content):
    (db / LOG).unlink() if content is None else (db / LOG).write_bytes(content)
    for _ in range(2):
        assert [loss.split()[0] for loss in rig.opened(db).reader().damage] == [LOG]


def test_a_missing_segment_stops_writes_until_it_is_put_back_or_given_up(cryo, db):
    away = shutil.move(db / SEGMENT, cryo.home)
    ids, complaint = read(cryo)
    assert ids == {"dog", "eel"} and f"{SEGMENT} is missing" in complaint
    for sessions in (PACKED[:1], PACKED):
        assert "Put it back" in failing(cryo, "add", stdin=rig.lines(sessions))
    shutil.copy(away, db)
    cryo.ok("repair")
    assert read(cryo) == (ALL.keys(), "")

    cryo.stop()
    (db / SEGMENT).unlink()
    assert f"{SEGMENT} is missing" in cryo.ok("repair")
    assert read(cryo) == ({"dog", "eel"}, "")
    (found := cryo.home / "found").mkdir()
    shutil.copy(away, found)
    assert "3 new" in cryo.ok("merge", found)


def test_an_old_manifest_does_not_sweep_newer_segments_away(db):
    old, vault = (db / MANIFEST).read_bytes(), rig.opened(db)
    do.optimise.do(vault)
    (db / MANIFEST).write_bytes(old)
    vault = rig.opened(db)
    assert do.seen_in(vault).keys() == ALL.keys()
    assert vault.reader().damage == [f"{MANIFEST} was older than the files beside it"]


def test_a_conversation_keeps_its_other_blocks_and_its_marks_and_heals(tmp_path):
    texts = [rig.noise(number, 1500) for number in range(200)]
    whole = rig.chat("long", *texts, title="Long", metadata_json='{"k":1}')
    vault = rig.opened(tmp_path)
    rig.import_all(vault, [whole])
    for operation in (do.private("long"), do.flush):
        operation.do(vault)
    before = rig.exported(vault)
    first, last = sorted(tmp_path.glob("*.seg"))
    rig.harm(first, Kind.BLOCK, 2)
    rig.harm(last, Kind.BLOCK)
    vault = rig.opened(tmp_path)
    [damaged] = repair.repair_store(vault, UNATTENDED).found.damaged
    left = vault.reader().session("long")
    assert 0 < damaged.lost_messages == 200 - len(left.messages) < 50
    assert (left.title, left.metadata_json) == ("Long", '{"k":1}')
    rig.import_all(vault, [whole])
    assert rig.exported(vault) == before


def test_verify_finds_a_sound_index_that_says_the_wrong_thing(db):
    vault = rig.opened(db)
    [segment] = vault.snapshot.segments
    (db / INDEX).write_bytes(b"".join(builder.build(vault.snapshot.memtable.parts[0], segment.stamp)))
    assert verify.verify_store(vault, UNATTENDED).faults == {INDEX: ["it disagrees with its segment"]}


def test_a_newer_format_is_refused_untouched(cryo, db):
    newer = frames.frame(Kind.VERSION, (frames.FORMAT + 1).to_bytes(4, "little"))
    (db / "0123456789abcdef.draft").write_bytes(b"theirs")
    for name in (SEGMENT, LOG, MANIFEST):
        sound = (db / name).read_bytes()
        (db / name).write_bytes(newer + sound[len(newer) :])
        before = {path: path.read_bytes() for path in db.iterdir()}
        with pytest.raises(StoreFailure, match=f"{name} has format version"):
            rig.opened(db)
        if name == MANIFEST:
            assert "Upgrade Cryo Vault" in failing(cryo, "repair")
        assert all(path.read_bytes() == content for path, content in before.items())
        (db / name).write_bytes(sound)
