"""A user's regular expression, and how much of its work the daemon may do itself.

RE2 is linear in the text, but the factor is the size of the compiled program: `[ab]*a[ab]{900}c` takes seven
seconds a megabyte. Neither compiling nor matching can be interrupted, so only a process that can be killed
may do much of either. A `bounded` expression therefore raises `TooMuchToRead` before any step that could
take over about 0.15 s, and once its matching has taken `MAX_SECONDS` in all.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from cryo_daemon.index.pairs import literal_pairs
from cryo_daemon.index.terms import literal_terms
from cryo_daemon.search import regex_prefilter
from cryo_daemon.search.patterns import TextRange
from cryo_daemon.search.scope import TooMuchToRead
from cryo_daemon.text import words
from cryo_protocol.errors import BadInput

# Parsing takes up to 0.2 ms a character, for Unicode classes.
MAX_PATTERN_CHARACTERS = 500
# RE2 stops compiling at this size, after a few milliseconds.
MAX_PROGRAM_BYTES = 256 << 10
# This bounds the program's size times the text's length, for one match. The slowest step measured took 28 ns.
MAX_STEPS = 5_000_000
MAX_SECONDS = 0.1


class Literals:
    """Matches a text that contains all these folded texts, in any order. It has no place to highlight."""

    fold = staticmethod(words.fold)

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.can_prefilter = bool(texts)
        terms = (term for text in texts for term in literal_terms(text, whole_words=False))
        self.terms = [term for term in dict.fromkeys(terms) if not term.is_broad]
        self.pairs = [
            pair for text in texts for pair in literal_pairs(text, literal_terms(text, whole_words=False))
        ]

    def only(self, pieces_of: Callable[[str], list[str]]) -> "Literals":
        return Literals([piece for text in self.texts for piece in pieces_of(text)])

    def spans(self, folded: str) -> Iterator[TextRange]:
        if all(text in folded for text in self.texts):
            yield 0, 0


class Regex:
    """Case is ignored unless the pattern says `(?-i)`."""

    fold = staticmethod(str)

    def __init__(self, pattern: str, *, bounded: bool = False) -> None:
        if bounded and len(pattern) > MAX_PATTERN_CHARACTERS:
            raise TooMuchToRead
        # `\A`, `\z` and `(?-m)` match at the ends of a text, which joining it to others would remove.
        self.can_prefilter = not re.search(r"\\[Az]|\(\?\w*-", pattern)
        # It is first compiled as typed, so that an error message does not quote the flags added below.
        _compile(pattern, MAX_PROGRAM_BYTES if bounded else None)
        self._expression = _compile(f"(?im){pattern}")
        self._max_characters = MAX_STEPS // self._expression.programsize if bounded else None
        self._seconds = 0.0
        # What every match contains.
        self.literals = Literals(list(map(words.fold, regex_prefilter.required(pattern))))
        self.terms, self.pairs = self.literals.terms, self.literals.pairs

    def spans(self, folded: str) -> Iterator[TextRange]:
        matches = self._expression.finditer(folded)
        if self._max_characters is None:
            yield from (match.span() for match in matches)
            return
        while len(folded) <= self._max_characters and self._seconds < MAX_SECONDS:
            started = time.thread_time()
            match = next(matches, None)
            self._seconds += time.thread_time() - started
            if match is None:
                return
            yield match.span()
        raise TooMuchToRead


def _compile(pattern: str, max_bytes: int | None = None) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = max_bytes or options.max_mem
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        if max_bytes and cause.startswith("pattern too large"):
            raise TooMuchToRead from None
        raise BadInput(f"Invalid regular expression: {cause}. The syntax is RE2's.") from None
    finally:
        # The library would keep the last 128 expressions, each with up to 8 MB of states.
        re2.purge()
