"""The filters as a person or a model gives them. The CLI's options and MCP's arguments are made from here.

To add a filter, give `cryo_protocol.archive.Filters` a field, add a row below, and apply the field in
`filter_masks.py`. Every command and tool that filters then offers it, and so does the Python client.
"""

from collections.abc import Callable, Mapping
from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from cryo_protocol.archive import Filters
from cryo_protocol.times import is_day_in_words, parse_bound

_TIME = "A UTC date (2025-03-01), the user's own days (today, monday, last week) or an age (7d); inclusive."
_BOUNDS = ("after", "before")


class FilterArgument(NamedTuple):
    # The option is `--name`, and the tool's argument is `name`.
    name: str
    field: str
    metavar: str
    help: str
    # What a model is told, where the name alone is not enough.
    description: str | None = None
    # Turns one given text into a value of the field.
    parse: Callable[[str], object] = str
    choices: tuple[str, ...] = ()

    @property
    def is_repeatable(self) -> bool:
        return isinstance(getattr(Filters(), self.field, None), tuple)

    @property
    def is_flag(self) -> bool:
        return getattr(Filters(), self.field, None) is False


FILTER_ARGUMENTS = (
    FilterArgument(
        "after",
        "after",
        "TIME",
        "From this time on, such as 2025-03-01, 7d, monday or 'last week'.",
        _TIME,
    ),
    FilterArgument(
        "before",
        "before",
        "TIME",
        "Up to this time. A date includes that day.",
        _TIME,
    ),
    FilterArgument(
        "source",
        "sources",
        "NAME",
        "Only this source, such as chatgpt. Repeatable; * is a wildcard.",
        "Only these sources, as stats lists them; * is a wildcard.",
    ),
    FilterArgument("model", "models", "NAME", "Only this model. Repeatable; * is a wildcard."),
    FilterArgument(
        "project",
        "projects",
        "NAME",
        "Only this project, or . for the current one. Repeatable; * is a wildcard.",
    ),
    FilterArgument(
        "machine",
        "machines",
        "NAME",
        "Only conversations that began on this synced machine, or 'here'. Repeatable; * is a wildcard.",
    ),
    FilterArgument(
        "starred", "starred", "", "Only starred conversations.", "Only what the user has starred."
    ),
    FilterArgument(
        "tag",
        "tags",
        "NAME",
        "Only this tag. Repeatable; * is a wildcard.",
        parse=lambda text: text.lstrip("#"),
    ),
    FilterArgument(
        "edited",
        "edited",
        "PATH",
        "Only sessions that edited this file.",
        "Only sessions that edited these files: whole paths or their last parts.",
    ),
    FilterArgument(
        "file", "files", "PATH", "Only sessions that read or edited this file.", "Or that read them."
    ),
    FilterArgument(
        "role",
        "roles",
        "ROLE",
        "Match only messages in this role.",
        parse=lambda text: "model" if text == "assistant" else text,
        choices=("user", "model", "assistant", "system", "thought", "tool"),
    ),
)


def names_relative_paths(filters: Filters) -> bool:
    """A quick test of whether the caller's folder may be needed, as it is for `--project .`."""
    return any(one.startswith(".") for one in (*filters.projects, *filters.edited, *filters.files))


def parse_filters(
    given: Mapping[str, Any],
    as_text: Callable[[Any], str] = str,
    *,
    zone: tzinfo | None = None,
    written_zone: tzinfo = UTC,
) -> Filters:
    """`given` is by name, and may hold other arguments too. `parse_bound` explains the zones."""
    fields: dict[str, Any] = {}
    for argument in FILTER_ARGUMENTS:
        if (value := given.get(argument.name)) is None:
            continue
        if argument.name in _BOUNDS:
            end = argument.name == "before"
            fields[argument.field] = parse_bound(
                as_text(value), end=end, zone=zone, written_zone=written_zone
            )
        elif argument.is_flag:
            fields[argument.field] = bool(value)
        elif isinstance(value, list | tuple):
            fields[argument.field] = tuple(argument.parse(as_text(one)) for one in value)
        else:
            fields[argument.field] = argument.parse(as_text(value))
    return Filters(**fields)


def zone_of_days(given: Mapping[str, Any], zone: tzinfo, default: tzinfo = UTC) -> tzinfo:
    """The zone in which to count by day, so that the period's first and last days are whole.

    That is `zone` for a period in words, UTC for a written date, and `default` for an age or no period.
    """
    bounds = [str(given[name]) for name in _BOUNDS if given.get(name) is not None]
    if any(map(is_day_in_words, bounds)):
        return zone
    spans_days = (parse_bound(text, end=False) < parse_bound(text, end=True) for text in bounds)
    return UTC if any(spans_days) else default
