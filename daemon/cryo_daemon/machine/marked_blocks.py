"""Our lines in a user's file, between two markers."""

import re
from typing import NamedTuple

from cryo_daemon.machine.textfile import TextFile, append, cut, newline_of
from cryo_protocol.errors import BadInput


class Markers(NamedTuple):
    start: str
    end: str

    def spans(self, file: TextFile) -> list[tuple[int, int]]:
        """Raises `BadInput` for a marker without its partner: what follows it may be the user's."""
        either = rf"(?m)^[ \t]*(?:({re.escape(self.start)})|{re.escape(self.end)})[ \t]*\r?$\n?"
        found = list(re.finditer(either, file.text))
        for index, marker in enumerate(found):
            opens = bool(marker[1])
            if opens == bool(index % 2) or (opens and index == len(found) - 1):
                stray = found[index - 1] if opens and index % 2 else marker
                line = file.text.count("\n", 0, stray.start()) + 1
                raise BadInput(
                    f"{file.path}, line {line}: `{stray[0].strip()}` has no matching marker. Remove it."
                )
        return [(first.start(), last.end()) for first, last in zip(found[::2], found[1::2], strict=True)]

    def with_block(self, file: TextFile, body: str) -> str:
        """The file's text with one block, where the first old one stood, or else at the end."""
        block = f"{self.start}\n{body.strip()}\n{self.end}\n"
        if not (spans := self.spans(file)):
            return append(file.text, block)
        text, (start, end) = _without(file.text, spans[1:]), spans[0]
        return text[:start] + block.replace("\n", newline_of(text)) + text[end:]

    def without_block(self, file: TextFile) -> str:
        return _without(file.text, self.spans(file))


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in reversed(spans):
        text = cut(text, start, end)
    return text
