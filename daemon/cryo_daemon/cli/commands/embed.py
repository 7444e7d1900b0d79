from typing import Annotated

import typer

from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.options import DryRun
from cryo_daemon.cli.output import GREEN, Styled
from cryo_daemon.text.plurals import counted


def embed(
    cli: Invocation,
    limit: Annotated[int | None, typer.Option(metavar="N", min=0, help="Stop after N messages.")] = None,
    dry_run: DryRun = False,
    off: Annotated[bool, typer.Option("--off", help="Turn it off, and remove the stored vectors.")] = False,
) -> None:
    """Turn on search by meaning.

    The first run downloads a small model for English. The model computes a vector for each message, on this
    machine. You can interrupt it and run it again. Once it has finished, new messages get their vectors
    automatically.

    Examples:
        cryo embed
        cryo embed --dry-run
    """
    from cryo_daemon.vault.embeddings.api import (
        embed_archive,
        embedding_coverage,
        has_model,
        model_settings,
        turn_off_embedding,
    )

    vault = cli.vault(write=not dry_run)
    if off:
        count = counted(embedding_coverage(vault).embedded, "message")
        if not dry_run:
            turn_off_embedding(vault, cli.task)
        cli.out.line(f"{'Would remove' if dry_run else 'Removed'} the vectors of {count}.")
        return
    if not has_model(vault):
        cli.out.line(f"{'Would fetch' if dry_run else 'Fetching'} {model_settings(vault).model}.")
        cli.caller.flush()
    if dry_run:
        state = embedding_coverage(vault)
        count = counted(state.pending if limit is None else min(limit, state.pending), "message")
        cli.out.line(f"Would embed {count}; {state.embedded:,} done, {state.pending:,} pending.")
        return
    done = embed_archive(vault, limit, cli.task)
    state = embedding_coverage(vault)
    rest = "New ones will follow by themselves." if state.keeps_up else f"{state.pending:,} pending."
    is_idle = cli.out.is_terminal and not done and not state.pending and state.embedded
    outcome = "Every message is embedded already" if is_idle else f"Embedded {counted(done, 'message')}"
    cli.out.line(Styled("✓", GREEN), f" {outcome}. {rest}")
