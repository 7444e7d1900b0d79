"""Stemming for English and Russian, and the English stop words."""

import functools
import re
from collections.abc import Sequence

import numpy as np
import Stemmer

# A longer word is its own stem.
MAX_LETTERS = 40
_LATIN = re.compile(f"[a-z]{{2,{MAX_LETTERS}}}")
_CYRILLIC = re.compile(f"[а-я]{{3,{MAX_LETTERS}}}")
_CYRILLIC_IN_UTF8 = re.compile(rb"(?:\xd0[\xb0-\xbf]|\xd1[\x80-\x8f]){3,%d}+" % MAX_LETTERS)
# A mask of the bytes with which a word in UTF-8 starts, if it may differ from its stem.
INITIALS = np.isin(np.arange(256), list(b"abcdefghijklmnopqrstuvwxyz\xd0\xd1"))
# Indexes are sorted by stem, so they are valid only for the stemmer that made them.
VERSION: str = Stemmer.version()
# What the stemmer may put in place of the ending that it takes off. See `prefixes`.
_NEW_ENDINGS = ("", "e", "i", "l", "y", "ie")
LANGUAGES = frozenset(Stemmer.algorithms())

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
def stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)


@functools.lru_cache(256)
def stem(word: str) -> str:
    """The stem of a folded word; the word itself in any other script, or with a digit in it."""
    language = "english" if _LATIN.fullmatch(word) else "russian" if _CYRILLIC.fullmatch(word) else None
    stemmed: str = stemmer(language).stemWord(word) if language else word
    return stemmed if len(stemmed) > 1 else word


def of_all(words: Sequence[bytes]) -> list[bytes]:
    """The stems of words in UTF-8. This is several times as quick as calling `stem` on each."""
    stemmed = np.fromiter(words, object, len(words))
    is_english = np.fromiter(map(bytes.isalpha, words), bool, len(words))
    others = (~is_english).nonzero()[0]
    english = (is_english & (np.fromiter(map(len, words), np.int64, len(words)) <= MAX_LETTERS)).nonzero()[0]
    russian = others[
        np.fromiter(map(_CYRILLIC_IN_UTF8.fullmatch, stemmed[others].tolist()), bool, len(others))
    ]
    for language, rows, letter_bytes in (("english", english, 1), ("russian", russian, 2)):
        found = stemmer(language).stemWords(stemmed[rows].tolist())
        is_kept = np.fromiter(map(len, found), np.int64, len(rows)) > letter_bytes
        stemmed[rows[is_kept]] = np.fromiter(found, object, len(rows))[is_kept]
    listed: list[bytes] = stemmed.tolist()
    return listed


@functools.lru_cache(64)
def shorter_stems(prefix: str) -> list[bytes]:
    """In UTF-8, every stem that a word with this prefix can have, unless that stem has the prefix too."""
    if not (_LATIN.fullmatch(prefix) or _CYRILLIC.fullmatch(prefix)):
        return []
    starts = (prefix[:length] for length in range(1, len(prefix)))
    return [(start + ending).encode() for start in starts for ending in _NEW_ENDINGS]


def prefixes(stemmed: str) -> tuple[str, ...]:
    """Every word with this stem starts with one of these."""
    if not _LATIN.fullmatch(stemmed) or len(stemmed) < 3:
        return (stemmed,)
    # The stemmer rewrites only an ending: happy to happi, hoping to hope, possibility to possibl.
    usual = stemmed[:-1] if stemmed[-1] in "eily" else stemmed
    return (usual, stemmed[:-2] + "ying") if stemmed.endswith("ie") else (usual,)
