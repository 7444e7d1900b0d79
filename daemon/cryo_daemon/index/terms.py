"""Terms: what a search can ask of the index.

A term stands for a set of the vocabulary's words: one word, all with one stem, or all that start with, end
with or contain some text. The index has no positions, so a literal text becomes the terms that every message
with that text must contain. Chinese, Japanese and Korean are indexed as pairs of characters.
"""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from cryo_daemon.text import han, stems, words
from cryo_daemon.text.words import TextRun


class Match(enum.IntEnum):
    WHOLE = enum.auto()
    # Every word whose stem is the term's text.
    FORMS = enum.auto()
    PREFIX = enum.auto()
    SUFFIX = enum.auto()
    INSIDE = enum.auto()


class Term(NamedTuple):
    match: Match
    text: str
    # Further terms whose words count as this one's, such as its spellings in another script.
    also: tuple["Term", ...] = ()

    def with_words(self, others: Iterable[str]) -> "Term":
        return self._replace(also=(*self.also, *(Term(Match.WHOLE, word) for word in others)))

    @property
    def is_being_typed(self) -> bool:
        """Of all prefixes, only that of a word which may be complete already has further terms."""
        return self.match is Match.PREFIX and any(other.match is Match.FORMS for other in self.also)

    @property
    def is_broad(self) -> bool:
        """Whether it matches so many words that it costs more than it narrows."""
        return self.match not in (Match.WHOLE, Match.FORMS) and len(self.text.encode()) < 3


def word_terms(run: TextRun) -> list[Term]:
    """The terms of a message that contains this word in any form."""
    if not run.paired:
        return [Term(Match.FORMS, stems.stem(run.text))]
    return [
        pair._replace(also=tuple(Term(pair.match, other) for other in han.other_spellings(pair.text)))
        for pair in _pairs(run)
    ]


def any_form(term: Term) -> Term:
    """Widen a term for one whole word to all the forms of that word."""
    is_word = term.match is Match.WHOLE and words.is_word_at(term.text, 0)
    return Term(Match.FORMS, stems.stem(term.text)) if is_word else term


def literal_terms(folded: str, *, whole_words: bool, open_end: bool = False) -> list[Term]:
    """The terms of every message with this text. Without `whole_words`, its ends may lie inside words.

    With `open_end`, its end may.
    """
    terms = []
    for run in words.runs(folded):
        if run.paired:
            terms += _pairs(run)
            continue
        may_start_earlier = run.start == 0 and not whole_words
        may_go_on = run.end == len(folded) and (open_end or not whole_words)
        terms.append(Term(_BY_OPEN_ENDS[may_start_earlier, may_go_on], run.text))
        if (sign := folded[run.end : run.end + 1]) and sign in words.SUFFIX_SIGNS:
            terms.append(Term(Match.WHOLE, sign))
    return list(dict.fromkeys(terms))


_BY_OPEN_ENDS = {
    (False, False): Match.WHOLE,
    (False, True): Match.PREFIX,
    (True, False): Match.SUFFIX,
    (True, True): Match.INSIDE,
}


def _pairs(run: TextRun) -> list[Term]:
    if len(run.text) == 1:
        return [Term(Match.PREFIX, run.text)]
    return [Term(Match.WHOLE, run.text[at : at + 2]) for at in range(len(run.text) - 1)]
