"""Parsing the text of a query. The only syntax is double quotes, and no text is a syntax error.

The text is folded and split at white space into tokens, and each token into runs of word characters. A query
of up to three words is a *lookup*, which requires all of them. A longer one is a *question*, which drops its
stop words and requires only what it quotes.
"""

import re
from typing import NamedTuple

from cryo_daemon.index.terms import Match, Term, literal_terms, word_terms
from cryo_daemon.search.patterns import Phrase
from cryo_daemon.text import stems, words
from cryo_daemon.text.anchors import anchors

MAX_LOOKUP_WORDS = 3
_MAX_ANCHORS = 8

_QUOTED = re.compile(r'(?<![^\s(\[])"([^"]*[^"\s][^"]*)"')
_OPENING, _CLOSING = "\"'`([{<¿¡«「（", "\"'`)]}>?!.,;:»」）。，、"


class RequiredTerm(NamedTuple):
    """One word of a lookup: the term that finds it as a word, and the one that finds it inside another."""

    as_word: Term
    inside: Term


class ParsedQuery(NamedTuple):
    is_lookup: bool
    # The whole query, to find the conversations that contain it word for word.
    literal: Phrase
    # The terms that are scored.
    terms: list[Term]
    required_terms: list[RequiredTerm]
    required_phrases: list[Phrase]
    # The URLs, paths, hashes and the like in the query.
    anchors: list[Phrase]


def parse(text: str) -> ParsedQuery:
    folded = words.fold(text)
    unquoted = _QUOTED.sub(r" \1 ", folded)
    tokens = [_strip_punctuation(token) for token in unquoted.split() if words.runs(token)]
    literal = Phrase(_strip_punctuation(unquoted.strip()) if tokens else folded)
    # A query without any word, such as `->`, can only be looked for as it is.
    phrases = list(map(Phrase, _QUOTED.findall(folded))) or ([] if tokens else [literal])
    runs = [run for token in tokens for run in words.runs(token)]
    required = []
    if is_lookup := sum(map(_word_count, tokens)) <= MAX_LOOKUP_WORDS:
        required = [term for token in tokens for term in _required_terms(token)]
        phrases += [Phrase(token, whole_words=False) for token in tokens if _needs_literal_match(token)]
    else:
        runs = [run for run in runs if run.text not in stems.STOP_WORDS] or runs
    terms = list(dict.fromkeys(term for run in runs for term in word_terms(run)))
    found = [anchor for anchor in anchors(text) if words.runs(words.fold(anchor.text))][:_MAX_ANCHORS]
    # A hash is often given by its start, but `v1.2` must not match `v1.22`.
    anchored = [Phrase(anchor.text, whole_words=anchor.kind != "sha") for anchor in found]
    return ParsedQuery(is_lookup, literal, terms, required, phrases, anchored)


def _strip_punctuation(token: str) -> str:
    return token.lstrip(_OPENING).rstrip(_CLOSING)


def _word_count(token: str) -> int:
    """A token is one word, but an unspaced script has a word for about every two characters."""
    runs = words.runs(token)
    return sum((len(run.text) + 1) // 2 for run in runs if run.paired) + any(not run.paired for run in runs)


def _required_terms(token: str) -> list[RequiredTerm]:
    inside = {term.text: term for term in literal_terms(token, whole_words=False)}
    return [
        RequiredTerm(term, term if run.paired else inside.get(run.text, Term(Match.INSIDE, run.text)))
        for run in words.runs(token)
        for term in word_terms(run)
    ]


def _needs_literal_match(token: str) -> bool:
    """Whether the token's words say too little without its punctuation, as in `c++`, `-rf` and `a:b`."""
    runs = words.runs(token)
    has_signs = sum(len(run.text) for run in runs) < len(token)
    return has_signs and (token[-1] in words.SUFFIX_SIGNS or all(len(run.text) <= 2 for run in runs))
