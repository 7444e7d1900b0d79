"""Postings come back from an index as they went in."""

import random

import pytest

from cryo_daemon.index import building
from cryo_daemon.index.part_index import PartIndex, StaleIndex
from cryo_daemon.index.terms import Match, Term
from cryo_daemon.store.disk import MemoryFile
from cryo_daemon.store.part import Slots
from cryo_daemon.store.records import Entry, Head, Piece
from cryo_daemon.store.tail import MemoryPart
from cryo_daemon.text.stems import stem


def part_of(texts):
    """One conversation: its title is at place 0, and its messages follow."""
    return MemoryPart(
        [Piece("ca", Head(1, len(texts), 1, 1), 1, [Entry(0, text) for text in texts])], Slots()
    )


def holders(index, match, text):
    return list(index.postings(Term(match, text)).places)


def test_every_word_of_a_skewed_corpus_across_many_blocks():
    choose = random.Random(1)
    said = [
        [f"w{int(choose.paretovariate(0.4))}" for _ in range(choose.randrange(12))] for _ in range(20_000)
    ]
    wanted = {}
    for place, words in enumerate(said, start=1):
        for word in set(words):
            wanted.setdefault(word, {})[place] = words.count(word)
    index = PartIndex.in_memory(part_of([" ".join(words) for words in said]))
    for word, counts in wanted.items():
        places, frequencies = index.postings(Term(Match.WHOLE, word))
        assert list(places) == list(counts)
        assert [min(4, frequency) for frequency in frequencies] == [
            min(4, count) for count in counts.values()
        ]
    assert index.lengths.tolist() == [0, *map(len, said)]
    assert holders(index, Match.PREFIX, "w1") == sorted(
        {p for w in wanted if w.startswith("w1") for p in wanted[w]}
    )


def test_parts_of_words():
    index = PartIndex.in_memory(
        part_of(["postgresql", "sqlite", "sql", "nosqlish", "f" * 300 + "sql" + "0" * 300])
    )
    assert holders(index, Match.WHOLE, "sql") == [3]
    assert holders(index, Match.PREFIX, "sql") == [2, 3]
    assert holders(index, Match.SUFFIX, "sql") == [1, 3]
    assert holders(index, Match.INSIDE, "sql") == [1, 2, 3, 4, 5]
    assert holders(index, Match.WHOLE, "zzz") == holders(index, Match.INSIDE, "zzz") == []


@pytest.mark.parametrize(
    "forms",
    [
        "retry retries retried retrying",
        "die dies dying",
        "hope hoping hoped",
        "possible possibility",
        "книга книги книгой",
    ],
)
def test_forms_of_a_word_find_each_other(forms):
    index = PartIndex.in_memory(part_of([*forms.split(), "retrieve diet hop posse книжник"]))
    for form in forms.split():
        assert holders(index, Match.FORMS, stem(form)) == list(range(1, len(forms.split()) + 1))


def test_an_index_with_no_words():
    assert holders(PartIndex.in_memory(part_of(["", "!?"])), Match.INSIDE, "a") == []


def test_an_index_made_for_another_segment_is_refused():
    file = MemoryFile("1.idx", b"".join(building.build(part_of(["a"]), b"one")))
    with pytest.raises(StaleIndex):
        PartIndex(file, b"other")
