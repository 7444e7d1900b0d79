"""Correcting the typos in a query, from the words that the archive has.

A word that the archive lacks is replaced by the nearest that it has, by edit distance. A rare word that it
does have, such as `recieve`, is kept, and a much commoner one that is a usual slip away is searched for too.
In a lookup, so is one with a further letter, as for `enviroment`. That guess is wrong more often (`statins`,
`stations`), and a lookup ranks it last, whereas a question would mix the two words.

The vocabulary also has words that the reader may not see, secrets among them. So it only proposes words: each
is then counted by a search, which finds nothing that is masked or private.
"""

import itertools
from collections.abc import Callable, Iterator

from cryo_daemon.index.terms import Match, Term
from cryo_daemon.search.query import ParsedQuery, Token, parse
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.text import stems, words

# Counts the conversations that a text finds, up to a limit.
Counter = Callable[[str, int], int]

_MAX_WORDS = 24
_MAX_TRIED = 20
# The least length of a word for one edit, and for two. A question does without a word that the archive lacks,
# and such a word is often spelt right, so it is corrected less readily.
_LOOKUP_LENGTHS, _QUESTION_LENGTHS = (3, 6), (5, 10)
_MIN_KNOWN_LENGTH = 6
# A word in more documents or conversations than these is taken to be meant.
_MAX_RARE_DOCS, _MAX_RARE_CONVERSATIONS = 200, 30
_MAX_RATIO = 20
# A letter may have been left out of a word that is this long and this rare, but not out of its first few.
_MIN_SHORTENED_LENGTH, _MAX_SHORTENED_CONVERSATIONS, _INTACT_LETTERS = 7, 3, 3
_VOWELS = "aeiou"
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


def unknown_words(
    scope: SearchScope, parsed: ParsedQuery, count: Counter, is_elsewhere: Callable[[str], bool]
) -> dict[str, str]:
    """For each word that the scope lacks, the nearest that it has, if there is one.

    `is_elsewhere` says whether the archive has a word outside the scope, which shows that it is no typo.
    """
    return {
        word: nearest
        for term, word in _correctable(parsed)
        if not (len(scope.postings(term).docs) or count(word, 1) or is_elsewhere(word))
        if (nearest := _nearest(scope, word, parsed.is_lookup, count))
    }


def replaced(text: str, corrections: dict[str, str]) -> str:
    """The query with these words corrected, outside quotes. Other tokens stay as they were typed."""
    for token in reversed(_unquoted(parse(text)) if corrections else ()):
        folded = corrected = words.fold(token.typed)
        for run in reversed(words.runs(folded)):
            corrected = corrected[: run.start] + corrections.get(run.text, run.text) + corrected[run.end :]
        if corrected != folded:
            text = text[: token.start] + corrected + text[token.start + len(token.typed) :]
    return text


def commoner_spellings(scope: SearchScope, parsed: ParsedQuery, count: Counter) -> dict[Term, str]:
    """For the term of each word that occurs but is probably misspelt, the word that was probably meant."""
    found = {}
    for term, word in _correctable(parsed):
        if len(word) < _MIN_KNOWN_LENGTH or not 0 < len(scope.postings(term).docs) <= _MAX_RARE_DOCS:
            continue
        slips = scope.corpus.index.words([Term(Match.WHOLE, slip) for slip in set(_slips(word))])
        longer = _with_another_letter(scope, word) if parsed.is_lookup else {}
        listed = {
            other: docs for other, docs in {**slips, **longer}.items() if stems.stem(other) != term.text
        }
        if not listed or not 0 < (own := count(word, _MAX_RARE_CONVERSATIONS + 1)) <= _MAX_RARE_CONVERSATIONS:
            continue
        for other in sorted(listed, key=lambda other: (-listed[other], other)):
            needed = own * (min(own + 1, _MAX_RATIO) if other in slips else _MAX_RATIO)
            is_rare_enough = other in slips or own <= _MAX_SHORTENED_CONVERSATIONS
            if is_rare_enough and count(f'"{other}"', needed) == needed:
                found[term] = other
                break
    return found


def _unquoted(parsed: ParsedQuery) -> list[Token]:
    tokens = itertools.chain(parsed.plain, *parsed.in_title, *parsed.choices)
    return sorted((token for token in tokens if not token.is_quoted), key=lambda token: token.start)


def _correctable(parsed: ParsedQuery) -> list[tuple[Term, str]]:
    """The words outside quotes. An option, or a token with a digit such as a hash, is meant as it is."""
    found = {
        token.terms_of(run)[0]: run.text
        for token in _unquoted(parsed)
        if not any(map(str.isdigit, token.text)) and not token.is_starred
        if not token.typed.startswith("-")
        for run in token.runs
        if not run.paired and len(run.text) <= stems.MAX_LETTERS
    }
    searched = {*parsed.terms, *parsed.title_terms}
    return [(term, word) for term, word in found.items() if term in searched][:_MAX_WORDS]


def _nearest(scope: SearchScope, word: str, is_lookup: bool, count: Counter) -> str | None:
    """The word with the fewest edits; of those, one that is a usual slip away; and then the commonest."""
    max_edits = sum(len(word) >= least for least in (_LOOKUP_LENGTHS if is_lookup else _QUESTION_LENGTHS))
    if not max_edits:
        return None
    # A typo seldom spoils both ends of a word.
    ends = [
        Term(Match.PREFIX, word[: 1 if len(word) < 5 else 2]),
        Term(Match.SUFFIX, word[-(2 if len(word) < 6 else 3) :]),
    ]
    letters, slips = set(word), set(_slips(word))
    ranked = sorted(
        (edits, other not in slips, -docs, other)
        for other, docs in scope.corpus.index.words(ends).items()
        # One edit changes the length by at most one, and the set of letters by at most two.
        if abs(len(other) - len(word)) <= max_edits and len(letters ^ set(other)) <= 2 * max_edits
        if (edits := _edit_distance(word, other)) <= max_edits
        if is_lookup or other in slips or _is_likely(word, other)
    )
    return next((other for *_, other in ranked[:_MAX_TRIED] if count(f'"{other}"', 1)), None)


def _slips(word: str) -> Iterator[str]:
    """The word with two letters swapped, a letter doubled or undoubled, or one vowel for another."""
    for at in range(1, len(word)):
        start, letter, rest = word[:at], word[at], word[at + 1 :]
        if rest:
            yield start + rest[0] + letter + rest[1:]
            yield start + rest if letter == rest[0] else start + 2 * letter + rest
            yield from (start + vowel + rest for vowel in _VOWELS if letter in _VOWELS)


def _with_another_letter(scope: SearchScope, word: str) -> dict[str, int]:
    """The words that have one more letter inside, and about how many documents hold each."""
    if len(word) < _MIN_SHORTENED_LENGTH:
        return {}
    return {
        other: docs
        for other, docs in scope.corpus.index.words([Term(Match.PREFIX, word[:_INTACT_LETTERS])]).items()
        if len(other) == len(word) + 1 and other.isalpha()
        if any(other[:at] + other[at + 1 :] == word for at in range(_INTACT_LETTERS, len(word)))
    }


def _is_likely(word: str, other: str) -> bool:
    """Whether it is likely a typo for the other. `nerves` is a word of its own beside `serves`."""
    if word[0] != other[0] or not other.isalpha():
        return False
    changed = [mine + theirs for mine, theirs in zip(word, other, strict=False) if mine != theirs]
    if len(word) != len(other) or len(changed) != 1:
        return True
    return any(changed[0] in row or changed[0][::-1] in row for row in _KEY_ROWS)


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
