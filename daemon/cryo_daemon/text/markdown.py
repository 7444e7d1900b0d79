"""The part of Markdown that can be rendered without hiding any of a message's text."""

from collections import Counter

from markdown_it import MarkdownIt

# Parsers and lexers take more than linear time on odd input, so they only get input of everyday size.
_LONGEST_TEXT = 30_000
_LONGEST_LINE = 5_000

# HTML, links, images and entities stay as they were written: rendered, each would hide something.
PARSER = MarkdownIt("zero", {"breaks": True}).enable(
    [
        "backticks",
        "blockquote",
        "emphasis",
        "fence",
        "heading",
        "hr",
        "list",
        "newline",
        "strikethrough",
        "table",
    ]
)


def is_everyday_size(text: str) -> bool:
    return len(text) <= _LONGEST_TEXT and max(map(len, text.split("\n"))) <= _LONGEST_LINE


def loses_letters(text: str, shown: str) -> bool:
    """Rendering can still lose some, such as a table's surplus cell."""
    return any(character.isalnum() for character in Counter(text) - Counter(shown))
