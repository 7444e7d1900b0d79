"""Changes one member of a JSON file, which may have comments and trailing commas, and no other byte.

Comments and trailing commas are overwritten with spaces. That gives strict JSON with the same offsets, in
which the standard decoder finds the member. The edit is then made in the original text.

A new member goes first in its object, so no existing line gains a comma and `remove` is the exact inverse of
`put`. Every function raises `ValueError` for text that is not such JSON.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from cryo_daemon.machine.textfile import newline_of

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*(?s:.*?)(?:\*/|(\Z))")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_NEXT = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    start: int
    value: int
    end: int


def parse(text: str) -> dict[str, Any]:
    try:
        document = json.loads(_strict(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(document, dict):
        raise ValueError("it does not hold a JSON object")
    return document


def put(text: str, keys: Sequence[str], value: object) -> str:
    """Set the member at `keys`, making the objects on the way to it."""
    parse(text)
    strict, unit = _strict(text), _indent_unit(text)
    opening = strict.index("{")
    for depth, key in enumerate(keys):
        member = _find(strict, opening, key)
        if member is None:
            for inner in reversed(keys[depth + 1 :]):
                value = {inner: value}
            return _insert(text, strict, opening, key, value)
        if depth < len(keys) - 1 and strict[member.value] != "{":
            raise ValueError(f'"{key}" is not an object')
        opening = member.value
    assert member
    written = _render(value, unit, newline_of(text) + _indent(text, member.start))
    return text[: member.value] + written + text[member.end :]


def remove(text: str, keys: Sequence[str], space: str = "") -> str:
    """Remove the member at `keys`, if it is there. If that empties its object, `space` is left inside."""
    parse(text)
    strict = _strict(text)
    opening = _object_at(strict, keys[:-1])
    if opening is None or (member := _find(strict, opening, keys[-1])) is None:
        return text
    closing = _DECODER.raw_decode(strict, opening)[1] - 1
    bare = _COMMENT.sub(_blank, text)
    start, end = len(text[: member.start].rstrip()), member.end
    if bare[start - 1] != text[start - 1]:
        start = member.start  # The line break ends a comment.
    before, after = text[:start], text[end:]
    if (rest := bare[end:].lstrip()).startswith(","):
        comma = len(text) - len(rest)
        after = text[end:comma] + text[comma + 1 :]
    elif (earlier := bare[:start].rstrip()).endswith(","):
        before = text[: len(earlier) - 1] + text[len(earlier) : start]
    edited = before + after
    closing -= len(text) - len(edited)
    if not edited[opening + 1 : closing].strip():
        return edited[: opening + 1] + space + edited[closing:]
    return edited


def inner_space(text: str, keys: Sequence[str]) -> str:
    """The white space in the object at `keys`, if it holds nothing else."""
    strict = _strict(text)
    opening = _object_at(strict, keys)
    found = None if opening is None else re.compile(r"\{(\s*)\}").match(text, opening)
    return found[1] if found else ""


def _strict(text: str) -> str:
    return _LAST_COMMA.sub(lambda match: match[1] or " ", _COMMENT.sub(_blank, text))


def _blank(match: re.Match[str]) -> str:
    # A comment that never ends is left for the parser to refuse.
    return match[0] if match[1] or match[2] is not None else re.sub(r"[^\r\n]", " ", match[0])


def _find(strict: str, opening: int, key: str) -> _Member | None:
    def skip(position: int) -> int:
        gap = _NEXT.match(strict, position)
        assert gap
        return gap.end()

    found, start = None, skip(opening + 1)
    while strict[start] != "}":
        name, after = _DECODER.raw_decode(strict, start)
        end = _DECODER.raw_decode(strict, skip(after))[1]
        if name == key:
            if found:
                raise ValueError(f'"{key}" occurs twice')
            found = _Member(start, skip(after), end)
        start = skip(end)
    return found


def _object_at(strict: str, keys: Sequence[str]) -> int | None:
    opening = strict.index("{")
    for key in keys:
        member = _find(strict, opening, key)
        if member is None or strict[member.value] != "{":
            return None
        opening = member.value
    return opening


def _insert(text: str, strict: str, opening: int, key: str, value: object) -> str:
    unit, newline, outer = _indent_unit(text), newline_of(text), _indent(text, opening)
    inside = opening + 1
    following = len(strict) - len(strict[inside:].lstrip())
    is_empty, is_one_line = strict[following] == "}", "\n" not in text[inside:following]
    if is_one_line and text[inside:following].strip() + strict[following] != "}":
        member = f"{json.dumps(key)}: {json.dumps(value)}"
    else:
        margin = newline + (outer + unit if is_empty else _indent(text, following))
        member = f"{margin}{json.dumps(key)}: {_render(value, unit, margin)}"
        member += newline + outer if is_one_line else ""
    return text[:inside] + member + ("" if is_empty else ",") + text[inside:]


def _render(value: object, unit: str, margin: str) -> str:
    return json.dumps(value, indent=unit).replace("\n", margin)


def _indent_unit(text: str) -> str:
    first = re.search(r'(?m)^([ \t]+)"', text)
    return first[1] if first else "  "


def _indent(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]
