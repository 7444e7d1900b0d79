"""Manage the model for search by meaning.

Examples:
    cryo models fetch
"""

from typing import Annotated

import typer

from cryo_daemon.cli.caller_paths import caller_path
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import GREEN, Styled


def fetch(
    cli: Invocation,
    model_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep the model in this folder, and use it from there.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Download it again.")] = False,
) -> None:
    """Download the model from Hugging Face, and check its SHA-256.

    Files that are already in the folder are checked and used, with no download.

    Examples:
        cryo models fetch
        cryo models fetch --model-dir ~/models/minilm
    """
    from cryo_daemon.vault.embeddings.api import fetch_model, model_settings

    vault = cli.vault(write=True)
    chosen = None if model_dir is None else caller_path(cli.surroundings.cwd, model_dir)
    folder, fetched = fetch_model(vault, chosen, force=force, task=cli.task)
    name = model_settings(vault).model
    cli.out.line(
        Styled("✓", GREEN), f" Fetched {name} into {folder}" if fetched else f" {name} is in {folder}"
    )
