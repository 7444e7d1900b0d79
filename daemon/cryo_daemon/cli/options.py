"""The options that several commands share, declared once."""

from typing import Annotated

import typer

from cryo_protocol.archive import Mode

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="ID", help="Conversation ids. The start of an id is enough.")
]
Id = Annotated[str, typer.Argument(metavar="ID", help="A conversation's id. Its start is enough.")]
OptionalId = Annotated[
    str | None, typer.Argument(metavar="ID", help="A conversation's id. Its start is enough.")
]
# The shim starts the pager, so commands only declare this option.
Pager = Annotated[bool, typer.Option("--pager", help="Show the output a screen at a time.")]
Hidden = Annotated[
    bool, typer.Option("--all", "--hidden", "-a", help="Include hidden messages and tool calls.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object per line.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]
ProjectDir = Annotated[
    str | None, typer.Option(metavar="DIR", help="Where the project is now, if it has moved.")
]
Masked = Annotated[
    bool, typer.Option("--masked", help="Mask secrets and leave out private chats, as for an AI client.")
]
SearchMode = Annotated[
    Mode,
    typer.Option(
        "--mode",
        metavar="MODE",
        case_sensitive=False,
        help="How to match the query. exact finds literal text, and meaning needs `cryo embed`.",
    ),
]
Excluded = Annotated[
    list[str] | None, typer.Option("--not", metavar="WORD", help="Leave out conversations that contain this.")
]


def as_text(argument: str) -> str:
    """An argument as valid Unicode, which is all that the vault takes. A shell can pass any bytes."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def input_name(given: str) -> str:
    """What messages call a file that was named on the command line."""
    return "standard input" if given == "-" else as_text(given)
