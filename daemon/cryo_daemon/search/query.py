"""What a user's words ask for. No text is a syntax error."""

import re
from dataclasses import dataclass, field

from cryo_daemon.index.terms import Match, Term, literal_terms, word_terms
from cryo_daemon.search.patterns import Phrase
from cryo_daemon.text import stems, words
from cryo_daemon.text.anchors import anchors

LOOKUP_WORDS = 3
_MAX_ANCHORS = 8

_QUOTED = re.compile(r'(?<![^\s(\[])"([^"]*[^"\s][^"]*)"')
_OPENING, _CLOSING = "\"'`([{<¿¡«「（", "\"'`)]}>?!.,;:»」）。，、"


@dataclass
class RequiredTerm:
    """One word of a lookup: the term that finds it as a word, and the one that finds it inside another."""

    as_word: Term
    inside: Term


@dataclass
class ParsedQuery:
    is_lookup: bool
    # The whole query, for the conversations that hold it word for word.
    literal: Phrase
    wishes: list[RequiredTerm] = field(default_factory=list)
    # The terms that scores are made of.
    terms: list[Term] = field(default_factory=list)
    # A conversation must hold each of these.
    required_phrases: list[Phrase] = field(default_factory=list)
    # URLs, paths, hashes and the like within the query.
    anchors: list[Phrase] = field(default_factory=list)


def parse(text: str) -> ParsedQuery:
    folded = words.fold(text)
    quoted = _QUOTED.findall(folded)
    unquoted = _QUOTED.sub(r" \1 ", folded)
    # Tokens are what spaces separate; those with no word in them, like a dash, do not count.
    tokens = [_bare(token) for token in unquoted.split() if words.runs(token)]
    request = ParsedQuery(
        is_lookup=sum(map(_word_count, tokens)) <= LOOKUP_WORDS,
        literal=Phrase(_bare(unquoted.strip()) if tokens else folded),
        required_phrases=[Phrase(phrase) for phrase in quoted],
    )
    if not tokens and not quoted:
        request.required_phrases.append(request.literal)

    runs = [run for token in tokens for run in words.runs(token)]
    if request.is_lookup:
        for token in tokens:
            request.wishes += _wishes(token)
            if _needs_its_order(token):
                request.required_phrases.append(Phrase(token, whole_words=False))
    else:
        runs = [run for run in runs if run.text not in stems.STOP_WORDS] or runs
    request.terms = list(dict.fromkeys(term for run in runs for term in word_terms(run)))
    found = [anchor for anchor in anchors(text) if words.runs(words.fold(anchor.text))][:_MAX_ANCHORS]
    # A hash is often given by its start; but `v1.2` is not in `v1.22`.
    request.anchors = [Phrase(anchor.text, whole_words=anchor.kind != "sha") for anchor in found]
    return request


def _bare(token: str) -> str:
    """Without the punctuation of the sentence around it."""
    return token.lstrip(_OPENING).rstrip(_CLOSING)


def _word_count(token: str) -> int:
    """A token is one word, but an unspaced script has a word for about every two characters."""
    runs = words.runs(token)
    return sum((len(run.text) + 1) // 2 for run in runs if run.paired) + any(not run.paired for run in runs)


def _wishes(token: str) -> list[RequiredTerm]:
    inside = {term.text: term for term in literal_terms(token, whole_words=False)}
    return [
        RequiredTerm(term, term if run.paired else inside.get(run.text, Term(Match.INSIDE, run.text)))
        for run in words.runs(token)
        for term in word_terms(run)
    ]


def _needs_its_order(token: str) -> bool:
    """Whether its words alone say too little, as in `c++`, `-rf` and `a:b`."""
    runs = words.runs(token)
    has_signs = sum(len(run.text) for run in runs) < len(token)
    return has_signs and (token[-1] in words.SUFFIX_SIGNS or all(len(run.text) <= 2 for run in runs))
