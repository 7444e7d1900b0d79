from typing import Annotated, Literal

import typer

from cryo_daemon.cli.invocation import Invocation


def completion(
    cli: Invocation,
    shell: Annotated[
        Literal["bash", "zsh", "fish", "powershell"],
        typer.Argument(metavar="SHELL", case_sensitive=False, help="Which shell."),
    ],
) -> None:
    """Print a tab-completion script for your shell.

    If you used install.sh, completion is already set up. Otherwise, save the script where your shell looks
    for completions, and save it again after each upgrade.

    Examples:
        cryo completion bash > ~/.local/share/bash-completion/completions/cryo
        cryo completion fish > ~/.config/fish/completions/cryo.fish
    """
    from cryo_daemon.cli.argparser.completion import SCRIPTS, menus

    cli.out.write(*(f"{line}\n" for line in SCRIPTS[shell](list(menus()))))
