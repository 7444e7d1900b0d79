"""Filters that are written in a query's text, such as `source:codex`, `after:7d` and `is:starred`.

They are made from `FILTER_ARGUMENTS`: a filter that takes a value is `NAME:VALUE`, and a switch is `is:NAME`.
No text is a syntax error, so a token with a value that the filter does not take, such as `after:lunch`, stays
in the text.
"""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from typing import Any

from msgspec import structs

from cryo_daemon.search.plan import literal_plan
from cryo_daemon.search.query import TOKEN
from cryo_daemon.search.ranking import Ranking, rank
from cryo_daemon.search.scope import SearchScope
from cryo_daemon.vault.core.filter_arguments import FILTER_ARGUMENTS, parse_filters
from cryo_daemon.vault.core.reader import Reader
from cryo_protocol.archive import Mode, Query
from cryo_protocol.errors import BadInput
from cryo_protocol.times import zone_of_process

# The options read a bare number as Unix seconds, as they always have. In a query, `after:2024` is a year.
_YEAR = re.compile(r"(19|20)[0-9]{2}")
_MONTH_FOR_A_YEAR = {"after": "-01", "before": "-12"}


def split_filters(text: str, mode: Mode = "auto") -> tuple[str, dict[str, Any]]:
    """The text without its filters, and those as `parse_filters` takes them. Repeats are alternatives."""
    given: dict[str, Any] = {}
    kept, end = [], 0
    tokens = _tokens(text, mode)
    found = [None, *map(_argument, tokens), None]
    for token, before, own, after in zip(tokens, found, found[1:], found[2:], strict=False):
        if own:
            name, value = own
            given[name] = given.get(name, []) + value if isinstance(value, list) else value
        # An `OR` beside a filter is not a word to search for.
        if own or (token[0] == "OR" and (before or after)):
            kept.append(text[end : token.start()])
            end = token.end()
    return "".join([*kept, text[end:]]), given


def advice(text: str, mode: Mode) -> list[str]:
    """Notes on filters that are written as in other search boxes, and mean something else here."""
    tokens, notes = _tokens(text, mode), []
    names = [None, *(found and found[0] for found in map(_argument, tokens)), None]
    neighbours = zip(tokens, names, names[2:], strict=False)
    if any(token[0] == "OR" and before != after for token, before, after in neighbours):
        notes.append("OR joins two words, or two values of one filter. Here both of its sides were required.")
    negated = (TOKEN.match(text, token.start() + 1) for token in tokens if token[0].startswith("-"))
    if any(token and _argument(token) for token in negated):
        notes.append("A filter cannot be negated, so the one with a minus sign was searched for as text.")
    return notes


def narrow(reader: Reader, scope: SearchScope, query: Query) -> tuple[SearchScope, Query]:
    """The scope within the filters that the query's text names, and the query without them."""
    text, given = split_filters(query.text, query.mode)
    if not given:
        return scope, query
    zone = zone_of_process(*query.caller_zone) if query.caller_zone else None
    filters = query.text_filters or parse_filters(given, zone=zone)
    roles = [role for role in filters.roles if not scope.roles or role in scope.roles]
    convs = (
        scope.convs & reader.passing(structs.replace(filters, roles=())) & bool(roles or not filters.roles)
    )
    narrowed = dataclasses.replace(scope, convs=convs, roles=roles or scope.roles)
    return narrowed, structs.replace(query, text=text)


def literal_first(
    scope: SearchScope, query: Query, rank_narrowed: Callable[[int | None], Ranking]
) -> Ranking:
    """Put the conversations that hold the query as it is before the hits that its operators ask for.

    A pasted line may hold `model:x` by chance. `rank_narrowed` gives those other hits, up to a limit.
    """
    end = None if query.limit is None else query.offset + query.limit
    # A query that wants only the count must have all of these conversations in it.
    limit = None if end == 0 and query.count else end
    literal = rank(scope, structs.replace(query, limit=limit, offset=0, count=False), planner=literal_plan)
    ranking = rank_narrowed(end)
    holders = {hit.conv for hit in literal.hits}
    if end == 0 and ranking.rest is not None:
        ranking.rest[list(holders)] = True
        ranking.total = int(ranking.rest.sum())
        return ranking
    others = [hit for hit in ranking.hits if hit.conv not in holders]
    ranking.total += len(holders) - (len(ranking.hits) - len(others))
    if holders and end is not None and len(holders) + len(others) >= end:
        ranking.total_is_exact = False
    ranking.hits = [*literal.hits, *others][query.offset : end]
    return ranking


def _tokens(text: str, mode: Mode) -> list[re.Match[str]]:
    """There are none if the text can have no filter."""
    return list(TOKEN.finditer(text)) if ":" in text and mode not in ("exact", "regex") else []


def _argument(token: re.Match[str]) -> tuple[str, object] | None:
    """The name of the filter that the token sets, and its value."""
    field, value = (token["field"] or "").lower(), token["quoted"] or token["bare"]
    if field in _MONTH_FOR_A_YEAR and _YEAR.fullmatch(value):
        value += _MONTH_FOR_A_YEAR[field]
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
