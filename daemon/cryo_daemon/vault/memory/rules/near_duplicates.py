"""When two summaries say the same thing.

A wrong merge hides a memory, and a missed one only repeats it. So by words alone, one summary must be the
other with a few words put in, and none swapped or reordered. Neither words nor a model may merge two
that differ in a number or a negation: embeddings hardly tell "port 80" from "port 81".
"""

import functools
import re
from typing import NamedTuple

from cryo_daemon.text import stems, words

SAME_COSINE = 0.92
# The shorter summary must have at least this share of the longer one's words.
_SAME_SHARE = 0.85

_FILLER = frozenset("a an the is are was were be been has have had do does did just really".split())  # noqa: SIM905
_NEGATIONS = frozenset(
    """
    no not never none nor neither nothing without cannot except unless avoid stop stopped longer rarely
    fail fails failed failing wrong false deprecated before after on off
    не нет ни без нельзя nicht kein keine nie ohne ne pas sans jamais sin nunca nao sem non
    不 没 無 无 未 非 别 勿 禁 な せ ず 안 않 못 없
    """.split()  # noqa: SIM905
)
_SIGNS = re.compile(r"[<>=]=?|!=|\+\+|#|(?<!\w)-(?=[0-9])")
# Every note about work has these, whatever its topic.
_GENERIC_WORDS = frozenset(
    map(
        stems.stem,
        """
        add chang check done fail fix found get got issue made make need new problem ran remov resolv run set
        start today tried updat use work yesterday
        """.split(),  # noqa: SIM905
    )
)

_stem = functools.lru_cache(maxsize=8192)(stems.stem)


class Wording(NamedTuple):
    stems: tuple[str, ...]
    # The numbers, negations and comparisons, in order.
    marks: tuple[str, ...]
    # A 256-bit Bloom filter of the stems, which rules out most pairs at once.
    sketch: int


def wording_of(summary: str) -> Wording:
    folded = words.fold(summary).replace("n't", " not")
    said = [
        word
        for run in words.runs(folded)
        for word in (run.text if run.paired else [run.text])
        if word not in _FILLER
    ]
    marks = [word for word in said if word in _NEGATIONS or any(map(str.isdigit, word))]
    stemmed = tuple(map(_stem, said)) or (folded,)
    return Wording(stemmed, (*marks, *_SIGNS.findall(folded)), sum({1 << hash(s) % 256 for s in stemmed}))


def similar_lengths(wording: Wording) -> range:
    """How many stems a near-duplicate can have."""
    return range(int(len(wording.stems) * _SAME_SHARE), int(len(wording.stems) / _SAME_SHARE) + 2)


def similarity(one: Wording, other: Wording) -> float:
    """1 for the same words, 0 for different statements, and near 1 for near-duplicates."""
    short, long = (one, other) if len(one.stems) <= len(other.stems) else (other, one)
    share = len(short.stems) / len(long.stems)
    if short.sketch & ~long.sketch or share < _SAME_SHARE or one.marks != other.marks:
        return 0.0
    rest = iter(long.stems)
    return share if all(stem in rest for stem in short.stems) else 0.0


def unmarked(summary: str) -> tuple[str, ...]:
    """A key that is equal for two summaries that differ only in a number or a negation."""
    wording = wording_of(summary)
    marks = set(map(_stem, wording.marks))
    return tuple(stem for stem in wording.stems if stem not in marks)


def topic_words(summary: str) -> frozenset[str]:
    found: set[str] = set()
    for run in words.runs(words.fold(summary)):
        if run.paired:
            found.update(run.text[at : at + 2] for at in range(len(run.text) - 1))
        elif len(run.text) > 1 and not run.text.isdigit() and run.text not in stems.STOP_WORDS:
            found.add(_stem(run.text))
    return frozenset(found - _GENERIC_WORDS)
