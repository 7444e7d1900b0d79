"""Filters that are written in a query's text, such as `source:codex`, `after:7d` and `is:starred`.

They are made from `FILTER_ARGUMENTS`: a filter that takes a value is `NAME:VALUE`, and a switch is `is:NAME`.
No text is a syntax error, so a token with a value that the filter does not take, such as `after:lunch`, stays
in the text.
"""

import contextlib
import re
from typing import Any

from cryo_daemon.search.query import TOKEN
from cryo_daemon.vault.core.filter_arguments import FILTER_ARGUMENTS, parse_filters
from cryo_protocol.errors import BadInput


def split_filters(text: str) -> tuple[str, dict[str, Any]]:
    """The text without its filters, and those as `parse_filters` takes them. Repeats are alternatives."""
    given: dict[str, Any] = {}
    kept, end = [], 0
    for token in TOKEN.finditer(text) if ":" in text else ():
        if (found := _argument(token)) is None:
            continue
        name, value = found
        between = text[end : token.start()]
        if not (name in given and between.strip() == "OR"):
            kept.append(between)
        given[name] = given.get(name, []) + value if isinstance(value, list) else value
        end = token.end()
    return "".join([*kept, text[end:]]), given


def _argument(token: re.Match[str]) -> tuple[str, object] | None:
    """The name of the filter that the token sets, and its value."""
    field, value = (token["field"] or "").lower(), token["quoted"] or token["bare"]
    for argument in FILTER_ARGUMENTS if field else ():
        if argument.is_flag:
            if (field, value.lower()) == ("is", argument.name):
                return argument.name, True
        elif field == argument.name and (
            not argument.choices or (value := value.lower()) in argument.choices
        ):
            with contextlib.suppress(BadInput):
                given = [value] if argument.is_repeatable else value
                parse_filters({field: given})
                return field, given
    return None
