"""The filters as a person or a model gives them. The CLI's options and MCP's arguments are made from here.

To add a filter, give `cryo_protocol.archive.Filters` a field, add a row below, and apply the field in
`filter_masks.py`. Every command and tool that filters then offers it, and so does the Python client.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cryo_daemon.text.times import parse_bound
from cryo_protocol.archive import Filters

_TIME = "A date (2025-03-01), an age (7d) or Unix seconds; inclusive."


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
        return isinstance(getattr(Filters(), self.field), tuple)


FILTER_ARGUMENTS = (
    FilterArgument(
        "after",
        "after",
        "TIME",
        "From this time on: 2025-03-01, 7d, Unix seconds.",
        _TIME,
        lambda text: parse_bound(text, end=False),
    ),
    FilterArgument(
        "before",
        "before",
        "TIME",
        "Up to this time. A date includes that day.",
        _TIME,
        lambda text: parse_bound(text, end=True),
    ),
    FilterArgument(
        "source",
        "sources",
        "NAME",
        "Only this source. May be repeated, and hold *.",
        "Only these sources, as stats lists them; * is a wildcard.",
    ),
    FilterArgument("model", "models", "NAME", "Only this model. May be repeated, and hold *."),
    FilterArgument("project", "projects", "NAME", "Only this project. May be repeated, and hold *."),
    FilterArgument(
        "role",
        "roles",
        "ROLE",
        "Match only messages in this role.",
        parse=lambda text: "model" if text == "assistant" else text,
        choices=("user", "model", "assistant", "system", "thought", "tool"),
    ),
)


def parse_filters(given: Mapping[str, Any], as_text: Callable[[Any], str] = str) -> Filters:
    """`given` is by name, and may hold other arguments too. Raises `BadInput`."""
    fields: dict[str, Any] = {}
    for argument in FILTER_ARGUMENTS:
        if (value := given.get(argument.name)) is None:
            continue
        if isinstance(value, list | tuple):
            fields[argument.field] = tuple(argument.parse(as_text(one)) for one in value)
        else:
            fields[argument.field] = argument.parse(as_text(value))
    return Filters(**fields)
