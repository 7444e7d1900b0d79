from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Json, Masked, as_text


def resume(
    cli: Invocation,
    address: Annotated[str, typer.Argument(metavar="ID", help="An id, the start of one, or an address.")],
    as_json: Json = False,
    masked: Masked = False,
) -> None:
    """Print the command or URL that reopens a conversation.

    It runs nothing, and works only while the program that the conversation came from still has it.

    Examples:
        cryo resume 6f1c2a
    """
    from cryo_daemon.vault.core.addresses import resolve_address
    from cryo_daemon.vault.navigate.api import resume_target

    reader = cli.reader(masked=masked)
    id = resolve_address(reader, as_text(address)).id
    target = resume_target(reader, id)
    if as_json:
        cli.out.json({"id": id, "url" if target.startswith("https://") else "command": target})
    else:
        cli.out.write(target, "\n")
