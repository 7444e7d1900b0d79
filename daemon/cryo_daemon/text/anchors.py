"""Anchors: the parts of a query that must match exactly, such as a path, a hash or a quotation."""

import re
from typing import Literal, NamedTuple, cast

AnchorKind = Literal["url", "path", "sha", "version", "ident", "quote", "pr", "handle", "snowflake"]


class Anchor(NamedTuple):
    """`text` is a substring of the query. A quotation comes without its quotation marks."""

    kind: AnchorKind
    text: str


_FLAGS = re.ASCII | re.VERBOSE
# Every anchor contains one of these, so most queries never compile the costly patterns below.
_HINT = r"""[0-9_/\\@"`“‘«„「]|[a-z][A-Z]|[A-Z]{2}[a-z]|\.[A-Za-z]|::|(?<!\w)'"""

# Word edges are ASCII, so that an anchor is found in Chinese or Japanese text with no space around it.
_SEGMENT = r"(?:[\w.@+%~$-]|[\xc0-\u052f])++"
_EXTENSION = r"\.(?:[cm]?[jt]sx?|py[ic]?|rs|go|java|kt|rb|php|[ch]pp|cs|swift|sh|ps1|sql|html|s?css|vue"
_EXTENSION += r"|jsonl?|ya?ml|toml|ini|conf|cfg|xml|lock|md|txt|csv|log|pdf|ipynb)"
# The first alternative that fits wins. Each starts only at the start of a run, which keeps a search linear.
_WORDS = rf"""
    (?P<url> (?<![A-Za-z0-9]) (?i:https?)://(?:[!\#-;=?-_a-~]|[\xc0-\u052f])++ )
  | (?<![\w.@+%~$/\\\xc0-\u052f-]) (?:
        (?P<path> (?:[A-Za-z]:[/\\]{{1,2}}|[/\\]{{1,2}})? {_SEGMENT} (?:[/\\]{{1,2}}{_SEGMENT})++ [/\\]?
          | [A-Za-z]:[/\\]{_SEGMENT} | [\w.-]{{1,80}}?{_EXTENSION}(?!\.?\w) )
      | (?P<handle> @[A-Za-z_]\w++(?:[.-]\w++)*+ )
    )
  | (?P<pr> (?<![&\#])\#[1-9][0-9]{{1,6}}\b | \b(?i:PR|pull\ request|MR)\ [0-9]{{1,7}}\b )
  | (?<![\w$€£¥]) (?:
        (?P<sha> [0-9a-fA-F]{{8}}(?:-[0-9a-fA-F]{{4}}){{3}}-[0-9a-fA-F]{{12}}\b )
      | (?P<snowflake> (?<![0-9][.,])[0-9]{{17,20}}\b )
      | (?P<version> (?<![0-9]\.)(?:[vV][0-9]++|[0-9]++\.[0-9]++)(?:\.[0-9]++)++
            (?:-?(?:alpha|beta|rc|dev|a|b)\.?[0-9]*+)?\b )
      | (?P<word> \w++(?:::\w++)*+ )
    )
"""
_QUOTES = r"""
    (?<![\w"])"(?!\s)([^"\n]{3,60})"(?!\w) | `([^`\n]{3,60})` | [“„]([^“”„\n]{3,60})[”“] | «([^«»\n]{3,60})»
  | 「([^「」\n]{2,60})」
  | (?<![^\s(:=])['‘]((?!\s|(?:[0-9]0s|em|til|tis|cause|n)\b)[^\n]{3,60}?)(?<!\s)['’](?!\w)
"""
_HASH = r"(?=.*[0-9])(?=.*[a-fA-F])(?![0-9]+e[0-9]{1,2}$)(?:0x)?(?:[0-9a-f]{7,128}|[0-9A-F]{7,128})"
_IDENTIFIER = r"[A-Za-z0-9]_+[A-Za-z0-9]|^__[a-z]|[a-z][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z]::[A-Za-z]"
# Words joined by slashes are prose (`and/or`, `he/she/they`, `24/7`) unless they also look like a path.
_PATH = (
    r"^(?:[/\\~$%]|\.\.?[/\\]|\.[A-Za-z]|[A-Za-z]:)(?=.*[A-Za-z])|\\|[A-Za-z0-9]{2}\.[A-Za-z]\w{0,7}$|_|[a-z]/$"
    r"|^(?:src|lib|bin|docs|tests|app|pkg|cmd|packages|scripts|usr|etc|var|origin|refs)/"
)


def anchors(query: str) -> list[Anchor]:
    """The query's anchors, each once: quotations first, then the rest in order, those inside quotes too."""
    if not re.search(_HINT, query, _FLAGS):
        return []
    quoted = (match[match.lastindex or 0].strip() for match in re.finditer(_QUOTES, query, _FLAGS))
    found = [Anchor("quote", text) for text in quoted if any(map(str.isalnum, text))]
    for match in re.finditer(_WORDS, query, _FLAGS):
        found += _classify(match.lastgroup or "", match[0])
    return list(dict.fromkeys(found))


def _classify(kind: str, text: str) -> list[Anchor]:
    if kind == "word":
        if len(text) < 7:
            return []
        if len(text) <= 130 and re.fullmatch(_HASH, text, _FLAGS):
            return [Anchor("sha", text)]
        return [Anchor("ident", text)] if re.search(_IDENTIFIER, text, _FLAGS) else []
    if kind == "url":
        text = _without_trailing_punctuation(text)
        return [Anchor("url", text)] if text.partition("://")[2] else []
    if kind == "path":
        text = text.rstrip(".")
        parts = text.split("/")
        if len(parts) > 1 and not text.startswith("@") and not re.search(_PATH, text, _FLAGS):
            return [anchor for part in parts for anchor in anchors(part)]
    return [Anchor(cast(AnchorKind, kind), text)]


def _without_trailing_punctuation(url: str) -> str:
    """A closing bracket stays if the URL opened it, as Wikipedia's do."""
    bare = url.rstrip(".,;:!?'’*)]}")
    for opening, closing in ("()", "[]"):
        if url.startswith(closing, len(bare)) and bare.count(opening) > bare.count(closing):
            return bare + closing
    return bare
