"""Changes one table, or one array of tables, in a TOML file, and leaves every other byte as it is.

tomlkit writes the new tables, which go at the end. Old ones are cut out of the text by their header lines,
because editing the file as a tomlkit document (0.15) would harm it: deleting a table deletes the comments
above the next one, and merely loading and saving moves `[[a]]` tables that stand apart next to each other.

Every result is parsed again. Unless it holds exactly the intended values, `ValueError` is raised.
"""

import copy
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomlkit

from cryo_daemon.machine.textfile import append, cut

Table = dict[str, Any]
# The two parts of a table's name, as in `[mcp_servers.cryo-vault]`.
Keys = tuple[str, str]

_HEADER = re.compile(r"(?m)^[ \t]*\[\[?[ \t]*[\w\"'][^\r\n]*?\][ \t]*(?:#[^\r\n]*)?\r?$")
# Comments and blank lines at the end of a table belong to whatever follows it.
_TRAILING_COMMENTS = re.compile(r"(?m)(?:^[ \t]*(?:#[^\n]*)?\r?(?:\n|\Z))*\Z")


def parse(text: str) -> Table:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def put(text: str, keys: Keys, value: Table | list[Table] | None) -> str:
    """Set the value at `keys`, or with None remove it. An array's unchanged tables stay where they are."""
    others, old = _split(text, keys)
    spans, new = list(_spans(text, keys)), copy.copy(value)
    if isinstance(new, list):
        for span, table in zip(spans.copy(), old or (), strict=False):
            if new[:1] == [table]:
                spans.remove(span)
                del new[0]
    for span in reversed(spans):
        text = cut(text, *span)
    if new:
        text = append(text, tomlkit.dumps({keys[0]: {keys[1]: new}}))
    with suppress(ValueError):
        if _split(text, keys) == (others, value):
            return text
    raise ValueError(f"{keys[0]} is written in a form that cannot be edited safely")


def _split(text: str, keys: Keys) -> tuple[Table, Any]:
    """The document without the value at `keys`, and that value."""
    document = parse(text)
    if not isinstance(outer := document.setdefault(keys[0], {}), dict):
        raise ValueError(f"{keys[0]} is not a table")
    return document, outer.pop(keys[1], None)


def _spans(text: str, keys: Keys) -> Iterator[tuple[int, int]]:
    """Where each table named `keys`, or nested in that name, starts and ends."""
    name = r"\s*\.\s*".join(rf"""["']?{re.escape(key)}["']?""" for key in keys)
    wanted = re.compile(rf"\s*\[\[?\s*{name}\s*[.\]]")
    starts = [header.start() for header in _HEADER.finditer(text)]
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        if wanted.match(text, start):
            # If the text before it does not parse, this is a line in a string that only looks like a header.
            with suppress(ValueError):
                parse(text[:start])
                comments = _TRAILING_COMMENTS.search(text, start, end)
                yield start, comments.start() if comments else end
