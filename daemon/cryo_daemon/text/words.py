"""What a word is, and which differences between letters a search ignores.

Folding maps each character on its own. So whenever one text holds another, ignoring case, the
folded texts do too, and the index can find candidates for any substring.

Scripts that are written without spaces have no words to find. Their runs are cut into overlapping
pairs of characters, and the last character alone, so that every character starts exactly one term.
"""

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
_ASCII, _MAX_REPLACED = bytes(range(128)), 64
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


_FOLDED = _LazyTable(lambda character: "".join(map(_without_accents, character.casefold())))
_CASELESS, _KINDS = _LazyTable(str.casefold), _LazyTable(kind_of)


class TextRun(NamedTuple):
    """A word, or a stretch of an unspaced script."""

    text: str
    start: int
    paired: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def fold(text: str) -> str:
    """The text without case or accents."""
    return text.lower() if text.isascii() else _mapped(text, _FOLDED)


def without_case(text: str) -> str:
    """The same as `str.casefold`, and quicker on text that is mostly ASCII."""
    return text.lower() if text.isascii() else _mapped(text, _CASELESS)


def _mapped(text: str, table: _LazyTable) -> str:
    """Few distinct characters beyond ASCII change, so replacing each in turn beats looking at every one."""
    if len(text) > _SLICE_CHARACTERS:  # This takes several temporary copies.
        starts = range(0, len(text), _SLICE_CHARACTERS)
        return "".join([_mapped(text[start : start + _SLICE_CHARACTERS], table) for start in starts])
    encoded = text.encode(errors="surrogatepass")
    others = set(encoded.translate(None, _ASCII).decode(errors="surrogatepass"))
    changing = [character for character in others if table[ord(character)] != character]
    if len(changing) > _MAX_REPLACED:
        return text.translate(table)
    mapped = encoded.lower().decode(errors="surrogatepass")
    for character in changing:
        mapped = mapped.replace(character, table[ord(character)])
    return mapped


def is_word_at(folded: str, offset: int) -> bool:
    return 0 <= offset < len(folded) and _KINDS[ord(folded[offset])] == WORD


def runs(folded: str) -> list[TextRun]:
    if folded.isalnum() and folded.isascii():
        return [TextRun(folded, 0, False)]
    return [
        TextRun(folded[found.start() : found.end()], found.start(), found[0][0] == PAIRED)
        for found in _RUN.finditer(folded.translate(_KINDS))
    ]
