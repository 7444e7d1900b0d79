"""Typer's commands and groups, adapted to run in a daemon.

Typer declares, parses and dispatches. The subclasses here override its public methods to add three things:

- help goes to the caller, where typer would print it to the daemon's own standard output;
- requests may run in many threads at once;
- text such as `-rf` is an argument, and a mistyped command, option or value gets advice.

The context's `obj` is the request's `Invocation`.
"""

import contextlib
import functools
import inspect
import itertools
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from cryo_daemon.cli.argparser import suggestions
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.text.printable import one_line
from cryo_protocol.version import VERSION

Parameter = TyperArgument | TyperOption

_HELP_FLAGS = ["-h", "--help"]
# Sums of such numbers still fit the 64-bit integers of numpy and MessagePack.
_MAX_NUMBER = 10**18


class HelpWanted(Exception):
    """Ends parsing. `is_explicit` is false when a group was named with nothing after it."""

    def __init__(self, command: "Command | Group", *, is_explicit: bool = True) -> None:
        self.command = command
        self.is_explicit = is_explicit


class Command(TyperCommand):
    """Build it with `add_help_option=False`."""

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        return [parameter for parameter in self.params if isinstance(parameter, Parameter)]

    @functools.cached_property
    def _takes_value(self) -> dict[str, bool]:
        """For each flag, whether a value follows it."""
        options = [one for one in self.parameters if isinstance(one, TyperOption)]
        declared = {flag: not one.is_flag for one in options for flag in (*one.opts, *one.secondary_opts)}
        return dict.fromkeys(_HELP_FLAGS, False) | declared

    def choices(self, parameter: Parameter) -> list[str]:
        """Empty if the parameter takes any value."""
        return [choice.value for choice in parameter.shell_complete(typer.Context(self), "")]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, extra, _ = self.make_parser(ctx).parse_args(self._options_first(ctx, args))
        for parameter in self.parameters:
            value = given.get(parameter.name)
            if isinstance(value, str):
                value = _converted(parameter, value)
            elif isinstance(value, list | tuple):
                value = [_converted(parameter, text) for text in value] or None
            if value is None and parameter.required and not ctx.resilient_parsing:
                choices = ", ".join(self.choices(parameter))
                missing = f"Missing {parameter.param_type_name} {parameter.get_error_hint()}."
                ctx.fail(missing + (choices and f" Choose from: {choices}"))
            ctx.params[parameter.name] = parameter.default if value is None else value
        if extra:
            ctx.fail(f"Got unexpected extra argument(s) ({one_line(' '.join(extra))})")
        return []

    def invoke(self, ctx: Any) -> None:
        # Typer's wrapper keeps a call's values in one dictionary, which all threads would share.
        assert self.callback
        inspect.unwrap(self.callback)(ctx.obj, **ctx.params)

    def _options_first(self, ctx: Any, args: list[str]) -> list[str]:
        """The options, then `--`, then the arguments, so that typer takes no text for an option."""
        options: list[str] = []
        texts: list[str] = []
        words = iter(args)
        for word in words:
            flag = word.partition("=")[0]
            if word == "--":
                texts += words
            elif word in _HELP_FLAGS:
                raise HelpWanted(self)
            elif not word.startswith("-") or word == "-" or self._is_dashed_text(ctx, word):
                texts.append(word)
                if ctx.ignore_unknown_options:
                    self._warn_of_lost_dash(ctx.obj, word)
            elif flag.startswith("--") and flag not in self._takes_value:
                ctx.fail(suggestions.for_option(flag, [*self._takes_value, "--db"]))
            elif not self._takes_value.get(word):
                options.append(word)
            elif (value := next(words, None)) is None:
                return [word]  # Typer reports the missing value.
            else:
                options += [word, value]
        return [*options, "--", *texts]

    def _is_dashed_text(self, ctx: Any, word: str) -> bool:
        """True of `-rf` and `--force push` where text may be dashed, but not of `-n5` or `--limt`."""
        if not ctx.ignore_unknown_options or word in self._takes_value:
            return False
        if word.startswith("--"):
            return " " in word.partition("=")[0]
        return not (self._takes_value.get(word[:2]) and word[2:].isdecimal())

    def _warn_of_lost_dash(self, cli: Invocation, word: str) -> None:
        """One dash too few, or the long dash that an editor makes of two, would pass silently as text."""
        is_dashed = word.startswith(("-", "\N{EN DASH}", "\N{EM DASH}"))
        if is_dashed and cli.err.is_terminal and (meant := f"--{word[1:]}") in self._takes_value:
            cli.warn(f"{word} is taken as text. The option is {meant}.")


def _converted(parameter: Parameter, text: str) -> object:
    """Typer would convert with pydantic, and loading that would take a quarter of the daemon's start."""
    described = parameter.type_descriptor
    if choices := described.choices:
        by_name = {str(choice).lower(): choice for choice in choices}
        if text.lower() not in by_name:
            raise typer.BadParameter(f"it must be one of {', '.join(map(str, choices))}.", param=parameter)
        return by_name[text.lower()]
    if described.annotation not in (int, list[int]):
        return text
    least, most = parameter.min, parameter.max
    with contextlib.suppress(ValueError):
        if (number := int(text)) > _MAX_NUMBER and most is None:
            raise typer.BadParameter(f"{number} is more than {_MAX_NUMBER}.", param=parameter)
        if (least is None or number >= least) and (most is None or number <= most):
            return number
    limits = [f", {words} {n}" for words, n in (("at least", least), ("at most", most)) if n is not None]
    raise typer.BadParameter(f"it must be a whole number{''.join(limits)}.", param=parameter)


class Group(TyperGroup):
    """Build it with `add_help_option=False`: it passes a request for help down to the command named."""

    default_verb: str | None = None

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if self.default_verb and all(word.startswith("-") and word not in _HELP_FLAGS for word in args):
            args = [self.default_verb, *args]
        rest = list(itertools.dropwhile(("help", *_HELP_FLAGS).__contains__, args))
        if not rest:
            raise HelpWanted(self, is_explicit=bool(args))
        version_flags = () if ctx.parent else ("-V", "--version")
        if rest[0] in version_flags:
            ctx.obj.out.line(f"cryo {VERSION}")
            ctx.exit()
        if rest[0].startswith("-"):
            advice = suggestions.for_option(rest[0], ["--help", "--db", *version_flags])
            ctx.fail(advice if advice.endswith("?") else f"{advice}. A command's options go after its name.")
        if rest != args:  # `help NAME` and `--help NAME` mean `NAME --help`.
            rest.insert(1, "--help")
        return super().parse_args(ctx, rest)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if self.get_command(ctx, args[0]) is None:
            ctx.fail(suggestions.for_command(ctx.obj.path, args[0], self.list_commands(ctx)))
        ctx.obj.path.append(args[0])
        return super().resolve_command(ctx, args)
