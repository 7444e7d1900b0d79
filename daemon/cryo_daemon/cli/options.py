"""The options that several commands share, declared once."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, cast

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.text.times import parse_bound
from cryo_protocol.archive import Filters, Mode
from cryo_protocol.sessions import Role

# `@app.command(context_settings=DASHED_TEXT)`: an argument such as `-rf` is text, not an unknown option.
DASHED_TEXT = {"ignore_unknown_options": True}

Count = Annotated[int, typer.Argument(metavar="N", min=0, help="How many to list.")]
Limit = Annotated[int | None, typer.Option("--limit", "-n", metavar="N", min=0, help="The same as N.")]
# The shim acts on it.
Pager = Annotated[bool, typer.Option("--pager", help="Show it a screen at a time.")]
Hidden = Annotated[
    bool, typer.Option("--all", "--hidden", "-a", help="Include hidden messages and tool calls.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
Masked = Annotated[
    bool, typer.Option("--masked", help="See what an AI client sees: no secrets, no private chats.")
]

After = Annotated[
    str | None,
    typer.Option("--after", metavar="TIME", help="From this time on: 2025-03-01, 7d, Unix seconds."),
]
Before = Annotated[
    str | None, typer.Option("--before", metavar="TIME", help="Up to this time. A date includes that day.")
]
Sources = Annotated[
    list[str] | None,
    typer.Option("--source", metavar="NAME", help="Only this source. May be repeated, and hold *."),
]
Models = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="NAME", help="Only this model. May be repeated, and hold *."),
]
Projects = Annotated[
    list[str] | None,
    typer.Option("--project", metavar="NAME", help="Only this project. May be repeated, and hold *."),
]
# Typer takes a list of an Enum, but not of a Literal.
RoleName = StrEnum("RoleName", ["user", "model", "assistant", "system", "thought", "tool"])
Roles = Annotated[
    list[RoleName] | None, typer.Option("--role", metavar="ROLE", help="Match only messages in this role.")
]
SearchMode = Annotated[Mode, typer.Option("--mode", metavar="MODE", help="How to match the query.")]
Excluded = Annotated[
    list[str] | None, typer.Option("--not", metavar="WORD", help="Leave out conversations that hold this.")
]


def to_filters(
    cli: Invocation,
    after: str | None = None,
    before: str | None = None,
    sources: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    projects: Sequence[str] | None = None,
    roles: Sequence[RoleName] | None = None,
) -> Filters:
    for flag, time, month in (("--after", after, "01"), ("--before", before, "12")):
        if cli.err.is_terminal and time and len(time) == 4 and time.isdecimal():
            cli.warn(
                f"{flag} {time} means {time} seconds into 1970. For the year, say `{flag} {time}-{month}`."
            )
    filters = Filters(
        after=None if after is None else parse_bound(after, end=False),
        before=None if before is None else parse_bound(before, end=True),
        sources=tuple(map(as_text, sources or ())),
        models=tuple(map(as_text, models or ())),
        projects=tuple(map(as_text, projects or ())),
        roles=tuple(
            cast(Role, "model" if role is RoleName.assistant else role.value) for role in roles or ()
        ),
    )
    if cli.err.is_terminal and filters.before is not None and (filters.after or 0) > max(filters.before, 0):
        cli.warn("--after is later than --before, so no time lies between them.")
    return filters


def as_text(argument: str) -> str:
    """An argument as valid Unicode, which is all that the vault takes. A shell can pass any bytes."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def input_name(given: str) -> str:
    """What messages call a file that was named on the command line."""
    return "standard input" if given == "-" else as_text(given)
