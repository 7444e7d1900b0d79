"""Turns a command's arguments into a call of its function.

Typer declares the parameters and splits the arguments. Its own way of going on from there does not suit a
daemon, so this module takes over:

- its callback wrapper keeps the values of a call in one dictionary that all threads would share;
- it converts values with pydantic, whose import alone would be a large part of a cold start;
- it builds a parser and visits every parameter on each call, and prints help to `sys.stdout`.
"""

import functools
import inspect
import itertools
import os
import re
from pathlib import Path
from typing import Any, get_args

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from cryo_daemon.cli.invocation import Invocation
from cryo_protocol.errors import BadInput

HELP_FLAGS = ["-h", "--help"]

Parameter = TyperArgument | TyperOption

# Hides an argument's leading dash from the parser. No real argument can hold it.
_SHIELD = "\0"
# Sums of such numbers still fit the 64-bit integers of numpy and MessagePack.
_MAX_NUMBER = 10**18
# One letter before the colon is a Windows drive, and a digit after it is a time of day.
_REMOTE = re.compile(r"[^/\\:]{2,}:(?!\d)")


def parameters(command: TyperCommand) -> list[Parameter]:
    return [parameter for parameter in command.params if isinstance(parameter, Parameter)]


def choices_of(parameter: Parameter) -> dict[str, object]:
    """By spelling. Empty if it takes any value."""
    return {str(getattr(one, "value", one)): one for one in parameter.type_descriptor.choices or ()}


def caller_path(cwd: Path, text: str) -> Path:
    """Quotes, `--option=` and Windows's shells all leave a `~` as it is. A file of that very name wins."""
    is_literal = not text.startswith("~") or os.path.lexists(cwd / Path(text).parts[0])
    return cwd / (text if is_literal else os.path.expanduser(text))


def local_path(cwd: Path, text: str) -> Path:
    """A place to write to. As scp or a browser reads it, `host:/path` would mean another machine."""
    if _REMOTE.match(text):
        raise BadInput(
            f"{text} seems to be on another machine, and only local paths can be written. "
            f"Mount it or copy the result there. For a local name with a colon, write ./{text}"
        )
    return caller_path(cwd, text)


def names_a_stream(path: Path) -> bool:
    """Such as /dev/stdout, which in the daemon is not the caller's."""
    return os.path.abspath(path).startswith(("/dev/fd", "/dev/std", "/proc/"))


class Signature:
    """What is worked out once for a command. Immutable, so requests share it."""

    def __init__(self, command: TyperCommand) -> None:
        assert command.callback
        self.function = inspect.unwrap(command.callback)
        self._parser = command.make_parser(typer.Context(command, help_option_names=HELP_FLAGS))
        self._parameters = parameters(command)
        self._flags = {*HELP_FLAGS, *(flag for parameter in self._parameters for flag in parameter.opts)}
        self._takes_dashed_text = command.context_settings.get("ignore_unknown_options", False)
        for parameter in self._parameters:
            if parameter.callback or parameter.envvar or getattr(parameter, "prompt", None):
                raise TypeError(f"{command.name}: {parameter.name} has a callback, a prompt or an envvar")

    def bind(self, arguments: list[str], cli: Invocation) -> dict[str, Any] | None:
        """The function's keyword arguments, or None if help was asked for."""
        if self._takes_dashed_text:
            if cli.err.is_terminal:
                self._warn_of_lost_dashes(arguments, cli)
            arguments = [_SHIELD + text if self._is_dashed_text(text) else text for text in arguments]
        try:
            given, extra, _ = self._parser.parse_args(list(arguments))
        except typer.TyperException as misuse:
            if not misuse.format_message().startswith("No such option"):
                raise
            from cryo_daemon.cli.argparser import suggestions

            cli.fail(suggestions.for_option(vars(misuse)["option_name"], [*self._flags, "--db"]))
        if given.get("help"):
            return None
        if extra:
            cli.fail(f"Unexpected argument: {extra[0].removeprefix(_SHIELD)}")
        values = {}
        for parameter in self._parameters:
            value = given.get(parameter.name)
            if value is None:
                if parameter.required:
                    choices = f" One of: {', '.join(named)}." if (named := choices_of(parameter)) else ""
                    cli.fail(f"Missing {parameter.param_type_name} {parameter.get_error_hint()}.{choices}")
                value = parameter.default
            elif isinstance(value, str):
                value = _convert(value, parameter, cli)
            elif isinstance(value, list | tuple):
                value = [_convert(item, parameter, cli) for item in value]
            values[parameter.name] = value
        return values

    def _warn_of_lost_dashes(self, arguments: list[str], cli: Invocation) -> None:
        """One dash too few, or the long dash that an editor makes of two, would pass silently as text."""
        for text in itertools.takewhile("--".__ne__, arguments):
            if text[:1] in ("-", "\N{EN DASH}", "\N{EM DASH}") and (meant := f"--{text[1:]}") in self._flags:
                cli.warn(f"{text} is taken as text. The option is {meant}.")

    def _is_dashed_text(self, text: str) -> bool:
        """True of `-rf` and of `--force push`. A mistyped `--option` stays an error."""
        if text.startswith("--"):
            return " " in text.partition("=")[0]
        is_flag = text in self._flags or (text[:2] in self._flags and text[2:].isdecimal())
        return text.startswith("-") and not is_flag


signature_of = functools.cache(Signature)


def _convert(text: str, parameter: Parameter, cli: Invocation) -> object:
    def invalid(reason: str) -> typer.BadParameter:
        return typer.BadParameter(f"{text!r} {reason}.", param=parameter)

    text = text.removeprefix(_SHIELD)
    described = parameter.type_descriptor
    kind = described.annotation
    if kind is str:
        return text
    if described.is_list:
        kind = get_args(kind)[0]
    if kind is str:
        return text
    if kind is Path:
        return caller_path(cli.surroundings.cwd, text)
    if kind is int or kind is float:
        try:
            number = kind(text)
        except ValueError:
            raise invalid("is not a whole number" if kind is int else "is not a number") from None
        if parameter.min is not None and not number >= parameter.min:
            raise invalid(f"is less than {parameter.min}")
        if not number <= (most := _MAX_NUMBER if parameter.max is None else parameter.max):
            raise invalid(f"is more than {most}")
        return number
    if not (choices := choices_of(parameter)):
        raise TypeError(f"{parameter.name} has a type that commands cannot take")
    for spelling, choice in choices.items():
        if spelling.lower() == text.lower():
            return choice
    raise invalid(f"is not one of {', '.join(choices)}")
