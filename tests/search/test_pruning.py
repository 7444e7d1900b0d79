"""What a search skips must not change its answer: pairs of common words, and scores below the top."""

import random
import re

import pytest

from cryo_daemon.index import pairs, part_index
from cryo_daemon.search import ranking, scope, scoring
from cryo_daemon.text import words
from cryo_daemon.vault.core import indexes
from cryo_daemon.vault.write import add
from cryo_protocol.sessions import Message, Session

COMMON = ["self", "return", "none", "if", "selfs", "café"]
RARE = ["myself", "returned", "iffy", "東京", "nonesuch"]
GAPS = [" ", " ", "\n  ", "\u00a0", ".", "_", " = ", "): ", "+ ", "\0", "→"]


@pytest.fixture
def small_zones(monkeypatch):
    monkeypatch.setattr(pairs, "COMMON_TERMS", 300)
    monkeypatch.setattr(pairs, "ZONE_TERMS", 12)
    monkeypatch.setattr(pairs, "_BLOCK_KEYS", 50)
    monkeypatch.setattr(part_index, "MIN_TERMS_FOR_PAIRS", 0)
    monkeypatch.setattr(part_index, "_TERMS_PER_PAGE", 1)


def fill(archive, said):
    sessions = [Session(id, messages=[Message("user", text) for text in own]) for id, own in said.items()]
    assert not add.add_sessions(archive.vault, sessions).failed


@pytest.mark.usefixtures("small_zones")
@pytest.mark.parametrize("seed", range(2))
def test_phrases_of_common_words_are_found_as_a_scan_finds_them(archive, seed):
    choose = random.Random(seed)

    def text():
        chosen = choose.choices(COMMON + RARE, [12] * len(COMMON) + [1] * len(RARE), k=choose.randint(1, 7))
        return "".join(word + choose.choice(GAPS) for word in chosen)

    def holding(test):
        return {id for id, own in said.items() if any(map(test, own))}

    said = {f"c{n}": [text(), text()] for n in range(120)}
    fill(archive, said)
    add.flush_log(archive.vault)
    for _ in range(60):
        masked, source = choose.random() < 0.3, choose.choice(choose.choice(list(said.values())))
        start = choose.randrange(len(source))
        piece = source[start : start + choose.randint(6, 18)]
        expected = holding(lambda text: piece in text)  # noqa: B023
        assert set(archive.find(piece, mode="exact", masked=masked)) == expected, piece

        one, two, three = choose.choices(COMMON + RARE[:1], k=3)
        pattern = re.compile(f"{one[1:]} {two}.{three[:3]}")
        assert set(archive.find(pattern.pattern, mode="regex", masked=masked)) == holding(pattern.search)
        for quoted in (f"{one} {two}", f"{one}.{two} {three}"):
            phrase = re.escape(words.fold(quoted)).replace(r"\ ", r"\s+")
            whole = re.compile(rf"(?<![a-z]){phrase}(?![a-z])")
            expected = holding(lambda text: whole.search(words.fold(text)))  # noqa: B023
            assert set(archive.find(f'"{quoted}"', masked=masked)) == expected, quoted


@pytest.mark.usefixtures("small_zones")
def test_a_rare_phrase_of_common_words_reads_little(archive, monkeypatch):
    said = {f"c{n}": [f"def f{n}(self): return self.x"] for n in range(200)}
    fill(archive, said | {"wanted": ["x = self\n  return x"]})
    read, reads = scope.SearchScope._read, []
    monkeypatch.setattr(scope.SearchScope, "_read", lambda *given: reads.append(0) or read(*given))
    assert archive.find('"self return"', limit=10) == ["wanted"]
    assert len(reads) < 5


@pytest.mark.parametrize("seed", range(2))
def test_the_top_hits_are_those_of_scoring_everything(archive, monkeypatch, seed):
    monkeypatch.setattr(ranking, "_FIRST_SORTED", 1)
    monkeypatch.setattr(scoring, "_FEW_POSTINGS", 0)
    monkeypatch.setattr(scope, "_COMMON_POSTINGS", 100)
    choose, vocabulary = random.Random(seed), [f"w{n}" for n in range(12)]

    def message():
        chosen = choose.choices(vocabulary, range(1, 13), k=choose.choice([1, 2, 5, 30]))
        return Message(choose.choice(["user", "model"]), " ".join(chosen), hidden=choose.random() < 0.2)

    threads = {f"c{n}": [message() for _ in range(choose.randint(1, 4))] for n in range(300)}
    for stage in range(3):
        chosen = choose.sample(list(threads), 15) if stage else list(threads)
        for id in chosen:
            threads[id].append(message())
        sessions = [Session(id, source=f"s{id[-1]}", messages=list(threads[id])) for id in chosen]
        add.add_sessions(archive.vault, sessions)
        if stage < 2:
            add.flush_log(archive.vault)
    for _ in range(25):
        # The commas keep the words from ever standing as a phrase, whose check a limit may cut short.
        query = ", ".join(choose.sample(vocabulary, choose.choice([1, 2, 5])))
        how = choose.choice([{}, {"sources": ("s1", "s2", "s3")}, {"roles": ("user",)}, {"masked": True}])
        with monkeypatch.context() as unpruned:
            unpruned.setattr(ranking, "_FIRST_SORTED", 1000)
            everything = [(hit.session.id, hit.score) for hit in archive.search(query, limit=300, **how).hits]
        limit = choose.choice([1, 10, 40])
        top = [(hit.session.id, hit.score) for hit in archive.search(query, limit=limit, **how).hits]
        assert top == everything[:limit] and top, query


@pytest.mark.usefixtures("small_zones")
def test_the_first_letters_typed_find_common_words_in_a_large_part_and_later_ones_find_all(
    archive, monkeypatch
):
    monkeypatch.setattr(part_index, "MAX_PAGES_WHILE_TYPING", 0)
    fill(archive, {f"c{n}": [f"self return x{n}"] for n in range(120)} | {"rare": ["sesame quince"]})
    assert "rare" not in archive.find("se", as_you_type=True, limit=120)
    assert archive.find("ses", as_you_type=True) == archive.find("q", as_you_type=True) == ["rare"]
    assert len(archive.find("se*")) == 121


def test_caches_are_emptied_once_when_searches_pause(archive, monkeypatch):
    archive.add("one", "amber birch")
    assert archive.find('"amber birch"') == ["one"] and not archive.vault.indexes.release_if_idle()
    monkeypatch.setattr(indexes, "IDLE_SECONDS", 0)
    assert archive.vault.indexes.release_if_idle() and not archive.vault.indexes.release_if_idle()
    assert not scope.TEXT_CACHE._items and not part_index.PAGES._items
    assert archive.find('"amber birch"') == ["one"]
