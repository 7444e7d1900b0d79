"""Postings come back from an index as they went in."""

import random

import pytest

from cryo_daemon.index import builder, tokens, vocabulary
from cryo_daemon.index.part_index import PartIndex, StaleIndex
from cryo_daemon.index.terms import Match, Term
from cryo_daemon.store.disk import MemoryFile
from cryo_daemon.store.memtable import MemoryPart
from cryo_daemon.store.numbering import ConversationNumbers
from cryo_daemon.store.records import Delta, Entry, HeadRecord
from cryo_daemon.text import stems
from cryo_daemon.text.stems import of_all, stem


def part_of(texts):
    """One conversation: its title is document 0, and its messages follow."""
    return MemoryPart(
        [Delta("ca", HeadRecord(1, len(texts), 1, 1), 1, [Entry(0, text) for text in texts])],
        ConversationNumbers(),
    )


def matching_docs(index, match, text):
    return index.postings(Term(match, text))[0].tolist()


def test_every_word_of_a_skewed_corpus_across_many_blocks():
    choose = random.Random(1)
    said = [
        [f"w{int(choose.paretovariate(0.4))}" for _ in range(choose.randrange(12))] for _ in range(20_000)
    ]
    wanted = {}
    for doc, words in enumerate(said, start=1):
        for word in set(words):
            wanted.setdefault(word, {})[doc] = words.count(word)
    index = PartIndex.in_memory(part_of([" ".join(words) for words in said]))
    for word, counts in wanted.items():
        docs, frequencies = index.postings(Term(Match.WHOLE, word))
        assert list(docs) == list(counts)
        assert [min(4, frequency) for frequency in frequencies] == [
            min(4, count) for count in counts.values()
        ]
    assert index.lengths.tolist() == [0, *map(len, said)]
    assert matching_docs(index, Match.PREFIX, "w1") == sorted(
        {p for w in wanted if w.startswith("w1") for p in wanted[w]}
    )


def test_parts_of_words():
    index = PartIndex.in_memory(
        part_of(["postgresql", "sqlite", "sql", "nosqlish", "f" * 300 + "sql" + "0" * 300])
    )
    assert matching_docs(index, Match.WHOLE, "sql") == [3]
    assert matching_docs(index, Match.PREFIX, "sql") == [2, 3]
    assert matching_docs(index, Match.SUFFIX, "sql") == [1, 3]
    assert matching_docs(index, Match.INSIDE, "sql") == [1, 2, 3, 4, 5]
    assert matching_docs(index, Match.WHOLE, "zzz") == matching_docs(index, Match.INSIDE, "zzz") == []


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
        assert matching_docs(index, Match.FORMS, stem(form)) == list(range(1, len(forms.split()) + 1))


def inflected(choose):
    """Words of several scripts, with more forms to a stem than one list can hold."""
    english = "s ed ing ings er ers ation ations ator ive ively al ally ness ful ment y ies ied ying e"
    russian = "а ы е у ой ою ам ами ах ом ов ей ий ая ое ые ого ому"
    return [
        *(
            root + ending
            for root in ("gener", "hop", "d", "l", "sk", "us")
            for ending in ["", *english.split()]
        ),
        *(root + ending for root in ("книг", "дом", "я") for ending in ["", *russian.split()]),
        *(f"{'long' * 4}{ending}" for ending in ["", "1", "2", *english.split()]),
        *("".join(choose.choices("abiesy1жα", k=choose.randint(1, 6))) for _ in range(300)),
    ]


def test_stems_in_bulk_are_the_same():
    words = inflected(random.Random(2))
    assert of_all([word.encode() for word in words]) == [stem(word).encode() for word in words]


@pytest.mark.parametrize("page_lines", [1, 7, 8192])
def test_every_kind_of_term_finds_what_a_scan_does(monkeypatch, page_lines):
    monkeypatch.setattr(vocabulary, "PAGE_LINES", page_lines)
    choose = random.Random(page_lines)
    words = inflected(choose)
    said = [choose.choices(words, k=choose.randrange(9)) for _ in range(600)]
    index = PartIndex.in_memory(part_of([" ".join(text) for text in said]))
    tests = {
        Match.WHOLE: str.__eq__,
        Match.PREFIX: str.startswith,
        Match.SUFFIX: str.endswith,
        Match.INSIDE: str.__contains__,
        Match.FORMS: lambda word, text: stem(word) == text,
    }
    for match, test in tests.items():
        for word in choose.sample(words, 60):
            text = stem(word) if match is Match.FORMS else word
            matching = {one for one in words if test(one, text)}
            scanned = [doc for doc, held in enumerate(said, 1) if not matching.isdisjoint(held)]
            assert matching_docs(index, match, text) == scanned, (match, text)
    for held in filter(None, said[:100]):
        scanned = {doc for doc, other in enumerate(said, 1) if set(held) <= set(other)}
        assert scanned <= set(index.intersect([Term(Match.WHOLE, word) for word in held]).tolist())


def test_a_prefix_finds_words_whose_stems_lie_on_other_pages(monkeypatch):
    monkeypatch.setattr(vocabulary, "PAGE_LINES", 1)
    words = [*inflected(random.Random(3)), "possibility", "possibilities", "possibim", "early", "earlx"]
    index = PartIndex.in_memory(part_of(words))
    for prefix in {word[:end] for word in words for end in range(1, len(word) + 1)}:
        scanned = [doc for doc, word in enumerate(words, 1) if word.startswith(prefix)]
        assert matching_docs(index, Match.PREFIX, prefix) == scanned, prefix


def test_the_forms_of_a_word_add_up_to_its_frequency():
    index = PartIndex.in_memory(part_of(["retry retries retry", "retried"]))
    assert index.postings(Term(Match.FORMS, stem("retry")))[1].tolist() == [3, 1]


def test_an_index_made_with_another_stemmer_is_refused(monkeypatch):
    assert stems.VERSION in builder.INDEX_VERSION
    file = MemoryFile("1.idx", b"".join(builder.build(part_of(["a"]))))
    monkeypatch.setattr(builder, "INDEX_VERSION", builder.INDEX_VERSION.replace(stems.VERSION, "0"))
    with pytest.raises(StaleIndex):
        PartIndex(file, b"")


def test_an_index_with_no_words():
    assert matching_docs(PartIndex.in_memory(part_of(["", "!?"])), Match.INSIDE, "a") == []


def test_an_index_made_for_another_segment_is_refused():
    file = MemoryFile("1.idx", b"".join(builder.build(part_of(["a"]), b"one")))
    with pytest.raises(StaleIndex):
        PartIndex(file, b"other")


def test_texts_that_are_counted_in_slices_give_the_same_index(monkeypatch):
    texts = ["short", "cats cat c++ " * 9 + "Straße " + "x" * 70 + "# cats", "cat", "dog " * 20]
    whole = b"".join(builder.build(part_of(texts)))
    monkeypatch.setattr(tokens, "SLICE_CHARACTERS", 16)
    assert b"".join(builder.build(part_of(texts))) == whole


def test_words_are_found_on_pages_whose_first_stems_are_cut(monkeypatch):
    monkeypatch.setattr(vocabulary, "PAGE_LINES", 2)
    said = [f"{'7' * vocabulary.MAX_FIRST_STEM_BYTES}{number}" for number in range(9)]
    index = PartIndex.in_memory(part_of(said))
    assert [matching_docs(index, Match.WHOLE, word) for word in said] == [[doc] for doc in range(1, 10)]
