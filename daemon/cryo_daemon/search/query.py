"""Parsing the text of a query. No text is a syntax error.

The text is split at white space into *tokens*, and each token into runs of word characters. A query of up to
three words is a *lookup*, which requires all of them. A longer one is a *question*, which drops its stop
words and requires only what it quotes. Tokens that `OR` joins count as one word, a final `*` makes a token's
last word a prefix, and `title:` requires a token in the title. The operators that are filters, such as
`source:`, have been taken out before: see `vault/query/operators.py`.
"""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from cryo_daemon.index.terms import Match, Term, literal_terms, word_terms
from cryo_daemon.search.patterns import Phrase
from cryo_daemon.text import languages, stems, words
from cryo_daemon.text.anchors import anchors
from cryo_daemon.text.words import TextRun

MAX_LOOKUP_WORDS = 3
_MAX_ANCHORS = 8
_MAX_IDENTIFIER_WORDS = 6
# In a question, each run of this many words without a stop word may be an identifier.
_WINDOW_WORDS = 3

# A token is a quotation, or anything between white space. Either may follow a field's name.
TOKEN = re.compile(
    r"""(?: (?P<field>[A-Za-z]+) : (?!:|//) | [(\[]* (?=["“]) )?
        (?: ["“] (?P<quoted> \s*+ [^"“”]++ ) ["”] | (?P<bare> \S+ ) )""",
    re.VERBOSE,
)
_OPENING, _CLOSING = "\"'`([{<¿¡«「（", "\"'`)]}>?!.,;:»」）。，、"
_UNSPACED = re.compile(r"\S+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_NEGATED = re.compile(r"(?<=\S\s)-([^\W\d_]{3,})(?!\S)")


class Token(NamedTuple):
    typed: str
    # Where `typed` starts in the query.
    start: int
    # Folded, and without the punctuation around it.
    text: str
    runs: list[TextRun]
    is_quoted: bool = False
    # Whether its last word may be only the start of a word.
    is_prefix: bool = False
    # Whether it matches only in a title.
    is_title: bool = False

    @property
    def is_starred(self) -> bool:
        return self.is_prefix and self.typed.rstrip(_CLOSING).endswith("*")

    @property
    def terms(self) -> list[Term]:
        return [term for run in self.runs for term in self.terms_of(run)]

    @property
    def phrase(self) -> Phrase:
        return Phrase(self.text, whole_words=not _needs_literal_match(self), open_end=self.is_prefix)

    def is_open_at(self, run: TextRun) -> bool:
        return self.is_prefix and run.end == len(self.text) and not run.paired

    def terms_of(self, run: TextRun) -> list[Term]:
        if not self.is_open_at(run):
            return word_terms(run)
        # A word that is still being typed may be complete already, so it keeps its forms.
        forms = () if self.is_starred else tuple(word_terms(run))
        return [Term(Match.PREFIX, run.text, forms)]


class RequiredWord(NamedTuple):
    """One word of a lookup: the term that finds it as a word, and the one that finds it inside another."""

    as_word: Term
    inside: Term


class ParsedQuery(NamedTuple):
    is_lookup: bool
    # The whole query, to find the conversations that contain it word for word.
    literal: Phrase
    # The terms that are scored.
    terms: list[Term]
    required_words: list[RequiredWord]
    required_phrases: list[Phrase]
    # For each use of `OR`, the tokens of which one is required.
    choices: list[list[Token]]
    # The same where `title:` is among them, or stands alone. A question requires these too.
    in_title: list[list[Token]]
    # The URLs, paths, hashes and the like in the query.
    anchors: list[Phrase]
    # The words of each identifier that the query may be another spelling of.
    identifiers: list[list[str]]
    # The tokens that are neither quoted nor part of an operator.
    plain: list[Token]
    # The words that may be looked for in other forms too, by their terms.
    inflected: dict[Term, str]
    # The query's languages, if its function words show that it is not in English.
    languages: list[str]

    @property
    def title_terms(self) -> list[Term]:
        return [term for group in self.in_title for token in group for term in token.terms]

    @property
    def accented(self) -> list[Phrase]:
        """The plain tokens that have accents, to be matched as they were typed."""
        typed = (_strip_punctuation(token.typed) for token in self.plain if not token.typed.isascii())
        composed = (unicodedata.normalize("NFC", text) for text in typed)
        return [Phrase(text, accents=True) for text in composed if words.fold(text) != text.casefold()]


def parse(text: str, *, as_you_type: bool = False) -> ParsedQuery:
    found = _tokens(text, is_last_open=as_you_type)
    groups = _grouped_by_or(found[:-1] if as_you_type and found[1:] and found[-1].typed == "OR" else found)
    in_title = [group for group in groups if any(token.is_title for token in group)]
    if in_title:
        groups = [group for group in groups if not any(token.is_title for token in group)]
        found = [token for group in groups for token in group]
    tokens = [token for group in groups for token in group]
    single = [group[0] for group in groups if len(group) == 1]
    choices = [group for group in groups if len(group) > 1]
    plain = [token for token in single if not token.is_quoted and token.runs]
    pieces = [piece for token in single for piece in _pieces(token) if piece.runs]
    is_lookup = sum(map(_word_count, pieces)) + len(choices) <= MAX_LOOKUP_WORDS

    whole = " ".join(token.text if token.is_quoted else words.fold(token.typed) for token in found)
    has_words = any(token.runs for token in tokens)
    is_open = as_you_type and len(found) > 1 and found[-1].is_prefix
    literal = Phrase(_strip_punctuation(whole) if has_words else "" if in_title else text, open_end=is_open)
    phrases = [Phrase(token.text) for token in single if token.is_quoted]
    if not has_words and not in_title:
        # A query without any word, such as `->`, can only be looked for as it is.
        phrases = phrases or [literal]

    runs = [(token, run) for token in tokens for run in token.runs]
    spoken = [] if is_lookup else languages.detect(run.text for _, run in runs)
    if is_lookup:
        phrases += [piece.phrase for piece in pieces if _needs_literal_match(piece)]
    else:
        runs = [(token, run) for token, run in runs if run.text not in stems.STOP_WORDS] or runs
    by_run = [(token, run, token.terms_of(run)) for token, run in runs]
    terms = [term for _, _, own in by_run for term in own]
    if not is_lookup:
        terms += _joined_windows(plain)
    return ParsedQuery(
        is_lookup,
        literal,
        list(dict.fromkeys(terms)),
        [word for piece in pieces for word in _required_words(piece)] if is_lookup else [],
        phrases,
        choices if is_lookup else [],
        in_title,
        _anchors(text),
        _identifiers(plain, is_lookup) if len(plain) == len(tokens) or not is_lookup else [],
        plain,
        {
            own[0]: run.text
            for token, run, own in by_run
            if not (run.paired or token.is_quoted or token.is_open_at(run))
        },
        spoken,
    )


def as_token(text: str) -> Token:
    """A whole text as one token, in which only quotes and a final `*` are special."""
    found = TOKEN.fullmatch(text.strip())
    is_quoted = bool(found and found["quoted"] and not found["field"])
    token = _token(found["quoted"] if found and is_quoted else text.strip(), 0, is_quoted, False)
    return token if token.runs else Token(text, 0, words.fold(text), [], is_quoted=True)


def negated_word(text: str) -> str | None:
    """A word with a minus sign before it, which other search boxes would exclude."""
    found = _NEGATED.search(text)
    return found[1] if found else None


def _tokens(text: str, *, is_last_open: bool) -> list[Token]:
    tokens: list[Token] = []
    for found in TOKEN.finditer(text):
        is_open = is_last_open and found.end() == len(text)
        group = "quoted" if found["quoted"] else "bare"
        value = _token(found[group], found.start(group), group == "quoted", is_open)
        if (found["field"] or "").lower() == "title" and value.runs:
            tokens.append(value._replace(is_title=True))
        elif found["field"]:
            pieces = _UNSPACED.finditer(text, *found.span())
            tokens += [
                _token(one[0], one.start(), False, is_open and one.end() == len(text)) for one in pieces
            ]
        else:
            tokens.append(value)
    return tokens


def _token(typed: str, start: int, is_quoted: bool, is_open: bool) -> Token:
    folded = words.fold(typed)
    if is_quoted:
        return Token(typed, start, folded, words.runs(folded), is_quoted=True)
    bare = _strip_punctuation(folded)
    # Markdown's `*word*` is no prefix.
    if bare.endswith("*") and "*" not in bare[:-1] and bare[-2:-1].isalnum():
        return Token(typed, start, bare[:-1], words.runs(bare), is_prefix=True)
    is_prefix = is_open and words.is_word_at(folded, len(folded) - 1)
    return Token(typed, start, bare, words.runs(bare), is_prefix=is_prefix)


def _grouped_by_or(tokens: Sequence[Token]) -> list[list[Token]]:
    """`OR` is an operator only between two tokens that have words."""
    groups: list[list[Token]] = []
    at = 0
    while at < len(tokens):
        is_or = tokens[at].typed == "OR" and not tokens[at].is_quoted and 0 < at < len(tokens) - 1
        if is_or and tokens[at - 1].runs and tokens[at + 1].runs:
            groups[-1].append(tokens[at + 1])
            at += 2
        else:
            groups.append([tokens[at]])
            at += 1
    return groups


def _pieces(token: Token) -> list[Token]:
    """A quotation's own tokens, or the token itself."""
    return (
        [_token(one, token.start, False, False) for one in token.text.split()] if token.is_quoted else [token]
    )


def _strip_punctuation(token: str) -> str:
    return token.lstrip(_OPENING).rstrip(_CLOSING)


def _word_count(token: Token) -> int:
    """A token is one word, but an unspaced script has a word for about every two characters."""
    runs = token.runs
    return sum((len(run.text) + 1) // 2 for run in runs if run.paired) + any(not run.paired for run in runs)


def _required_words(token: Token) -> list[RequiredWord]:
    inside = {term.text: term for term in literal_terms(token.text, whole_words=False)}
    # While the first letters of a word are typed, nearly every word has them inside.
    return [
        RequiredWord(term, term if run.paired or term.is_broad or token.is_starred else inside[run.text])
        for run in token.runs
        for term in token.terms_of(run)
    ]


def _needs_literal_match(token: Token) -> bool:
    """Whether the token's words say too little without its punctuation, as in `c++`, `-rf` and `a:b`."""
    runs = token.runs
    has_signs = not token.is_quoted and sum(len(run.text) for run in runs) < len(token.text)
    return has_signs and (token.text[-1] in words.SUFFIX_SIGNS or all(len(run.text) <= 2 for run in runs))


def _anchors(text: str) -> list[Phrase]:
    found = [anchor for anchor in anchors(text) if words.runs(words.fold(anchor.text))][:_MAX_ANCHORS]
    # A hash is often given by its start, but `v1.2` must not match `v1.22`.
    return [Phrase(anchor.text, whole_words=anchor.kind != "sha") for anchor in found]


def _identifiers(plain: Sequence[Token], is_lookup: bool) -> list[list[str]]:
    """The words of the whole query, and in a question those of each token in camel case or snake case."""
    split = [
        token.runs if token.typed[1:].islower() else words.runs(words.fold(_CAMEL_HUMP.sub(" ", token.typed)))
        for token in plain
    ]
    wanted = [list(itertools.chain(*split))]
    if not is_lookup:
        wanted += [
            runs
            for token, runs in zip(plain, split, strict=True)
            if "_" in token.text or len(runs) > len(token.runs)
        ]
    return [
        [run.text for run in runs]
        for runs in wanted
        if 1 < len(runs) <= _MAX_IDENTIFIER_WORDS and not any(run.paired for run in runs)
    ][:_MAX_ANCHORS]


def _joined_windows(plain: Sequence[Token]) -> list[Term]:
    """`getusermedia`, for `why does get user media fail`."""
    texts = [one.text if one.text.isalpha() and one.text not in stems.STOP_WORDS else "" for one in plain]
    windows = (texts[at : at + _WINDOW_WORDS] for at in range(len(texts) - _WINDOW_WORDS + 1))
    joined = ("".join(window) for window in windows if all(window))
    return [Term(Match.WHOLE, text) for text in joined if text.isascii()][:_MAX_ANCHORS]
