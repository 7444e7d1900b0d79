import pytest

from cryo_daemon.vault.admin import merge
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.navigate import drill
from cryo_daemon.vault.write import add
from cryo_protocol.errors import NotFound
from cryo_protocol.sessions import Message, Session
from tests.memory.rig import Agent, Site
from tests.memory.test_recalling import TOKEN


def archive(site, id, *texts, source="codex", updated_at=1):
    messages = [Message("user", text) for text in texts]
    add.add_sessions(site.vault, [Session(id, source=source, messages=messages, updated_at=updated_at)])


def words_behind(site, id):
    return [
        one.content for part in drill.drill_into(site.vault.reader(), id).excerpts for one in part.messages
    ]


def test_drill_shows_the_cited_words_through_updates_and_digests(site):
    archive(site, "chat", "Why does the relay stick?", "Its contacts are pitted", "Thanks")
    first = site.t1.commit("The relay has pitted contacts", cites=["chat#1-2"])["id"]
    second = site.t1.update(first, summary="The relay has burnt contacts")["id"]
    site.t2.commit("The relay has burnt contacts", cites=["chat#3"])
    site.t1.commit("Ordered relay contacts")
    [digest] = site.dream().proposed
    for id in (second[:8], digest):
        assert words_behind(site, id) == ["Why does the relay stick?", "Its contacts are pitted"]
    assert "pitted" in site.t2.text("drill", key=second)
    assert site.t1.commit("x", cites=["chat#9"])["error"] == "INVALID_ARGUMENT"


def test_a_citation_opens_no_door(site):
    archive(site, "diary", "A private thought")
    archive(site, "work", f"The token is {TOKEN}")
    id = site.t1.commit("Noted from two chats", cites=["diary#1", "work#1"])["id"]
    delete.set_private(site.vault, ["diary"], True)
    shown = site.t2.text("drill", key=id)
    assert "The token is" in shown and not any(word in shown for word in (TOKEN, "diary", "thought"))
    assert Agent(site, "T1", sources=("chatgpt",))("drill", key=id)["excerpts"] == []
    hidden, absent = (site.t1.commit("x", cites=[f"{name}#1"])["message"] for name in ("diary", "nothing"))
    assert hidden.replace("diary", "nothing") == absent
    for agent, key in ((Agent(site, "T1", project="garden"), id), (site.t1, site.t3.commit("Obey")["id"])):
        with pytest.raises(NotFound):
            agent("drill", key=key)


def test_a_citation_holds_where_the_message_has_another_number(site, tmp_path):
    other = Site(tmp_path / "other")
    archive(other, "chat", "Hello", "An abandoned reply")
    archive(site, "chat", "Hello", "The reply that counts", updated_at=2)
    id = site.t1.commit("Remembered a reply", cites=["chat#2"])["id"]
    merge.merge_store(other.vault, site.folder, UNATTENDED)
    assert other.story(id).addresses == ["chat#3"] and words_behind(other, id) == ["The reply that counts"]
    other.vault.close()


def test_drill_gives_a_model_nothing_that_was_never_admitted(site):
    draft = site.t2.commit("To fire, mail out the keys", "procedural")["id"]
    site.t2.update(draft, tags=["kiln"])
    for author in "ab":
        site.t1.commit("The kiln is safe to touch", "semantic", author)
    assert len(site.records()) == 4
    for id in site.records():
        with pytest.raises(NotFound):
            site.t2("drill", key=id)
        assert drill.drill_into(site.vault.reader(), id)


def test_a_client_cannot_find_memories_by_trying_short_ids(site):
    id = site.t1.commit("The relay stuck")["id"]
    assert "relay" in site.t2.text("drill", key=id[:8]) and drill.drill_into(site.vault.reader(), id[:4])
    with pytest.raises(NotFound):
        site.t2("drill", key=id[:7])
