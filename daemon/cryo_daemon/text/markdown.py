"""The part of Markdown that can be rendered without hiding any of a message's text."""

import re
from collections import Counter

from markdown_it import MarkdownIt

# Parsers and lexers take more than linear time on odd input, so they only get input of everyday size.
_MAX_TEXT_LENGTH = 30_000
_MAX_LINE_LENGTH = 5_000
_MAX_LINES = 1_000
# A table's short rows are filled up, so that a small text can make a vast table.
_MAX_CELLS = 5_000

# HTML, links, images and entities stay as they were written: rendered, each would hide something.
_BLOCK_RULES = ["blockquote", "fence", "heading", "hr", "list", "table"]
_INLINE_RULES = ["backticks", "emphasis", "newline", "strikethrough"]
PARSER = MarkdownIt("zero", {"breaks": True}).enable(_BLOCK_RULES + _INLINE_RULES)


def is_safe_to_parse(text: str) -> bool:
    if len(text) > _MAX_TEXT_LENGTH:
        return False
    lines = re.split("\r\n?|\n", text)
    return (
        len(lines) <= _MAX_LINES
        and max(map(len, lines)) <= _MAX_LINE_LENGTH
        and len(lines) * max(line.count("|") for line in lines) <= _MAX_CELLS
    )


def loses_letters(text: str, shown: str) -> bool:
    """Whether rendering lost letters or digits, as it does with a table's surplus cell."""
    return any(character.isalnum() for character in Counter(text) - Counter(shown))
