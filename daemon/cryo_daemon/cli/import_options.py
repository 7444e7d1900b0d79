"""The options of the commands that read files: `add`, `watch add` and `redact`."""

from typing import Annotated, Literal

import typer

from cryo_daemon.cli.caller_paths import readable_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.text.known_secrets import collect_known_secrets, secrets_in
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
    typer.Option("--date-order", metavar="ORDER", case_sensitive=False, help="How to read 01/02/03."),
]
KnownSecrets = Annotated[
    list[str] | None,
    typer.Option("--known-secrets", metavar="PATH", help="Also redact the keys in this file or folder."),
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
                f"{given} holds no known secret. One is an assigned value of 12 characters or a token of 24, "
                "with a capital or four digits."
            )
        secrets |= found
    return secrets
