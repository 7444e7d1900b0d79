"""Suggesting another spelling for a lookup that found nothing.

The vocabulary's words that begin or end like an unknown word are compared with it by edit distance. The
vocabulary also has words that the scope may not see, secrets among them, so a word counts as known only if a
search for it finds something.
"""

from collections.abc import Callable

from cryo_daemon.index.terms import Match, Term
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.text import words

_MIN_LENGTH, _MAX_LENGTH = 3, 40
_MAX_TRIED = 20


def respelled(scope: SearchScope, text: str, is_known: Callable[[str], bool]) -> str | None:
    """Replace each word that the scope lacks with the nearest that it has. None if any has no such word."""
    folded = corrected = words.fold(text)
    for run in reversed(words.runs(folded)):
        if run.paired or is_known(run.text):
            continue
        if (nearest := _nearest(scope, run.text, is_known)) is None:
            return None
        corrected = corrected[: run.start] + nearest + corrected[run.end :]
    return None if corrected == folded else corrected


def _nearest(scope: SearchScope, word: str, is_known: Callable[[str], bool]) -> str | None:
    """The word with the fewest edits, and of those the commonest."""
    if not _MIN_LENGTH <= len(word) <= _MAX_LENGTH:
        return None
    max_edits, letters = 1 if len(word) < 6 else 2, set(word)
    # A typo seldom spoils both ends of a word.
    ends = (
        Term(Match.PREFIX, word[: 1 if len(word) < 5 else 2]),
        Term(Match.SUFFIX, word[-(2 if len(word) < 6 else 3) :]),
    )
    counts: dict[str, int] = {}
    for part in filter(None, scope.corpus.index.parts):
        for other, count in part.words(ends).items():
            # One edit changes the length by at most one, and the set of letters by at most two.
            if abs(len(other) - len(word)) <= max_edits and len(letters ^ set(other)) <= 2 * max_edits:
                counts[other] = counts.get(other, 0) + count
    ranked = sorted((_edit_distance(word, other), -count, other) for other, count in counts.items())
    near = [other for edits, _, other in ranked[:_MAX_TRIED] if edits <= max_edits]
    return next(filter(is_known, near), None)


def _edit_distance(one: str, other: str) -> int:
    """How many characters must be added, dropped, changed, or swapped with the next."""
    before = last = list(range(len(other) + 1))
    for i, mine in enumerate(one):
        row = [i + 1]
        for j, theirs in enumerate(other):
            least = min(row[j] + 1, last[j + 1] + 1, last[j] + (mine != theirs))
            if i and j and mine == other[j - 1] and theirs == one[i - 1]:
                least = min(least, before[j - 1] + 1)
            row.append(least)
        before, last = last, row
    return last[-1]
