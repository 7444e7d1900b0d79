"""Markdown for a terminal. Rendering may change how a message looks, but never loses a letter of it."""

from typing import ClassVar

from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from cryo_daemon.cli.output import Piece, Styled
from cryo_daemon.text.markdown import PARSER, is_safe_to_parse, loses_letters
from cryo_daemon.text.printable import printable

# Some lexers take more than linear time on a long line.
_MAX_HIGHLIGHTED_LINE_LENGTH = 300
_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.block_quote": "italic",
        "markdown.h1": "bold underline",
        **{f"markdown.h{level}": "bold" for level in range(2, 7)},
    }
)


def render(text: str, width: int) -> list[Piece]:
    """The rendered text, without a last newline; or the text itself, if it is huge or would lose a letter."""
    if not is_safe_to_parse(text):
        return [text]
    console = Console(width=width, height=25, theme=_THEME, legacy_windows=False, _environ={})
    options = console.options.update(overflow="fold")
    options.encoding = "utf-8"
    pieces: list[Piece] = []
    for line in Segment.split_lines(console.render(_Reply(printable(text)), options)):
        spans = [Styled(segment.text, _sgr(segment.style)) for segment in line]
        while spans and not spans[-1].text.strip():
            spans.pop()
        if spans:
            spans[-1] = Styled(spans[-1].text.rstrip(), spans[-1].style)
        if spans or pieces:
            pieces += [*spans, "\n"]
    shown = "".join(piece.text for piece in pieces if isinstance(piece, Styled))
    return [text] if not shown or loses_letters(text, shown) else pieces[:-1]


def _sgr(style: Style | None) -> str:
    painted = style.render("|", color_system=ColorSystem.STANDARD) if style else ""
    return painted[2:].partition("m")[0]


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text  # Not centred.


class _Code(CodeBlock):
    """No frame or padding, and long lines left for the terminal to wrap, so that code can be copied."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip()
        if self.lexer_name != "text":
            yield Text(f"── {self.lexer_name}", style="dim")
        if self.lexer_name == "text" or max(map(len, code.split("\n"))) > _MAX_HIGHLIGHTED_LINE_LENGTH:
            coloured = Text(code, style="markdown.code")
        else:
            coloured = Syntax(code, self.lexer_name, theme="ansi_dark").highlight(code)
            coloured.rstrip()
        # Inside a list or a quotation, rich would crop what does not fit.
        coloured.no_wrap = options.max_width == console.width
        coloured.overflow = "ignore" if coloured.no_wrap else "fold"
        yield coloured


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Reply(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "table_open": _Table,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = PARSER.parse(text)
        for token in self.parsed:
            for child in token.children or ():
                if child.type == "softbreak":  # In a chat, a new line is meant as one.
                    child.type = "hardbreak"
