"""The array tokeniser against the plain definition of terms in `text/words.py`."""

import sys
from collections import Counter
from unittest import mock

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cryo_daemon.index import tokens
from cryo_daemon.index.terms import Match, literal_terms
from cryo_daemon.index.tokens import count_terms
from cryo_daemon.index.word_list import WordList, merged
from cryo_daemon.text import words

AWKWARD = "aAbBéÉßẞİıſΣςσЁёйЙǅﬁ東京한ไ０²①\u0301\u00ad\ufe0f😀+#_-.’ \n\0"
TEXTS = st.text(AWKWARD, max_size=40) | st.text(max_size=40) | st.text("ab ", max_size=90)


def plain_terms(text):
    folded, terms = words.fold(text), Counter()
    for run in words.runs(folded):
        if run.paired:
            terms.update(run.text[at : at + 2] for at in range(len(run.text)))
        else:
            terms[run.text] += 1
            terms.update(sign for sign in folded[run.end : run.end + 1] if sign in words.SUFFIX_SIGNS)
    return terms


def counted(texts):
    counts, found = count_terms(texts), [Counter() for _ in texts]
    vocabulary = counts.vocabulary.as_bytes()
    for term, text, frequency in zip(counts.terms, counts.texts, counts.frequencies, strict=True):
        assert vocabulary[term].decode() not in found[text]
        found[text][vocabulary[term].decode()] = frequency
    return found


def test_words_are_found_in_code_and_in_unspaced_scripts():
    assert counted(["foo.bar(baz) Café C++", "用nginx在東京"]) == [
        Counter(["foo", "bar", "baz", "cafe", "c", "+"]),
        Counter(["用", "nginx", "在東", "東京", "京"]),
    ]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(TEXTS, min_size=1, max_size=5))
def test_counts_agree_with_the_plain_definition(texts):
    assert counted(texts) == [plain_terms(text) for text in texts]


def test_more_distinct_words_than_the_hash_table_has_slots():
    text = " ".join(f"w{number:x}-{number:012x}" for number in range(150_000))
    assert counted([text]) == [Counter(text.replace("-", " ").split())]


def test_folding_twice_changes_nothing_for_any_character():
    every = "".join(chr(code) for code in range(min(sys.maxunicode, 0x1FFFF)) if not 0xD800 <= code <= 0xDFFF)
    assert words.fold(words.fold(every)) == words.fold(every) == words.fold(every.casefold())


@settings(derandomize=True, deadline=None, max_examples=500)
@given(TEXTS, st.integers(0, 20), st.integers(1, 12))
def test_a_text_holds_the_terms_of_any_substring(text, start, length):
    tests = {Match.WHOLE: str.__eq__, Match.PREFIX: str.startswith, Match.SUFFIX: str.endswith}
    [held] = counted([text])
    for term in literal_terms(words.fold(text.casefold()[start : start + length]), whole_words=False):
        assert any(tests.get(term.match, str.__contains__)(word, term.text) for word in held), term


@settings(derandomize=True, deadline=None, max_examples=500)
@given(TEXTS | st.text("aß+東 ", max_size=60), st.integers(4, 12))
def test_slices_lose_no_term_and_add_only_single_unspaced_characters(text, size):
    # A slice of nothing but marks that are dropped would part the pair of characters around it.
    assume(all(words.fold(text[start : start + size]) for start in range(len(text) - size + 1)))
    with mock.patch.multiple(tokens, SLICE_CHARACTERS=size, _SLICES_MERGED=3):
        counts = tokens.count_long(text)
    terms = map(bytes.decode, counts.vocabulary.as_bytes())
    found = Counter(dict(zip(terms, counts.frequencies, strict=True)))
    assert len(found) == len(counts.vocabulary)
    assert not plain_terms(text) - found
    assert all(len(term) == 1 and words.kind_of(term) == words.PAIRED for term in found - plain_terms(text))


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.lists(
        st.lists(st.text("ab", min_size=1, max_size=2) | st.text("aя", min_size=8, max_size=18), unique=True)
    )
)
def test_merged_lists_of_words_have_each_once_in_order_of_first_appearance(lists):
    every = [word.encode() for listed in lists for word in listed]
    distinct, index_of = merged([WordList.of([word.encode() for word in listed], {}) for listed in lists])
    assert distinct.as_bytes() == list(dict.fromkeys(every))
    assert distinct.take(index_of).as_bytes() == every
