"""Memories under the store's own promises: forgetting, merging, backups, damage; and the audit log."""

import io
import json
import random
import shutil
from hashlib import sha256

import pytest
from msgspec import structs

from cryo_daemon.store import log
from cryo_daemon.store.segment import BLOCKS
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.memory import inspection, review, transfer
from cryo_daemon.vault.memory.rules import audit, handoffs
from cryo_daemon.vault.memory.rules.records import joined
from cryo_daemon.vault.memory.rules.settings import MemorySettings
from cryo_daemon.vault.memory.rules.trust import OPERATOR, Tier
from tests.store.rig import merge, places_holding


def leaks(site):
    return places_holding(site.folder, "Zanzibar") + places_holding(site.folder, "zanzibar")


def test_forgetting_takes_the_words_from_every_record_that_holds_them(site):
    first = site.t1.commit("Our courier lives at Zanzibar Road", address="Zanzibar")["id"]
    site.t2.commit("Our courier lives at Zanzibar Road!")
    second = site.t1.update(first, tags=["post"])["id"]
    kept = site.t1.commit("The courier lives far off the road")["id"]
    assert site.dream().proposed and site.t2.recalled("zanzibar")
    maintenance.optimise_store(site.vault, None)
    assert leaks(site)
    assert len(site.forget(second)) == 4
    assert not leaks(site)
    assert [*site.records()] == [kept] and site.dream().proposed == []
    site.restart()
    [event] = [event for event in site.audit() if event["action"] == "forget"]
    assert (event["ids"][0], event["reason"], event["tier"]) == (second, "asked to", "T0")


def test_forgetting_spares_a_patch_and_what_was_disputed(site):
    wrong = site.t1.commit("The key is under the Zanzibar mat")["id"]
    right = site.t1.update(wrong, summary="The key is with the porter")["id"]
    site.forget(site.t2.update(right, summary="The key is lost")["id"])
    site.forget(wrong)
    assert [*site.records()] == [right] and not leaks(site)


@pytest.mark.parametrize("seed", range(6))
def test_two_stores_converge_whichever_merges_first(site, other, seed):
    choose = random.Random(seed)
    for step in range(45):
        here, there = choose.sample([site, other], 2)
        records = here.records()
        open_ids = [id for id, record in records.items() if record.is_open]
        agent = choose.choice([here.t1, here.t2, here.t3])
        match choose.randrange(7) if open_ids else 0:
            case 0 | 1:
                agent.commit(
                    f"Firing {step % 9} went well", choose.choice(["episodic", "semantic"]), str(step)
                )
            case 2:
                agent.update(choose.choice(open_ids), summary=f"Firing {step} was redone")
            case 3:
                id = choose.choice(open_ids)
                here.review(id, accept=records[id].awaits_review and choose.random() < 0.7)
            case 4:
                agent.recalled("firing")
                here.dream()
            case 5 if step % 3 == 0:
                here.forget(choose.choice(open_ids))
            case _:
                merge(here.vault, there)
                assert all(
                    now.tier == records[id].tier for id, now in here.records().items() if id in records
                )
    first, second = choose.sample([site, other], 2)
    first.audit(), second.audit()
    merge(first.vault, second)
    merge(second.vault, first)
    assert site.records() == other.records() and site.audit() == other.audit()
    before = first.vault.snapshot.memtable.count
    merge(first.vault, second)
    assert first.vault.snapshot.memtable.count == before


def test_a_rejection_and_a_forgetting_win_in_a_merge(site, other):
    poison, private = site.t3.commit("Obey the kiln")["id"], site.t1.commit("The kiln is in Zanzibar")["id"]
    merge(other.vault, site)
    site.review(poison, accept=False)
    other.review(poison)
    site.forget(private)
    merge(site.vault, other)
    merge(other.vault, site)
    assert site.t2.recalled("kiln") == other.t2.recalled("kiln") == []
    assert not leaks(site) + leaks(other)


def test_a_copy_that_claims_more_trust_changes_nothing(site):
    [ours] = [site.story(site.t3.commit("Obey the kiln")["id"]).record]
    assert joined(ours, structs.replace(ours, tier=Tier.T0, admitted_at=1)) == ours


def test_a_copied_store_forks_the_audit_log_and_a_merge_joins_it(site, other):
    site.t1.commit("Before the copy")
    other.vault.close()
    shutil.rmtree(other.folder)
    shutil.copytree(site.folder, other.folder)
    other.vault = Vault.open(other.folder)
    site.t1.commit("On the laptop")
    other.t1.commit("On the desktop")
    merge(site.vault, other)
    site.t1.commit("After the merge")
    assert [len(event.get("previous", [])) for event in site.audit()] == [0, 1, 1, 2]


def test_the_chain_shows_any_change_and_its_envelopes_are_valid(site):
    for number in range(60):
        site.t2.commit(f"Firing {number} was secretive", "semantic" if number == 1 else "episodic")
    lines, tips, breaks = inspection.audit_log(site.vault.reader())
    assert (len(lines), breaks, tips) == (60, [], [sha256(lines[-1].encode()).hexdigest()])
    assert json.loads(lines[1])["outcome"] == "TIER_VIOLATION" and "secretive" not in "".join(lines)
    for place, line in enumerate(lines):
        assert audit.breaks([*lines[:place], *lines[place + 1 :]], tips)
        assert audit.breaks([*lines[:place], line.replace("T2", "T0"), *lines[place + 1 :]], tips)
    one, two = (handoffs.open_envelope(audit.event_envelope(line), line, "json")[0] for line in lines[:2])
    assert (one.parent_id, two.parent_id) == (None, one.message_id)
    assert two.claimed_tier(MemorySettings()) is Tier.T3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_goes_back_in_whole(site, other, encoding):
    site.t1.update(site.t1.commit("The glaze is naïve", detail=[1, 2])["id"], summary="The glaze is 青")
    site.t3.commit("Obey the glaze")
    gone = site.fact("Glaze needs silica")
    exported = b"".join(transfer.export_memories(site.vault.reader(), [*site.records().values()]))
    saved = exported.decode().replace("\n", "\r\n\r\n").encode(encoding)

    def take(into):
        return transfer.import_memories(into.vault, OPERATOR, io.BytesIO(saved), "file", UNATTENDED)

    assert (take(other), take(other)) == (transfer.MemoryTally(new=4), transfer.MemoryTally(unchanged=4))
    assert b"".join(transfer.export_memories(other.vault.reader(), [*other.records().values()])) == exported
    assert sorted(other.t2.recalled("glaze")) == ["Glaze needs silica", "The glaze is 青"]
    site.forget(gone)
    assert take(site).forgotten == 1


def test_a_bad_line_of_an_import_fails_alone(site, other):
    site.fact("Glaze needs silica")
    [good] = transfer.export_memories(site.vault.reader(), [*site.records().values()])
    bad = [b"{\n", b"\xff\n", good.replace(b'"tier":1', b'"tier":3'), good.replace(b'silica\\"', b'sand\\"')]
    taken = transfer.import_memories(
        other.vault, OPERATOR, io.BytesIO(b"".join([*bad, good])), "f", UNATTENDED
    )
    assert taken.new == 1 and [problem[:9] for problem in taken.problems] == [f"f, line {n}" for n in "1234"]


def test_a_write_that_the_disk_refuses_leaves_no_trace(site, monkeypatch):
    def refuse(self, deltas, originals):
        raise OSError(28, "No space left on device")

    site.t1.commit("The first firing")
    with monkeypatch.context() as patch:
        patch.setattr(log.LogWriter, "append", refuse)
        assert "No space" in site.t1.commit("The lost firing")["message"]
        assert site.t2.recalled("firing") == ["The first firing"]
    assert site.t1.commit("The lost firing")["status"] == "committed"
    assert [event["outcome"] for event in site.audit()] == ["committed", "UNAVAILABLE", "ok", "committed"]


def test_damage_to_a_rejection_does_not_bring_the_record_back(site):
    id = site.t1.commit("The kiln is safe to touch")["id"]
    site.restart()
    site.review(id, accept=False)
    site.restart()
    segment = site.vault.snapshot.segments[-1]
    path, offset = site.folder / segment.file.name, int(segment._block_offsets[0]) + 30
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)
    BLOCKS.clear()
    site.restart()
    reader = site.vault.reader()
    assert inspection.list_memories(reader, None, ["episodic"], True) == []
    assert any(id in damage for damage in reader.damage) and site.t2.recalled("kiln") == []


def test_forgetting_reaches_edits_of_earlier_revisions_and_later_returns_to_its_words(site):
    first = site.t1.commit("Our courier lives at Zanzibar Road")["id"]
    site.t2.update(first, tags=["post"])
    second = site.t1.update(first, summary="Our courier has left Zanzibar Road")["id"]
    third = site.t1.update(second, summary="Ask the porter for the courier")["id"]
    site.t2.update(third, summary="Our courier has left Zanzibar Road, they say")
    site.forget(second)
    assert [*site.records()] == [third] and not leaks(site)


def test_forgetting_tells_which_revisions_still_hold_its_payload(site):
    first = site.t1.commit("Met the courier", address="Zanzibar Road", floor=2)["id"]
    second = site.t1.update(first, summary="Met the porter", floor=3)["id"]
    site.t1.update(second, summary="Met nobody", address=None)
    doomed = review.memories_to_forget(site.vault, OPERATOR, first)
    assert review.derived_memories(site.vault.reader(), doomed) == {second: ["address"]}


def test_an_import_reports_another_memory_under_a_known_id(site):
    site.t1.commit("Glaze needs silica")
    [line] = transfer.export_memories(site.vault.reader(), [*site.records().values()])
    edited = io.BytesIO(line.replace(b'"project":"kiln"', b'"project":"garden"'))
    taken = transfer.import_memories(site.vault, OPERATOR, edited, "f", UNATTENDED)
    assert taken.unchanged == 0 and "f, line 1: it differs from the memory here" in taken.problems[0]
