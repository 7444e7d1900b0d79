from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import Yes
from cryo_daemon.cli.render.formatting import size
from cryo_protocol.errors import BadInput


def optimise(
    cli: Invocation,
    chunk_kb: Annotated[
        int | None,
        typer.Option(
            metavar="K", min=0, help="Block size in KB. Larger blocks save space, but are slower to read."
        ),
    ] = None,
    yes: Yes = False,
) -> None:
    """Compress the store as far as possible.

    Examples:
        cryo optimise --yes
        cryo optimise --chunk-kb 256
    """
    from cryo_daemon.vault.admin.api import DEFAULT_CHUNK_KB, optimise_store

    if chunk_kb == 0:  # Before asking, as in Cryo Vault 0.2.
        raise BadInput("chunk_kb must be greater than 0")
    if not cli.confirm(
        f"This will rewrite the store in dense blocks of about {chunk_kb or DEFAULT_CHUNK_KB} KB.",
        "It can be interrupted safely, and searches go on meanwhile.",
        yes=yes,
    ):
        return
    done = optimise_store(cli.vault(write=True), chunk_kb, cli.task)
    cli.out.line(
        f"Optimised {done.sessions} sessions into {done.blocks} blocks (~{done.chunk_kb} KB target)."
    )
    if cli.out.is_terminal:
        cli.out.line(f"The store went from {size(done.bytes_before)} to {size(done.bytes_after)}.")
