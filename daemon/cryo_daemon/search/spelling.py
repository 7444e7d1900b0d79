"""The nearest spelling of a lookup that found nothing."""

from cryo_daemon.index.terms import Match, Term, word_terms
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.text import words

_SHORTEST, _LONGEST = 3, 40
_MAX_TRIED = 20


def respelled(scope: SearchScope, text: str) -> str | None:
    """The text with each word that the scope lacks replaced by the nearest that it holds, if all have one."""
    folded = corrected = words.fold(text)
    for run in reversed(words.runs(folded)):
        if run.paired or len(scope.found(word_terms(run)[0]).docs):
            continue
        if (nearest := _nearest(scope, run.text)) is None:
            return None
        corrected = corrected[: run.start] + nearest + corrected[run.end :]
    return None if corrected == folded else corrected


def _nearest(scope: SearchScope, word: str) -> str | None:
    """Fewest edits, then commonest. The vocabulary only proposes: it has words that the scope may not see."""
    if not _SHORTEST <= len(word) <= _LONGEST:
        return None
    most, letters = 1 if len(word) < 6 else 2, set(word)
    # A slip seldom spoils both ends of a word.
    ends = (
        Term(Match.PREFIX, word[: 1 if len(word) < 5 else 2]),
        Term(Match.SUFFIX, word[-(2 if len(word) < 6 else 3) :]),
    )
    counts: dict[str, int] = {}
    for part in filter(None, scope.corpus.index.parts):
        for other, count in part.words(ends).items():
            if abs(len(other) - len(word)) <= most and len(letters.symmetric_difference(other)) <= 2 * most:
                counts[other] = counts.get(other, 0) + count
    near = sorted(
        (edits, -count, other) for other, count in counts.items() if (edits := _edits(word, other)) <= most
    )
    held = (other for _, _, other in near[:_MAX_TRIED] if len(scope.found(Term(Match.WHOLE, other)).docs))
    return next(held, None)


def _edits(one: str, other: str) -> int:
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
