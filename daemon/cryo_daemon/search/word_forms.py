"""Finding a word's forms in the languages that the index does not stem, at query time.

Stemming every word in every language would harm English: German makes `serve` a form of `server`. So a word
of the vocabulary counts as a form only if it shares a stem in some language *and* is used in that language,
which the function words around a few of its occurrences tell. An English word ends the search at once.
Occurrences are read through the scope, so a masked reader learns nothing from a secret.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

from cryo_daemon.index.terms import Match, Term
from cryo_daemon.search.patterns import Text, Word
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.text import languages, stems, words

_MIN_STEM = 3
_MAX_FORMS = 12
_MAX_TRIED = 24
_SAMPLES = 3
_CONTEXT_CHARACTERS = 100
_LETTERS = re.compile("[a-z]+")


def other_forms(scope: SearchScope, term: Term, word: str, typed: str, spoken: Sequence[str]) -> list[str]:
    """The forms and spellings of the folded `word` that its `term` lacks.

    `typed` is the query, and `spoken` names its languages if they are known.
    """
    if not _MIN_STEM <= len(word) <= stems.MAX_LETTERS or any(map(str.isdigit, word)):
        return []
    if language := languages.of_script(word):
        return list(_same_stem(scope, word, [language]))[:_MAX_TRIED]
    if not word.isascii():
        return []
    spellings = _spellings(scope, word, typed)
    used_in = set(spoken) or _used_in(scope, term)
    possible = languages.LATIN if used_in is None else sorted(used_in)
    candidates = (
        (form, shared)
        for form, shared in _same_stem(scope, word, possible).items()
        if stems.stem(form) != term.text
    )
    # A word that the reader cannot see takes no place among those that are tried.
    seen = (
        (form, shared, used)
        for form, shared in candidates
        if (used := _used_in(scope, Term(Match.WHOLE, form))) is not None
    )
    forms = (form for form, shared, used in itertools.islice(seen, _MAX_TRIED) if shared & used)
    return [*spellings, *itertools.islice(forms, _MAX_FORMS)]


def _spellings(scope: SearchScope, word: str, typed: str) -> list[str]:
    """`Müller` for `Mueller`, and the reverse."""
    as_typed = Text(typed).find(Word(Term(Match.WHOLE, word)), _SAMPLES)
    spelled_out = {words.fold(languages.spelled_out(typed[start:end])) for start, end in as_typed} - {word}
    with_umlauts = [
        short
        for short in languages.without_digraphs(word)
        if any(
            languages.spelled_out(written) == word
            for written, _ in _occurrences(scope, Term(Match.WHOLE, short))
        )
    ]
    return [*sorted(spelled_out), *with_umlauts]


def _same_stem(scope: SearchScope, word: str, among: Sequence[str]) -> dict[str, set[str]]:
    """The other words that have its stem in any of these languages, and in which. Shortest first."""
    found: dict[str, set[str]] = {}
    listed: dict[Term, list[str]] = {}
    for language in among:
        if len(stem := languages.stems_in(language, [word])[0]) < _MIN_STEM:
            continue
        # A stemmer may rewrite the last letter of a stem, and Arabic's also removes prefixes.
        start = stem[: max(_MIN_STEM, len(stem) - 1)]
        term = Term(Match.INSIDE, stem) if language == "arabic" else Term(Match.PREFIX, start)
        if term not in listed:
            listed[term] = list(scope.corpus.index.words([term]))
        for other, its_stem in zip(listed[term], languages.stems_in(language, listed[term]), strict=True):
            if its_stem == stem and other != word:
                found.setdefault(other, set()).add(language)
    return dict(sorted(found.items(), key=lambda item: (len(item[0]), item[0])))


def _used_in(scope: SearchScope, term: Term) -> set[str] | None:
    """The languages in which it occurs: none if most samples are English, and None if it does not occur."""
    english, foreign = 0, []
    for _, around in _occurrences(scope, term):
        if found := _languages_of(around):
            foreign.append(found)
        elif (english := english + 1) > _SAMPLES / 2:
            break
    if english > len(foreign):
        return set()
    return set().union(*foreign) or None


def _languages_of(text: str) -> Sequence[str]:
    """A text with accents and no function word at all may be in any language but English."""
    folded = words.fold(text)
    found = set(_LETTERS.findall(folded))
    is_foreign = folded.isascii() and not text.isascii() and not found & stems.STOP_WORDS
    return languages.detect(found) or (languages.LATIN if is_foreign else ())


def _occurrences(scope: SearchScope, term: Term) -> Iterator[tuple[str, str]]:
    """A word of the term as it is written, and the text around it, in each of a few documents."""
    docs = scope.postings(term).docs
    texts = (scope.read(doc)[0] for doc in map(int, docs[:: max(1, len(docs) // _SAMPLES)]))
    found = (
        (text.raw[start:end], text.raw[max(0, start - _CONTEXT_CHARACTERS) : end + _CONTEXT_CHARACTERS])
        for text in texts
        for start, end in text.find(Word(term), 1)
    )
    return itertools.islice(found, _SAMPLES)
