from collections.abc import Callable
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    # A note is advice: all works, but perhaps not as the user would like.
    level: Literal["ok", "note", "problem"]
    message: str
    # What the user would do about it, and what `--fix` does, where that takes no decision of theirs.
    fix: str | None = None
    auto_fix: Callable[[], object] | None = None
    area: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def note(message: str, fix: str, auto_fix: Callable[[], object] | None = None) -> Finding:
    return Finding("note", message, fix, auto_fix)


def problem(message: str, fix: str, auto_fix: Callable[[], object] | None = None) -> Finding:
    return Finding("problem", message, fix, auto_fix)
