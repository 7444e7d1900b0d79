"""A row's remainder as a tree of values, for edits that keep placeholders and their targets in step."""

import json
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, cast

import msgspec
from msgspec import structs

from cryo_daemon.store.originals.records import Row, steps_of
from cryo_daemon.store.originals.remainder import PLACEHOLDER

# Well within the interpreter's limit on recursion, and deeper than any row that has placeholders.
_MAX_DEPTH = 128


class String(NamedTuple):
    """A JSON string, with what each of its placeholders stands for: a message's number, or an attachment."""

    text: str
    references: tuple[tuple[str, int | bytes], ...] = ()


class Object(NamedTuple):
    # Keys may be equal, when they are placeholders.
    members: list[tuple[String, "Value"]]


Value: TypeAlias = "String | Object | list[Value] | msgspec.Raw | bool | None"


def parsed(text: bytes, row: Row | None = None) -> Value:
    """None if it is not JSON. `row` says what the placeholders stand for."""
    numbers, hashes = iter(row.numbers if row else ()), iter(row.attachments if row else ())

    def typed(value: object, depth: int = 0) -> Value:
        if depth > _MAX_DEPTH:
            raise RecursionError
        if isinstance(value, str):
            codes = [found[1] for found in PLACEHOLDER.findall(value) if found[1] not in "!s"]
            return String(
                value, tuple((c, next(hashes, b"") if c == "b" else next(numbers, 0)) for c in codes)
            )
        if isinstance(value, tuple):
            return Object([(cast(String, typed(key)), typed(item, depth + 1)) for key, item in value])
        return [typed(item, depth + 1) for item in value] if isinstance(value, list) else cast(Value, value)

    # A line that was kept as it is has this escape where it had our own character.
    if rb"\ufdd0" in text:
        return None
    try:
        raw = msgspec.Raw  # Numbers stay as they were spelled.
        return typed(json.loads(text.decode(), object_pairs_hook=tuple, parse_float=raw, parse_int=raw))
    except (ValueError, RecursionError):
        return None


def strings_in(value: Value, *, keys: bool = True) -> Iterator[String]:
    """In the order in which they are written."""
    waiting = [value]
    while waiting:
        if isinstance(one := waiting.pop(), String):
            yield one
        elif isinstance(one, Object):
            waiting += reversed([part for member in one.members for part in member[0 if keys else 1 :]])
        elif isinstance(one, list):
            waiting += reversed(one)


def _encoded(value: Value) -> bytes:
    if isinstance(value, String):  # A lone surrogate is written as an escape.
        return json.dumps(value.text, ensure_ascii=False).encode(errors="backslashreplace")
    if isinstance(value, Object):
        return b"{%b}" % b",".join(b"%b:%b" % (_encoded(key), _encoded(item)) for key, item in value.members)
    return (
        b"[%b]" % b",".join(map(_encoded, value)) if isinstance(value, list) else msgspec.json.encode(value)
    )


def with_value(row: Row, value: Value) -> Row:
    targets = [target for string in strings_in(value) for _, target in string.references]
    return structs.replace(
        row,
        text=_encoded(value),
        steps=steps_of(target for target in targets if isinstance(target, int)),
        attachments=[target for target in targets if isinstance(target, bytes)],
    )
