"""Giving a command the filter options, as one parameter `filters`."""

import functools
import inspect
from collections.abc import Callable
from datetime import UTC
from enum import StrEnum
from typing import Annotated, Any

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import as_text
from cryo_daemon.cli.render.formatting import caller_zone
from cryo_daemon.vault.core.filter_arguments import (
    FILTER_ARGUMENTS,
    FilterArgument,
    names_relative_paths,
    parse_filters,
    zone_of_days,
)
from cryo_protocol.archive import Filters, Mode
from cryo_protocol.times import zone_named

NO_FILTERS = Filters()

_Command = Callable[..., None]
_TIMEZONE = FilterArgument(
    "timezone", "", "ZONE", "The time zone of dates, such as Europe/Paris or local. Default: UTC."
)


def with_filters(*, without: tuple[str, ...] = (), **help_texts: str) -> Callable[[_Command], _Command]:
    """`without` omits options by name, and `help_texts` rewords them."""
    offered = [argument for argument in FILTER_ARGUMENTS if argument.name not in without]
    if "after" not in without:
        offered.append(_TIMEZONE)
    options = [_option(argument, help_texts.get(argument.name, argument.help)) for argument in offered]

    def decorate(command: _Command) -> _Command:
        def call(cli: Invocation, **values: Any) -> None:
            given = {argument.name: values.pop(argument.name) for argument in offered}
            command(cli, **values, filters=parse_options(cli, given))

        declared = inspect.signature(command).parameters.values()
        parameters = [new for old in declared for new in (options if old.name == "filters" else [old])]
        functools.update_wrapper(call, command)
        del vars(call)["__wrapped__"]
        vars(call)["__signature__"] = inspect.Signature(parameters)
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call

    return decorate


def _option(argument: FilterArgument, help: str) -> inspect.Parameter:
    if argument.is_flag:
        flag = Annotated[bool, typer.Option(f"--{argument.name}", help=help)]
        return inspect.Parameter(
            argument.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=False, annotation=flag
        )
    # Typer takes a list of an Enum, but not of a Literal.
    kind: Any = StrEnum(argument.name, argument.choices) if argument.choices else str
    option = typer.Option(f"--{argument.name}", metavar=argument.metavar, case_sensitive=False, help=help)
    annotation = Annotated[(list[kind] if argument.is_repeatable else kind) | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        argument.name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation
    )


def filters_in_text(cli: Invocation, text: str, mode: Mode) -> Filters | None:
    """The filters that a query's text names, if any, read as the options are."""
    from cryo_daemon.vault.query.api import split_filters

    _, given = split_filters(text, mode)
    return parse_options(cli, given) if given else None


def parse_options(cli: Invocation, given: dict[str, Any]) -> Filters:
    for name, month in (("after", "01"), ("before", "12")):
        if cli.err.is_terminal and (time := given.get(name)) and len(time) == 4 and time.isdecimal():
            advice = f"For the year, say `--{name} {time}-{month}`."
            cli.warn(f"--{name} {time} means {time} seconds into 1970. {advice}")
    if (named := given.get("timezone")) is not None:
        cli.day_zone = (
            caller_zone(cli.surroundings) if named.lower() == "local" else zone_named(as_text(named))
        )
        filters = parse_filters(given, as_text, zone=cli.day_zone, written_zone=cli.day_zone)
    else:
        # Finding the caller's zone reads a file, which a plain piped search should not pay for.
        is_needed = cli.out.is_terminal or given.get("after") or given.get("before")
        zone = caller_zone(cli.surroundings) if is_needed else UTC
        filters = parse_filters(given, as_text, zone=zone)
        cli.day_zone = zone_of_days(given, zone, zone if cli.out.is_terminal else UTC)
    after, before = filters.period
    if cli.err.is_terminal and before is not None and (after or 0) > max(before, 0):
        cli.warn("--after is later than --before, so no time lies between them.")
    if names_relative_paths(filters):
        from cryo_daemon.vault.activity.api import with_paths_from

        return with_paths_from(cli.surroundings.cwd, filters, cli.reader())
    return filters
