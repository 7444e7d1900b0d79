"""What the settings keep on one machine never reaches the remote."""

import base64

import pytest

from cryo_daemon.vault.admin.backup import back_up
from cryo_daemon.vault.admin.merge import merge_store
from cryo_daemon.vault.core.settings import BadSettings
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete, messages
from cryo_daemon.vault.marks.marks import set_marks
from cryo_daemon.vault.sync import upload
from cryo_protocol.archive import MarkChange
from tests.memory.rig import Site
from tests.store.rig import bytes_of, chat
from tests.sync.rig import settle
from tests.vault.importing.transcripts import append, row


@pytest.mark.parametrize("pattern", ["kiln", "KI*", "src/kiln", "~/src/kiln/", "~/src/*"])
def test_a_project_keeps_the_folders_below_it_and_its_memories(fleet, monkeypatch, pattern):
    monkeypatch.setenv("HOME", home := str(fleet.folder))
    monkeypatch.setenv("USERPROFILE", home)
    site = Site(fleet.folder / "desktop")
    site.t2.commit("The gate code is wombat")
    site.vault.close()
    [desktop] = fleet("desktop")
    desktop.configure(f'exclude_projects = ["{pattern}"]')
    desktop.add(
        chat("root", "wombat", project=f"{home}/src/kiln"),
        chat("below", "wombat", project=f"{home}/src/kiln/web"),
        chat("other", "hello", project=f"{home}/notes"),
    )
    assert desktop.sync().sent == 1 and "wombat" not in fleet.plain_text()
    desktop.configure("")
    desktop.sync()
    assert "The gate code is wombat" in fleet.plain_text()


def test_no_original_attachment_mark_or_fork_of_a_private_chat_leaves(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(upload, "_MAX_SMALL_PACKS", 2)
    [desktop] = fleet("desktop")
    desktop.configure("exclude_private = true")
    picture = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": picture}}
    desktop.read(append(tmp_path / "a.jsonl", row(1, "wombat", "a"), row(2, [image], "a")))
    desktop.add(chat("fork", "wombat", "and on", forked_from="a"))
    delete.set_private(desktop.vault, ["a"], True)
    set_marks(desktop.vault, ["a"], MarkChange(note="wombat"))
    for number in range(4):
        desktop.add(chat(str(number), "hello"))
        desktop.sync(compact=number == 3)
        assert "wombat" not in fleet.plain_text() and picture[:80] not in fleet.plain_text()
    delete.set_private(desktop.vault, ["a"], False)
    assert desktop.sync().sent == 2 and picture[:80] in fleet.plain_text()


@pytest.mark.parametrize("text", ["exclude_private = true", "[synk]\nexclude-sources = ['whatsapp']"])
def test_an_exclusion_in_the_wrong_section_stops_the_sync(fleet, text):
    [desktop] = fleet("desktop")
    desktop.add(chat("a", "wombat", source="whatsapp", private=True))
    (desktop.folder / "config.toml").write_text(text)
    with pytest.raises(BadSettings, match=r"belongs under \[sync\]"):
        desktop.sync()
    assert fleet.packs() == []


def test_a_store_that_is_restored_from_a_backup_keeps_back_the_same(fleet):
    old = fleet.open("old")
    old.configure('exclude_sources = ["whatsapp"]\nexclude_private = true')
    old.add(chat("open", "hello"), chat("s", "wombat", source="whatsapp"), chat("p", "wombat", private=True))
    for name in ("restored", "restored again"):
        back_up(old.vault, fleet.folder / f"backup for {name}", UNATTENDED)
        old = fleet.open(name)
        merge_store(old.vault, fleet.folder / f"backup for {name}", UNATTENDED)
        old.configure("automatic = false")
    old.vault.close()
    assert fleet.join("restored again").sync().sent == 1 and "wombat" not in fleet.plain_text()


@pytest.mark.parametrize("is_purged", [False, True])
def test_another_machine_cannot_take_a_conversation_out_of_its_project(fleet, is_purged):
    desktop, laptop = fleet("desktop", "laptop")
    laptop.configure('exclude_projects = ["work"]')
    desktop.add(chat("a", "hello", project="/src/work", updated_at=1))
    settle(desktop, laptop)
    laptop.add(chat("a", "hello", "wombat", project="/src/work", updated_at=2))
    if is_purged:
        desktop.purge("a")
    else:
        desktop.add(chat("a", "hello", "moved", project="/src/play", updated_at=3))
    settle(desktop, laptop)
    laptop.sync(compact=True)
    assert "wombat" in laptop.texts("a") and "wombat" not in fleet.plain_text()
    assert laptop.status.excluded == 1


def test_a_subagent_stays_when_its_private_conversation_is_purged_elsewhere(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    laptop.configure("exclude_private = true")
    desktop.add(chat("a", "hello", private=True))
    settle(desktop, laptop)
    laptop.add(chat("sub", "wombat", parent="a"))
    desktop.purge("a")
    settle(desktop, laptop)
    assert laptop.held().keys() == {"sub"} and "wombat" not in fleet.plain_text()


def test_a_message_that_is_purged_from_a_kept_conversation_goes_everywhere(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.configure("exclude_private = true")
    desktop.add(chat("a", "hello", "wombat"))
    settle(desktop, laptop)
    delete.set_private(desktop.vault, ["a"], True)
    messages.purge_messages(desktop.vault, desktop.choose("a", 2), UNATTENDED)
    settle(desktop, laptop)
    assert "wombat" not in fleet.plain_text() and b"wombat" not in bytes_of(laptop.folder)
    assert "wombat" not in laptop.texts("a")


def test_what_the_settings_exclude_stays_here(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.configure('exclude_sources = ["whats*"]\nexclude_projects = ["work"]\nexclude_private = true')
    desktop.add(
        chat("open", "hello"),
        chat("s", "wombat", source="whatsapp"),
        chat("p", "wombat", project="/src/work"),
        chat("sub", "wombat", parent="p"),
        chat("m", "wombat", private=True),
    )
    desktop.sync(compact=True)
    settle(desktop, laptop)
    assert laptop.held().keys() == {"open"} and "wombat" not in fleet.plain_text()
    assert (desktop.status.excluded, desktop.status.unsent) == (4, 0)
    desktop.purge("m")
    assert not desktop.sync().wrote_checkpoint
    desktop.configure("")
    settle(desktop, laptop)
    assert laptop.held() == desktop.held()


def test_of_a_conversation_made_private_later_only_the_mark_travels(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    desktop.configure("exclude_private = true")
    laptop.add(chat("a", "hello"))
    settle(desktop, laptop)
    delete.set_private(desktop.vault, ["a"], True)
    desktop.add(chat("a", "hello", "wombat"))
    set_marks(desktop.vault, ["a"], MarkChange(note="wombat"))
    desktop.sync(compact=True)
    third = fleet.join("third")
    settle(laptop, desktop, third)
    assert "wombat" not in fleet.plain_text()
    assert third.held() == laptop.held() and third.texts("a") == ["hello"] and third.held()["a"][2]


def test_a_fork_stays_when_its_private_conversation_is_purged(fleet):
    [desktop] = fleet("desktop")
    desktop.configure("exclude_private = true")
    desktop.add(chat("a", "wombat", private=True), chat("fork", "wombat", "and on", forked_from="a"))
    desktop.purge("a")
    desktop.sync()
    assert "wombat" in desktop.texts("fork") and "wombat" not in fleet.plain_text()


def test_what_a_purge_elsewhere_leaves_of_a_private_conversation_stays(fleet):
    desktop, laptop = fleet("desktop", "laptop")
    laptop.configure("exclude_private = true")
    desktop.add(chat("a", "hello"))
    settle(desktop, laptop)
    delete.set_private(laptop.vault, ["a"], True)
    laptop.add(chat("a", "hello", "wombat"))
    desktop.purge("a")
    settle(desktop, laptop)
    assert "wombat" in laptop.texts("a") and "wombat" not in fleet.plain_text()


@pytest.fixture(params=["at the first sync", "later"])
def with_the_same_chat(fleet, request):
    """Both machines have imported it, and only the laptop excludes it."""
    desktop, laptop = fleet("desktop", "laptop")
    laptop.configure('exclude_sources = ["whatsapp"]')
    for machine in (laptop, desktop):
        machine.add(chat("a", "hello", "wombat", source="whatsapp"))
        if request.param == "later":
            machine.sync()
    settle(desktop, laptop)
    return desktop, laptop


def test_a_checkpoint_does_not_lose_a_chat_that_only_its_own_machine_excludes(fleet, with_the_same_chat):
    desktop, laptop = with_the_same_chat
    laptop.sync(compact=True)
    settle(desktop, laptop, third := fleet.join("third"))
    assert third.held().keys() == {"a"}


def test_a_purged_message_leaves_the_copy_that_another_machine_sent(fleet, with_the_same_chat):
    desktop, laptop = with_the_same_chat
    messages.purge_messages(laptop.vault, laptop.choose("a", 2), UNATTENDED)
    settle(laptop, desktop)
    assert "wombat" not in fleet.plain_text() and "wombat" not in desktop.texts("a")


def test_a_new_machines_checkpoint_passes_on_what_the_old_packs_asked_for(fleet, with_the_same_chat):
    desktop, laptop = with_the_same_chat
    messages.purge_messages(laptop.vault, laptop.choose("a", 2), UNATTENDED)
    assert laptop.sync().wrote_checkpoint
    (third := fleet.join("third")).sync()
    third.sync(compact=True)
    settle(desktop, laptop, third)
    assert third.held().keys() == {"a"} and "wombat" not in fleet.plain_text()
    assert "wombat" not in desktop.texts("a") + third.texts("a")
