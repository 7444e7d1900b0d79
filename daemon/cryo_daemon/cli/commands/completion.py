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
    """Print a script that lets a shell complete commands and options.

    install.sh has your shell load it already. Otherwise save it where your shell looks, and again after an
    upgrade.

    Examples:
        cryo completion bash > ~/.local/share/bash-completion/completions/cryo
        cryo completion fish > ~/.config/fish/completions/cryo.fish
    """
    from cryo_daemon.cli.argparser.completion import SCRIPTS, menus

    cli.out.write(*(f"{line}\n" for line in SCRIPTS[shell](list(menus()))))
