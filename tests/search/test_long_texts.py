"""A long message costs a small multiple of its size. See also tests/bench/huge_message.py."""

import io
import json
import tracemalloc

import pytest

from cryo_daemon.index import builder, tokens
from cryo_daemon.index.terms import Match, Term
from cryo_daemon.ingest.jsonstream import JsonStream
from cryo_daemon.search.patterns import Exact, Phrase, Text, Word
from cryo_daemon.search.snippets import cut
from tests.index.test_postings import part_of

UNITS = ["some words ", "oneword", "русские слова ", "東京大学"]


def peak_of(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("unit", UNITS)
def test_indexing_takes_a_few_times_the_size(unit, monkeypatch):
    monkeypatch.setattr(tokens, "SLICE_CHARACTERS", 1 << 15)
    text = unit * (2_000_000 // len(unit))
    part = part_of([text])
    assert peak_of(lambda: list(builder.build(part))) < 6 * len(text.encode())


@pytest.mark.parametrize("pattern", [Word(Term(Match.FORMS, "needl")), Exact("NEEDLE"), Phrase("needle")])
def test_a_snippet_far_into_a_text_that_folds_to_another_length(pattern):
    text = Text("Straße " + "some words " * 200_000 + "Maße Needle ends")
    text.folded(pattern.fold)
    assert peak_of(lambda: cut(text, [pattern])) < len(text.raw)
    line, [(start, end)] = cut(text, [pattern])
    assert line[start:end] == "Needle"


def test_a_long_phrase_is_found_across_any_white_space_without_a_list_of_all_words():
    phrase = "a b c d e f g h i j k l m n"
    text = Text("some words " * 100_000 + phrase.replace(" ", " \n" * 5000))
    assert peak_of(lambda: text.contains(Phrase(phrase))) < 4 * len(text.raw)
    assert text.contains(Phrase(phrase))


def test_a_huge_word_is_not_copied_to_be_stemmed():
    text, cat = "cats" + "s" * 1_000_000 + " cats", Word(Term(Match.FORMS, "cat"))
    assert peak_of(lambda: list(cat.spans(text))) < len(text) / 2
    assert list(cat.spans(text)) == [(len(text) - 4, len(text))]


def test_the_text_of_a_large_json_element_is_freed_and_lines_are_still_counted():
    data = json.dumps([{"text": "я" * 1_000_000}, {"text": "b"}], indent=1).encode()
    stream = JsonStream(io.BytesIO(data))
    tracemalloc.start()
    try:
        seen = [(stream.place(), tracemalloc.get_traced_memory()[0]) for _ in stream.elements()]
    finally:
        tracemalloc.stop()
    assert [doc for doc, _ in seen] == ["line 2, element 1", "line 5, element 2"]
    assert seen[0][1] < len(data)
