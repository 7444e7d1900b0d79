"""Where a terminal's lines break: between words, so that an id, a path or a `command` can be copied."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Styled(NamedTuple):
    text: str
    # Parameters of the terminal's SGR sequence.
    style: str = ""
    # True if a line must not break at its spaces.
    whole: bool = False


_WORD = re.compile(r"(?:`[^`]{1,60}`|[^ ])+")
_LIST_ITEM = re.compile(r" *(?:[-*•]|[0-9]{1,3}[.)]) ")


def cells(text: str) -> int:
    """How many columns printable text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def series(items: Sequence[str], separator: str, style: str = "") -> list[Styled]:
    """Items joined by `separator` and a space. A line may break only after a separator."""
    marked = [item + separator for item in items[:-1]] + list(items[-1:])
    return [span for item in marked for span in (Styled(" "), Styled(item, style, whole=True))][1:]


def wrapped(spans: Sequence[Styled], width: int, hang: int | None = None) -> list[Styled]:
    """The spans with line breaks added. A word wider than a line is left for the terminal to fold.

    Continuation lines are indented by `hang` columns, or by default as far as the first line.
    """
    shape = "".join(span.text.replace(" ", "_") if span.whole else span.text for span in spans)
    if not (breaks := list(_breaks(shape, width, hang))):
        return list(spans)
    characters = list("".join(span.text for span in spans))
    for start, stop, indent in breaks:
        characters[start:stop] = ["\n" + " " * indent, *[""] * (stop - start - 1)]
    rest, broken = 0, []
    for span in spans:
        text = "".join(characters[rest : (rest := rest + len(span.text))])
        # A pager resets colours at each line, so no styled span may cross a line end.
        broken += [
            Styled(part, "" if part == "\n" else span.style) for part in re.split("(\n)", text) if part
        ]
    return broken


def wrapped_prose(text: str, width: int) -> str:
    """Breaks long lines of printable text, except code: fenced lines, and indented ones outside lists."""
    lines, is_fenced = [], False
    for line in text.split("\n"):
        is_fenced ^= line.lstrip().startswith("```") and line.count("```") == 1
        item = _LIST_ITEM.match(line)
        if not is_fenced and (item or not line[:1].isspace()):
            line = "".join(span.text for span in wrapped([Styled(line)], width, item.end() if item else 0))
        lines.append(line)
    return "\n".join(lines)


def _breaks(text: str, width: int, hang: int | None) -> Iterator[tuple[int, int, int]]:
    """The runs of spaces that become line ends, each with the indent that follows it."""
    offset = 0
    for line in text.split("\n"):
        if cells(line) > width:
            indent = min(len(line) - len(line.lstrip(" ")) if hang is None else hang, width // 2)
            column = end = 0
            for word in _WORD.finditer(line):
                gap, size = word.start() - end, cells(word[0])
                # A word that must be folded anyway stays beside what introduces it.
                if end and column + gap + size > width and (size <= width or column >= width):
                    column, gap = max(0, min(indent, width - size)), 0
                    yield offset + end, offset + word.start(), column
                column, end = column + gap + size, word.end()
        offset += len(line) + 1
