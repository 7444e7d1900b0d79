"""Word forms, for English and Russian, and the English words that say nothing of a topic."""

import functools
import itertools
import re
from collections.abc import Sequence

import Stemmer

_LATIN = re.compile("[a-z]{2,40}")
_CYRILLIC = re.compile("[а-я]{3,40}")
_IN_UTF8 = {
    "english": re.compile(_LATIN.pattern.encode()),
    "russian": re.compile(rb"(?:\xd0[\xb0-\xbf]|\xd1[\x80-\x8f]){3,40}"),
}
# Indexes are sorted by stem, so they hold only for the stemmer that made them.
VERSION: str = Stemmer.version()

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being between both but by
    can could d did do does doing don down during each few for from had has have having he her here hers him
    his how i if in into is it its just ll m me more most my myself no nor not now of off on once only or
    other our ours out over own re s same she should so some such t than that the their theirs them then there
    these they this those through to too under until up ve very was we were what when where which while who
    whom why will with would you your yours
    """.split()  # noqa: SIM905
)


@functools.cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)


@functools.lru_cache(256)
def stem(word: str) -> str:
    """The stem of a folded word; the word itself in any other script, or with a digit in it."""
    language = "english" if _LATIN.fullmatch(word) else "russian" if _CYRILLIC.fullmatch(word) else None
    stemmed: str = _stemmer(language).stemWord(word) if language else word
    return stemmed if len(stemmed) > 1 else word


def of_all(words: Sequence[bytes]) -> list[bytes]:
    """As `stem` on each, in UTF-8, but several times as quick."""
    stemmed = list(words)
    for language, pattern in _IN_UTF8.items():
        numbers = list(itertools.compress(itertools.count(), map(pattern.fullmatch, words)))
        shortest = 2 if language == "english" else 4
        for number, found in zip(
            numbers, _stemmer(language).stemWords([words[n] for n in numbers]), strict=True
        ):
            if len(found) >= shortest:
                stemmed[number] = found
    return stemmed


def beginnings(stemmed: str) -> tuple[str, ...]:
    """Every word with this stem starts with one of these."""
    if not _LATIN.fullmatch(stemmed) or len(stemmed) < 3:
        return (stemmed,)
    # The stemmer rewrites only an ending: happy to happi, hoping to hope, possibility to possibl.
    usual = stemmed[:-1] if stemmed[-1] in "eily" else stemmed
    return (usual, stemmed[:-2] + "ying") if stemmed.endswith("ie") else (usual,)
