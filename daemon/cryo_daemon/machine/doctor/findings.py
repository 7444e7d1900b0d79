from collections.abc import Callable
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    # A note is advice: everything works, but perhaps not as the user would like.
    level: Literal["ok", "note", "problem"]
    message: str
    # Advice for the user, and the action of `--fix`, which exists only if no decision is needed.
    fix: str | None = None
    auto_fix: Callable[[], object] | None = None
    area: str = ""


def ok(message: str, area: str = "") -> Finding:
    return Finding("ok", message, area=area)


def note(message: str, fix: str, auto_fix: Callable[[], object] | None = None) -> Finding:
    return Finding("note", message, fix, auto_fix)


def problem(message: str, fix: str, auto_fix: Callable[[], object] | None = None, area: str = "") -> Finding:
    return Finding("problem", message, fix, auto_fix, area)
