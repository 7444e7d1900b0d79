"""A conversation as Markdown. Each message stays word for word as it was written.

A message that a viewer might run, fetch from, or let hide other text goes in a code block. Viewers differ
on where code begins and ends, so markup is trusted to be code only where they all agree.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt

from cryo_daemon.text.markdown import is_safe_to_parse
from cryo_daemon.text.printable import one_line
from cryo_daemon.vault.query.documents import message_facts, session_facts, speaker
from cryo_protocol.sessions import Message, Session

# cmark counts no further than this, so a longer fence can be closed by a shorter one.
MAX_FENCE_LENGTH = 255

_WITH_TABLES = MarkdownIt("commonmark").enable("table").disable("inline")
_WITHOUT_TABLES = MarkdownIt("commonmark").disable("inline")
_LINE_END = re.compile(r"\r\n?|\n")
_FENCE = re.compile("`{3,}|~{3,}")
# To GitHub this list item is empty, so the lines below it can fall into other blocks.
_EMPTY_TASK = re.compile(r"(?m)\[[ xX]\][ \t\v\f]++$")

# A destination has a harmless scheme or none. It has no escape or entity that could spell another scheme.
_URL_CHARACTER = r"""[^\s()<>`\\"'\0]"""
_HARMLESS_LINK = (
    rf"\]\((?:(?i:https?:|mailto:)|(?=[\w.%~ ,+*-]*+[/#?)]))"
    rf"""(?:{_URL_CHARACTER}|[ ]|\({_URL_CHARACTER}*+\))*+(?:(?<= )"[^\n"<`\\\0]*+")?\)"""
)
_HARMLESS_AUTOLINK = r"<(?i:https?://|mailto:)[^\s<>`\0]*+>"
_ACTIVE = re.compile(rf"""(?!{_HARMLESS_AUTOLINK})<[A-Za-z/!?]|!\[|(?!{_HARMLESS_LINK})\]\(""")
# A link's or a footnote's definition is not shown, and changes what other messages mean.
_DEFINITION = re.compile(r"(?ms)^(?:[ \t>*+.)0-9-]|\[[ xX]\](?=\s))*+\[(?:[^\[\]\\]|\\.)*+\]:")

_CODE_SPAN = re.compile(r"(?<!`)(`{1,8})(?!`).+?(?<!`)\1(?!`)")
# With \0 for each code span: an unpaired backtick, or one that an escape, a URL or an autolink may swallow.
_DOUBTFUL_SPAN = re.compile(r"(?i)`|\\\0|(?:://|www\.)[^ \t\n\0]*+\0|<[^ \t\n<>\0]*+\0")
_TABLE_RULE = re.compile(r"(?m)^[|:> \t\v\f]*+-[|: \t\v\f-]*+$")


class Viewer(NamedTuple):
    """What a kind of viewer acts on, beyond what all of them do."""

    # Markup that is active in prose, and markup that is active in code too.
    active: re.Pattern[str]
    active_code: re.Pattern[str] | None
    # The characters to escape in a title or a name.
    special: re.Pattern[str]


ANY_VIEWER = Viewer(_ACTIVE, None, re.compile(r"[\\`*_\[\]>&~]|^#|#$"))
# Obsidian hides what follows `%%`. Its Dataview plug-in runs code blocks in its language, and `$= spans`.
OBSIDIAN = Viewer(
    re.compile(f"{_ACTIVE.pattern}|%%"),
    re.compile(r"(?i)(?:```|~~~)[ \t]*+dataview|`[ \t]*+\$="),
    re.compile(r"[\\`*_\[\]>&~%$]|#(?![0-9]+\b)"),
)


def conversation(session: Session, messages: Iterable[Message]) -> Iterator[str]:
    yield heading(session)
    yield from map(section, messages)


def heading(session: Session, viewer: Viewer = ANY_VIEWER) -> str:
    return (
        f"# {literal(session.title or 'Untitled', viewer)}\n\n{literal(session_facts(session), viewer)}\n\n"
    )


def section(message: Message, viewer: Viewer = ANY_VIEWER) -> str:
    opening = f"## {literal(f'{speaker(message)} · {message_facts(message)}', viewer)}\n\n"
    if not (text := message.content):
        return opening
    return f"{opening}{text if _is_inert(text, viewer) else _code_block(text)}\n\n"


def literal(text: str, viewer: Viewer) -> str:
    # A bare URL swallows a backslash and ends at `<`, so only an entity can escape that character.
    escaped = viewer.special.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("<", "&lt;")


def _is_inert(text: str, viewer: Viewer) -> bool:
    if viewer.active_code and viewer.active_code.search(text):
        return False
    text = _LINE_END.sub("\n", text)
    if not (_FENCE.search(text) or viewer.active.search(text) or _DEFINITION.search(text)):
        return True
    if not is_safe_to_parse(text) or _EMPTY_TASK.search(text):
        return False
    if any(len(fence) >= MAX_FENCE_LENGTH for fence in _FENCE.findall(text)):
        return False
    code = _code_lines(_WITHOUT_TABLES, text)
    if code is None or (_TABLE_RULE.search(text) and code != _code_lines(_WITH_TABLES, text)):
        return False
    prose = "\n".join("" if number in code else line for number, line in enumerate(text.split("\n")))
    return not _DEFINITION.search(prose) and not any(
        viewer.active.search(_without_code_spans(paragraph)) for paragraph in prose.split("\n\n")
    )


def _code_lines(parser: MarkdownIt, text: str) -> set[int] | None:
    """The numbers of the lines in code blocks. None if one is in doubt or runs into the next message."""
    tokens = parser.parse(f"{text}\n\n# next")
    if tokens[-1].type != "heading_close":
        return None
    # markdown-it takes some indented lines for code that cmark joins to the paragraph above.
    lines = ["", *text.split("\n")]
    if any(token.type == "code_block" and token.map and lines[token.map[0]].strip(" \t") for token in tokens):
        return None
    blocks = [token.map for token in tokens if token.type in ("fence", "code_block") and token.map]
    return {number for first, end in blocks for number in range(first, end)}


def _without_code_spans(paragraph: str) -> str:
    """The paragraph as it is, if viewers may disagree on its code spans."""
    rest = _CODE_SPAN.sub("\0", paragraph)
    # A table's row is split into cells before its code spans are found.
    splits_a_span = rest.count("|") < paragraph.count("|") and _TABLE_RULE.search(paragraph)
    return paragraph if splits_a_span or _DOUBTFUL_SPAN.search(rest) else rest


def _code_block(text: str) -> str:
    length = max(3, max((len(run[0]) for run in re.finditer("`+", text)), default=0) + 1)
    if length > MAX_FENCE_LENGTH:
        return "    " + _LINE_END.sub(r"\g<0>    ", text)
    return f"{'`' * length}\n{text}\n{'`' * length}"
