"""A stretch of one conversation, laid out for a pane that scrolls.

A message may hold megabytes, so its text is cut into paragraphs, and only those in view are wrapped.
"""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from prompt_toolkit.formatted_text import StyleAndTextTuples
from rich.console import Console
from rich.text import Text

from cryo_daemon.store.records import entry_of
from cryo_daemon.text.printable import one_line, printable
from cryo_protocol.archive import Snippet
from cryo_protocol.recall import Excerpt
from cryo_protocol.sessions import Message

# A line, or a part of a very long one that ends at a space if it can.
_PARAGRAPH = re.compile(r"(?m)^$|.{1,2000}(?: |$)|.{2000}")
# Rich only measures and cuts here. Nothing is written to this console.
_CONSOLE = Console()


class _Paragraph(NamedTuple):
    text: str
    style: str = ""
    # Where it ends in its message's text.
    end: int = 0


class Preview:
    def __init__(self, excerpt: Excerpt, snippet: Snippet | None) -> None:
        self.id = excerpt.session.id
        self.messages = excerpt.messages
        self.at_start, self.at_end = excerpt.at_start, excerpt.at_end
        self._target = excerpt.target
        self._marked = _marked_words(snippet)
        self._paragraphs: list[_Paragraph] = []
        # The top row of the pane: a paragraph, and one of its rows.
        self._top = (0, 0)
        # The paragraph of the match and the match's end in it, until the pane has been scrolled there.
        self._focus: tuple[int, int] | None = None
        self._width, self._height = 80, 20
        for message in self.messages:
            own = self._paragraphs_of(message)
            if snippet and message.number == snippet.number:
                self._top = len(self._paragraphs), 0
                end = _end_of_match(_text_of(message), snippet)
                index = next((n for n, one in enumerate(own) if one.end >= end), 0)
                self._focus = self._top[0] + index, len(own[index].text) - (own[index].end - end)
            self._paragraphs += own

    @property
    def text(self) -> str:
        """That of the matching message, or else of the first."""
        chosen = (one for one in self.messages if self._target in (None, one.number))
        return next(map(_text_of, chosen), "")

    def rows(self, width: int, height: int) -> list[StyleAndTextTuples]:
        self._width, self._height = max(width, 2), height
        if self._focus:
            (index, end), heading = self._focus, self._top
            self._focus = None
            row = len(self._wrapped(_Paragraph(self._paragraphs[index].text[:end]))) - 1
            self._top = index, row
            # Show the message from its heading if the match is then in the upper half.
            self.scroll(-(height // 2))
            self._top = max(self._top, heading)
        shown = list(itertools.islice(self._downwards(), height))
        if self.at_end and len(shown) < height:
            # What came before fills the pane.
            self.scroll(len(shown) - height)
            shown = list(itertools.islice(self._downwards(), height))
        return [row for _, row in shown]

    def scroll(self, count: int) -> None:
        """Move by that many rows, but not so far as to leave the pane's end empty."""
        if count < 0:
            self._top = [self._top, *itertools.islice(self._upwards(), -count)][-1]
        elif ahead := list(itertools.islice(self._downwards(), count + self._height)):
            self._top = ahead[max(0, len(ahead) - self._height)][0]

    def lacks(self, count: int) -> bool:
        """Whether scrolling by that many rows needs messages that have not been fetched."""
        if count < 0:
            return not self.at_start and len(list(itertools.islice(self._upwards(), -count))) < -count
        wanted = count + self._height
        return not self.at_end and len(list(itertools.islice(self._downwards(), wanted))) < wanted

    def prepend(self, excerpt: Excerpt) -> None:
        """The excerpt ends with the first message that is here."""
        new = excerpt.messages[:-1]
        paragraphs = [one for message in new for one in self._paragraphs_of(message)]
        self.messages, self.at_start = new + self.messages, excerpt.at_start or not new
        self._paragraphs[:0] = paragraphs
        self._top = self._top[0] + len(paragraphs), self._top[1]

    def append(self, excerpt: Excerpt) -> None:
        """The excerpt starts with the last message that is here."""
        new = excerpt.messages[1:]
        self.messages, self.at_end = self.messages + new, excerpt.at_end or not new
        self._paragraphs += [one for message in new for one in self._paragraphs_of(message)]

    def _paragraphs_of(self, message: Message) -> list[_Paragraph]:
        flags = ", hidden" * message.hidden + ", branch" * message.branch
        style = "class:target" if message.number == self._target else "class:role"
        lines = _PARAGRAPH.finditer(_text_of(message))
        return [
            _Paragraph(f"#{message.number} {message.role}{flags}", style),
            *(_Paragraph(line[0], "", line.end()) for line in lines),
            _Paragraph(""),
        ]

    def _downwards(self) -> Iterator[tuple[tuple[int, int], StyleAndTextTuples]]:
        first, skipped = self._top
        for index in range(first, len(self._paragraphs)):
            for number, row in enumerate(self._wrapped(self._paragraphs[index])):
                if index > first or number >= skipped:
                    yield (index, number), row

    def _upwards(self) -> Iterator[tuple[int, int]]:
        first, skipped = self._top
        for index in range(first, -1, -1):
            count = skipped if index == first else len(self._wrapped(self._paragraphs[index]))
            yield from ((index, number) for number in reversed(range(count)))

    def _wrapped(self, paragraph: _Paragraph) -> list[StyleAndTextTuples]:
        return _wrap(paragraph.text, paragraph.style, self._marked, self._width)


# The screen is drawn several times for each keystroke, mostly with the same text.
@functools.lru_cache(maxsize=512)
def _wrap(raw: str, style: str, marked: str | None, width: int) -> list[StyleAndTextTuples]:
    text = Text(one_line(printable(raw.removesuffix("\r"))).expandtabs(4))
    if marked and not style:
        text.highlight_regex(marked, "match")
    return [
        highlighted(line.plain, [(span.start, span.end) for span in line.spans], style)
        for line in text.wrap(_CONSOLE, width, overflow="fold")
    ]


def highlighted(text: str, ranges: list[tuple[int, int]], style: str = "") -> StyleAndTextTuples:
    """The ranges are in order, and do not overlap."""
    cuts = itertools.pairwise([0, *itertools.chain(*ranges), len(text)])
    return [("class:match" if n % 2 else style, text[start:end]) for n, (start, end) in enumerate(cuts)]


def _text_of(message: Message) -> str:
    return entry_of(message).text()


def _marked_words(snippet: Snippet | None) -> str | None:
    """An expression for what the snippet highlights, wherever else it stands."""
    if not snippet or not snippet.highlights:
        return None
    choices = {
        ("" if snippet.text[start - 1 : start].isalnum() else r"(?<![^\W_])")
        + re.escape(printable(snippet.text[start:end]))
        for start, end in snippet.highlights
    }
    return "(?i)" + "|".join(sorted(choices, key=len, reverse=True))


def _end_of_match(text: str, snippet: Snippet) -> int:
    """Where the snippet's first match ends in the text that it was cut from, or 0."""
    cut = snippet.highlights[0][1] if snippet.highlights else len(snippet.text)
    before, after = snippet.text[:cut].strip("…").lstrip(), snippet.text[cut:].removesuffix("…")
    lead, rest = (r"\s+".join(map(re.escape, part.split(" "))) for part in (before, after))
    found = re.search(f"{lead}(?={rest})", text)
    return found.end() if found else 0
