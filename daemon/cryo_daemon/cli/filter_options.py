"""Giving a command the filter options, as one parameter `filters`."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import as_text
from cryo_daemon.vault.core.filter_arguments import FILTER_ARGUMENTS, FilterArgument, parse_filters
from cryo_protocol.archive import Filters

NO_FILTERS = Filters()

_Command = Callable[..., None]


def with_filters(*, without: tuple[str, ...] = (), **help_texts: str) -> Callable[[_Command], _Command]:
    """`without` omits options by name, and `help_texts` rewords them."""
    offered = [argument for argument in FILTER_ARGUMENTS if argument.name not in without]
    options = [_option(argument, help_texts.get(argument.name, argument.help)) for argument in offered]

    def decorate(command: _Command) -> _Command:
        def call(cli: Invocation, **values: Any) -> None:
            given = {argument.name: values.pop(argument.name) for argument in offered}
            command(cli, **values, filters=_parse(cli, given))

        declared = inspect.signature(command).parameters.values()
        parameters = [new for old in declared for new in (options if old.name == "filters" else [old])]
        functools.update_wrapper(call, command)
        del vars(call)["__wrapped__"]
        vars(call)["__signature__"] = inspect.Signature(parameters)
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call

    return decorate


def _option(argument: FilterArgument, help: str) -> inspect.Parameter:
    # Typer takes a list of an Enum, but not of a Literal.
    kind: Any = StrEnum(argument.name, argument.choices) if argument.choices else str
    option = typer.Option(f"--{argument.name}", metavar=argument.metavar, case_sensitive=False, help=help)
    annotation = Annotated[(list[kind] if argument.is_repeatable else kind) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        argument.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation
    )


def _parse(cli: Invocation, given: dict[str, Any]) -> Filters:
    for name, month in (("after", "01"), ("before", "12")):
        if cli.err.is_terminal and (time := given.get(name)) and len(time) == 4 and time.isdecimal():
            advice = f"For the year, say `--{name} {time}-{month}`."
            cli.warn(f"--{name} {time} means {time} seconds into 1970. {advice}")
    filters = parse_filters(given, as_text)
    if cli.err.is_terminal and filters.before is not None and (filters.after or 0) > max(filters.before, 0):
        cli.warn("--after is later than --before, so no time lies between them.")
    return filters
