"""Stored text as HTML that runs nothing and fetches nothing.

Raw HTML stays text. A link must be to the web or to a mail address, and an image becomes a link to it.
Text that is too large or odd to parse quickly is shown as it was written.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String

from cryo_daemon.text.markdown import is_safe_to_parse
from cryo_daemon.ui import formulas

_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BARE_LINK = re.compile(r"https?://[^\s<>\"`]*[^\s<>\"`.,;:!?')\]]")
_FENCE = re.compile(r"^```([^`\n]*)\n(.*?)(?:^```[ \t]*$\n?|\Z)", re.DOTALL | re.MULTILINE)
_ANCHOR = Markup('<a href="{}" target="_blank" rel="noopener noreferrer"{}>')
_CODE = Markup(
    '<div class="code"><div><span>{}</span><button type="button" data-copy-code>Copy</button></div>'
    '<pre tabindex="0" dir="ltr"><code>{}</code></pre></div>'
)
# The first that a token belongs to gives its class in the stylesheet.
_CLASSES = (
    (Comment, "comment"),
    (Keyword, "keyword"),
    (String, "string"),
    (Number, "number"),
    (Name.Function, "name"),
    (Name.Class, "name"),
    (Name.Tag, "keyword"),
    (Name.Builtin, "number"),
    (Generic.Inserted, "added"),
    (Generic.Deleted, "removed"),
)


def markdown(text: str) -> Markup:
    return Markup(_PARSER.render(text)) if is_safe_to_parse(text) else typed(text)


def typed(text: str) -> Markup:
    """What a person typed: every character as it is, but with fenced code set as code."""
    pieces = _FENCE.split(text)
    parts = []
    for at in range(0, len(pieces), 3):
        if prose := pieces[at].strip("\n"):
            parts.append(Markup('<div class="typed">{}</div>').format(prose))
        if at + 2 < len(pieces):
            parts.append(code(pieces[at + 2], pieces[at + 1].strip()))
    return Markup().join(parts)


def code(text: str, language: str = "") -> Markup:
    text = text.removesuffix("\n")
    name = language.partition(" ")[0].lower()
    if name not in _languages() or not is_safe_to_parse(text):
        return _CODE.format(language, text)
    spans = (
        f'<span class="{style}">{escape(piece)}</span>' if (style := _class_of(kind)) else escape(piece)
        for kind, piece in _lexer(name).get_tokens(text)
    )
    return _CODE.format(language, Markup("".join(spans).removesuffix("\n")))


def highlighted(text: str, ranges: Iterable[tuple[int, int]]) -> Markup:
    pieces, done = [], 0
    for start, end in ranges:
        pieces.append(f"{escape(text[done:start])}<mark>{escape(text[start:end])}</mark>")
        done = end
    return Markup("".join(pieces)) + text[done:]


@functools.cache
def _languages() -> frozenset[str]:
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases) - {
        "raw"
    }


@functools.cache
def _lexer(name: str) -> Lexer:
    return get_lexer_by_name(name, stripnl=False)


@functools.cache
def _class_of(kind: Any) -> str | None:
    return next((style for family, style in _CLASSES if kind in family), None)


class _Renderer(RendererHTML):
    """Each method renders the tokens of its name."""

    def fence(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        token = tokens[idx]
        if token.info.strip() == "math":
            return str(formulas.mathml(token.content, display=True))
        return str(code(token.content, token.info.strip()))

    def code_block(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return str(code(tokens[idx].content))

    def formula(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return str(formulas.mathml(tokens[idx].content, display=tokens[idx].markup in ("$$", r"\[")))

    def text(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        content = tokens[idx].content
        if idx and tokens[idx - 1].type == "link_open":
            return str(escape(content))
        pieces, done = [], 0
        for found in _BARE_LINK.finditer(content):
            pieces.append(f"{escape(content[done : found.start()])}{_ANCHOR.format(found[0], '')}")
            pieces.append(f"{escape(found[0])}</a>")
            done = found.end()
        return "".join(pieces) + str(escape(content[done:]))

    def link_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        address = tokens[idx].attrs["href"]
        return str(_ANCHOR.format(address, Markup(' title="{}"').format(address)))

    def image(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        token = tokens[idx]
        address = token.attrs["src"]
        return f"{_ANCHOR.format(address, '')}Image: {escape(token.content or address)}</a>"

    def heading_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        # A reply's headings follow no order, so they all stand one level below the message's own.
        return f'<h3 class="{tokens[idx].tag}">'

    def heading_close(self, *_: Any) -> str:
        return "</h3>"

    def table_open(self, *_: Any) -> str:
        return '<div class="wide" tabindex="0"><table>'

    def table_close(self, *_: Any) -> str:
        return "</table></div>"

    def td_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        # The content policy allows no `style` attribute.
        token = tokens[idx]
        tag = token.tag if tokens[idx + 1].content else "td"
        tokens[idx + 2].tag = tag
        return f'<{tag} class="{str(token.attrs.get("style", "")).removeprefix("text-align:")}">'

    th_open = td_open


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return _LINK.match(url) is not None


# A reference's definition would not be shown, and a line of `=` in a formula is no heading.
_PARSER = _Parser("commonmark", {"html": False, "breaks": True}, renderer_cls=_Renderer)
_PARSER.enable(["table", "strikethrough"]).disable(["reference", "lheading"])
_PARSER.inline.ruler.before("escape", "formula", formulas.inline_rule)
_PARSER.block.ruler.before("fence", "formula", formulas.block_rule, {"alt": ["paragraph"]})
