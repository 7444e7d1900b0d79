"""Word forms, for English and Russian, and the English words that say nothing of a topic."""

import functools
import re
from collections.abc import Sequence

import Stemmer

_LATIN = re.compile("[a-z]{2,40}")
_CYRILLIC = re.compile("[а-я]{3,40}")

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


def stem(word: str) -> str:
    """The stem of a folded word; the word itself in any other script, or with a digit in it."""
    language = "english" if _LATIN.fullmatch(word) else "russian" if _CYRILLIC.fullmatch(word) else None
    stemmed: str = _stemmer(language).stemWord(word) if language else word
    return stemmed if len(stemmed) > 1 else word


def with_stem(stemmed: str, candidates: Sequence[str]) -> list[int]:
    """The indexes of the words whose stem this is. Quicker than `stem` on each."""
    language = "english" if stemmed.isascii() else "russian"
    rough = _stemmer(language).stemWords(candidates)
    return [
        at for at, word in enumerate(candidates) if stemmed in (rough[at], word) and stem(word) == stemmed
    ]


def beginnings(stemmed: str) -> tuple[str, ...]:
    """Every word with this stem starts with one of these, so the index need not store stems."""
    if not _LATIN.fullmatch(stemmed) or len(stemmed) < 3:
        return (stemmed,)
    # The stemmer rewrites only an ending: happy to happi, hoping to hope, possibility to possibl.
    usual = stemmed[:-1] if stemmed[-1] in "eily" else stemmed
    return (usual, stemmed[:-2] + "ying") if stemmed.endswith("ie") else (usual,)
