import json
import os
import random

import numpy as np
import pytest

from cryo_daemon.index.vectors import FILE_NAME
from cryo_daemon.search import binary_quantization
from cryo_daemon.search.chunks import chunks
from cryo_daemon.vault.admin import maintenance
from cryo_daemon.vault.core.task import UNATTENDED, Unattended
from cryo_daemon.vault.delete import delete
from cryo_daemon.vault.embeddings import embed, model_files, vector_file
from cryo_protocol.errors import BadInput, Cancelled, Refused
from cryo_protocol.sessions import Message
from tests.conftest import Cryo
from tests.search import tiny_model

QUESTION = "what about that canine of mine"


@pytest.fixture
def pets(archive, model):
    archive.add("pet", "my puppy is ill", "See a vet.", source="home", created_at=2000)
    archive.add("pots", "which glaze", "One for your kiln.", title="Pottery", source="work", created_at=1000)


def near(archive, text, **how):
    return archive.find(text, mode="meaning", **how)


def test_without_a_model_search_goes_by_words_and_says_so(archive):
    archive.add("pet", "that canine", "Yes?")
    assert archive.find(QUESTION) == ["pet"]
    advice = archive.shell.run("search", QUESTION, terminal=True).err
    assert "turns on search by meaning" in advice and "pending" not in advice
    done = archive.shell.run("search", "--mode", "meaning", "dog")
    assert done.code == 1 and "cryo embed" in done.err
    assert embed.embed_texts(archive.vault, ["dog"]) is None
    assert "Would embed 2 messages" in archive.shell.ok("embed", "--dry-run")
    assert not (archive.vault.folder / "models").exists()


@pytest.mark.usefixtures("pets")
def test_meaning_joins_questions_but_not_lookups(archive):
    archive.add("long", "filler words. " * 200 + "Then I baked a loaf of sourdough.")
    archive.add("tool", "hello", Message("tool", "dog", hidden=True), Message("model", "dog", echo=True))
    embed.embed_archive(archive.vault)
    [hit] = archive.search(QUESTION, snippets=True, explain=True).hits
    assert (hit.session.id, hit.snippet.text) == ("pet", "my puppy is ill")
    assert hit.signals["meaning"] == hit.score > 0
    assert archive.find("canine") == archive.find(QUESTION, mode="words") == []
    assert near(archive, "canine") == ["pet"]
    assert near(archive, "canine", sources=("work",)) == near(archive, "canine", exclude=("ill",)) == []
    assert (
        archive.search("canine", mode="meaning", roles=("model",), snippets=True).hits[0].snippet.number == 2
    )
    assert near(archive, "yeast") == ["long"]

    archive.add("late", "a canine, not yet embedded")
    results = archive.search(QUESTION)
    assert {hit.session.id for hit in results.hits} == {"pet", "late"}
    assert results.notes == ["1 message is pending, and found by words alone."]

    dog, puppy, kiln = embed.embed_texts(archive.vault, ["dog", "puppy", "kiln"])
    assert dog.dtype == np.float32 and dog @ puppy == pytest.approx(1) and abs(dog @ kiln) < 0.2


def test_meaning_follows_the_few_hits_of_a_forgiving_lookup(archive, model):
    archive.add("words", "a hound, and then a canine, beside a kiln with clay and glaze and pottery")
    archive.add("near", "filler words", "ok", "My puppy is ill")
    archive.add("far", "bread")
    embed.embed_archive(archive.vault)
    results = archive.search("canine hound", fuzzy=True, snippets=True)
    assert [hit.session.id for hit in results.hits] == ["words", "near"] and results.total == 2
    assert "puppy" in results.hits[1].snippet.text and "The last hit was found by meaning" in results.notes[0]
    assert archive.find("vet", fuzzy=True)[0] == "near"
    for text, how in (
        ("canine hound", {"fuzzy": False}),
        ("canine hound", {"mode": "words"}),
        ("canine hound", {"as_you_type": True}),
        ('"canine" hound', {}),
        ("canine", {}),
    ):
        assert archive.find(text, **{"fuzzy": True} | how) == ["words"], (text, how)


def test_meaning_gives_way_to_words_that_are_sure_and_overrules_those_that_are_not(archive, model):
    archive.add("chance", "bread on tuesday")
    archive.add("exact", "loaf " * 9 + "ledger: the vet invoice is due")
    archive.add("near", "puppy vet ledger")
    for n in range(10):
        archive.add(f"other{n}", "kiln " * 60)
    embed.embed_archive(archive.vault)
    assert archive.find("due invoice vet ledger")[0] == "exact"
    assert archive.find("tuesday hound seemed poorly", mode="words") == ["chance"]
    assert archive.find("tuesday hound seemed poorly")[0] == "near"


def test_meaning_orders_hits_whose_words_are_alike_even_below_the_average(archive, model):
    for n in range(6):
        archive.add(f"dog{n}", "mine " + "dog " * (7 - n) + "kiln " * n)
    embed.embed_archive(archive.vault)
    assert archive.find(QUESTION)[2:] == ["dog2", "dog3", "dog4", "dog5"]
    hits = archive.search("what about that canine there").hits
    assert [hit.session.id for hit in hits][2:] == ["dog2", "dog3", "dog4", "dog5"] and hits[4].score < 0


def test_filters_apply_before_the_nearest_are_chosen(archive, model):
    for n in range(210):
        archive.add(f"near{n}", "dog", source="many")
    archive.add("far", "dog kiln bread", source="one")
    embed.embed_archive(archive.vault)
    assert "far" not in near(archive, "puppy", limit=1000)
    assert near(archive, "puppy", sources=("one",)) == ["far"]


@pytest.mark.usefixtures("pets")
def test_turns_come_first_and_newest_first_and_it_resumes(archive):
    assert "Embedded 1 message. 3 pending." in archive.shell.ok("embed", "--limit", 1)
    assert (near(archive, "dog"), near(archive, "clay", roles=("user",))) == (["pet"], [])
    assert embed.embed_new(archive.vault, UNATTENDED) is None
    archive.restart()
    assert embed.embed_archive(archive.vault, 1) == 1
    assert (near(archive, "clay", roles=("user",)), near(archive, "dog", roles=("model",))) == (["pots"], [])
    before = (archive.vault.folder / FILE_NAME).read_bytes()
    assert embed.embed_archive(archive.vault) == 2
    assert (archive.vault.folder / FILE_NAME).read_bytes().startswith(before)
    assert embed.embedding_coverage(archive.vault) == embed.EmbeddingCoverage(4, 0, "tiny", keeps_up=True)


def test_an_interruption_keeps_what_was_done(archive, model):
    class Impatient(Unattended):
        def progress(self, label, done, total):
            if done:
                raise Cancelled

    archive.add("long", *(f"dog {n}" for n in range(600)))
    with pytest.raises(Cancelled):
        embed.embed_archive(archive.vault, task=Impatient())
    archive.restart()
    state = embed.embedding_coverage(archive.vault)
    assert 0 < state.embedded < 600 and embed.embed_archive(archive.vault) == state.pending


@pytest.mark.usefixtures("pets")
def test_vectors_survive_compaction_and_obey_titles_deletes_and_purges(archive):
    archive.add("trip", "hello", title="Lisbon", updated_at=1)
    embed.embed_archive(archive.vault)
    maintenance.optimise_store(archive.vault, None)
    archive.restart()
    assert (near(archive, "dog"), near(archive, "porto")) == (["pet"], ["trip"])
    assert embed.embedding_coverage(archive.vault).pending == 0

    archive.add("trip", "hello", title="Sourdough", updated_at=2)
    assert near(archive, "porto") == []
    embed.embed_new(archive.vault, UNATTENDED)
    assert near(archive, "yeast") == ["trip"]

    path, centre = (
        archive.vault.folder / FILE_NAME,
        vector_file.vector_file_of(archive.vault).content.header.centre,
    )
    dog = binary_quantization.signs(embed.embed_texts(archive.vault, ["dog"])[0], centre)
    archive.shell.ok("delete", "pet", "--yes")
    assert near(archive, "dog") == [] and dog in path.read_bytes()
    archive.shell.ok("delete", "pet", "--purge", "--yes")
    assert not any(dog in file.read_bytes() for file in archive.vault.folder.iterdir() if file.is_file())
    archive.add("pet", "a flight")
    archive.restart()
    assert all(owner.key != "cpet" for owner in vector_file.vector_file_of(archive.vault).content.rows.owners)
    assert (near(archive, "dog"), near(archive, "clay")) == ([], ["pots"])

    assert "Removed the vectors of 3 messages" in archive.shell.ok("embed", "--off")
    assert not path.exists()


@pytest.mark.usefixtures("pets")
def test_what_was_read_before_a_purge_is_not_stored_after_it(archive):
    class Purging(Unattended):
        checks = 0

        def progress(self, label, done, total):
            self.checks = 1

        def check(self):
            if self.checks == 1 and "pet" in archive.find("puppy"):
                archive.shell.ok("delete", "pet", "--purge", "--yes")

    embed.embed_archive(archive.vault, task=Purging())
    assert {owner.key for owner in vector_file.vector_file_of(archive.vault).content.rows.owners} == {"cpots"}


@pytest.mark.usefixtures("pets")
def test_damage_costs_only_its_batch_which_is_embedded_again(archive):
    embed.embed_archive(archive.vault, 1)
    path = archive.vault.folder / FILE_NAME
    first = path.stat().st_size
    embed.embed_archive(archive.vault)
    archive.restart()
    content = bytearray(path.read_bytes())
    content[first - 10] ^= 1
    path.write_bytes(content + content[:7])
    assert embed.embedding_coverage(archive.vault).pending == 1
    assert embed.embed_archive(archive.vault) == 1
    archive.restart()
    assert vector_file.vector_file_of(archive.vault).content.is_sound and near(
        archive, "dog", roles=("user",)
    ) == ["pet"]


@pytest.mark.usefixtures("pets")
def test_another_model_or_a_wrong_hash_is_noticed(archive):
    embed.embed_archive(archive.vault)
    tiny_model.write(archive.vault.folder / "tiny", seed=1)
    assert "another model" in archive.search(QUESTION).notes[0]
    with pytest.raises(Refused, match="another model"):
        near(archive, "dog")
    assert embed.embed_archive(archive.vault) == 4 and near(archive, "dog") == ["pet"]

    tiny_model.install(archive.vault.folder, f'model_sha256 = "{"0" * 64}"')
    assert "SHA-256" in archive.search(QUESTION).notes[0]
    with pytest.raises(BadInput, match="SHA-256"):
        model_files.fetch_model(archive.vault)


def test_a_folder_that_holds_the_model_is_used_and_remembered(archive, home):
    pytest.importorskip("onnxruntime")
    archive.add("pet", "puppy")
    (archive.vault.folder / "config.toml").write_text('[meaning]\nmodel = "tiny"\nunload_after_seconds = 0.2')
    tiny_model.write(home / "copy")
    assert f"tiny is in {home / 'copy'}" in archive.shell.ok("models", "fetch", "--model-dir", "copy")
    archive.shell.ok("embed")
    assert near(archive, "dog") == ["pet"]
    Cryo.until(lambda: not vector_file.vector_file_of(archive.vault).model.is_loaded)
    assert near(archive, "dog") == ["pet"]


@pytest.mark.usefixtures("pets")
def test_associations_come_from_other_conversations_and_varied_sources(archive):
    for n in range(3):
        archive.add(f"same{n}", "hello", "a hound", "another hound", source="home")
    archive.add("else", "dog " * 10 + "kiln", source="work")
    embed.embed_archive(archive.vault)
    hits = [
        json.loads(line) for line in archive.shell.ok("associate", "pet#1", "-n", 3, "--json").splitlines()
    ]
    assert [hit["session"]["id"][:4] for hit in hits] == ["same", "same", "else"]
    assert all(0.9 < hit["score"] <= 1 for hit in hits) and hits[0]["snippet"]["text"].endswith("hound")
    assert "cosine" in archive.shell.screen("associate", "pet")
    assert archive.shell.found("associate", "pet#1", "--source", "work") == ["else"]
    reply = json.loads(archive.shell.ok("recall", "--json", "associate", "--speaker", "agent", "pet#1"))
    assert sorted(hit["id"] for hit in reply["data"]["hits"]) == ["same0#2", "same1#2", "same2#2"]
    reply = json.loads(archive.shell.ok("recall", "--json", "search", "glaze"))
    assert [(hit["id"], *hit["ranks"]) for hit in reply["data"]["hits"][:2]] == [
        ("pots#1", "fts"),
        ("pots#2", "vector"),
    ]


def test_the_daemon_keeps_up_and_never_loads_the_runtime_itself(cryo):
    pytest.importorskip("onnxruntime")
    cryo.configure("")
    tiny_model.install(cryo.db)
    cryo.ok("embed")
    cryo.add([{"id": name, "messages": [{"role": "user", "content": name}]} for name in ("puppy", "hound")])
    cryo.until(lambda: "puppy" in cryo.ok("search", "--mode", "meaning", "dog"))
    assert [hit.session.id for hit in cryo.client().associate("puppy#1").hits] == ["hound"]
    if os.path.exists(maps := f"/proc/{cryo.status().pid}/maps"):
        with open(maps) as mapped:
            assert "onnxruntime" not in mapped.read()


def test_chunks_cover_a_text_and_a_cap_spreads_them():
    rng = random.Random(1)
    for _ in range(100):
        text = "x" + "".join(rng.choices(["word ", "end. ", "\n\n", "東京", "a" * 90], k=rng.randrange(400)))
        every = chunks(text, 10**6)
        assert "".join(part for _, part in every) == text
        assert all(text.startswith(part, start) and len(part) <= 640 for start, part in every)
        assert chunks(text, 2) == (every if len(every) < 3 else [every[0], every[-1]])
    assert chunks(" \n", 3) == []


def test_signs_estimate_cosines():
    rng = np.random.default_rng(0)
    query = rng.normal(size=380).astype(np.float32)
    others = rng.normal(size=(200, 380)) + np.linspace(-1, 3, 200)[:, None] * query
    true = others @ query / np.linalg.norm(others, axis=1) / np.linalg.norm(query)
    centre = bytes(4 * 380)
    bits = np.array([np.frombuffer(binary_quantization.signs(other, centre), np.uint8) for other in others]).T
    assert np.abs(binary_quantization.cosines(query, centre, bits) - true).mean() < 0.04


def test_the_real_model(archive):
    pytest.importorskip("onnxruntime")
    archive.add("pet", "The puppy keeps being sick after meals.")
    archive.add("tax", "When is the quarterly return due?")
    archive.add("net", "Requests fail, so back off exponentially and try once more.")
    try:
        model_files.fetch_model(archive.vault)
    except Refused as refusal:
        if "SHA-256" in str(refusal):
            raise
        pytest.skip(f"the model cannot be had: {refusal}")
    embed.embed_archive(archive.vault)
    assert near(archive, "my dog is ill") == ["pet"]
    assert archive.find("that thing about the retry logic")[0] == "net"


@pytest.mark.usefixtures("pets")
def test_a_warm_worker_uses_the_latest_vectors(archive, monkeypatch):
    monkeypatch.setattr("cryo_daemon.vault.query.search.MAX_READS_IN_DAEMON", 0)
    embed.embed_archive(archive.vault)
    assert near(archive, "dog", snippets=True)[0] == "pet"
    archive.add("later", "dog")
    embed.embed_archive(archive.vault)
    assert "later" in near(archive, "dog", snippets=True)[:2]


@pytest.mark.usefixtures("pets")
def test_a_warm_worker_follows_vectors_that_were_made_again(archive, monkeypatch):
    monkeypatch.setattr("cryo_daemon.vault.query.search.MAX_READS_IN_DAEMON", 0)
    embed.embed_archive(archive.vault)
    assert near(archive, "kiln", snippets=True)[0] == "pots"
    embed.turn_off_embedding(archive.vault)
    delete.delete_sessions(archive.vault, ["pet"])
    embed.embed_archive(archive.vault)
    assert near(archive, "kiln", snippets=True) == ["pots"]
