"""What goes from one machine to another, what it costs, and what stays behind."""

import base64
import json
import shutil
import subprocess

import pytest

from cryo_daemon.store.segment import Segment
from cryo_daemon.vault.admin import api as admin
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import messages
from cryo_daemon.vault.originals.attachments import attachment_data, attachments_of
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.sync import api, push
from cryo_protocol.archive import Filters
from tests.memory.rig import Site
from tests.store.rig import bytes_of, chat, import_all, noise
from tests.sync.rig import failing_at, settle
from tests.vault.importing.transcripts import append, row

PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8


def test_a_transcript_travels_with_its_original_and_attachment_as_it_grows(fleet, tmp_path):
    desktop, laptop = fleet("desktop", "laptop")
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(PICTURE).decode()}
    path = append(tmp_path / "live.jsonl", row(0, [{"type": "image", "source": source}]))
    for first in (1, 100):
        desktop.read(append(path, *(row(n, noise(n, 900)) for n in range(first, first + 99))))
        settle(desktop, laptop)
    admin.optimise_store(desktop.vault, None)
    assert desktop.sync().uploaded_bytes == 0

    desktop.read(append(path, row(200, "one more")))
    assert desktop.sync().uploaded_bytes < 3000
    assert laptop.sync().uploaded_bytes == 0
    assert laptop.held() == desktop.held()
    assert laptop.originals()["live", str(path)].count(b"\n") == 200
    assert laptop.originals() == desktop.originals()
    [attachment] = attachments_of(reader := laptop.vault.reader(), "live")
    assert attachment_data(reader, attachment) == PICTURE


@pytest.mark.parametrize("by_sender", [True, False])
def test_an_original_that_is_added_after_its_messages_travels(fleet, tmp_path, by_sender):
    desktop, laptop = fleet("desktop", "laptop")
    path = append(tmp_path / "live.jsonl", row(1, "hello"))
    (desktop.folder / "config.toml").write_text("[originals.keep]\nclaude-code = false\n")
    desktop.read(path)
    settle(desktop, laptop)
    assert laptop.originals() == {}
    desktop.configure("")
    reader = desktop if by_sender else laptop
    reader.read(path)
    settle(desktop, laptop)
    assert laptop.originals() == desktop.originals() != {}
    (laptop if by_sender else desktop).read(append(path, '{"type": "last-prompt", "sessionId": "live"}\n'))
    settle(desktop, laptop)
    assert laptop.originals() == desktop.originals()
    assert b"last-prompt" in laptop.originals()["live", str(path)]


def test_going_on_with_another_machines_long_chat_costs_only_the_new_message(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    texts = [noise(n, 500) for n in range(200)]
    desktop.add(chat("long", *texts))
    settle(desktop, laptop)
    for turn, machine in enumerate([laptop, desktop, laptop]):
        texts.append(f"turn {turn}")
        machine.add(chat("long", *texts))
        assert machine.sync().uploaded_bytes < 2000
        settle(desktop, laptop)
    assert fleet.join("third").sync().new == 1
    assert desktop.texts("long") == laptop.texts("long") == texts


def test_a_thread_that_lost_here_is_followed_when_it_wins_later(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.add(chat("a", "start", updated_at=1))
    settle(desktop, laptop)
    desktop.add(chat("a", "start", "left", updated_at=2))
    laptop.add(chat("a", "start", "right", updated_at=3))
    settle(desktop, laptop)
    laptop.add(chat("a", "start", "right", "further", updated_at=4))
    desktop.add(chat("a", "start", "right", "aside", updated_at=5))
    laptop.sync()
    laptop.add(chat("a", "start", "right", "further", "furthest", updated_at=6))
    laptop.sync()
    desktop.sync()
    assert desktop.texts("a") == ["start", "right", "further", "furthest", "left", "aside"]


def test_an_idle_sync_decodes_nothing_and_its_requests_do_not_grow(fleet, monkeypatch):
    desktop, laptop = fleet("desktop", "laptop")

    def requests():
        with failing_at(1000) as steps:
            laptop.sync()
        return steps

    settle(desktop, laptop)
    at_first = requests()
    for number in range(40):
        import_all(desktop.vault, [chat(str(number), "hello")])
        desktop.sync()
    assert laptop.sync().new == 40
    assert len(fleet.packs()) < 16
    laptop.vault.store.flush()
    monkeypatch.setattr(Segment, "delta", None)
    laptop.sync()
    assert requests() == at_first


def test_a_conversation_knows_its_machine(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.add(chat("d", "one"))
    laptop.add(chat("l", "two"))
    settle(desktop, laptop)
    laptop.add(chat("d", "one", "more"))
    laptop.sync(compact=True)
    third = fleet.join("third")
    settle(desktop, third)
    for machine, own in ((desktop, ["d"]), (laptop, ["l"]), (third, [])):
        for name, ids in (("DESK*", ["d"]), ("laptop", ["l"]), ("here", own)):
            assert listing.select_ids(machine.vault.reader(), Filters(machines=(name,))) == ids


def test_memories_keep_their_tiers_and_are_forgotten_everywhere(fleet):
    one, two = sites = Site(fleet.folder / "one"), Site(fleet.folder / "two")
    machines = fleet("one", "two")
    for site, machine in zip(sites, machines, strict=True):
        site.vault.close()
        site.vault = machine.vault
    kept, secret = one.t2.commit("The kiln runs hot")["id"], one.fact("The gate code is wombat")
    machines[0].sync()
    assert machines[1].sync().uploaded_bytes < 1000  # Only its first manifest.
    assert two.records() == one.records() and two.records()[kept].tier.name == "T2"
    two.forget(secret)
    settle(*machines)
    assert one.records().keys() == {kept} and one.audit() == two.audit()
    assert "wombat" not in fleet.plain_text()


def purge_all(machine):
    machine.purge("a")


def purge_one(machine):
    messages.purge_messages(machine.vault, machine.choose("a", 2), UNATTENDED)


def redact(machine):
    found = admin.find_secrets(machine.vault.reader(), ["ca"], ["wombat-wombat"])
    admin.redact_stored(machine.vault, found, UNATTENDED)


@pytest.mark.parametrize("remove", [purge_all, purge_one, redact])
def test_removed_text_leaves_the_remote_at_once_and_every_machine_later(fleet, tmp_path, remove):
    away, desktop, laptop = fleet("away", "desktop", "laptop")
    away.read(append(tmp_path / "a.jsonl", row(1, "hello there", "a"), row(2, "it is wombat-wombat", "a")))
    away.add(chat("b", noise(1, 50_000)))
    settle(away, desktop, laptop)
    assert "wombat" in fleet.plain_text()
    remove(desktop)
    assert desktop.sync().wrote_checkpoint
    assert "wombat" not in fleet.plain_text()
    # Those who were up to date neither download the archive nor upload it again.
    for machine in (laptop, away):
        done = machine.sync()
        assert done.downloaded_bytes + done.uploaded_bytes < 5000
        assert machine.held() == desktop.held() and machine.originals() == desktop.originals()
        assert b"wombat" not in bytes_of(machine.folder)
    assert "wombat" not in fleet.plain_text()


def test_a_purge_hides_words_that_only_another_machine_had(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.add(chat("a", "wombat"))
    settle(desktop, laptop)
    laptop.add(chat("a", "wombat", "only here"))
    desktop.purge("a")
    settle(desktop, laptop)
    assert desktop.held() == laptop.held() and desktop.texts("a") == ["only here"]
    assert listing.select_ids(desktop.vault.reader()) == []
    assert "wombat" not in fleet.plain_text()


def test_text_that_is_sent_while_it_is_being_purged_leaves_the_remote_too(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    for machine in (desktop, laptop):
        machine.add(chat("a", "wombat"))
    desktop.sync()
    laptop.sync()
    late = (fleet.remote / laptop.id).rename(fleet.folder / "late")
    desktop.purge("a")
    desktop.sync()
    late.rename(fleet.remote / laptop.id)
    desktop.sync()
    assert desktop.held() == {} and "wombat" not in fleet.plain_text()
    settle(laptop, desktop)
    assert laptop.held() == {} and "wombat" not in fleet.plain_text()


def test_text_that_was_purged_before_joining_leaves_the_remote(fleet):
    [desktop] = fleet("desktop")
    desktop.add(chat("a", "wombat"), chat("b", "hello"))
    desktop.sync()
    api.leave(desktop.vault, UNATTENDED)
    desktop.purge("a")
    api.join_remote(desktop.folder, str(fleet.remote), fleet.key)
    desktop.sync()
    assert "wombat" not in fleet.plain_text() and "hello" in fleet.plain_text()


def test_a_purge_that_runs_while_a_worker_starts_to_pack_leaves_the_remote(fleet, monkeypatch):
    [desktop] = fleet("desktop")
    desktop.add(chat("a", "wombat"))
    desktop.sync()
    desktop.add(chat("b", "hello"))
    real = push.in_worker
    monkeypatch.setattr(push, "_MAX_INLINE_KEYS", 0)
    monkeypatch.setattr(
        push, "in_worker", lambda *given, **named: desktop.purge("a") or real(*given, **named)
    )
    desktop.sync()
    monkeypatch.setattr(push, "_MAX_INLINE_KEYS", 10)
    desktop.sync()
    assert "wombat" not in fleet.plain_text()


@pytest.mark.skipif(not all(map(shutil.which, ("age", "zstd"))), reason="needs the programs age and zstd")
def test_a_pack_is_read_with_age_and_zstd_alone(fleet, tmp_path):
    [desktop] = fleet("desktop")
    desktop.add(chat("a", "Grüße", "hello", title="Greeting"))
    desktop.sync()
    (tmp_path / "key.txt").write_text(fleet.key)
    script = 'for pack in remote/*/0*.age; do age -d -i key.txt "$pack" | zstd -d; done'
    printed = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    header, line = map(json.loads, printed.splitlines())
    assert (header["type"], header["machine"], header["number"]) == ("pack", desktop.id, 1)
    assert line["session"]["title"] == "Greeting"
    assert [message["content"] for message in line["messages"]] == ["Grüße", "hello"]
