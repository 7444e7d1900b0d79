"""The options of the commands that read files: `add`, `watch add` and `redact`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from cryo_daemon.cli.argparser.parsing import caller_path, names_a_stream
from cryo_daemon.cli.invocation import Invocation
from cryo_protocol.errors import BadInput

Importer = Annotated[
    str | None,
    typer.Option("--importer", metavar="NAME", help="Read it as this format. See: cryo importers."),
]
StoredSource = Annotated[
    str | None, typer.Option("--source", "--namespace", metavar="NAME", help="Store it under this source.")
]
Timezone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="The zone of times that name none. Default: yours."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option("--date-order", metavar="ORDER", help="How to read 01/02/03."),
]
KnownSecrets = Annotated[
    list[str] | None,
    typer.Option("--known-secrets", metavar="PATH", help="Also redact the keys in this file or folder."),
]


def with_wildcards_expanded(cwd: Path, paths: list[str]) -> list[str]:
    """Windows's shells leave `*` and `?` to the program. What matches nothing is kept, to be reported."""
    import glob

    def matches(pattern: str) -> list[str]:
        is_wild = "*" in pattern or "?" in pattern
        return sorted(glob.glob(pattern.replace("[", "[[]"), root_dir=cwd)) if is_wild else []

    return [path for given in paths for path in matches(given) or [given]]


def within_reach(cwd: Path, given: str) -> Path | None:
    """The path, if it means to the daemon what it means to the caller. None has the caller read it.

    The caller can pass on a file that the daemon may not open, but not a folder.
    """
    path = caller_path(cwd, given)
    if given in ("-", "") or names_a_stream(path):
        return None
    return path if os.path.isdir(path) or (os.path.isfile(path) and _can_open(path)) else None


def _can_open(path: Path) -> bool:
    # Only trying tells, since more than its mode decides on macOS and Windows.
    try:
        path.open("rb").close()
    except OSError:
        return False
    return True


def known_secrets_in(cli: Invocation, paths: list[str] | None) -> set[str]:
    secrets: set[str] = set()
    for given in paths or ():
        from cryo_daemon.text.known_secrets import collect_known_secrets, secrets_in

        if path := within_reach(cli.surroundings.cwd, given):
            found = set(collect_known_secrets([path]))
        else:
            with cli.caller.open(given) as file:
                found = secrets_in(file, given)
        if not found:
            raise BadInput(
                f"{given} holds no known secret. One is an assigned value of 12 characters or a token of 24, "
                "with a capital or four digits."
            )
        secrets |= found
    return secrets
