"""Giving a tool the filter arguments, which `filters_of` then parses."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Annotated, Any, Literal, TypeVar, cast

from msgspec import Struct, defstruct, structs

from cryo_daemon.mcp.toolbox import Call, about
from cryo_daemon.vault.activity.api import with_paths_from
from cryo_daemon.vault.core.filter_arguments import (
    FILTER_ARGUMENTS,
    FilterArgument,
    names_relative_paths,
    parse_filters,
    zone_of_days,
)
from cryo_protocol.archive import Filters

S = TypeVar("S", bound=Struct)


def with_filters(*, without: tuple[str, ...] = ()) -> Callable[[type[S]], type[S]]:
    """Replaces a Struct's field `filters` with a field for each filter."""
    added = [_field(argument) for argument in FILTER_ARGUMENTS if argument.name not in without]

    def decorate(arguments: type[S]) -> type[S]:
        own = [(field.name, field.type, field.default) for field in structs.fields(arguments)]
        fields = [new for old in own for new in (added if old[0] == "filters" else [old])]
        namespace = {"__doc__": arguments.__doc__}
        return cast(type[S], defstruct(arguments.__name__, fields, namespace=namespace))

    return decorate


def filters_of(arguments: Struct, call: Call) -> Filters:
    return parse_given(structs.asdict(arguments), call)


def parse_given(given: dict[str, object], call: Call) -> Filters:
    filters = parse_filters(given, zone=call.zone)
    if call.cwd and names_relative_paths(filters):
        return with_paths_from(call.cwd, filters, call.reader())
    return filters


def day_zone_of(arguments: Struct, call: Call) -> tzinfo:
    return zone_of_days(structs.asdict(arguments), call.zone)


def _field(argument: FilterArgument) -> tuple[str, Any, Any]:
    if argument.is_flag:
        return argument.name, Annotated[bool, about(argument.description or argument.help)], False
    value: Any = Literal[argument.choices] if argument.choices else str
    # Models send Unix seconds as a number.
    kind: Any = tuple[value, ...] if argument.is_repeatable else value | int | None
    described = Annotated[kind, about(argument.description)] if argument.description else kind
    return argument.name, described, () if argument.is_repeatable else None
