"""Giving a tool the filter arguments, as one attribute `filters`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar, cast

from msgspec import Struct, defstruct, structs

from cryo_daemon.mcp.toolbox import about
from cryo_daemon.vault.core.filter_arguments import FILTER_ARGUMENTS, FilterArgument, parse_filters

S = TypeVar("S", bound=Struct)


def with_filters(*, without: tuple[str, ...] = ()) -> Callable[[type[S]], type[S]]:
    """Replaces a Struct's field `filters` with a field for each filter, and a property that parses those."""
    added = [_field(argument) for argument in FILTER_ARGUMENTS if argument.name not in without]

    def decorate(arguments: type[S]) -> type[S]:
        own = [(field.name, field.type, field.default) for field in structs.fields(arguments)]
        fields = [new for old in own for new in (added if old[0] == "filters" else [old])]
        filters = property(lambda self: parse_filters(structs.asdict(self)))
        namespace = {"__doc__": arguments.__doc__, "filters": filters}
        return cast(type[S], defstruct(arguments.__name__, fields, namespace=namespace))

    return decorate


def _field(argument: FilterArgument) -> tuple[str, Any, Any]:
    value: Any = Literal[argument.choices] if argument.choices else str
    # Models send Unix seconds as a number.
    kind: Any = tuple[value, ...] if argument.is_repeatable else value | int | None
    described = Annotated[kind, about(argument.description)] if argument.description else kind
    return argument.name, described, () if argument.is_repeatable else None
