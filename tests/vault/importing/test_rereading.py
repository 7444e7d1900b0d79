"""A newer reading of the same source corrects what is stored, and removes no text."""

import copy
import itertools
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from msgspec import structs

from cryo_daemon.ingest import transcript
from cryo_daemon.ingest.findings import Options
from cryo_daemon.vault.core.task import UNATTENDED
from cryo_daemon.vault.core.vault import Vault
from cryo_daemon.vault.query import listing
from cryo_daemon.vault.write import add, rebuild
from cryo_daemon.vault.write.admission import Sender
from cryo_daemon.vault.write.import_path import import_path
from cryo_protocol.sessions import Message, Session
from tests.store import rig
from tests.vault.importing.transcripts import found, thread

RELEASED = Path(__file__).parent / "released"


def views(vault):
    """By id: the title, and the role, text and visibility of each message on the thread."""
    reader = vault.reader()
    return {
        id: (
            reader.header(id).title,
            [(m.role, m.content, m.hidden, m.muted, m.inherited) for m in reader.messages(id, hidden=True)],
        )
        for id in listing.select_ids(reader)
    }


def addresses(vault):
    reader = vault.reader()
    return {
        (id, m.number): (m.content, repr(m.tool_calls), repr(m.tool_outputs))
        for id in listing.select_ids(reader)
        for m in reader.session(id).messages
    }


def counts(vault):
    return Counter((id, text) for (id, _), text in addresses(vault).items())


@pytest.fixture
def released(home):
    vault = Vault.open(shutil.copytree(RELEASED / "store", home / "released"))
    yield vault
    vault.close()


@pytest.mark.parametrize("window", [1, transcript.WINDOW])
def test_a_released_store_comes_to_read_like_a_new_one(released, store, monkeypatch, window):
    import_path(store.vault, RELEASED / "sources", "sources", Options())
    before, most = addresses(released), counts(released) | counts(store.vault)
    assert views(released) != views(store.vault)
    monkeypatch.setattr(transcript, "WINDOW", window)
    for path in sorted(path for path in (RELEASED / "sources").rglob("*.*") if path.suffix == ".jsonl"):
        import_path(released, path, path.name, Options())
    import_path(released, RELEASED / "sources", "sources", Options())
    add.flush_log(released)
    assert views(released) == views(store.vault)
    assert before.items() <= addresses(released).items()
    assert counts(released) == most
    assert (found(released, "Almanac"), len(found(released, "sixty one"))) == ([], 1)


def test_released_and_new_stores_merge_in_either_order(released, store):
    import_path(store.vault, RELEASED / "sources", "sources", Options())
    wanted = views(store.vault)
    with rig.vaults(2) as (one, other):
        for target, stores in ((one, (released, store.vault)), (other, (store.vault, released))):
            for source in stores * 2:
                rig.merge(target, source)
        assert views(one) == views(other) == wanted
        assert counts(one) == counts(other) == counts(released) | counts(store.vault)


def test_a_rebuild_removes_only_the_old_readings(released, store):
    sources = RELEASED / "sources"
    import_path(store.vault, sources, "sources", Options())
    surplus = rebuild.find_surplus(released.reader(), sources, "sources", Options())
    rebuild.rebuild_from_sources(released, sources, "sources", Options(), surplus, UNATTENDED)
    assert counts(released) == counts(store.vault)


def reading(version, *messages, time=9):
    return Session(
        "c",
        f"Version {version}",
        messages=list(messages),
        updated_at=time,
        importer="chatgpt",
        importer_version=version,
    )


def said(role, text, id, **more):
    return Message(role, text, id=id, created_at=5, **more)


FIRST = reading(1, said("user", "context", "a"), said("user", "ask", "b"), said("model", "see marker", "c"))
SECOND = reading(
    2,
    said("system", "context", "a", hidden=True, muted=True),
    said("user", "ask", "b/1"),
    said("model", "see link", "c"),
)
THIRD = reading(3, said("tool", "context", "a", hidden=True), *SECOND.messages[1:])


@pytest.mark.parametrize("copies", list(itertools.permutations([FIRST, SECOND, THIRD])))
def test_the_highest_version_wins_in_any_order(store, copies):
    for session in copies * 2:
        add.add_sessions(store.vault, [copy.deepcopy(session)])
    session = store.vault.reader().session("c")
    assert session.title == "Version 3"
    assert [(m.role, m.content, m.hidden, m.muted, m.branch) for m in session.messages] == [
        ("tool", "context", True, False, False),
        ("user", "ask", False, False, False),
        ("model", "see link", False, False, False),
        ("model", "see marker", False, True, True),
    ]
    assert (found(store.vault, "marker"), found(store.vault, "marker", mode="exact")) == ([], ["c"])
    assert store.vault.reader().summary("c").message_count == 2


def test_a_newer_reading_of_an_older_export_keeps_the_later_turns(store):
    longer = structs.replace(FIRST, messages=[*FIRST.messages, said("user", "later", "d")], updated_at=10)
    for session in (longer, SECOND):
        add.add_sessions(store.vault, [copy.deepcopy(session)])
    assert thread(store.vault, "c") == ["ask", "see marker", "later"]
    assert found(store.vault, "marker") == ["c"]


def test_the_same_words_at_another_time_are_another_message(store):
    for time in (5, 6):
        add.add_sessions(
            store.vault, [reading(2, Message("user", "yes", id=str(time), created_at=time), time=time)]
        )
    assert len(addresses(store.vault)) == 2


def test_an_ai_client_corrects_nothing(store):
    add.add_sessions(store.vault, [copy.deepcopy(FIRST)])
    hiding = reading(9, *(structs.replace(m, hidden=True, inherited=True) for m in FIRST.messages), time=99)
    before = views(store.vault)
    add.add_sessions(store.vault, [hiding], Sender.AI_CLIENT)
    assert views(store.vault) == before


def test_a_version_that_could_not_be_stored_is_refused(store):
    assert add.add_sessions(store.vault, [reading(1 << 40), reading(0)]).failed == 2


@pytest.mark.parametrize("seed", range(8))
def test_any_change_of_ids_and_roles_doubles_nothing(store, seed):
    rng = random.Random(seed)
    texts = rng.choices(["yes", "no", "go on"], k=rng.choice([6, 80]))
    for version in rng.sample([1, 2, 3], 3):
        messages = [
            Message(rng.choice(["user", "model"]), text, id=rng.choice([None, f"{n}", f"{n}/{version}"]))
            for n, text in enumerate(texts)
        ]
        if version == 3:
            wanted = [(m.role, m.content) for m in messages]
        add.add_sessions(store.vault, [reading(version, *messages)])
    assert [(m.role, m.content) for m in store.vault.reader().session("c").messages] == wanted
