"""The options of the commands that read files: `add`, `watch add` and `redact`."""

from typing import Annotated, Literal

import typer

from cryo_daemon.cli.caller_paths import readable_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.text.known_secrets import collect_known_secrets, secrets_in
from cryo_protocol.errors import BadInput

Importer = Annotated[
    str | None,
    typer.Option(
        "--importer", metavar="NAME", help="Read files as this format. `cryo importers` lists them."
    ),
]
StoredSource = Annotated[
    str | None,
    typer.Option("--source", "--namespace", metavar="NAME", help="Label the conversations with this source."),
]
Timezone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="The time zone of times that have none. Default: yours."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy", "ymd"] | None,
    typer.Option(
        "--date-order", metavar="ORDER", case_sensitive=False, help="How to read a date like 01/02/03."
    ),
]
KnownSecrets = Annotated[
    list[str] | None,
    typer.Option(
        "--known-secrets", metavar="PATH", help="Also redact the secrets found in this file or folder."
    ),
]


def known_secrets_in(cli: Invocation, paths: list[str] | None) -> set[str]:
    secrets: set[str] = set()
    for given in paths or ():
        if path := readable_path(cli.surroundings.cwd, given):
            found = set(collect_known_secrets([path]))
        else:
            with cli.caller.open(given) as file:
                found = secrets_in(file, given)
        if not found:
            raise BadInput(
                f"{given} holds no known secret. To count as one, a value needs a capital letter or four "
                "digits, and at least 12 characters (24 if it is not written as NAME=VALUE)."
            )
        secrets |= found
    return secrets
