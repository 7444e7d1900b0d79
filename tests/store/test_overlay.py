"""A catalog that is laid over the segments' says what one made afresh says, and what the messages say."""

import random

import numpy as np
import pytest

from cryo_daemon.store import numbering, strings, table
from cryo_daemon.store.catalog import Catalog
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.write import add
from cryo_protocol.sessions import Message, Session
from tests.search.conftest import archive, shell  # noqa: F401

BY_CONV = [
    "label_of",
    "scattered",
    "created_at",
    "arrived",
    "time_span",
    "latest_at",
    "imported",
    "active_at",
    "entry_counts",
    "text_bytes",
    "shown_counts",
]


@pytest.mark.parametrize("seed", range(3))
def test_an_overlay_equals_a_fresh_catalog_and_dates_equal_a_scan(archive, seed):  # noqa: F811
    choose = random.Random(seed)
    threads, times, overlays = {}, {}, 0
    for step in range(45):
        id = f"c{choose.randrange(9)}"
        if id in threads and choose.random() < 0.1:
            delete.delete_sessions(archive.vault, [id])
        else:
            at = choose.choice([None, choose.randrange(1000, 1100)]) if id != "c0" else None
            message = Message("user", f"word n{step}", hidden=choose.random() < 0.3, created_at=at)
            kept = threads.get(id, [])
            threads[id] = [*(kept[:-1] if choose.random() < 0.3 else kept), message]
            archive.add(id, *threads[id], title=f"title {step}", updated_at=2000 + step)
        if choose.random() < 0.2:
            add.flush_log(archive.vault)

        catalog = archive.vault.snapshot.catalog
        fresh, overlays = Catalog(catalog.parts), overlays + (catalog.base is not None)
        for name in ("exists", "flags", "current"):
            assert np.array_equal(getattr(catalog, name), getattr(fresh, name)), name
        for name in BY_CONV:
            ours, theirs = (getattr(one, name)[..., fresh.exists] for one in (catalog, fresh))
            assert np.array_equal(ours, theirs), name
        assert catalog.keys(fresh.exists) == fresh.keys(fresh.exists)

        after, before = sorted(choose.choices(range(990, 1110), k=2))
        reader = archive.vault.reader()
        for id in archive.find("word"):
            session = reader.session(id)
            times[id] = {session.created_at, *(one.created_at for one in session.messages)} - {None}
        inside = {id for id in archive.find("word") if any(after <= at <= before for at in times[id])}
        undated = {id for id in archive.find("word") if not times[id]}
        assert set(archive.find("word", after=after, before=before)) == inside | undated
    assert overlays > 10


@pytest.mark.parametrize("hash_of", [numbering.key_hash, lambda key: sum(key.encode()) % 50])
def test_keys_are_numbered_as_a_dict_would_even_if_their_hashes_collide(monkeypatch, hash_of):
    monkeypatch.setattr(numbering, "key_hash", hash_of)
    choose, numbers, expected = random.Random(1), numbering.ConversationNumbers(), {}
    for batch in range(40):
        count = choose.choice([0, 3, 20, 200])
        keys = [f"c{choose.randrange(2000)}é" if batch % 3 else f"c{batch}-{n}" for n in range(count)]
        wanted = [expected.setdefault(key, len(expected)) for key in keys]
        assert numbers.assign(keys, numbering.key_hashes(keys) if count > 3 else None).tolist() == wanted
    assert {key: numbers.find(key) for key in expected} == expected
    assert numbers.find("absent") is None


def test_a_large_table_opens_without_decoding_its_ids_and_titles(archive, monkeypatch):  # noqa: F811
    monkeypatch.setattr(table, "MIN_PAGED_ROWS", 50)
    said = [Session(f"s{n}", f"Title {n}", messages=[Message("user", f"w{n}")]) for n in range(200)]
    add.add_sessions(archive.vault, said)
    add.flush_log(archive.vault)
    assert archive.find("w0", limit=1) == ["s0"]
    archive.restart()
    page, decoded = strings.Strings._page, []
    monkeypatch.setattr(strings.Strings, "_page", lambda *given: decoded.append(0) or page(*given))
    [hit] = archive.search("w137", limit=1).hits
    assert (hit.session.id, hit.session.title) == ("s137", "Title 137") and len(decoded) == 2
    archive.add("s7", "w7", "more")
    assert archive.find("w7 more") == ["s7"] and archive.vault.snapshot.catalog.size == 200


def test_deleting_an_origin_in_the_log_reaches_a_fork_that_lies_in_a_segment(archive):  # noqa: F811
    archive.add("origin", "walrus")
    archive.add("fork", Message("user", "walrus", inherited=True), "narwhal", forked_from="origin")
    add.flush_log(archive.vault)
    archive.add("other", "seal")
    assert archive.find("walrus") == ["origin"]
    delete.delete_sessions(archive.vault, ["origin"])
    assert archive.find("walrus") == ["fork"]
