"""What a word is, and which differences between letters a search ignores.

Folding maps each character on its own. So whenever one text holds another, ignoring case, the
folded texts do too, and the index can find candidates for any substring.

Scripts that are written without spaces have no words to find. Their runs are cut into overlapping
pairs of characters, and the last character alone, so that every character starts exactly one term.
"""

import codecs
import re
import unicodedata
from typing import NamedTuple

WORD, PAIRED, SEPARATOR = "w", "p", " "

# A word that one of these follows also yields it as a term, which tells `c++` and `c#` from `c`.
SUFFIX_SIGNS = "+#"

# Accents, Hebrew and Arabic vowel points, variation selectors and the soft hyphen.
_DROPPED = re.compile("[\u0300-\u036f\u05b0-\u05bd\u064b-\u0652\ufe00-\ufe0f\u00ad]")
# Letters that Unicode does not take apart, and one that it should not: й is not an accented и.
_PLAINER = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "й": "й", "’": "'", "‘": "'", "“": '"', "”": '"'}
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


class _Plain(dict[int, str]):
    """For `str.translate` on case-folded text; filled as characters are met."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        bare = _DROPPED.sub("", unicodedata.normalize("NFKD", letter)).casefold()
        plain = _PLAINER.get(letter) or (_PLAINER.get(bare, bare) if len(bare) <= 1 else letter)
        self[code] = plain
        return plain


class _Kinds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        if unicodedata.category(chr(code))[0] not in "LNM":
            kind = SEPARATOR
        elif any(low <= code <= high for low, high in _UNSPACED) and code not in _GEORGIAN:
            kind = PAIRED
        else:
            kind = WORD
        self[code] = kind
        return kind


_PLAIN, _KINDS = _Plain(), _Kinds()


class TextRun(NamedTuple):
    """A word, or a stretch of an unspaced script."""

    text: str
    start: int
    paired: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def _fold_beyond_ascii(met: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(met, UnicodeEncodeError)
    plain = met.object[met.start : met.end].casefold().translate(_PLAIN)
    return plain.encode(errors="surrogatepass"), met.end


codecs.register_error(__name__, _fold_beyond_ascii)


def fold(text: str) -> str:
    """Without case or accents."""
    if text.isascii():
        return text.lower()
    if len(text) > _SLICE_CHARACTERS:  # Folding takes several temporary copies.
        starts = range(0, len(text), _SLICE_CHARACTERS)
        return "".join([fold(text[start : start + _SLICE_CHARACTERS]) for start in starts])
    # Most such text is ASCII but for a few marks, and nothing skips to them as quickly as an encoder.
    return text.encode("ascii", __name__).lower().decode(errors="surrogatepass")


def kind_of(character: str) -> str:
    """The kind of a folded character."""
    return _KINDS[ord(character)]


def is_word_at(folded: str, place: int) -> bool:
    return 0 <= place < len(folded) and _KINDS[ord(folded[place])] == WORD


def runs(folded: str) -> list[TextRun]:
    if folded.isalnum() and folded.isascii():
        return [TextRun(folded, 0, False)]
    return [
        TextRun(folded[found.start() : found.end()], found.start(), found[0][0] == PAIRED)
        for found in _RUN.finditer(folded.translate(_KINDS))
    ]
