"""What a word is, and which differences between letters a search ignores.

Folding maps each character on its own. So whenever one text holds another, ignoring case, the
folded texts do too, and the index can find candidates for any substring.

Scripts that are written without spaces have no words to find. Their runs are cut into overlapping
pairs of characters, and the last character alone, so that every character starts exactly one term.
"""

import codecs
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

WORD, PAIRED, SEPARATOR = "w", "p", " "

# After a word, each of these signs is a term of its own. That tells `c++` and `c#` from `c`.
SUFFIX_SIGNS = "+#"

# Accents, Hebrew points, Arabic vowels, hamza and tatweel, variation selectors and the soft hyphen.
_DROPPED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u065f\u0670\ufe00-\ufe0f\u00ad]"
)
# Letters that Unicode does not decompose, and one that must stay whole: й is not an accented и.
_FOLD_EXCEPTIONS = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "й": "й", "’": "'", "‘": "'", "“": '"', "”": '"'}
# Alef wasla and alef maksura, which are usually typed as alef and yeh.
_FOLD_EXCEPTIONS |= {"\u0671": "\u0627", "\u0649": "\u064a"}
_UNSPACED = (
    (0x0E00, 0x0EFF),  # Thai and Lao
    (0x1000, 0x11FF),  # Myanmar to Hangul Jamo
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x31FF),  # Kana and Bopomofo
    (0x3400, 0x9FFF),  # Han
    (0xAC00, 0xD7FF),  # Hangul
    (0xF900, 0xFAFF),
    (0x20000, 0x323AF),
)
_GEORGIAN = range(0x10A0, 0x1100)
_SLICE_CHARACTERS = 1 << 20
_RUN = re.compile(f"{WORD}+|{PAIRED}+")


class _LazyTable(dict[int, str]):
    """A table for `str.translate` that computes each entry when its character is first met."""

    def __init__(self, compute: Callable[[str], str]) -> None:
        self._compute = compute

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._compute(chr(code)))


def _without_accents(letter: str) -> str:
    bare = _DROPPED.sub("", unicodedata.normalize("NFKD", letter)).casefold()
    return _FOLD_EXCEPTIONS.get(letter) or (_FOLD_EXCEPTIONS.get(bare, bare) if len(bare) <= 1 else letter)


def kind_of(character: str) -> str:
    """The kind of a folded character."""
    if unicodedata.category(character)[0] not in "LNM":
        return SEPARATOR
    code = ord(character)
    return PAIRED if any(low <= code <= high for low, high in _UNSPACED) and code not in _GEORGIAN else WORD


_PLAIN, _KINDS = _LazyTable(_without_accents), _LazyTable(kind_of)


class TextRun(NamedTuple):
    """A word, or a stretch of an unspaced script."""

    text: str
    start: int
    paired: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def _fold_beyond_ascii(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    plain = error.object[error.start : error.end].casefold().translate(_PLAIN)
    return plain.encode(errors="surrogatepass"), error.end


codecs.register_error(__name__, _fold_beyond_ascii)


def fold(text: str) -> str:
    """The text without case or accents."""
    if text.isascii():
        return text.lower()
    if len(text) > _SLICE_CHARACTERS:  # Folding takes several temporary copies.
        starts = range(0, len(text), _SLICE_CHARACTERS)
        return "".join([fold(text[start : start + _SLICE_CHARACTERS]) for start in starts])
    # Most text has few non-ASCII characters. The encoder skips quickly to them and calls our error handler.
    return text.encode("ascii", __name__).lower().decode(errors="surrogatepass")


def is_word_at(folded: str, offset: int) -> bool:
    return 0 <= offset < len(folded) and _KINDS[ord(folded[offset])] == WORD


def runs(folded: str) -> list[TextRun]:
    if folded.isalnum() and folded.isascii():
        return [TextRun(folded, 0, False)]
    return [
        TextRun(folded[found.start() : found.end()], found.start(), found[0][0] == PAIRED)
        for found in _RUN.finditer(folded.translate(_KINDS))
    ]
