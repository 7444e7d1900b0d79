"""Finding LaTeX in Markdown, and setting it as MathML."""

import html
import re
from xml.etree.ElementTree import Element

from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markupsafe import Markup, escape

_MAX_LENGTH = 2000
_MAX_LINES = 60
_CLOSERS = {"$$": "$$", r"\[": r"\]"}
# A single dollar sign follows Pandoc's rule, so that `$5 and $10` stays text.
_INLINE = re.compile(
    r"(\$\$)(.{1,2000}?)\$\$|(\\\[)(.{1,2000}?)\\\]|(\\\()(.{1,2000}?)\\\)"
    r"|(?<![\w$])(\$)(?![\s{(])([^$\n`]{1,300})(?<![\s\\/:])\$(?![\w{])",
    re.DOTALL,
)
# A few definitions can expand without end.
_DEFINITION = re.compile(r"\\(?:(?:re)?new|provide|[egx]?def|Declare|let\b)")
# The converter passes links, styles and text through, so only these are taken from it.
_TAGS = re.compile(
    r"m(?:ath|row|[ino]|text|space|frac|sqrt|root|su[bp]|subsup|over|under(?:over)?|table|t[rd]|style)"
)
_ATTRIBUTES = {
    "accent", "display", "displaystyle", "fence", "form", "largeop", "linethickness", "mathvariant",
    "maxsize", "minsize", "movablelimits", "stretchy", "width",
}  # fmt: skip


def mathml(latex: str, *, display: bool) -> Markup:
    """A formula that cannot be set is shown as it was written."""
    from latex2mathml.converter import convert_to_element

    if len(latex) <= _MAX_LENGTH and not _DEFINITION.search(latex):
        try:
            formula = _written(convert_to_element(latex, display="block" if display else "inline"))
        except Exception:  # Bad LaTeX raises many kinds of error, which share no base class.
            pass
        else:
            return Markup(f'<span class="wide" tabindex="0">{formula}</span>' if display else formula)
    return Markup("<code>{}</code>").format(latex)


def _written(element: Element) -> str:
    tag = element.tag if _TAGS.fullmatch(element.tag) else "mrow"
    attributes = "".join(
        f' {name}="{escape(value)}"' for name, value in element.items() if name in _ATTRIBUTES
    )
    text = str(escape(html.unescape(element.text or "")))
    return f"<{tag}{attributes}>{text}{''.join(map(_written, element))}</{tag}>"


def inline_rule(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\" or not (found := _INLINE.match(state.src, state.pos, state.posMax)):
        return False
    opener, latex = filter(None, found.groups())
    # In `\[1\]` or `\[sic\]`, the backslashes only keep brackets from making a link.
    if opener == r"\[" and re.fullmatch(r"[\w ,.-]*\w", latex) and not latex.startswith(" "):
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.markup, token.content = opener, latex
    state.pos = found.end()
    return True


def block_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, which might otherwise be taken for a list."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].rstrip()

    if (opener := line(start)) not in _CLOSERS:
        return False
    for last in range(start + 1, min(end, start + _MAX_LINES)):
        if line(last) == _CLOSERS[opener]:
            if not silent:
                token = state.push("formula", "math", 0)
                token.markup, token.content = opener, "\n".join(map(line, range(start + 1, last)))
                state.line = last + 1
            return True
    return False
