"""Adding and removing one table of a TOML file, and no other byte.

There are no markers, because the file's own program adds tables wherever it likes. Tables are found by their
header lines, and every edit is parsed again and compared: what that misjudges is refused with `ValueError`.
"""

import json
import re
import tomllib
from collections.abc import Sequence
from typing import Any

from cryo_daemon.machine.textfile import append, cut

_HEADER = re.compile(r"(?m)^[ \t]*\[\[?[ \t]*[\w\"'][^\r\n]*?\][ \t]*(?:#[^\r\n]*)?\r?$")
# Comments above a header belong to it.
_TRAILER = re.compile(r"(?m)(?:^[ \t]*(?:#[^\n]*)?\r?(?:\n|\Z))*\Z")


def parse(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def put(text: str, keys: Sequence[str], table: dict[str, Any]) -> str:
    """`keys` is a table's name and the name of one in it. An old one is replaced."""
    outer, inner = keys
    expected = parse(text)
    if not isinstance(expected.setdefault(outer, {}), dict):
        raise ValueError(f"{outer} is not a table")
    expected[outer][inner] = table
    lines = [f"[{outer}.{inner}]", *(f"{_key(key)} = {_value(value)}" for key, value in table.items())]
    return _checked(append(remove(text, keys), "\n".join(lines) + "\n"), expected, outer)


def remove(text: str, keys: Sequence[str], hollow: str = "") -> str:
    outer, inner = keys
    expected = parse(text)
    if not isinstance(expected.get(outer), dict) or expected[outer].pop(inner, None) is None:
        return text
    ours = re.compile(rf"""\s*\[\s*["']?{outer}["']?\s*\.\s*["']?{re.escape(inner)}["']?\s*[.\]]""")
    starts = [header.start() for header in _HEADER.finditer(text)]
    for start, end in reversed(list(zip(starts, [*starts[1:], len(text)], strict=False))):
        if ours.match(text, start) and _is_whole(text[:start]):
            trailer = _TRAILER.search(text[start:end])
            text = cut(text, start, start + trailer.start() if trailer else end)
    return _checked(text, expected, outer)


def _is_whole(text: str) -> bool:
    """Not if it breaks off inside a string, where a line may look like a header."""
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _checked(text: str, expected: dict[str, Any], outer: str) -> str:
    try:
        if {outer: {}} | parse(text) == {outer: {}} | expected:
            return text
    except ValueError:
        pass
    raise ValueError(f"{outer} is written in a form that cannot be edited safely")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(inner)}" for key, inner in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)
