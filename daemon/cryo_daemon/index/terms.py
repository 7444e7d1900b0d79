"""What can be asked of the index: a set of vocabulary words, and which to ask for to find a text."""

import enum
from typing import NamedTuple

from cryo_daemon.text import stems, words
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

    @property
    def is_broad(self) -> bool:
        """Whether it matches so many words that it costs more than it narrows."""
        return self.match not in (Match.WHOLE, Match.FORMS) and len(self.text.encode()) < 3


def word_terms(run: TextRun) -> list[Term]:
    """What a message holds if it has this word in any form."""
    return _pairs(run) if run.paired else [Term(Match.FORMS, stems.stem(run.text))]


def any_form(term: Term) -> Term:
    """A term that stands for at least the same words."""
    is_word = term.match is Match.WHOLE and words.is_word_at(term.text, 0)
    return Term(Match.FORMS, stems.stem(term.text)) if is_word else term


def literal_terms(folded: str, *, whole_words: bool) -> list[Term]:
    """What every message with this text holds. Without `whole_words`, its ends may lie inside words."""
    terms = []
    for run in words.runs(folded):
        if run.paired:
            terms += _pairs(run)
            continue
        open_start = run.start == 0 and not whole_words
        open_end = run.end == len(folded) and not whole_words
        terms.append(Term(_BY_OPEN_ENDS[open_start, open_end], run.text))
        if not open_end and (sign := folded[run.end : run.end + 1]) and sign in words.SUFFIX_SIGNS:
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
    return [Term(Match.WHOLE, run.text[doc : doc + 2]) for doc in range(len(run.text) - 1)]
