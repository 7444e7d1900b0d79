from typing import Annotated

import typer

from cryo_daemon.cli.hooks import Input, hook_call
from cryo_daemon.cli.invocation import Invocation
from cryo_daemon.cli.output import DIM, GREEN, RED, YELLOW, Styled

_CELLS = 10


def statusline(
    cli: Invocation,
    after: Annotated[
        str,
        typer.Option(
            metavar="COMMAND", help="Your own status line command. The meter comes after its output."
        ),
    ] = "",
    given: Input = "",
) -> None:
    """Show in Claude Code how full its context window is.

    `cryo setup --plugin` makes this Claude Code's status line. It also tells the plug-in's hooks how full the
    window is.

    Examples:
        cryo statusline < status.json
        cryo statusline --after "~/.claude/mine.sh" < status.json
    """
    from cryo_daemon.vault.claude_hooks.api import CONTEXT_LEVELS, context_level

    # The shim runs `after`, in the user's own environment.
    fill = hook_call(cli, "session.measure", given).session.fill
    # Claude Code reads this through a pipe but shows it on a terminal, so it gets colour.
    cli.out.is_terminal, cli.out.has_colour = True, not cli.surroundings.environ.get("NO_COLOR")
    if fill is None:
        cli.out.line(Styled(f"{'░' * _CELLS} context", DIM))
        return
    full, level = round(fill.percent * _CELLS / 100), context_level(fill)
    colour = dict(zip((0, *CONTEXT_LEVELS), (GREEN, YELLOW, RED), strict=True))[level]
    bar = Styled("█" * full, colour), Styled("░" * (_CELLS - full), DIM)
    cli.out.line(*bar, f" {fill.percent}% context", Styled(" · /squish" if level else "", colour))
