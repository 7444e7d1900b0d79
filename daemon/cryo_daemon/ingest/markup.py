"""HTML and coloured terminal output as plain text, and the front matter of Markdown notes."""

import re
from html.parser import HTMLParser

from cryo_daemon.ingest.values import placeholder, valid_text

_BLOCKS = {"p", "div", "ul", "ol", "table", "blockquote", "hr", "h1", "h2", "h3", "h4", "h5", "h6"}
_UNSEEN = {"script", "style", "button", "svg"}
_BLANKS = re.compile(r"[ \t\r\n]+")
_COLOUR = re.compile(r"\x1b\[[\d;:]*[mK]")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):[ \t]*(?:\n *- )?(.*)$", re.MULTILINE)


def html_text(html: str) -> str:
    """Paragraphs, lists, code and the targets of links survive, as Markdown."""
    parser = _Text()
    parser.feed(html)
    parser.close()
    return valid_text("".join(parser.pieces).strip())


def without_colours(text: str) -> str:
    """Text that was saved from a terminal, without its colour codes."""
    return _COLOUR.sub("", text) if "\x1b" in text else text


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """The fields that fit on a line, by their names in lower case, and the text after them."""
    found = _FRONT_MATTER.match(text)
    if not found:
        return {}, text
    fields = {name.lower(): _unquoted(value.strip()) for name, value in _FIELD.findall(found[1])}
    return (fields, text[found.end() :]) if fields else ({}, text)


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value


class _Text(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._breaks = 0
        self._in_code = False
        self._unseen = 0
        self._link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN
        if tag == "br":
            self._breaks = min(2, self._breaks + 1)
        elif tag == "li":
            self._breaks = max(1, self._breaks)
            self._write("- ")
        elif tag == "pre":
            self._breaks, self._in_code = 2, True
            self._write("```\n")
        elif tag in ("td", "th"):
            self._write("| ")
        elif tag == "img":
            self._write(placeholder("image", dict(attrs).get("alt")))
        elif tag == "a":
            self._link = dict(attrs).get("href") or ""
        elif tag in _BLOCKS and self.pieces[-1:] != ["- "] and not self._in_code:
            self._breaks = 2

    def handle_endtag(self, tag: str) -> None:
        self._unseen -= bool(self._unseen) and tag in _UNSEEN
        if tag == "pre":
            self._write("```" if self.pieces and self.pieces[-1].endswith("\n") else "\n```")
            self._breaks, self._in_code = 2, False
        elif tag in ("td", "th"):
            self._write(" ")
        elif tag in ("tr", "li"):
            self._breaks = 1
        elif tag == "a" and self._link.startswith("http") and self.pieces[-1:] != [self._link]:
            self._write(f" ({self._link})")
        elif tag in _BLOCKS and not self._in_code:
            self._breaks = 2

    def handle_data(self, data: str) -> None:
        if not self._in_code:
            data = _BLANKS.sub(" ", data)
            data = data.lstrip(" ") if self._breaks else data
        if data and not self._unseen:
            self._write(data)

    def _write(self, text: str) -> None:
        if self._breaks:
            self.pieces.append("\n" * self._breaks)
            self._breaks = 0
        self.pieces.append(text)
