"""Random archives, in segments and in the log, searched beside a scan of their text."""

import random
import re
import unicodedata

import pytest
import Stemmer

from cryo_daemon.vault.write import add
from cryo_protocol.sessions import Message, ToolOutput

WORDS = "run runs running sql postgresql Kiln kilns café CAFE retry retries foo x9 лес леса".split()  # noqa: SIM905
GAPS = [" ", " ", " ", ", ", ".", "(", "-", "\n", " 东京 ", "_"]
STEMMERS = Stemmer.Stemmer("english"), Stemmer.Stemmer("russian")


def plain(text):
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))


def stems(text):
    return {STEMMERS[not word.isascii()].stemWord(word) for word in re.findall(r"[^\W_]+", plain(text))}


@pytest.fixture(params=range(3))
def drawn(request, archive):
    """The generator, and each conversation's texts."""
    rng = random.Random(request.param)

    def text():
        return "".join(rng.choice(WORDS) + rng.choice(GAPS) for _ in range(rng.randint(1, 4)))

    titles, said = {}, {}
    for step in range(130):
        id = f"c{rng.randrange(80)}"
        titles.setdefault(id, text() if rng.random() < 0.5 else None)
        tool = Message("tool", "", tool_outputs=[ToolOutput(content=text())], hidden=True)
        said.setdefault(id, []).append(
            tool if rng.random() < 0.25 else Message(rng.choice(["user", "model"]), text())
        )
        archive.add(id, *said[id], title=titles[id])
        if step in (40, 90):
            add.flush_log(archive.vault)
    texts = {
        id: [titles[id] or "", *(m.content or m.tool_outputs[0].content for m in said[id])] for id in said
    }
    return rng, texts


def test_every_mode_finds_what_a_scan_finds(archive, drawn):
    rng, texts = drawn

    def holding(test):
        return {id for id, own in texts.items() if any(map(test, own))}

    def with_form(word):
        return holding(lambda text: stems(word) <= stems(text))

    for _ in range(40):
        masked = rng.random() < 0.3
        source = rng.choice([text for own in texts.values() for text in own if text])
        start = rng.randrange(len(source))
        delta = source[start : start + rng.randint(1, 12)]
        expected = holding(lambda text: delta.casefold() in text.casefold())  # noqa: B023
        assert set(archive.find(delta, mode="exact", masked=masked)) == expected, delta

        one, two, banned = rng.sample(WORDS, 3)
        pattern = re.compile(f"{one}.{two[0]}", re.IGNORECASE)
        assert set(archive.find(pattern.pattern, mode="regex", masked=masked)) == holding(pattern.search)

        inside = [with_form(word) | holding(lambda text: plain(word) in plain(text)) for word in (one, two)]  # noqa: B023
        found = archive.find(f"{one} {two}", masked=masked)
        assert sorted(found) == sorted(inside[0] & inside[1]), (one, two)
        as_words = with_form(one) & with_form(two)
        assert set(found[: len(as_words)]) == as_words
        assert set(archive.find(one, exclude=(banned,), masked=masked)) == inside[0] - with_form(banned)

        phrase = re.compile(rf"(?<![^\W_]){plain(one)}\s+{plain(two)}(?![^\W_])")
        expected = holding(lambda text: phrase.search(plain(text)))  # noqa: B023
        assert set(archive.find(f'"{one} {two}"', masked=masked)) == expected

        question = archive.search(f"was it {one} or {two}", limit=1000, masked=masked)
        assert {hit.session.id for hit in question.hits} == with_form(one) | with_form(two)
        assert question.total == len(question.hits)


def test_pages_of_any_sizes_neither_skip_nor_repeat(archive, drawn):
    rng, _ = drawn
    for _ in range(12):
        query = " ".join(rng.sample(WORDS, rng.choice([1, 2, 5])))
        how = {"mode": rng.choice(["auto", "auto", "exact"]), "masked": rng.random() < 0.3}
        whole, paged = archive.find(query, limit=1000, **how), []
        while True:
            page = archive.search(query, limit=rng.randint(1, 25), offset=len(paged), **how)
            assert page.total == len(whole) or (page.total_is_least and page.total <= len(whole))
            if not page.hits:
                break
            paged += [hit.session.id for hit in page.hits]
        assert paged == whole and len(set(whole)) == len(whole)
