"""An edit as the lines of a diff. A call has only the text that changed, so there are no line numbers."""

import difflib
import itertools
from collections.abc import Iterator

from cryo_daemon.text.tool_calls import Action

_CONTEXT = 3
# Comparing takes quadratic time or worse. Past this many pairs of lines, the old are shown as all replaced.
_MAX_PAIRS = 250_000


def diff_lines(edit: Action) -> list[str]:
    """Each starts with `+`, `-` or a space, or with `@@` between two places."""
    if edit.patch:
        return [line for line in edit.patch.splitlines() if not line.startswith("*** ")]
    lines = [line for old, new in edit.replacements for line in _compared(old.splitlines(), new.splitlines())]
    return lines[1:]


def _compared(old: list[str], new: list[str]) -> Iterator[str]:
    start = _shared_length(old, new)
    end = _shared_length(old[start:][::-1], new[start:][::-1])
    start, end = max(0, start - _CONTEXT), max(0, end - _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) * len(new) > _MAX_PAIRS:
        yield from ("@@", *(f"-{line}" for line in old), *(f"+{line}" for line in new))
        return
    for line in itertools.islice(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""), 2, None):
        yield "@@" if line.startswith("@@") else line


def _shared_length(one: list[str], other: list[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (left, right) in pairs if left != right), min(len(one), len(other)))
